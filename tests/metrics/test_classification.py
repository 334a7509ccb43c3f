"""The batch counts and the running metrics, against scikit-learn and against each other."""

import json

import numpy as np
import pytest
from sklearn import metrics

from streamart.base import BatchPredictions
from streamart.metrics.classification import ClassCounts
from streamart.metrics.running import DecayedErrorRate, RunningMetrics

LABELS = ["ok", 7, "rare"]


def generate_predictions(seed, n_rows=2500):
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet([3, 2, 0.5], n_rows)
    y_true = (rng.random((n_rows, 1)) > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)
    return y_true, probabilities.argmax(axis=1), probabilities


def compute_running_metrics(y_true, y_pred, probabilities):
    running = RunningMetrics()
    for label, prediction, row in zip(y_true, y_pred, probabilities.tolist(), strict=True):
        outputs = dict(zip(LABELS, row, strict=True)) if prediction >= 0 else {}
        running.update(LABELS[label], [*LABELS, None][prediction], outputs)
    return running


def test_batch_counts_and_running_metrics_match_scikit_learn():
    y_true, y_pred, probabilities = data = generate_predictions(0)
    halves = [[array[rows] for array in data] for rows in (slice(1000), slice(1000, None))]
    counts = sum((ClassCounts.from_predictions(*half) for half in halves), ClassCounts())
    running = compute_running_metrics(*data)
    for totals in (counts, running):
        assert totals.accuracy == metrics.accuracy_score(y_true, y_pred)
        assert totals.log_loss == pytest.approx(metrics.log_loss(y_true, probabilities))
    per_class = metrics.precision_recall_fscore_support(y_true, y_pred, average=None)
    precisions, recalls, f1s, supports = per_class
    np.testing.assert_allclose(counts.compute_class_metrics(), [precisions, recalls, f1s])
    expected = list(zip(LABELS, supports, precisions, recalls, strict=True))
    assert running.compute_class_metrics() == expected[::-1]


@pytest.mark.parametrize("seed", range(5))
def test_running_metrics_are_bit_identical_for_any_batching(seed):
    y_true, y_pred, probabilities = generate_predictions(seed)
    y_pred[::37], probabilities[::37], probabilities[5::41, 2] = -1, 0.0, 0.0
    batched, boundaries = RunningMetrics(), np.random.default_rng(seed).integers(0, 2500, 20)
    for rows in np.split(np.arange(len(y_true)), np.sort(boundaries)):
        batched.update_many(
            y_true[rows], BatchPredictions(LABELS, y_pred[rows], probabilities[rows])
        )
    expected = compute_running_metrics(y_true, y_pred, probabilities)
    assert json.dumps(batched.to_dict()) == json.dumps(expected.to_dict())
    assert RunningMetrics.from_dict(json.loads(json.dumps(batched.to_dict()))) == expected


def test_undefined_metrics_are_none():
    running = RunningMetrics()
    assert (running.accuracy, running.error_rate, running.recent_log_loss) == (None, None, None)
    assert running.compute_class_metrics() == []
    running.update("ok", None, {})
    assert (running.accuracy, running.log_loss) == (0.0, None)
    assert running.compute_class_metrics() == [("ok", 1, None, 0.0)]
    assert ClassCounts.from_predictions(np.array([0]), np.array([0]), None).log_loss is None


def test_decayed_error_rate_is_a_mean_and_then_decays():
    rate = DecayedErrorRate()
    for index in range(100):
        rate.update("ok", "ok" if index % 4 else "other")
    assert rate.error_rate == pytest.approx(0.25)
    for _ in range(100):
        rate.update("ok", "ok")
    assert rate.error_rate == pytest.approx(0.25 * 0.99**100)
