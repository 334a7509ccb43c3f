import datetime
import enum
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamart.base import GRADE, LEARN
from streamart.encoding.scalars import hash_category, parse_scalar
from tests.base.nearest_mean import NearestMean
from tests.contract.streams import get_learned_state, make_blobs, train_model

VALUES = st.one_of(
    st.floats(-9, 9), st.integers(-2, 2), st.sampled_from([None, math.nan, "1.5", "a", " a", "?"])
)
ROWS = st.one_of(
    st.fixed_dictionaries(dict.fromkeys("abcd", st.floats(-9, 9))),
    st.fixed_dictionaries(dict.fromkeys("abcd", VALUES)),
    st.dictionaries(st.sampled_from("abcde"), VALUES),
)


def encode_reference(x):
    """Return the expected encoding of `x`, by (name, is_nominal)."""
    encoded = {}
    for name, value in x.items():
        if value in ("a", " a"):
            encoded[name, True] = hash_category("a")
        elif value not in (None, "?") and not math.isnan(float(value)):
            encoded[name, False] = float(value)
    return encoded


@settings(max_examples=150)
@given(st.lists(ROWS, max_size=50))
def test_each_value_is_encoded_in_its_column(stream):
    model = NearestMean()
    for x in stream:
        model.learn_one(x, 0)
        loaded = zip(model._vocabulary.columns, model._compiled_model.row.values, strict=False)
        present = {column: value for column, value in loaded if not math.isnan(value)}
        assert present == encode_reference(x)


def test_enums_durations_timestamps_and_nominal_text_are_parsed():
    color = enum.Enum("Color", "RED")
    assert parse_scalar("f", color.RED) == "Color.RED"
    assert parse_scalar("f", datetime.timedelta(minutes=1)) == 60
    assert parse_scalar("f", pd.Timedelta("60s")) == 60
    assert parse_scalar("f", pd.NaT) is parse_scalar("f", np.datetime64("2020-01-01")) is None
    assert parse_scalar("f", "07001", nominal=True) != parse_scalar("f", 7001, nominal=True)


def test_learning_reuses_the_prediction_of_equal_values():
    model = train_model(NearestMean(), make_blobs(300))  # so that no array is resized below
    initial_count = model._compiled_model.n_searches
    for x, y in make_blobs(20, seed=1):
        model.predict_one(x)
        model.learn_one(dict(x), y)
    assert model._compiled_model.n_searches == initial_count + 20
    model.predict_one(x)
    x["x0"] += 1
    model.learn_one(x, y)
    assert model._compiled_model.n_searches == initial_count + 22


@pytest.mark.parametrize("bounds", [(0, 1), {"a": (0, 1), "new": (0, 1)}])
@pytest.mark.parametrize("name", ["a", "new"])
def test_value_out_of_bounds_is_rejected_without_side_effects(bounds, name):
    model = train_model(NearestMean(bounds=bounds), [({"a": 0.5, "b": 0.5}, 0)] * 5)
    initial_state, invalid_row = get_learned_state(model), {"a": 0.5, "b": 0.5} | {name: 1.5}
    calls = [
        lambda: model.predict_one(invalid_row),
        lambda: model.predict_proba_one(invalid_row),
        lambda: model.learn_one(invalid_row, 0),
        lambda: model.learn_one(invalid_row, "new class"),
        lambda: model.learn_many(pd.DataFrame([{"a": 0.1}, invalid_row]), [1, 2]),
    ]
    for call in calls:
        with pytest.raises(ValueError, match=rf"'{name}' is 1\.5"):
            call()
    assert get_learned_state(model) == initial_state


@pytest.mark.parametrize("bounds", [(1, 0), (0,), 5, {"a": (0, math.inf)}, ("a", "b")])
def test_invalid_bounds_are_rejected(bounds):
    with pytest.raises(ValueError, match="bounds"):
        NearestMean(bounds=bounds)


def test_run_columns_can_delay_labels():
    stream, sequential, expected = make_blobs(300, noise=2), NearestMean(), []
    for i, (x, _) in enumerate(stream):
        if i >= 7:
            sequential.learn_one(*stream[i - 7])
        expected.append(sequential.predict_one(x))
    steps = [s for i in range(300) for s in [(i - 7, LEARN), (i, GRADE)] if s[0] >= 0]
    row_indexes, operations = np.array(steps).T
    columns = {name: [x[name] for x, _ in stream] for name in stream[0][0]}
    predictions = NearestMean().run_columns(
        columns, 300, operations, [y for _, y in stream], rows=row_indexes
    )
    assert [[*predictions.labels, None][k] for k in predictions.classes] == expected


def test_frame_with_mixed_dtypes_and_missing_values_matches_its_rows():
    X = pd.DataFrame(
        {
            "count": pd.array([1, None, 3, 4], "Int64"),
            "flag": pd.array([True, False, None, True], "boolean"),
            "category": pd.Categorical(["a", None, "b", "a"]),
            "mixed": [1.5, "2.5", "word", None],
            "timestamp": pd.date_range("2020", periods=4),
            "duration": pd.to_timedelta([1, 2, None, 4], "s"),
            7: [0.1, np.inf, 0.3, 0.4],
        }
    )
    y, w = pd.Series(pd.array([1, 2, None, 1], "Int64")), [1, 2, 1, 0.5]
    batched, sequential = NearestMean(), NearestMean()
    batched.learn_many(X, y, w)
    for x, label, weight in zip(X.to_dict("records"), y, w, strict=True):
        sequential.learn_one(x, label, weight)
    assert get_learned_state(batched) == get_learned_state(sequential)


def test_long_integer_series_indexes_classes_by_first_appearance():
    y = np.random.default_rng(0).integers(40, size=3000)
    model = NearestMean()
    model.learn_many(pl.DataFrame({"a": y}), pl.Series(y))
    assert model.classes == list(dict.fromkeys(y.tolist()))
    assert model.predict_many(pl.DataFrame({"a": y})).to_list() == y.tolist()


@pytest.mark.parametrize(
    ("X", "y", "error", "message"),
    [
        (np.ones((2, 2)), [0, 1], TypeError, "ndarray"),
        (pl.LazyFrame({"a": [1, 2]}), [0, 1], TypeError, "LazyFrame"),
        (pd.DataFrame({"a": [1, 2]}), [0], ValueError, "1 values for 2 rows"),
        (pd.DataFrame({"a": [1, 2]}), None, TypeError, "NoneType"),
        (pd.DataFrame({"a": [1, 2]}), pd.DataFrame({"y": [0, 1]}), TypeError, "DataFrame"),
        (pd.DataFrame({"a": [1, 2]}), [0, [1]], TypeError, "hashable"),
        (pd.DataFrame({"a": [1, {2}]}), [0, 1], TypeError, "'a'"),
        (pl.DataFrame({"a": [b"1", b"2"]}), [0, 1], TypeError, "'a'"),
    ],
)
def test_invalid_batch_is_rejected_atomically(X, y, error, message):
    model = NearestMean()
    with pytest.raises(error, match=message):
        model.learn_many(X, y)
    assert get_learned_state(model) == get_learned_state(NearestMean())


def test_labels_with_equal_text_fail_only_as_polars_column_names():
    model = train_model(NearestMean(), [({"a": 0}, 1), ({"a": 9}, "1")] * 3)
    assert list(model.predict_proba_many(pd.DataFrame({"a": [0]}))) == [1, "1"]
    assert model.predict_many(pl.DataFrame({"a": [0, 9]})).to_list() == [1, "1"]
    with pytest.raises(ValueError, match="both"):
        model.predict_proba_many(pl.DataFrame({"a": [0]}))
