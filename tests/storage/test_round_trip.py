import datetime
import enum
import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import preprocessing, tree

import streamart
from streamart.storage import can_save, dumps, loads
from tests.contract.streams import collect_probabilities, get_learned_state, train_model
from tests.storage.samples import MODEL_NAMES, generate_mixed_rows

NAMES = st.recursive(
    st.text(st.characters(), min_size=1)
    | st.integers()
    | st.floats(allow_nan=False)
    | st.booleans(),
    lambda inner: st.lists(inner, max_size=3).map(tuple),
    max_leaves=4,
)


class Color(enum.StrEnum):
    RED = "red"


@pytest.mark.parametrize("name", MODEL_NAMES)
@pytest.mark.parametrize("n_learned", [0, 1, 7, 700])
def test_loaded_model_continues_identically(name, n_learned, tmp_path):
    rows = generate_mixed_rows(1000)
    original = train_model(getattr(streamart, name)(), rows[:n_learned])
    streamart.save(original, tmp_path / "model")
    loaded = streamart.load(str(tmp_path / "model"))
    assert type(loaded) is type(original)
    expected = collect_probabilities(original, rows[n_learned:])
    assert collect_probabilities(loaded, rows[n_learned:]) == expected
    assert get_learned_state(loaded) == get_learned_state(original)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_serialization_is_deterministic(name):
    data = dumps(train_model(getattr(streamart, name)(), generate_mixed_rows(100)))
    assert dumps(loads(data)) == data


@given(label=NAMES, feature=NAMES)
def test_labels_and_feature_names_keep_their_types(label, feature):
    model = streamart.StreamARTMAP()
    model.learn_one({feature: 1.0}, label)
    loaded = loads(dumps(model))
    assert repr(loaded.classes) == repr([label])
    assert repr(loaded._vocabulary.columns) == repr([(feature, False)])


def test_similar_labels_stay_distinct():
    labels = [1, "1", (1,), ("1",), 2.0, False, 10**30, math.inf, "\ud800", ("float", "inf")]
    model = train_model(streamart.StreamARTMAP(), [({"a": i}, y) for i, y in enumerate(labels)])
    assert repr(loads(dumps(model)).classes) == repr(labels)


def test_numpy_scalars_load_as_python_values():
    labels = [np.int32(3), np.float32(0.5), np.True_, np.str_("a"), (np.uint8(1), "b")]
    model = train_model(streamart.StreamARTMAP(), [({np.int64(7): 1.0}, y) for y in labels])
    loaded = loads(dumps(model))
    assert repr(loaded.classes) == repr([3, 0.5, True, "a", (1, "b")])
    assert repr(loaded._vocabulary.columns) == "[(7, False)]"


@pytest.mark.parametrize(
    "value",
    [b"raw", frozenset({1}), datetime.date(2020, 1, 2), Color.RED, np.datetime64(1, "ns"), 2j],
)
def test_unsupported_type_is_rejected_and_named(value, tmp_path):
    for row, role in [(({"a": 1.0}, (1, value)), "label"), (({value: 1.0}, "y"), "feature name")]:
        with pytest.raises(TypeError, match=f"cannot save the {role} ") as error:
            streamart.save(train_model(streamart.StreamARTMAP(), [row]), tmp_path / "model")
        assert f"{value!r}, of type {type(value).__name__}" in str(error.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "parameters",
    [
        {"bounds": (0, 1.5), "nominal_attributes": ["zip", 3]},
        {"bounds": {"a": [0, 1], ("b", 2): (-1.0, 1.0)}, "nominal_attributes": {"zip"}},
    ],
)
def test_parameters_are_preserved(parameters):
    model = streamart.FuzzyARTMAP(**parameters)
    assert repr(loads(dumps(model))._get_params()) == repr(model._get_params())


def test_foreign_models_and_subclasses_are_rejected():
    subclass = type("StreamARTMAP", (streamart.StreamARTMAP,), {})
    pipeline = preprocessing.StandardScaler() | streamart.StreamARTMAP()
    for model in (tree.HoeffdingTreeClassifier(), pipeline, subclass()):
        with pytest.raises(TypeError, match=f"cannot save a {type(model).__name__}"):
            dumps(model)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_every_model_can_be_saved_with_pending_rows(name):
    model = streamart.LateLabels(getattr(streamart, name)())
    model.predict_one({"a": 1.0})
    assert can_save(model)
    assert loads(dumps(model)).n_waiting == 1


@pytest.mark.parametrize("n_pending", [0, 3])
@pytest.mark.parametrize(
    "wrappers",
    [
        nesting
        for depth in (1, 2, 3)
        for nesting in itertools.product(("LateLabels", "AskForLabels"), repeat=depth)
    ],
    ids="-".join,
)
def test_can_save_agrees_with_dumps_for_nested_wrappers(wrappers, n_pending):
    """`wrappers` are listed from the outermost to the innermost."""
    model = streamart.FuzzyARTMAP()
    for name in reversed(wrappers):
        model = getattr(streamart, name)(model)
    train_model(model, generate_mixed_rows(10))
    for i in range(n_pending):
        model.predict_one({"a": float(i)})
    assert can_save(model) == ("LateLabels" not in wrappers[:-1])
    if can_save(model):
        assert dumps(loads(dumps(model))) == dumps(model)
    else:
        with pytest.raises(TypeError, match=r"cannot save a LateLabels\(\w+Labels\)"):
            dumps(model)


def test_file_size_grows_with_the_learned_state():
    small, large = (
        train_model(streamart.StreamARTMAP(), generate_mixed_rows(n)) for n in (50, 30_000)
    )
    assert len(dumps(small)) < len(dumps(large)) / 4
