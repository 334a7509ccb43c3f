"""A `Task` and a `CompiledModel` suffice for rows, batches, delayed targets and copies."""

import datetime
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from streamart import FuzzyARTMAP, LateLabels
from streamart.base import GRADE, LEARN, PREDICT
from streamart.drift import FeatureWatch
from streamart.encoding.limits import MAX_CLASSES
from tests.tasks.models import DeviationScorer, MeanRegressor

ROW_COUNT = 2 * MAX_CLASSES  # so that a target that was counted as a class would be rejected
FEATURES, TARGETS = np.random.default_rng(0).normal(size=(2, ROW_COUNT))
RUNNING_MEANS = np.append(np.nan, TARGETS.cumsum() / np.arange(1, ROW_COUNT + 1))


def predict_and_learn_rows(model, targets):
    predictions = []
    for value, y in zip(FEATURES.tolist(), targets, strict=True):
        predictions.append(model.predict_one({"x": value}))
        model.learn_one({"x": value}, y)
    return np.array(predictions, float)


@pytest.mark.parametrize("wrap", [lambda model: model, LateLabels], ids=["plain", "LateLabels"])
def test_numeric_targets_give_equal_predictions_by_row_and_by_batch(wrap):
    by_row = predict_and_learn_rows(wrap(MeanRegressor()), TARGETS)
    by_batch, outputs = wrap(MeanRegressor()).run_columns(
        {"x": FEATURES}, ROW_COUNT, GRADE | LEARN, TARGETS
    )
    np.testing.assert_array_equal(by_row, RUNNING_MEANS[:-1])
    np.testing.assert_array_equal(by_batch, by_row)
    assert outputs[-1].tolist() == [TARGETS[:-1].min(), TARGETS[:-1].max()]


def test_missing_target_and_zero_weight_are_not_learned():
    model = MeanRegressor()
    model.learn_one({"x": 1.0}, None)
    model.learn_one({"x": 1.0}, 100.0, w=0)
    assert model.predict_one({"x": 1.0}) is None
    model.run_columns({"x": [1.0] * 4}, 4, LEARN, [None, 100.0, -1.0, 3.0], [1, 0, 3, 1])
    assert (model.n_learned, model.predict_one({"x": 1.0})) == (2, 0.0)


def test_delayed_numeric_target_reaches_the_model_with_the_cached_prediction():
    model = LateLabels(MeanRegressor())
    model.learn_one({"x": 0.0}, -2.5)
    for id in (1, 2):
        assert model.answer_one({"x": float(id)}, id) == (-2.5, {"low": -2.5, "high": -2.5})
    model = pickle.loads(pickle.dumps(model))
    model.label(1, 0.5)
    assert model.label(2, 5.0).prediction == -2.5
    assert model.model.predict_one({"x": 0.0}) == 1.0
    assert model.model.components.compiled_model.delayed_error == 3.0 + 7.5


def test_numeric_targets_are_not_queued_for_a_second_class():
    model = LateLabels(MeanRegressor())
    model.predict_one({"x": -1.0}, id="never labeled")
    predict_and_learn_rows(model, TARGETS)
    assert (model.hold, model.n_held, model.model.n_learned) == (0, 0, ROW_COUNT)


def test_timed_out_row_is_learned_with_the_numeric_default():
    model = LateLabels(MeanRegressor(), wait=1, otherwise=-0.25)
    assert [model.predict_one({"x": value}) for value in (1.0, 2.0)] == [None, -0.25]


def test_unsupervised_model_learns_every_row_by_row_and_by_batch():
    row_model, batch_model = DeviationScorer(), DeviationScorer()
    by_row = predict_and_learn_rows(row_model, [None] * ROW_COUNT)
    by_batch = batch_model.run_columns({"x": FEATURES}, ROW_COUNT, PREDICT | LEARN)
    np.testing.assert_array_equal(by_batch, by_row)
    assert by_row[1] == abs(FEATURES[1] - FEATURES[0])
    assert row_model.n_learned == batch_model.n_learned == ROW_COUNT


def test_unsupervised_batch_skips_rows_of_zero_weight():
    model = DeviationScorer()
    model.run_columns({"x": FEATURES[:3]}, 3, LEARN, w=[1, 0, 1])
    assert model.n_learned == 2


def test_pickled_unsupervised_model_continues_with_timestamps():
    start = datetime.datetime(2026, 1, 1)
    rows = [
        {"a": value, "time": start + datetime.timedelta(hours=i)}
        for i, value in enumerate(FEATURES[:200].tolist())
    ]
    model = DeviationScorer()
    for x in rows[:100]:
        model.learn_one(x, None)
    copy = pickle.loads(pickle.dumps(model))
    for x in rows[100:]:
        assert copy.predict_one(x) == model.predict_one(x) >= 0
        copy.learn_one(x, None)
        model.learn_one(x, None)


@pytest.mark.parametrize("wrap", [lambda model: model, LateLabels], ids=["plain", "LateLabels"])
def test_class_limit_raises_one_unchained_error(wrap):
    model = wrap(FuzzyARTMAP())
    model.run_columns({"x": FEATURES[:MAX_CLASSES]}, MAX_CLASSES, LEARN, np.arange(MAX_CLASSES))
    with pytest.raises(ValueError, match="limit of 1,000 classes") as raised:
        model.learn_one({"x": 0.0}, "new")
    assert raised.value.__context__ is None
    assert len(model.classes) == MAX_CLASSES


def test_batch_is_encoded_under_the_lock():
    """Otherwise, a concurrent `mutate` would replace the state that the batch then trains."""
    model, acquired = FuzzyARTMAP(), []
    lock = model.components.lock

    def try_lock():
        acquired.append(lock.acquire(blocking=False))
        if acquired[-1]:
            lock.release()

    class ProbingColumns(dict):
        def items(self):
            with ThreadPoolExecutor(1) as pool:
                pool.submit(try_lock).result()
            return super().items()

    model.run_columns(ProbingColumns(x=[1.0]), 1, LEARN, ["a"])
    model.novelty_columns(ProbingColumns(x=[1.0]), 1)
    assert acquired == [False, False]


def test_feature_watch_learns_no_label():
    watch = FeatureWatch()
    watch.update({"x": 1.0})
    watch.update_columns({"x": FEATURES}, ROW_COUNT)
    assert (watch.n_rows, watch.snapshot().labels) == (ROW_COUNT + 1, [])
