"""Scores, baselines and drift recoveries, against river and manually computed values."""

import collections
import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import base, datasets, dummy, evaluate, metrics, naive_bayes, tree

import streamart
from streamart.drift import Drift, SwapLabels, compare, scenario
from streamart.drift.evaluation.recovery import compute_recoveries
from streamart.files import TableFile
from tests.drift.stubs import PassthroughClassifier


class CallRecorder(base.Classifier):
    """Records its calls, and predicts None."""

    def __init__(self):
        self.calls = []

    def learn_one(self, x, y, w=1.0):
        self.calls.append(("learn", x["i"], y, w))

    def predict_one(self, x):
        self.calls.append(("predict", x["i"]))


@pytest.mark.parametrize("delay", [0, 1, 2, 97, 700])
@pytest.mark.parametrize(
    "model",
    [tree.HoeffdingTreeClassifier(), dummy.NoChangeClassifier(), streamart.StreamARTMAP()],
    ids=str,
)
def test_accuracy_and_kappa_equal_river(model, delay):
    rows = list(datasets.ImageSegments().take(1200))
    accuracy, kappa = metrics.Accuracy(), metrics.CohenKappa()
    reference = streamart.LateLabels(model.clone()) if delay > 1 else model.clone()
    evaluate.progressive_val_score(rows, reference, accuracy + kappa, delay=delay or None)
    scores = compare(model, rows, delay=delay, warm_up=0)[0].scores

    n_predictions = accuracy.cm.n_samples
    assert (scores.rows, scores.unanswered) == (1200, 1200 - n_predictions)
    assert scores.accuracy == pytest.approx(accuracy.get() * n_predictions / 1200, abs=1e-12)
    for _, y in rows[: scores.unanswered]:  # river skips abstentions.
        kappa.update(y, "abstention")
    assert scores.kappa == pytest.approx(kappa.get(), abs=1e-12)


def test_scores_equal_manually_computed_values():
    rows = [
        ({}, "a"),  # abstention
        ({"a": 0.8, "b": 0.2}, "a"),  # correct
        ({"a": 0.75, "b": 0.25}, "b"),  # error
        ({"a": 0.9, "b": 0.1}, None),  # not scored
        ({"a": 0.4, "b": 0.6}, "b"),  # correct
        ({"a": 0.1, "b": 0.9}, "b"),  # correct
        ({"a": 0.5, "b": 0.25, "c": 0.25}, "a"),  # correct
        ({"a": 1.0}, "a"),  # correct
    ]
    result, last_label, majority = compare(PassthroughClassifier(), rows, window=4)
    # True label a a b b b a a
    # Last label - a a b b b a: 4 correct
    # Majority   - a a a a b b: 1 correct, since a tie keeps the current majority class
    assert (last_label.scores.accuracy, majority.scores.accuracy) == (4 / 7, 1 / 7)
    chance_agreement = (4 * 4 + 3 * 2) / 49
    assert result.scores._asdict() == pytest.approx(
        {
            "rows": 7,
            "unanswered": 1,
            "accuracy": 5 / 7,
            "balanced_accuracy": (3 / 4 + 2 / 3) / 2,
            "kappa": (5 / 7 - chance_agreement) / (1 - chance_agreement),
            "kappa_temporal": (5 - 4) / (7 - 4),
            "kappa_m": (5 - 1) / (7 - 1),
            "log_loss": -math.log(1e-15 * 0.8 * 0.25 * 0.6 * 0.9 * 0.5 * 1.0) / 7,
            "roc_auc": 11.5 / 12,
            "average_precision": (1 + 1 + 3 / 4) / 3,
            "precision": 2 / 2,
            "recall": 2 / 3,
            "f1": 4 / 5,
        }
    )
    assert result.recall == {"a": 3 / 4, "b": 2 / 3}
    first, second = result.windows
    assert (first.end, first.scores.rows, first.scores.accuracy) == (4, 3, 1 / 3)
    assert (second.end, second.scores.kappa_temporal, second.scores.kappa) == (8, 1.0, 1.0)


def test_undefined_metric_is_none():
    result = compare(PassthroughClassifier(), [({"a": 1.0}, "a")] * 4, window=2)[0]
    scores = result.windows[1].scores
    assert (scores.accuracy, scores.kappa, scores.kappa_temporal) == (1.0, None, None)
    assert compare(CallRecorder(), [({"i": 0}, "a")])[0].scores.log_loss is None


@given(st.lists(st.sampled_from(["a", "b", 3, None]), min_size=1, max_size=60), st.data())
def test_baselines_equal_the_reference_implementation(labels, data):
    delay, window = data.draw(st.integers(0, 12)), data.draw(st.integers(1, 9))
    counts, last_label, majority, n_correct = collections.Counter(), None, None, [0, 0]
    for i, y in enumerate(labels):
        if i >= max(delay, 1) and (arrived_label := labels[i - max(delay, 1)]) is not None:
            last_label = arrived_label
            counts[last_label] += 1
            majority = last_label if counts[last_label] > counts[majority] else majority
        if y is not None:
            n_correct[0] += y == last_label
            n_correct[1] += y == majority
    results = compare([], [({}, y) for y in labels], delay=delay, window=window, warm_up=0)
    actual = [round((result.scores.accuracy or 0) * result.scores.rows) for result in results]
    assert actual == n_correct


def test_label_delay_fraction_and_weights_are_applied():
    rows = [({"i": i}, i % 3, {"w": 2.0}) for i in range(2000)]
    options = {"delay": 300, "label_fraction": 0.25, "keep_models": True, "seeds": [0, 1]}
    results = compare([CallRecorder(), CallRecorder()], rows, **options)
    calls, same_seed_calls, other_seed_calls = (results[i].classifier.calls for i in (0, 1, 4))
    assert calls == same_seed_calls != other_seed_calls
    learn_calls = [(index, call) for index, call in enumerate(calls) if call[0] == "learn"]
    assert len(learn_calls) == pytest.approx(0.25 * 1700, rel=0.15)
    for index, (_, i, y, w) in learn_calls:
        assert (calls[index - 1], y, w) == (("predict", i + 299), i % 3, 2.0)
    assert results[0].scores.rows == 2000 - 300


@pytest.mark.parametrize(("delay", "fraction"), [(0, 1.0), (7, 1.0), (0, 0.5), (2500, 0.7)])
def test_batch_evaluation_of_a_file_equals_individual_rows(tmp_path, monkeypatch, delay, fraction):
    monkeypatch.setattr("streamart.files.limits.BLOCK_ROWS", 2048)
    rng = random.Random(0)
    lines = ["u,v,color,y"]
    for i in range(5000):
        y = rng.randrange(2 + i // 2000)
        v = "" if i < 2100 or rng.random() < 0.2 else rng.gauss(-y, 1)
        color = rng.choice(["red", "green", "blue"][: y + 1]) if i > 2100 else ""
        lines.append(f"{rng.gauss(y, 1)},{v},{color},{y if rng.random() < 0.9 else ''}")
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    file = TableFile(tmp_path / "rows.csv", "y")
    models = [streamart.StreamARTMAP(), streamart.ExplicitImplicitARTMAP()]
    streams = {"file": file, "rows": list(file)}
    results = compare(models, streams, delay=delay, label_fraction=fraction)
    for actual, expected in zip(results[:4], results[4:], strict=True):
        assert actual.error is None
        assert actual.scores == pytest.approx(expected.scores, abs=1e-12)
        assert [w[2:] for w in actual.windows] == [w[2:] for w in expected.windows]


def test_window_size_grows_to_bound_the_window_count():
    rows = list(scenario("circle-flipped", n_samples=13_100))
    adaptive = compare(dummy.NoChangeClassifier(), rows)[0]
    fixed = compare(dummy.NoChangeClassifier(), rows, window=200)[0]
    assert len(adaptive.windows) == 66
    assert [w.end for w in adaptive.windows] == [w.end for w in fixed.windows]
    assert [w.scores[:5] for w in adaptive.windows] == [w.scores[:5] for w in fixed.windows]


def build_outcomes(*segments):
    """Concatenate (pattern, length) `segments`, where 1 is correct, 0 an error and -1 unlabeled."""
    arrays = [np.resize(pattern, length) for pattern, length in segments]
    return np.concatenate(arrays).astype(np.int8)


@pytest.mark.parametrize(
    ("segments_after_drift", "drop", "recovery_rows"),
    [
        ([([1], 900)], 0.0, 0),
        ([([0], 30), ([1], 900)], 0.3, 30),
        ([([0], 150), ([1, 0], 200), ([1], 900)], 1.0, 350),
        ([([0], 200), ([1], 150), ([0], 50), ([1], 900)], 1.0, 400),  # a temporary recovery
        ([([0, -1], 60), ([1], 900)], 0.3, 60),  # Unlabeled rows are counted, but not scored.
        ([([1, 0], 900)], 0.5, None),
        ([([0], 900), ([1], 20)], 1.0, None),  # too few rows to confirm a recovery
    ],
)
def test_drop_and_recovery_equal_manually_computed_values(
    segments_after_drift, drop, recovery_rows
):
    outcomes = build_outcomes(([0], 500), ([1], 1000), *segments_after_drift)
    [recovery] = compute_recoveries(outcomes, [Drift(1500)])
    assert recovery.before == 1.0
    assert (recovery.drop, recovery.rows) == (pytest.approx(drop), recovery_rows)


def test_drop_within_a_gradual_drift_needs_no_recovery_rows():
    outcomes = build_outcomes(([1], 1500), ([0], 10), ([1], 1000))
    [recovery] = compute_recoveries(outcomes, [Drift(1000, width=800)])
    assert (recovery.drop, recovery.rows) == (pytest.approx(0.1), 0)


def test_recovery_is_measured_only_until_the_next_drift():
    outcomes = build_outcomes(([1], 1000), ([0], 500), ([1], 1000))
    first, second = compute_recoveries(outcomes, [Drift(0), Drift(1000), Drift(1500), Drift(9000)])
    assert (first.rows, second.before, second.rows) == (None, 0.5, 0)


def test_only_an_adaptive_model_recovers_from_a_label_swap():
    bananas = SwapLabels(datasets.Bananas(), at=3000, labels=[False, True])
    sea = SwapLabels(datasets.synth.SEA(seed=1), at=3000, labels=[False, True])
    [adaptive] = compare(streamart.StreamARTMAP(), bananas)[0].recoveries
    [non_adaptive] = compare(naive_bayes.GaussianNB(), sea, n_samples=4000)[0].recoveries
    assert adaptive.drop > 0.2
    assert 0 < adaptive.rows < 1500
    assert non_adaptive.drop > 0.8
    assert non_adaptive.rows is None
