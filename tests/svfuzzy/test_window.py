"""The window's contents, the refit schedule and degenerate data."""

import pickle

import numpy as np
import pytest

from streamart import SVFuzzyClassifier
from tests.contract.streams import (
    collect_probabilities,
    compute_accuracy,
    edit_rows,
    get_learned_state,
    make_blobs,
    train_model,
)
from tests.svfuzzy.reference import compute_decisions, learn_stream, make_gaussian_classes, to_rows


def collect_refit_rows(model, labels):
    """Learn `labels` with random features, and return the row counts at which `model` refitted."""
    rows = to_rows(np.random.default_rng(0).normal(size=(len(labels), 2)))
    row_counts = set()
    for x, y in zip(rows, labels, strict=True):
        model.learn_one(x, y)
        row_counts.add(model._compiled_model.window.n_flushed)
    return sorted(row_counts)


@pytest.mark.parametrize(("window_size", "refit_every"), [(2, 1), (21, 5), (64, 50), (10, 33)])
def test_window_contains_each_recent_row_once(window_size, refit_every):
    model = SVFuzzyClassifier(window_size, refit_every)
    window = model._compiled_model.window
    for t in range(400):
        model.learn_one({"t": t}, t % 3, w=1 + t)
        end, n_rows = window.n_flushed, window.n_rows
        values = window.values[0, :n_rows]
        assert sorted(values) == list(range(max(end - window_size, 0), end))
        assert (window.labels[:n_rows] == values % 3).all()
        assert (window.weights[:n_rows] == values + 1).all()
        assert end + window.n_queued == t + 1 < end + refit_every + 1


def test_refit_interval_grows_to_refit_every():
    expected = [1]
    while expected[-1] <= 600:
        expected.append(expected[-1] + min(50, max(1, expected[-1] // 4)))
    assert collect_refit_rows(SVFuzzyClassifier(), [0, 1] * 300) == expected[:-1]


def test_untrained_model_returns_empty_results():
    model, x = SVFuzzyClassifier(), {"a": 1}
    assert model.predict_one(x) is model.predicted_risk is model.current_width is None
    assert model.predict_proba_one(x) == model.decision_one(x) == model.risk_estimates() == {}
    assert len(model.rules()) == model.n_support_vectors == 0
    assert "No rules" in model.debug_one(x)


def test_single_class_is_predicted_without_rules():
    model = learn_stream(SVFuzzyClassifier(), make_gaussian_classes()[0], ["only"] * 120)
    assert model.predict_proba_one({0: 9.0}) == {"only": 1}
    assert model.n_support_vectors == model.predicted_risk == model.risk_estimates()["literal"] == 0


def test_evicted_class_keeps_a_probability_and_is_relearned_immediately():
    rows = make_blobs(900)
    model = train_model(SVFuzzyClassifier(100), rows[:300])
    train_model(model, [(x, y) for x, y in rows[300:] if y != "c0"])
    x = next(x for x, y in rows if y == "c0")
    assert set(model.decision_one(x)) == set(model.rules().default) == {"c1", "c2"}
    assert 0 < model.predict_proba_one(x)["c0"] < 0.01
    assert model.n_support_vectors == len(model.rules())
    model.learn_one(x, "c0")
    assert model.predict_one(x) == "c0"


def test_new_class_is_learned_immediately():
    model = train_model(SVFuzzyClassifier(), make_blobs(700))
    x = dict.fromkeys(["x0", "x1", "x2"], 3.0)
    model.learn_one(x, "new")
    assert model.predict_one(x) == "new"


def test_many_classes_do_not_force_a_refit_per_row():
    labels = np.random.default_rng(0).integers(400, size=700).tolist()
    assert sum(t > 400 for t in collect_refit_rows(SVFuzzyClassifier(), labels)) <= 8


def test_rounding_noise_in_constant_feature_is_ignored():
    X, y = make_gaussian_classes()
    noisy = 0.422915 + 5e-14 * np.random.default_rng(0).normal(size=(len(X), 1))
    padded = SVFuzzyClassifier().fit(np.hstack([X, noisy]), y)
    expected = compute_decisions(SVFuzzyClassifier().fit(X, y), X)
    assert (compute_decisions(padded, X) == expected).all()


@pytest.mark.parametrize("x", [{}, {"a": 1.0, "b": "same"}])
def test_zero_variance_window_predicts_class_priors(x):
    model = SVFuzzyClassifier(100, refit_every=10)
    train_model(model, [(x, y) for y in "abbcc" * 8 + "aabcd" * 30])
    assert model.predict_proba_one(x) == pytest.approx({"a": 0.4, "b": 0.2, "c": 0.2, "d": 0.2})
    assert model.predicted_risk == pytest.approx(0.6)
    assert train_model(model, [(x, "d")] * 50).predict_one(x) == "d"


def test_relabeled_point_gets_its_majority_label():
    model, point = train_model(SVFuzzyClassifier(), make_blobs(300)), {"x0": 1.5, "x1": 1.5}
    for label, count, expected in [("a", 150, "a"), ("b", 60, "a"), ("b", 200, "b")]:
        assert train_model(model, [(point, label)] * count).predict_one(point) == expected


@pytest.mark.parametrize("scale", [True, False])
def test_decisions_are_invariant_to_large_offset(scale):
    X, y = make_gaussian_classes()
    centered, shifted = (SVFuzzyClassifier(scale=scale).fit(X + offset, y) for offset in (0, 1e9))
    assert compute_decisions(shifted, X + 1e9) == pytest.approx(
        compute_decisions(centered, X), abs=1e-3
    )


def test_unscaled_outlier_does_not_affect_other_rows():
    rows = edit_rows(make_blobs(), lambda i, x: {"x1": 1e300} if i == 700 else {})
    assert compute_accuracy(SVFuzzyClassifier(scale=False), rows, last_n_rows=800) > 0.98


def test_duplicate_rows_make_predicted_risk_optimistic():
    X, y = make_gaussian_classes(1250, separation=1)
    model = SVFuzzyClassifier(width=0.1).fit(np.repeat(X[:250], 2, axis=0), np.repeat(y[:250], 2))
    test_error = np.mean(compute_decisions(model, X[250:]).argmax(1) != y[250:])
    assert model.predicted_risk < test_error - 0.1


def test_sparse_rows_are_distinguished_by_presence():
    towns = np.random.default_rng(0).integers(30, size=1500).tolist()
    rows = [({f"town_{t}": 1}, t % 3) for t in towns]
    assert compute_accuracy(SVFuzzyClassifier(), rows, 1000) > 0.98


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("refit_every", [7, 90])
def test_repeatedly_restored_model_continues_exactly(scale, refit_every):
    rows = edit_rows(
        make_blobs(900, noise=2),
        lambda i, x: {"x0": x["x0"] + i / 100, "x1": None if i % 3 else x["x1"], "t": f"t{i % 5}"},
    )
    model, restored = (SVFuzzyClassifier(60, refit_every, scale=scale) for _ in range(2))
    for start in range(0, 900, 45):
        restored = pickle.loads(pickle.dumps(restored))
        batch = rows[start : start + 45]
        assert collect_probabilities(restored, batch) == collect_probabilities(model, batch)
    assert get_learned_state(restored) == get_learned_state(model)


@pytest.mark.parametrize(
    "corruption",
    [
        {"window.n_rows": 3},
        {"window.n_flushed": -1},
        {"window.n_queued": -1},
        {"window.n_queued": 400},
        {"window.labels": lambda a: a * 0 - 1},
        {"window.weights": lambda a: a * np.nan},
        {"space.column_types": lambda a: a + 9},
        {"width_level": 99},
    ],
)
def test_corrupt_state_is_rejected(corruption):
    snapshot = train_model(SVFuzzyClassifier(), make_blobs(100)).snapshot()
    for name, value in corruption.items():
        snapshot.state[name] = value(snapshot.state[name]) if callable(value) else value
    with pytest.raises(ValueError, match="saved"):
        SVFuzzyClassifier().restore(snapshot)


def test_memory_scales_with_row_count_not_window_size():
    model = train_model(SVFuzzyClassifier(5000), make_blobs(50))
    assert model._raw_memory_usage < 200_000
    assert len(pickle.dumps(model)) < 20_000
