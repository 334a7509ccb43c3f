"""End-to-end tests of StreamARTMAP."""

import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng

from streamart import LateLabels, StreamARTMAP
from streamart.base import LEARN, PREDICT
from streamart.streamartmap.space.axes import MAX_AXES
from tests.contract.streams import (
    collect_probabilities,
    compute_accuracy,
    edit_rows,
    make_blobs,
    train_model,
)


def evaluate_rows(X, y, model=None):
    """Predict and then learn each row, and return a mask of the correct predictions."""
    return (model or StreamARTMAP()).predict_learn_many(pd.DataFrame(X), y).to_numpy() == y


@pytest.mark.parametrize("n_classes", [2, 4, 10])
@pytest.mark.parametrize("is_cyclic", [False, True])
def test_random_features_give_chance_accuracy(n_classes, is_cyclic):
    rng, n_rows = default_rng(0), 20_000
    y = np.arange(n_rows) % n_classes if is_cyclic else rng.integers(n_classes, size=n_rows)
    assert evaluate_rows(rng.random((n_rows, 5)), y).mean() < 1 / n_classes + 0.012


@pytest.mark.parametrize("delay", [5, 97])
def test_delayed_cyclic_labels_give_chance_accuracy(delay):
    n_rows, model = 10_000, LateLabels(StreamARTMAP())
    X, y = default_rng(0).random((5, n_rows)), np.arange(n_rows) % 10
    order = np.argsort([*range(n_rows), *np.arange(n_rows) + delay - 0.5])[: 2 * n_rows - delay]
    operations = np.where(order < n_rows, PREDICT, LEARN)
    result = model.run_columns(dict(enumerate(X)), n_rows, operations, y, rows=order % n_rows)
    assert (result.classes == y).mean() < 0.115


def test_accuracy_approaches_bayes_rate_on_overlapping_classes():
    rng = default_rng(0)
    centers, y = rng.random((12, 2)), rng.integers(12, size=20_000)
    X = centers[y] + 0.08 * rng.normal(size=(len(y), 2))
    is_bayes_correct = ((X[:, None] - centers) ** 2).sum(axis=2).argmin(axis=1) == y
    assert evaluate_rows(X, y)[5000:].mean() > is_bayes_correct[5000:].mean() - 0.015


def test_accuracy_recovers_after_labels_are_inverted():
    X = default_rng(0).random((12_000, 2))
    y = (((X - 0.5) ** 2).sum(axis=1) < 0.16) ^ (np.arange(len(X)) >= 10_000)
    assert evaluate_rows(X, y)[10_300:].mean() > 0.93


def test_informative_columns_are_selected_beyond_max_axes():
    rng = default_rng(0)
    X, y = rng.normal(size=(3000, 400)), rng.integers(2, size=3000)
    X[:, 395:] += 1.5 * y[:, None]
    model = StreamARTMAP()
    assert evaluate_rows(X, y, model)[2000:].mean() > 0.9
    importances = model.feature_importances
    assert set(sorted(importances, key=importances.get)[-5:]) == set(range(395, 400))
    assert model._compiled_model.axes.n_axes == MAX_AXES


def test_presence_features_are_learned():
    routes = default_rng(0).integers(300, size=(4000, 2)).tolist()
    rows = [({f"from_{a}": 1, f"to_{b % 9}": 1}, a % 3) for a, b in routes]
    assert compute_accuracy(StreamARTMAP(), rows, last_n_rows=1000) > 0.95


def test_thousands_of_sparse_features_are_distinguished():
    rng = default_rng(0)
    labels = rng.integers(4, size=2500)
    noise = (5000 ** rng.random((2500, 16))).astype(int)
    informative = 1000 + 50 * labels[:, None] + rng.integers(70, size=(2500, 4))
    features = [dict.fromkeys(keys, 1) for keys in np.hstack([noise, informative]).tolist()]
    rows = list(zip(features, labels.tolist(), strict=True))
    assert compute_accuracy(StreamARTMAP(), rows, last_n_rows=1000) > 0.95


def test_rare_class_has_high_recall():
    rng = default_rng(0)
    y = rng.choice(3, size=30_000, p=[0.495, 0.495, 0.01])
    X = 4 * np.eye(3)[y] + rng.normal(size=(len(y), 3))
    assert evaluate_rows(X, y)[y == 2].mean() > 0.85


def test_memory_usage_is_bounded():
    rng, model, sizes = default_rng(0), StreamARTMAP(), []
    for _ in range(2):
        evaluate_rows(rng.random((30_000, 20)), rng.integers(10, size=30_000), model)
        sizes.append(model._raw_memory_usage)
    assert sizes[0] == sizes[1] < 4e6
    assert train_model(StreamARTMAP(), make_blobs(50))._raw_memory_usage < 100_000


def test_long_term_set_grows_only_while_its_outputs_are_useful():
    X, node_counts = default_rng(0).random((12_000, 2)), []
    for y in (default_rng(1).integers(2, size=len(X)), (X * 24).astype(int).sum(axis=1) % 2):
        evaluate_rows(X, y, model := StreamARTMAP())
        node_counts.append(sum(node.field == "long" for node in model.nodes()))
    assert node_counts[0] < 1500 < 4000 < node_counts[1]


def test_max_nodes_bounds_the_total_node_count():
    model = train_model(StreamARTMAP(max_nodes=100), make_blobs(2000, noise=2))
    assert model.n_nodes == len(model.nodes()) == 100
    with pytest.raises(ValueError, match=r"max_nodes.*\b3\b"):
        StreamARTMAP(max_nodes=3)


def test_step_count_wraparound_does_not_change_predictions():
    rows = make_blobs(1200, noise=1.5)
    model, reference = (train_model(StreamARTMAP(), rows[:1000]) for _ in range(2))
    for prototypes in model._compiled_model.prototypes.sets_by_name.values():
        prototypes.last_used_step += 2**24 - 1100
        prototypes.step_count += 2**24 - 1100
    expected = collect_probabilities(reference, rows[1000:])
    assert collect_probabilities(model, rows[1000:]) == expected
    assert model._compiled_model.prototypes.long.step_count < 2**24


def test_nodes_use_input_units_and_category_names():
    rows = [({"t": 1.7e9 + 50 * (i % 2), "town": ["Oslo", "Rome"][i % 2]}, i % 2) for i in range(9)]
    nodes = [node for node in train_model(StreamARTMAP(), rows).nodes() if node.field == "long"]
    assert [(node.label, node.support, node.age) for node in nodes] == [(0, 5, 0), (1, 4, 1)]
    assert [node.centre for node in nodes] == [rows[0][0], rows[1][0]]


def test_first_node_retains_its_category_name():
    model = train_model(StreamARTMAP(), [({"town": "Oslo"}, 0), ({"town": "Rome"}, 1)])
    assert model.nodes()[0].centre == {"town": "Oslo"}


def test_error_rate_covers_the_last_1000_rows():
    model = StreamARTMAP()
    accuracy = compute_accuracy(model, make_blobs(2500, noise=2), last_n_rows=1000)
    assert model.error_rate == pytest.approx(1 - accuracy)


def test_importances_rank_informative_features_above_noise():
    rng, blobs = default_rng(1), make_blobs(2000, 1.2, n_features=2)
    rows = edit_rows(blobs, lambda i, x: {"noise": rng.random(), "constant": 1})
    scores = train_model(StreamARTMAP(), rows).feature_importances
    assert sum(scores.values()) == pytest.approx(1)
    assert min(scores["x0"], scores["x1"]) > 3 * scores["noise"] > scores["constant"] == 0
    assert StreamARTMAP().feature_importances == {}


def test_debug_one_lists_prediction_experts_and_nodes():
    x, y = make_blobs(1, seed=5)[0]
    model = StreamARTMAP()
    assert "No prediction" in model.debug_one(x)
    summary, experts, nodes = train_model(model, make_blobs(500)).debug_one(x).split("\n\n")
    assert f"{y!r}, with probability {model.predict_proba_one(x)[y]:.3f}" in summary
    percentages = [int(line[18:23]) for line in experts.splitlines()[1:]]
    assert sum(percentages) == pytest.approx(100, abs=5)
    assert nodes.splitlines()[1].startswith("long-term")
    assert nodes.splitlines()[1].endswith(repr(y))
