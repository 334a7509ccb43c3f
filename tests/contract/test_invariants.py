"""Invariants of every model: pure prediction, batches, copies, bounded memory and threads."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from river import checks, ensemble, evaluate, metrics, preprocessing

from tests.contract.streams import (
    collect_probabilities,
    edit_rows,
    get_learned_state,
    make_blobs,
    train_model,
)

numbers = st.one_of(st.integers(0, 3), st.floats(-5, 5), st.floats(), st.none())
strings = st.sampled_from(["a", "b", "c", "?", "2.5", None])
mixed_type_rows = st.lists(
    st.tuples(
        st.fixed_dictionaries(
            {}, optional={"p": numbers, "q": numbers, "r": numbers, "s": strings}
        ),
        st.sampled_from(["u", "v", "w", None]),
    ),
    min_size=1,
    max_size=60,
)


def test_river_checks_pass(model_class):
    checks.check_estimator(model_class())


@given(rows=mixed_type_rows)
def test_prediction_is_pure_and_matches_the_probabilities(model_class, rows):
    model, reference = model_class(), model_class()
    for (x, y), (other, _) in zip(rows, reversed(rows), strict=True):
        for query in (x, other)[:: 1 if y == "u" else -1]:
            p = model.predict_proba_one(query)
            assert model.predict_one(query) == max(p, key=p.get, default=None)
            assert not p or sum(p.values()) == pytest.approx(1)
        model.learn_one(x, y)
        reference.learn_one(x, y)
    assert get_learned_state(model) == get_learned_state(reference)


@example(rows=[({"p": -0.0, "s": "a"}, "u"), ({"p": 0, "s": "b"}, "v")], batch_size=2, library=pd)
@given(rows=mixed_type_rows, batch_size=st.integers(1, 60), library=st.sampled_from([pd, pl]))
def test_batches_equal_single_rows(model_class, rows, batch_size, library):
    single, batched = model_class(), model_class()
    expected = [max(p, key=p.get, default=None) for p in collect_probabilities(single, rows)]
    predicted = []
    for start in range(0, len(rows), batch_size):
        chunk = rows[start : start + batch_size]
        columns = {k: np.array([x.get(k) for x, _ in chunk], float) for k in "pqr"}
        X = library.DataFrame(columns | {"s": [x.get("s") for x, _ in chunk]})
        predicted += batched.predict_learn_many(X, library.Series([y for _, y in chunk])).to_list()
    assert predicted == expected
    assert get_learned_state(batched) == get_learned_state(single)


@pytest.mark.parametrize("library", [pd, pl])
def test_results_use_the_library_of_the_input_frame(model_class, library):
    rows = make_blobs(400, noise=1.5)
    X = library.DataFrame([x for x, _ in rows])
    if library is pd:
        X.index = X.index[::-1]
    model = model_class()
    assert model.predict_many(X).to_list() == [None] * len(rows)
    model.learn_many(X, library.Series([y for _, y in rows]))
    labels, table = model.predict_many(X), model.predict_proba_many(X)
    assert isinstance(labels, library.Series)
    assert labels.to_list() == [model.predict_one(x) for x, _ in rows]
    records = table.to_dict("records") if library is pd else table.to_dicts()
    assert records == [model.predict_proba_one(x) for x, _ in rows]
    assert library is pl or (labels.index.equals(X.index) and table.index.equals(X.index))


@given(rows=mixed_type_rows, n_trained=st.integers(0, 60))
def test_unpickled_model_resumes_exactly(model_class, rows, n_trained):
    model = train_model(model_class(), rows[:n_trained])
    duplicate = pickle.loads(pickle.dumps(model))
    assert collect_probabilities(duplicate, rows) == collect_probabilities(model, rows)
    assert get_learned_state(duplicate) == get_learned_state(model)


def test_copy_after_a_long_stream_resumes_exactly(model_class):
    rows = edit_rows(make_blobs(7000, noise=3), lambda i, x: {"town": f"t{i * i % 7}"})
    model = train_model(model_class(), rows[:6111])
    duplicates = copy.deepcopy(model), model.clone(include_attributes=True)
    expected = collect_probabilities(model, rows[6111:])
    for duplicate in duplicates:
        assert collect_probabilities(duplicate, rows[6111:]) == expected


def test_extreme_or_empty_row_has_valid_probabilities(model_class):
    model = train_model(model_class(), make_blobs())
    for x in [dict.fromkeys(["x0", "x1", "x2", "x3"], 1e308), {}, {"unknown": "text"}]:
        assert sum(model.predict_proba_one(x).values()) == pytest.approx(1)
        assert model.predict_one(x) in model.classes


def test_probabilities_are_not_saturated_when_classes_overlap(model_class):
    probabilities = collect_probabilities(model_class(), make_blobs(2000, noise=2.5))[1000:]
    assert np.mean([max(p.values()) < 0.9 for p in probabilities]) > 0.3


def test_memory_is_bounded_with_random_labels_and_ids(model_class):
    rng, model, sizes = np.random.default_rng(0), model_class(), []
    n_rows = 2 * model.window_size if hasattr(model, "window_size") else 20_000  # fills the model
    for chunk_index in range(3):
        X = pd.DataFrame(rng.random((n_rows, 4)))
        X["id"] = [f"{chunk_index}-{i}" for i in range(len(X))]
        model.learn_many(X, rng.integers(3, size=len(X)))
        sizes.append(model._raw_memory_usage)
    assert sizes[2] < 1.05 * sizes[1]


def test_model_is_thread_safe(model_class):
    model = model_class()
    streams = [
        edit_rows(make_blobs(400, seed=s), lambda i, x: {f"k{i // 20}": 1.0}) for s in range(4)
    ]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda rows: collect_probabilities(model, rows), streams))
    assert model.snapshot().state["n_rows"] == 1600


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_worker_resumes_exactly(model_class):
    rows = make_blobs(400)
    model = train_model(model_class(), rows[:200])
    with multiprocessing.get_context("fork").Pool(1) as pool:
        actual = pool.apply(collect_probabilities, (model, rows[200:]))
    assert actual == collect_probabilities(model, rows[200:])


def test_model_works_in_pipelines_and_ensembles(model_class):
    bagging = ensemble.BaggingClassifier(model_class(), n_models=3, seed=0)
    model = preprocessing.StandardScaler() | bagging
    assert evaluate.progressive_val_score(make_blobs(600), model, metrics.Accuracy()).get() > 0.9
