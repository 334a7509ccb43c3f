"""Voting, relevance and calibration match NumPy implementations of their formulas."""

import numpy as np
import pytest

from streamart import ExplicitImplicitARTMAP, FuzzyARTMAP
from streamart.artmap import calibration, relevance
from streamart.artmap.calibration import Calibrator
from streamart.artmap.fuzzy import HyperboxLayer
from streamart.kernels import attention
from streamart.kernels.attention import RECENCY
from streamart.kernels.relevance import FEATURE_COUNT_EXPONENT, LEARNING_RATE, RELEVANCE_DECAY

M = 3  # the number of features


def generate_rows(n_rows):
    """Return a diagonal boundary with a rare third class along it. The labels flip at row 400."""
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, M))
    y = (X[:, 0] > X[:, 1]) ^ (np.arange(n_rows) >= 400)
    y = np.where((abs(X[:, 0] - X[:, 1]) < 0.2) & (rng.random(n_rows) < 0.1), 2, y)
    return [(dict(enumerate(a)), int(k)) for a, k in zip(X.tolist(), y, strict=True)]


def iter_training_states(model, get_weight=lambda y: 1):
    """Train `model`, and yield (x, y, state) before some rows. The caller may learn that row."""
    for i, (x, y) in enumerate(generate_rows(560)):
        if i >= 150 and i % 3 == 0:
            yield x, y, model.snapshot().state
        if model.n_learned == i:
            model.learn_one(x, y, get_weight(y))


def find_neighbors(model, x, state):
    """Return the indexes, choices, matches and per-feature distances of the 16 best nodes."""
    nodes = model.nodes()
    center, low, high = (
        np.array([list(getattr(node, name).values()) for node in nodes])
        for name in ("centre", "low", "high")
    )
    a, relevances = np.array(list(x.values())), np.exp(state["relevance.log_relevances"][:M])
    relevances = relevances / relevances.mean()
    if isinstance(model, FuzzyARTMAP):
        distance, size = np.maximum(a, high) - np.minimum(a, low), high - low
    else:
        distance, size = abs(a - center), high - center
    match = 1 - distance @ relevances / M
    choice = M * match / (model.choice + M - size @ relevances)
    idle_rows = state["n_rows"] - state["eviction.last_used"][: len(nodes)]
    idle_penalty = 1e-3 * max(state["neighbors.attention.exponents"][RECENCY] - 3, 0)
    choice *= 1 - (1 - match) * idle_penalty * np.minimum(idle_rows, 300)
    indexes = np.argsort(-choice, kind="stable")[:16]
    return indexes, choice[indexes], match[indexes], (abs(a - center) * relevances)[indexes]


def count_votes(model, x, state):
    """Return the votes and the neighbor count of each class."""
    indexes, choice, match, _ = find_neighbors(model, x, state)
    labels, last_used = state["map_field.labels"][indexes], state["eviction.last_used"][indexes]
    distance = 1 - match[0] + 0.05 * state["neighbors.mean_distance"]
    similarity = distance / (distance + match[0] * (1 - choice / choice[0]))
    support = np.minimum(state["support"][indexes] / state["calibrator.mean_weights"][labels], 50)
    age = np.maximum(state["eviction.class_last_seen"][labels] - last_used, 0)
    age += 5000 * (last_used < state["drift.start_row"])
    recency, inverse_rank = 1 / (age + attention.AGE_OFFSET_ROWS), 1 / (np.arange(len(age)) + 1)
    scaled = np.array([support, recency, inverse_rank]) ** attention.FEATURE_SCALE
    features = np.vstack([similarity, scaled])
    weights = np.prod(features.T ** state["neighbors.attention.exponents"][:4], axis=1)
    return np.bincount(labels, weights, 3), np.bincount(labels, minlength=3)


def compute_probability_floors(state, neighbor_counts):
    class_counts, n_rows = state["calibrator.class_counts"][:3], state["calibrator.n_rows"]
    priors, is_rare = (class_counts + 1) / (n_rows + 3), class_counts < n_rows / 12
    mean_counts = state["calibrator.mean_neighbor_counts"][:3]
    proximity = neighbor_counts / np.maximum(mean_counts, calibration.MIN_MEAN_NEIGHBOR_COUNT)
    proximity *= calibration.PROXIMITY_WEIGHT * np.minimum(priors, calibration.MAX_PROXIMITY_PRIOR)
    max_smoothing = calibration.MAX_SMOOTHING_PRIOR_RATIO * priors
    return np.minimum(calibration.UNIFORM_SMOOTHING / 3, max_smoothing) + proximity * is_rare


def create_calibrator(n_classes):
    calibrator = Calibrator()
    calibrator.resize(classes=n_classes)
    return calibrator


@pytest.mark.parametrize("model_class", [FuzzyARTMAP, ExplicitImplicitARTMAP])
@pytest.mark.parametrize(
    "get_weight", [lambda y: 1, lambda y: 1 + 9 * y], ids=["unweighted", "weighted"]
)
def test_probabilities_match_reference(model_class, get_weight):
    model, errors, n_penalized_rows = model_class(bounds=(0, 1)), [], 0
    for x, _, state in iter_training_states(model, get_weight):
        votes, neighbor_counts = count_votes(model, x, state)
        votes *= state["calibrator.class_factors"][:3]
        expected = (1 - calibration.UNIFORM_SMOOTHING) * votes / votes.sum()
        expected += compute_probability_floors(state, neighbor_counts)
        expected *= [get_weight(y) for y in model.classes]
        actual = np.array(list(model.predict_proba_one(x).values()))
        errors.append(abs(np.log(actual / expected * expected.sum())).max())
        n_penalized_rows += state["neighbors.attention.exponents"][RECENCY] > 3
    assert np.quantile(errors, 0.95) < 0.03  # Single precision can swap two nodes that nearly tie.
    assert model.n_alarms
    assert n_penalized_rows


@pytest.mark.parametrize("model_class", [FuzzyARTMAP, ExplicitImplicitARTMAP])
def test_relevance_update_matches_reference(model_class):
    model, errors = model_class(bounds=(0, 1)), []
    for x, y, state in iter_training_states(model):
        indexes, _, _, distances = find_neighbors(model, x, state)
        is_correct = state["map_field.labels"][indexes] == model.classes.index(y)
        if is_correct.all() or not is_correct.any():
            continue
        correct, incorrect = distances[is_correct][0], distances[~is_correct][0]
        gradient = correct.sum() * incorrect - incorrect.sum() * correct
        gradient /= (correct.sum() + incorrect.sum()) ** 2
        rate = relevance.RATE_FACTOR * (0.4 if model.predict_one(x) == y else 1)
        rate *= 1 + 4 / (1 + (state["n_rows"] - state["drift.start_row"]) / 300)
        expected = RELEVANCE_DECAY * state["relevance.log_relevances"][:M]
        expected += LEARNING_RATE * M**FEATURE_COUNT_EXPONENT * rate * gradient
        model.learn_one(x, y)
        actual = model.snapshot().state["relevance.log_relevances"][:M]
        errors.append(abs(actual - expected.clip(*relevance.LOG_RELEVANCE_BOUNDS)).max())
    assert np.quantile(errors, 0.95) < 2e-4


def test_class_factors_take_newton_step_on_log_loss():
    calibrator = create_calibrator(3)
    calibrator.votes[:], calibrator.neighbor_counts[:] = [3, 2, 1], [9, 6, 1]
    calibrator.class_factors[:], calibrator.curvatures[:] = [1, 2, 5], 40
    calibrator.class_counts[:], calibrator.n_rows = 100, 300
    calibrator.update_class_factors(2, 6, 3)
    p = np.array([3, 4, 5]) / 12
    curvatures = 40 * calibration.CURVATURE_DECAY + 6 * p * (1 - p)
    step = 6 * ([0, 0, 1] - p) / (curvatures + calibration.NEWTON_DAMPING)
    assert calibrator.class_factors == pytest.approx([1, 2, 5] * np.exp(step), rel=1e-3)
    assert calibrator.mean_neighbor_counts == pytest.approx(np.array([9, 6, 1]) * 6 / 301)


def test_calibration_samples_all_rare_rows_and_weights_sum_to_row_count():
    calibrator, is_rare = create_calibrator(2), np.arange(1, 5001) % 200 == 0
    weights = np.array(
        [calibrator.sample_calibration_weight(int(y), now, 2) for now, y in enumerate(is_rare)]
    )
    assert (weights[is_rare] == 1).all()
    assert weights.sum() + calibrator.rows_since_calibration.sum() == len(is_rare)
    assert np.count_nonzero(weights) < 300


def test_outlier_sample_weight_barely_changes_class_mean_weight():
    calibrator = create_calibrator(1)
    for weight in [300] * 500 + [1e6]:
        calibrator.record_label(0, weight, 1)
    assert 300 < calibrator.mean_weights[0] < 330


def test_rare_class_nodes_are_protected_up_to_quota():
    layer = HyperboxLayer(n_nodes=30, n_rows=100)
    layer.resize(classes=2, nodes=32, links=32)
    layer.n_classes, layer.support[:] = 2, 1
    eviction, map_field, calibrator = layer.eviction, layer.map_field, layer.calibrator
    for j in range(30):
        map_field.initialize_node(j, int(j < 10))
    for i in range(100):
        calibrator.record_label(int(i == 0), 1, 2)
    eviction.last_used[10:], eviction.class_last_seen[:] = 90, 99
    for node_limit, is_protected in [(60, True), (54, False)]:
        layer.max_nodes = node_limit
        layer.update_class_quota()
        assert layer.is_replaceable(0) != is_protected
        assert map_field.labels[layer.find_stalest_node()] != is_protected


def test_attention_and_class_factors_are_learned_and_drift_raises_recency_exponent():
    model, exponents = FuzzyARTMAP(bounds=(0, 1)), []
    for x, y in generate_rows(500):
        model.learn_one(x, y)
        exponents.append(model._compiled_model.neighbors.attention.exponents[:4].copy())
        if model.n_alarms:
            break
    assert abs(exponents[300] - attention.INITIAL_EXPONENTS).max() > 0.5
    assert exponents[-2][RECENCY] < 2.5 < exponents[-1][RECENCY]
    assert model._compiled_model.calibrator.class_factors[model.classes.index(2)] < 0.9


def test_voting_limits_support_and_idle_penalty_and_downweights_stale_nodes():
    model = FuzzyARTMAP(bounds=(0, 1))
    for x, y in [(0.1, "a")] * 400 + [(0.9, "b")] * 800:
        model.learn_one({"x": x}, y)
    layer = model._compiled_model
    exponents = layer.neighbors.attention.exponents
    exponents[:4], layer.calibrator.class_factors[:] = (4, 5, 0, 0), 1
    assert model.predict_proba_one({"x": 0.5})["a"] == pytest.approx(0.5, abs=0.01)
    exponents[RECENCY] = 13  # The distance to "a" is multiplied by 4, or by 9 without the limit.
    assert [model.predict_one({"x": x}) for x in (0.22, 0.35)] == ["a", "b"]
    exponents[RECENCY], layer.drift.start_row = 1, 500  # The node of "a" becomes stale.
    assert model.predict_proba_one({"x": 0.5})["a"] < 0.2


def test_probability_floor_of_very_rare_class_is_below_its_prior():
    calibrator = create_calibrator(2)
    calibrator.class_counts[:], calibrator.n_rows = [99_990, 10], 100_000
    assert calibrator.compute_probability_floor(1, 2) < 1e-4
    assert calibrator.compute_probability_floor(0, 2) > 1e-4


def test_constant_sample_weight_does_not_change_node_mean():
    unweighted, weighted = (ExplicitImplicitARTMAP(bounds=(0, 1), reach=None) for _ in range(2))
    for x in np.linspace(0.4, 0.5, 20).tolist():
        unweighted.learn_one({"x": x}, "a")
        weighted.learn_one({"x": x}, "a", 300)
    assert weighted.nodes()[0].centre == pytest.approx(unweighted.nodes()[0].centre)


def test_without_voting_bandwidth_is_learned_and_sample_weights_apply():
    model = FuzzyARTMAP(bounds=(0, 1), voting=False)
    for x, y in generate_rows(300):
        model.learn_one(x, y, 1000 if y == 2 else 1)
    assert model._compiled_model.soft_voting.bandwidth != 0.1
    assert np.mean([model.predict_one(x) == 2 for x, _ in generate_rows(100)]) > 0.3


def test_voting_enables_rare_class_quota():
    def count_rare_nodes(voting):
        model = FuzzyARTMAP(max_nodes=120, voting=voting)
        for i, a in enumerate(np.random.default_rng(0).random((1200, 2)).tolist()):
            model.learn_one(dict(enumerate(a)), i % 30 == 0)
        return sum(node.label for node in model.nodes())

    assert count_rare_nodes(True) >= 20 > count_rare_nodes(False)
