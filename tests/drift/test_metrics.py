"""The metrics of a backtest, against those of scikit-learn and river on the same predictions."""

import numpy as np
import pytest
from river import datasets, evaluate, metrics, naive_bayes, utils
from sklearn import metrics as sklearn_metrics
from sklearn.calibration import calibration_curve

from streamart.drift import compare
from streamart.drift.reporting.thresholds import build_threshold_table, compute_calibration_curve
from tests.drift.stubs import PassthroughClassifier


def generate_predictions(n_rows, priors, inverse_temperature=1.0, decimals=None):
    """Return labels `y`, and noisy probabilities `P` of shape (n_rows, n_classes)."""
    rng, n_classes = np.random.default_rng(0), len(priors)
    y = rng.choice(n_classes, n_rows, p=priors)
    logits = rng.normal(size=(n_rows, n_classes)) + np.eye(n_classes)[y]
    weights = np.exp(inverse_temperature * logits) * priors
    P = weights / weights.sum(axis=1, keepdims=True)
    return y, P if decimals is None else P.round(decimals)


def evaluate_predictions(y, P, **options):
    rows = [(dict(enumerate(p)), label) for p, label in zip(P.tolist(), y.tolist(), strict=True)]
    return compare(PassthroughClassifier(), rows, **options)[0]


def compute_sklearn_metrics(y, P, positive):
    y_true, y_pred, y_score = y == positive, P.argmax(axis=1) == positive, P[:, positive]
    return {
        "roc_auc": sklearn_metrics.roc_auc_score(y_true, y_score),
        "average_precision": sklearn_metrics.average_precision_score(y_true, y_score),
        "precision": sklearn_metrics.precision_score(y_true, y_pred, zero_division=0),
        "recall": sklearn_metrics.recall_score(y_true, y_pred),
        "f1": sklearn_metrics.f1_score(y_true, y_pred),
    }


def matches_metrics(result, expected, tolerance=1e-12):
    actual = {name: getattr(result.scores, name) for name in expected}
    return actual == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("options", [{}, {"decimals": 1}, {"inverse_temperature": 60}], ids=str)
def test_positive_class_defaults_to_the_minority_class(options):
    y, P = generate_predictions(2000, [0.15, 0.85], **options)
    result = evaluate_predictions(y, P)
    assert result.positive == 0
    assert matches_metrics(result, compute_sklearn_metrics(y, P, 0))
    result = evaluate_predictions(y, P, positive=1, warm_up=300)
    assert matches_metrics(result, compute_sklearn_metrics(y[300:], P[300:], 1))


def test_multiclass_metrics_are_macro_averaged():
    y, P = generate_predictions(2000, [0.6, 0.3, 0.1])
    by_class = [compute_sklearn_metrics(y, P, positive) for positive in range(3)]
    expected = {name: np.mean([values[name] for values in by_class]) for name in by_class[0]}
    result = evaluate_predictions(y, P)
    assert (result.positive, result.curve.label) == (None, 2)
    assert matches_metrics(result, expected)
    roc_auc = sklearn_metrics.roc_auc_score(y, P, multi_class="ovr")
    assert matches_metrics(result, {"roc_auc": roc_auc})
    matrix = [[result.confusion.get((i, j), 0) for j in range(3)] for i in range(3)]
    assert matrix == sklearn_metrics.confusion_matrix(y, P.argmax(axis=1)).tolist()


def test_binned_metrics_approximate_the_exact_metrics(monkeypatch):
    monkeypatch.setattr("streamart.metrics.curves.MAX_EXACT_VALUES", 8000)
    y, P = generate_predictions(12_000, [0.95, 0.05])
    P[6000:, 1] **= 0.5  # The probabilities drift after the bin edges are fixed.
    result, expected = evaluate_predictions(y, P), compute_sklearn_metrics(y, P, 1)
    assert matches_metrics(result, expected, tolerance=2e-4)
    assert not matches_metrics(result, expected)


def test_class_first_seen_after_binning_has_zero_probability_in_earlier_rows(monkeypatch):
    monkeypatch.setattr("streamart.metrics.curves.MAX_EXACT_VALUES", 2000)
    y, P = generate_predictions(4000, [0.5, 0.3, 0.2], decimals=2)
    y[:3000], P[:3000, 2] = y[:3000] % 2, 0
    rows = [
        ({k: p for k, p in enumerate(row) if p}, label) for row, label in zip(P, y, strict=True)
    ]
    result = compare(PassthroughClassifier(), rows, positive=2)[0]
    assert matches_metrics(result, compute_sklearn_metrics(y, P, 2), tolerance=1e-9)


def test_threshold_table_and_calibration_curve_equal_sklearn():
    y, P = generate_predictions(3000, [0.9, 0.1], decimals=3)
    curve, p = evaluate_predictions(y, P).curve, P[:, 1]
    table_rows = build_threshold_table(curve, "").rows
    assert len(table_rows) > 5
    for threshold, n_alerts, n_true_positives, _, recall in table_rows:
        is_alert = p >= float(threshold)
        assert (n_alerts, n_true_positives) == (f"{is_alert.sum():,}", f"{y[is_alert].sum():,}")
        assert recall == f"{sklearn_metrics.recall_score(y, is_alert):.1%}"
    bins = np.digitize(p, curve.compute_quantiles(curve.positive_counts, 10))
    expected = [
        calibration_curve(y[bins == i], p[bins == i], n_bins=1, pos_label=1, strategy="uniform")
        for i in np.unique(bins[y == 1])
    ]
    actual = np.column_stack(compute_calibration_curve(curve))
    assert actual == pytest.approx(np.squeeze(expected)[:, ::-1])


def test_river_metrics_equal_progressive_validation():
    river_metrics = [metrics.MCC(), metrics.LogLoss(), utils.Rolling(metrics.Accuracy, 100)]
    results = compare(naive_bayes.GaussianNB(), datasets.Phishing(), metrics=river_metrics)
    expected = [
        evaluate.progressive_val_score(datasets.Phishing(), naive_bayes.GaussianNB(), metric).get()
        for metric in river_metrics
    ]
    assert list(results[0].metrics) == ["MCC", "LogLoss", "Accuracy"]
    assert list(results[0].metrics.values()) == pytest.approx(expected)
    assert results[1].metrics["LogLoss"] is None
    assert results.summary()[0]["MCC"] == results[0].record()["MCC"]
    assert "MCC" in repr(results)


@pytest.mark.parametrize("metric", [metrics.MAE(), metrics.F1, metrics.ClassificationReport()])
def test_unsupported_metric_is_rejected(metric):
    with pytest.raises(TypeError, match="river classification metric"):
        compare(PassthroughClassifier(), "circle", metrics=metric)
