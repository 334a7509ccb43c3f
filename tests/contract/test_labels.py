"""Label and sample-weight handling of every model."""

import numpy as np
import pandas as pd
import pytest

from tests.contract.streams import (
    collect_probabilities,
    compute_accuracy,
    get_learned_state,
    make_blobs,
    train_model,
)

ROWS = make_blobs(300)


def test_equal_labels_are_returned_in_their_first_form(model_class):
    equal_labels = {"c0": [1, 1.0, True], "c1": ["1"], "c2": [("a", 2)]}
    rows = [(x, equal_labels[y][i % len(equal_labels[y])]) for i, (x, y) in enumerate(ROWS)]
    model = train_model(model_class(), [(ROWS[0][0], 1), *rows])
    probabilities = model.predict_proba_one(ROWS[0][0])
    assert sorted(map(repr, probabilities)) == ["'1'", "('a', 2)", "1"]


@pytest.mark.parametrize("y", [None, np.nan, pd.NA, ""])
def test_row_with_a_missing_label_is_not_learned(model_class, y):
    model = train_model(model_class(), ROWS)
    expected_state = get_learned_state(model)
    model.learn_one({"x0": 1.0, "new": "text"}, y)
    assert get_learned_state(model) == expected_state


@pytest.mark.parametrize(
    ("y", "w", "error", "message"),
    [
        ([1], 1, TypeError, "hashable"),
        ("z", -1, ValueError, "-1"),
        ("z", "heavy", ValueError, "weight"),
        ("z", np.nan, ValueError, "nan"),
    ],
)
def test_invalid_label_or_weight_leaves_the_state_unchanged(model_class, y, w, error, message):
    model = train_model(model_class(), ROWS)
    expected_state = get_learned_state(model)
    with pytest.raises(error, match=message):
        model.learn_one({"x0": 1.0, "new": 2.0}, y, w)
    model.learn_one({"x0": 1.0, "new": 2.0}, "z", w=0)
    assert get_learned_state(model) == expected_state


def test_higher_weight_raises_the_class_probability(model_class):
    rows = make_blobs(1500, noise=2.5, n_classes=2)

    def compute_c0_probability(weight):
        model = model_class()
        for x, y in rows[:1000]:
            model.learn_one(x, y, weight if y == "c0" else 1)
        return np.mean([model.predict_proba_one(x)["c0"] for x, _ in rows[1000:]])

    assert compute_c0_probability(0.2) < compute_c0_probability(1) < compute_c0_probability(5)


@pytest.mark.parametrize("w", [1e-300, 1e300])
def test_accuracy_recovers_after_an_extreme_weight(model_class, w):
    model = train_model(model_class(), ROWS)
    model.learn_one(*ROWS[0], w)
    assert compute_accuracy(model, make_blobs(1500, seed=1), last_n_rows=500) > 0.95


def test_class_added_mid_stream_is_learned(model_class):
    model = train_model(model_class(), make_blobs(2000))
    assert compute_accuracy(model, make_blobs(600, n_classes=4, seed=1), last_n_rows=500) > 0.93


def test_class_is_retained_during_a_long_absence(model_class):
    initial_rows = make_blobs(600, n_classes=4)
    model = train_model(model_class(), initial_rows)
    n_later_rows = 4 * model.window_size if hasattr(model, "window_size") else 50_000
    later_rows = make_blobs(n_later_rows, noise=0.7, seed=1)
    model.learn_many(pd.DataFrame([x for x, _ in later_rows]), [y for _, y in later_rows])
    absent_class_rows = [x for x, y in initial_rows if y == "c3"]
    assert all(model.predict_proba_one(x)["c3"] > 0 for x in absent_class_rows)
    if hasattr(model, "n_nodes"):
        assert np.mean([model.predict_one(x) == "c3" for x in absent_class_rows]) > 0.6


@pytest.mark.parametrize("initial_rows", [[], ROWS], ids=["untrained", "trained"])
def test_relabeled_point_is_predicted_with_its_latest_label(model_class, initial_rows):
    model = train_model(model_class(), initial_rows)
    if not hasattr(model, "n_nodes"):
        pytest.skip("the model predicts the majority class of its window")
    point = {"x0": 1.0, "x1": 2.0, "x2": 0.3, "x3": 1.0}
    for label, n_repeats in [("a", 300), ("b", 60), ("a", 60), ("c", 60)]:
        train_model(model, [(point, label)] * n_repeats)
        assert model.predict_one(point) == label


def test_continuous_target_is_rejected(model_class):
    model = model_class()
    X = pd.DataFrame({"x": np.arange(1001.0) % 7})
    with pytest.raises(ValueError, match=r"1,000.*continuous"):
        model.learn_many(X, np.arange(1001) / 7)
    assert get_learned_state(model) == get_learned_state(model_class())
    model.learn_many(X[:1000], np.arange(1000) / 7)
    expected_state = get_learned_state(model)
    with pytest.raises(ValueError, match=r"1,000.*continuous"):
        model.learn_one({"x": 1.0, "new": 1.0}, -0.5)
    assert get_learned_state(model) == expected_state


def test_probabilities_include_every_learned_label(model_class):
    rows = make_blobs(200, n_classes=5)
    history = collect_probabilities(model_class(), rows)
    assert history[0] == {}
    for i, probabilities in enumerate(history[1:], 1):
        assert set(probabilities) == {y for _, y in rows[:i]}
        assert sum(probabilities.values()) == pytest.approx(1)
        assert min(probabilities.values()) > 0
