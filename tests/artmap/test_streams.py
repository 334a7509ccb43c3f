"""Default behavior on streams: drift, size limits, eviction and probabilities."""

import functools
import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from streamart import ALSLMAP, ExplicitImplicitARTMAP, FuzzyARTMAP, GaussianARTMAP
from streamart.drift import Circle, NoisyLetters
from tests.contract.streams import collect_probabilities, compute_accuracy, make_blobs, train_model


@functools.cache
def build_frame(dataset):
    rows = list(dataset())
    return pd.DataFrame([x for x, _ in rows]), pd.factorize(np.array([y for _, y in rows]))[0]


def compute_correct_mask(model, X, y):
    return np.array(model.predict_learn_many(X, y).tolist()) == y


def permute_labels(y):
    """Return `y` with the labels of its second half shifted cyclically by one class."""
    return np.where(np.arange(len(y)) < len(y) // 2, y, (y + 1) % (y.max() + 1))


@pytest.mark.parametrize(
    ("dataset", "min_initial", "min_final", "min_after_drift"),
    [(NoisyLetters, 0.87, 0.94, 0.94), (Circle, 0.92, 0.97, 0.97)],
)
def test_explicit_implicit_learns_quickly_and_adapts_to_drift(
    dataset, min_initial, min_final, min_after_drift
):
    X, y = build_frame(dataset)
    is_correct = compute_correct_mask(ExplicitImplicitARTMAP(), X, y)
    assert is_correct[:2000].mean() >= min_initial
    assert is_correct[-2000:].mean() >= min_final
    is_correct = compute_correct_mask(ExplicitImplicitARTMAP(), X, permute_labels(y))
    assert is_correct[-2000:].mean() >= min_after_drift


def test_published_model_does_not_adapt_to_label_permutation():
    X, y = build_frame(NoisyLetters)
    model = ExplicitImplicitARTMAP.as_published(single_class_only=False)
    assert compute_correct_mask(model, X, permute_labels(y))[-2000:].mean() < 0.6
    assert model.n_generated == 0


def test_model_adapts_to_flipped_labels(model_class):
    X, y = build_frame(Circle)
    assert compute_correct_mask(model_class(), X, permute_labels(y))[-2000:].mean() > 0.9


@pytest.mark.parametrize("max_nodes", [1, 2, 17, 48])
def test_node_count_never_exceeds_max_nodes(model_class, max_nodes):
    model = model_class(max_nodes=max_nodes)
    for x, y in make_blobs(1500, noise=4, n_classes=5):
        model.learn_one(x, y)
        assert model.n_nodes <= max_nodes
    assert model.n_nodes == len(model.nodes()) == max_nodes


def test_max_cells_limits_nodes_for_wide_rows(model_class):
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.random((400, 100))), rng.integers(2, size=400)
    model = model_class(vigilance=0.99, max_cells=4000, max_nodes=1000)
    unlimited = model_class(vigilance=0.99, max_cells=4000, max_nodes=None)
    model.learn_many(X, y)
    unlimited.learn_many(X, y)
    assert model.n_nodes == 40
    assert unlimited.n_nodes > 300


def test_eviction_protects_last_nodes_of_class(model_class):
    rng = np.random.default_rng(0)
    model = train_model(model_class(max_nodes=40), make_blobs(300, n_classes=2))
    train_model(model, [({f"x{i}": rng.normal(-9) for i in range(4)}, "rare") for _ in range(3)])
    before = [node for node in model.nodes() if node.label == "rare"]
    train_model(model, make_blobs(3000, noise=1.5, n_classes=2, seed=1))
    assert model.n_nodes == 40
    assert Counter(node.label for node in model.nodes())["rare"] == len(before) > 0


def test_relabeled_point_adds_few_nodes_without_node_limit(model_class):
    model, point = model_class(bounds=(0, 1), max_nodes=None), {"x": 0.3, "y": 0.6}
    for label in "aba":
        assert train_model(model, [(point, label)] * 60).predict_one(point) == label
    assert model.n_nodes <= 4


def test_relabeled_point_is_learned_among_other_rows(model_class):
    rows = make_blobs(900)
    model, point = train_model(model_class(), rows[:600]), rows[0][0]
    for i, row in enumerate(rows[600:]):
        train_model(model, [row, (point, "new")] if i % 5 == 0 else [row])
    assert model.predict_one(point) == "new"


def test_published_model_adds_node_per_repeat_of_relabeled_point():
    model = train_model(FuzzyARTMAP.as_published(), [({"x": 0.3}, "a")] + [({"x": 0.3}, "b")] * 30)
    assert (model.n_nodes, model.predict_one({"x": 0.3})) == (31, "a")


def test_log_loss_is_below_constant_confidence_baseline(model_class):
    rows = make_blobs(4000, noise=1.6)
    results = list(zip(collect_probabilities(model_class(), rows), rows, strict=True))[2000:]
    accuracy = np.mean([max(p, key=p.get) == y for p, (_, y) in results])
    baseline_loss = -accuracy * np.log(accuracy) - (1 - accuracy) * np.log((1 - accuracy) / 2)
    assert np.mean([-np.log(p[y]) for p, (_, y) in results]) < baseline_loss


def test_rows_with_half_missing_values_are_learned(model_class):
    rng = np.random.default_rng(0)
    rows = make_blobs(3000, n_features=18)
    sparse_rows = [({k: v for k, v in x.items() if rng.random() < 0.5}, y) for x, y in rows]
    assert compute_accuracy(model_class(), sparse_rows, last_n_rows=1000) > 0.9


@pytest.mark.parametrize("n_features", [128, 2000])
@pytest.mark.parametrize("params", [{}, {"initial_sigma": 0.2, "choice": 1e-10}])
def test_gaussian_densities_do_not_underflow(n_features, params):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    X = pd.DataFrame(rng.normal(size=(3, n_features))[y] + 0.5 * rng.normal(size=(300, n_features)))
    model = GaussianARTMAP(**params)
    assert compute_correct_mask(model, X, y)[100:].mean() > 0.95
    assert np.allclose(model.predict_proba_many(X).sum(axis=1), 1)


def test_gaussian_variance_does_not_collapse_on_constant_feature():
    rows = [({"x": x["x0"] / 20 + 0.5, "z": 0.5}, y) for x, y in make_blobs(5000, n_classes=2)]
    model = train_model(GaussianARTMAP(bounds=(0, 1)), rows)
    assert all(node.high["z"] - node.low["z"] > 0.01 for node in model.nodes())
    assert np.mean([model.predict_one(x | {"z": 0.51}) == y for x, y in rows]) > 0.98


def test_gaussian_nodes_separate_many_categories():
    rng = np.random.default_rng(1)
    ids = rng.integers(20, size=6000)
    X = pd.DataFrame({"id": [f"c{i}" for i in ids], "noise": rng.normal(size=6000)})
    assert compute_correct_mask(GaussianARTMAP(), X, ids % 2)[3000:].mean() > 0.98


def test_max_sets_limits_link_count():
    rng = np.random.default_rng(0)
    model = ExplicitImplicitARTMAP(max_nodes=10, max_sets=3, vigilance=0, map_learning_rate=1)
    model.learn_many(pd.DataFrame(rng.random((5000, 3))), rng.integers(200, size=5000))
    assert model.snapshot().state["map_field.n_links"] <= 30


def test_presence_only_features_are_learned(model_class):
    towns = np.random.default_rng(0).integers(30, size=600).tolist()
    rows = [({f"town_{town}": 1}, town % 3) for town in towns]
    assert compute_accuracy(model_class(), rows, last_n_rows=300) > 0.95


def test_full_layer_shrinks_when_columns_are_added(model_class):
    rows = make_blobs(1500, noise=1.5)
    model = train_model(model_class(vigilance=0.95, max_cells=4000), rows[:1000])
    before = model.nodes()
    assert len(before) > 4 * 32
    wide_rows = [(x | {f"extra{i}": 0 for i in range(200)}, y) for x, y in rows[1000:]]
    train_model(model, wide_rows[:1])
    assert model.n_nodes <= len(model._compiled_model.support) <= 2 * 32 + 16
    assert model._compiled_model.map_field.sizes["links"] < 400
    assert sum(node in before for node in model.nodes()) > 50 or model_class is not FuzzyARTMAP
    loaded = pickle.loads(pickle.dumps(model))
    assert compute_accuracy(model, wide_rows[1:]) == compute_accuracy(loaded, wide_rows[1:]) > 0.6


def test_single_class_only_abstains_until_node_has_one_class():
    rows, x = [({"x": 0.5}, "a")], {"x": 0.5}
    slow_map = {"map_learning_rate": 0.1, "map_vigilance": 0.75}
    assert train_model(FuzzyARTMAP(**slow_map), rows).predict_one(x) == "a"
    model = train_model(FuzzyARTMAP(**slow_map, single_class_only=True), rows * 2)
    assert model.predict_one(x) is None
    assert train_model(model, rows).predict_one(x) == "a"  # 0.9 ** 3 is below 0.75


@pytest.mark.parametrize("model_class", [FuzzyARTMAP, ALSLMAP, ExplicitImplicitARTMAP])
def test_published_model_predicts_only_from_single_class_nodes(model_class):
    rows = [({"x": 0.1}, "far")] * 20 + [({"x": 0.9}, "near")]
    slow_map = {"map_learning_rate": 0.02, "map_vigilance": 0.75, "fast_commit": True}
    slow_map = {name: value for name, value in slow_map.items() if hasattr(model_class(), name)}
    assert train_model(model_class.as_published(**slow_map), rows).predict_one({"x": 0.9}) == "far"
    model = model_class.as_published(**slow_map, single_class_only=False)
    assert train_model(model, rows).predict_one({"x": 0.9}) == "near"
