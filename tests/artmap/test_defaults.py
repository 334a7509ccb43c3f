"""Ablations: each extension to the papers improves the default model."""

import functools

import numpy as np
import pandas as pd
import pytest

from streamart import (
    ALSLMAP,
    ExplicitImplicitARTMAP,
    FuzzyARTMAP,
    GaussianARTMAP,
    HypersphereARTMAP,
)
from streamart.drift import NoisyLetters
from tests.artmap.conftest import MODEL_CLASSES
from tests.artmap.test_streams import build_frame, compute_correct_mask

N_ROWS = 6000
# These have the parameters `relevance` and `alarm`.
ADAPTIVE_CLASSES = [FuzzyARTMAP, ALSLMAP, ExplicitImplicitARTMAP, HypersphereARTMAP]
MEAN_BASED_CLASSES = [ALSLMAP, ExplicitImplicitARTMAP, GaussianARTMAP]


def generate_points(n_features, n_rows=N_ROWS):
    return np.random.default_rng(0).random((n_rows, n_features))


def is_in_circle(X):
    return np.hypot(*(X[:, :2] - 0.5).T) < 0.4


def generate_noisy_labels():
    """Return X, y and the index of the rows to score, as the generators below do."""
    X = generate_points(3)
    return X[:, :2], is_in_circle(X) ^ (X[:, 2] < 0.2), slice(N_ROWS // 2, N_ROWS)


def generate_irrelevant_features():
    X = generate_points(10)
    return X, is_in_circle(X), slice(N_ROWS // 2, N_ROWS)


def generate_label_flip():
    X = generate_points(2)
    return X, is_in_circle(X) ^ (np.arange(N_ROWS) >= 5000), slice(5000, 5400)


def generate_letter_swap():
    """Swap the labels of too few rows to trigger the drift detector."""
    X, y = build_frame(NoisyLetters)
    is_swapped = (np.arange(len(y)) > 10_000) & (y < 2)
    return X, np.where(is_swapped, 1 - y, y), is_swapped


def generate_rotating_classes():
    """Rotate four classes around a circle."""
    X, y = generate_points(2), np.random.default_rng(1).integers(4, size=N_ROWS)
    angle = 2 * np.pi * (y / 4 + np.arange(N_ROWS) / 800)
    return np.column_stack([np.cos(angle), np.sin(angle)]) + 0.6 * X, y, slice(N_ROWS // 2, N_ROWS)


def generate_voronoi_classes():
    """Assign one of 20 classes to each of 300 Voronoi cells."""
    X, sites = generate_points(4), np.random.default_rng(1).random((300, 4))
    return X, ((X[:, None] - sites) ** 2).sum(axis=2).argmin(axis=1) % 20, slice(0, N_ROWS)


def compute_stream_accuracy(model, generate_stream):
    X, y, scored_rows = generate_stream()
    return compute_correct_mask(model, pd.DataFrame(X), y)[scored_rows].mean()


ABLATIONS = [
    *((cls, {"voting": False}, generate_noisy_labels, 0.02) for cls in MODEL_CLASSES),
    *((cls, {"relevance": False}, generate_irrelevant_features, 0.05) for cls in ADAPTIVE_CLASSES),
    *((cls, {"alarm": False}, generate_label_flip, 0.05) for cls in ADAPTIVE_CLASSES),
    *((cls, {"max_misses": None}, generate_letter_swap, 0.04) for cls in MEAN_BASED_CLASSES),
    (ALSLMAP, {"fast_commit": False}, generate_voronoi_classes, 0.05),
    (GaussianARTMAP, {"max_support": None}, generate_rotating_classes, 0.005),
    (GaussianARTMAP, {"initial_sigma": 0.2}, generate_voronoi_classes, 0.04),
    (ExplicitImplicitARTMAP, {"burst_window": None}, generate_voronoi_classes, 0.005),
]


@pytest.mark.parametrize(
    ("model_class", "ablation", "generate_stream", "min_gain"),
    ABLATIONS,
    ids=[f"{model_class.__name__}-{min(ablation)}" for model_class, ablation, *_ in ABLATIONS],
)
def test_extension_improves_accuracy(model_class, ablation, generate_stream, min_gain):
    baseline = compute_stream_accuracy(model_class(**ablation), generate_stream)
    assert compute_stream_accuracy(model_class(), generate_stream) > baseline + min_gain


@pytest.mark.parametrize("model_class", ADAPTIVE_CLASSES)
def test_model_adapts_to_gradual_drift(model_class):
    assert compute_stream_accuracy(model_class(), generate_rotating_classes) > 0.93


def test_noisy_stream_leaves_few_nodes():
    model = ExplicitImplicitARTMAP()
    compute_correct_mask(model, *build_frame(NoisyLetters))
    assert model.n_generated > 70
    assert model.n_nodes < 52


def test_force_margin_generates_nodes_for_fine_structure_but_not_noise():
    def count_generated(X, y, **params):
        model = ExplicitImplicitARTMAP(burst_window=None, **params)
        compute_correct_mask(model, pd.DataFrame(X), y)
        return model.n_generated

    voronoi, noise = generate_voronoi_classes()[:2], build_frame(NoisyLetters)
    assert count_generated(*voronoi) > 5 * count_generated(*voronoi, force_margin=None)
    assert count_generated(*noise) < count_generated(*noise, force_margin=1) / 5


def test_row_beyond_max_distance_creates_node():
    X = pd.DataFrame({"x": [*(0.5 + 0.01 * generate_points(1, 300)[:, 0]), 0.6]})
    for params, has_new_node in [({}, True), ({"reach": None}, False)]:
        model = ExplicitImplicitARTMAP(bounds=(0, 1), **params)
        model.learn_many(X, ["a"] * len(X))
        assert any(node.centre["x"] == 0.6 for node in model.nodes()) == has_new_node


@pytest.mark.parametrize("model_class", [FuzzyARTMAP, HypersphereARTMAP])
def test_node_is_replaced_after_two_errors_if_its_class_has_moved(model_class):
    model = model_class(bounds=(0, 1))
    rows = [(0.1, "a"), (0.5, "b"), *[(0.9, "a")] * 20, (0.13, "b"), (0.08, "b")]
    model.learn_many(pd.DataFrame({"x": [x for x, _ in rows]}), [y for _, y in rows])
    assert model.nodes()[0].label == "b"


def test_node_mean_forgets_old_rows():
    model = ExplicitImplicitARTMAP(vigilance=0, reach=None, bounds=(0, 1))
    model.learn_many(pd.DataFrame({"x": [0.4] * 1000 + [0.6] * 500}), ["a"] * 1500)
    assert model.nodes()[0].centre["x"] == pytest.approx(0.6, abs=0.01)


def test_published_rule_generates_nodes_within_first_window():
    X = generate_points(2, 700)
    model = ExplicitImplicitARTMAP(burst_window=None, force_margin=None, reach=None, vigilance=0)
    compute_correct_mask(model, pd.DataFrame(X), is_in_circle(X))
    assert model.n_generated > 0


def test_node_has_at_most_eight_weight_sets():
    model = ExplicitImplicitARTMAP(0, burst_window=None, force_margin=None, reach=None)
    y = np.random.default_rng(1).integers(60, size=2000)
    model.learn_many(pd.DataFrame(generate_points(2, 2000)), y)
    map_field = model._compiled_model.map_field
    assert max(len(list(map_field.iter_links(link))) for link in map_field.first_link) == 8


def test_max_cells_allows_100_nodes_at_5000_features(model_class):
    model = model_class(vigilance=0.99)
    model.learn_many(pd.DataFrame(generate_points(5000, 130)), np.arange(130) % 2)
    assert model.n_nodes == 100


@functools.cache
def generate_rare_class():
    rng = np.random.default_rng(0)
    y = rng.random(100_000) < 1 / 300
    return pd.DataFrame(rng.normal(size=(len(y), 3)) + np.outer(y, [2, 0, 0])), y


@pytest.mark.parametrize("method", ["weights", "costs"])
def test_upweighted_rare_class_is_recalled(model_class, method):
    X, y = generate_rare_class()
    if method == "weights":
        predictions = model_class().predict_learn_many(X, y, np.where(y, 300.0, 1))
        is_correct = np.array(predictions.tolist()) == y
    else:
        is_correct = compute_correct_mask(model_class(costs={True: 300}), X, y)
    is_scored = np.arange(len(y)) >= len(y) // 2
    assert min(is_correct[is_scored & y].mean(), is_correct[is_scored & ~y].mean()) > 0.6


def test_rare_class_probability_is_calibrated(model_class):
    X, y = generate_rare_class()
    model = model_class()
    model.learn_many(X[:70_000], y[:70_000])
    probabilities, y = model.predict_proba_many(X[70_000:])[True], y[70_000:]
    assert 0.5 < probabilities.mean() * 300 < 1.6
    assert probabilities[y].mean() > 3 * probabilities.mean()
