"""The published models match their reference implementations after every row."""

import numpy as np
import pytest

from streamart import ALSLMAP, ExplicitImplicitARTMAP, FuzzyARTMAP
from streamart.drift import NoisyLetters
from tests.artmap import reference

REFERENCE_CLASSES = {
    FuzzyARTMAP: reference.FCSR,
    ALSLMAP: reference.ALSLMAP,
    ExplicitImplicitARTMAP: reference.ExplicitImplicit,
}


def generate_binary_rows(rng):
    """Return rows with many tied scores and contradictory duplicates."""
    X = rng.integers(2, size=(250, 5)).astype(float)
    return X, np.where(rng.random(250) < 0.2, rng.integers(3, size=250), X[:, :2].sum(axis=1))


def generate_noisy_clusters(rng):
    y = rng.integers(4, size=300)
    y[:100] %= 3  # Class 3 is absent at first.
    return (rng.random((4, 3))[y] + 0.2 * rng.normal(size=(300, 3))).clip(0, 1), y


def generate_label_flip_circle(rng, n_rows=900):
    X = rng.random((n_rows, 2))
    return X, (np.hypot(*(X - 0.5).T) < 0.4) ^ (np.arange(n_rows) > n_rows * 0.6)


def flatten_weights(model, node):
    center, low, high = (np.array(list(d.values())) for d in (node.centre, node.low, node.high))
    if isinstance(model, ExplicitImplicitARTMAP):
        return np.append(center, len(center) - (high - center).sum())
    return np.concatenate([center, low, high] if isinstance(model, ALSLMAP) else [low, high])


def assert_matches_reference(model, X, labels, reference_classes=REFERENCE_CLASSES):
    """Compare predictions, nodes and L(t) after each row, and return the reference model."""
    class_indexes = {label: k for k, label in enumerate(dict.fromkeys(labels.tolist()))}
    oracle = reference_classes[type(model)](model, X.shape[1], len(class_indexes))
    for a, k in zip(X, map(class_indexes.get, labels.tolist()), strict=True):
        x = dict(enumerate(a.tolist()))
        assert model.predict_one(x) == oracle.predict(a)
        model.learn_one(x, k)
        oracle.learn(a, k)
        nodes = model.nodes()
        for node, expected in zip(nodes, oracle.nodes, strict=True):
            explicit_classes = oracle.get_explicit_classes(expected)
            assert node.support == expected.c
            assert node.label in explicit_classes
            assert node.classes.keys() <= set(explicit_classes)
            assert all(abs(w - expected.W[y]) < 1e-12 for y, w in node.classes.items())
        np.testing.assert_allclose(
            [flatten_weights(model, node) for node in nodes],
            [oracle.flatten_weights(node) for node in oracle.nodes],
            atol=1e-9,
        )
        assert model.error_rate == np.mean(oracle.errors[-model.error_window :])
    return oracle


@pytest.mark.parametrize("model_class", REFERENCE_CLASSES)
@pytest.mark.parametrize("generate_rows", [generate_binary_rows, generate_noisy_clusters])
@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"single_class_only": False, "vigilance": 0.75, "error_window": 40},
        {"single_class_only": False, "map_vigilance": 0.75, "map_learning_rate": 0.1},
    ],
    ids=["published", "all nodes predict", "faster map field"],
)
def test_model_matches_reference(model_class, generate_rows, overrides):
    X, y = generate_rows(np.random.default_rng(0))
    oracle = assert_matches_reference(model_class.as_published(**overrides), X, y)
    assert any(oracle.errors)


def test_fast_commit_matches_reference():
    X, y = generate_noisy_clusters(np.random.default_rng(1))
    assert_matches_reference(ALSLMAP.as_published(fast_commit=True), X, y)


@pytest.mark.parametrize(
    "extensions",
    [
        {},
        {"check_every_error": True, "partial_window": True, "max_support": 10},
        {"burst_window": 1, "single_class_only": False},
    ],
    ids=["none", "every error", "bursts"],
)
def test_generation_and_restart_match_reference(extensions):
    short_windows = {"error_window": 50, "check_interval": 20, "map_learning_rate": 0.1}
    model = ExplicitImplicitARTMAP.as_published(**short_windows, **extensions)
    oracle = assert_matches_reference(model, *generate_label_flip_circle(np.random.default_rng(0)))
    assert model.n_generated == oracle.n_generated > 0
    assert model.n_restarted == oracle.n_restarted > 0


def test_generation_and_restart_occur_with_published_parameters():
    model = ExplicitImplicitARTMAP.as_published()
    X, y = generate_label_flip_circle(np.random.default_rng(0), 7000)
    oracle = assert_matches_reference(model, X, y)
    assert model.n_generated == oracle.n_generated > 0
    assert model.n_restarted == oracle.n_restarted > 0


@pytest.mark.parametrize("model_class", [ALSLMAP, ExplicitImplicitARTMAP])
def test_published_model_abstains_until_node_has_15_rows(model_class):
    model = model_class.as_published().clone()
    for _ in range(15):
        assert (model.predict_one({"x": 0.5}), model.predict_proba_one({"x": 0.5})) == (None, {})
        model.learn_one({"x": 0.5}, "a")
    assert model.predict_proba_one({"x": 0.5}) == {"a": 1}


@pytest.mark.parametrize(
    ("model_class", "n_nodes", "accuracy"),
    [(FuzzyARTMAP, 2960, 0.871), (ALSLMAP, 129, 0.923), (ExplicitImplicitARTMAP, 27, 0.96)],
)
def test_figure_5_is_reproduced_at_ten_flipped_pixels(model_class, n_nodes, accuracy):
    model = model_class.as_published()
    for x, y in NoisyLetters(10, 20_000, seed=0):
        model.learn_one(x, y)
    is_correct = [model.predict_one(x) == y for x, y in NoisyLetters(10, 3000, seed=1)]
    assert model.n_nodes == pytest.approx(n_nodes, rel=0.15)
    assert np.mean(is_correct) == pytest.approx(accuracy, abs=0.025)
