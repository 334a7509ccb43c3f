"""StreamARTMAP's compiled components, compared with NumPy reference implementations."""

import numba
import numpy as np
import pytest

from streamart import StreamARTMAP
from streamart.kernels import relevance
from streamart.kernels.cusum import CusumDetector
from streamart.kernels.gradients import exp2, log2, softmax
from streamart.kernels.simd import load, store
from streamart.streamartmap.experts import label_prior, linear, mlp, naive_bayes, score_table
from streamart.streamartmap.prototypes.relevance import SHRINKAGE_RATE
from tests.contract.streams import make_blobs, train_model
from tests.streamartmap.helpers import (
    N_CLASSES,
    compute_error,
    compute_softmax,
    get_probabilities,
    get_trained_model,
    iterate_steps,
)


def compute_axis_distances(compiled, prototypes):
    """Return the point's weighted distances as [node, axis], with 0 for an axis not compared."""
    axes, n_axes = compiled.axes, compiled.axes.n_axes
    centers = prototypes.centers.transpose(0, 2, 1).reshape(-1, prototypes.centers.shape[1])
    deltas = np.abs(centers[: prototypes.n_nodes, :n_axes].astype(float) - axes.point[:n_axes])
    numeric_deltas = np.where(np.isnan(deltas), axes.fallback_distance[:n_axes], deltas)
    is_nominal = compiled.row.nominal[axes.axis_to_column[:n_axes]]
    distances = np.nan_to_num(np.where(is_nominal, deltas != 0, numeric_deltas))
    inverse_spread = axes.inverse_spread[:n_axes]
    weights = np.exp(prototypes.relevance.log_relevances[:n_axes]) * (inverse_spread > 0)
    return distances * inverse_spread * weights / weights.sum()


def compute_log_features(prototypes):
    """Return the base-2 logarithms of the neighbors' attention features, as [feature, node]."""
    nodes, ranks = prototypes.nearest.nodes, np.arange(1, 17)
    distances = prototypes.nearest.distances + 0.05 * prototypes.mean_distance
    ages = prototypes.step_count - prototypes.last_used_step[nodes]
    recency = (ages * (not prototypes.is_long_term) + 10) ** -0.3
    support = prototypes.support[nodes] ** 0.3
    return np.log2([distances[0] / distances, support, recency, ranks**-0.3])


def test_fast_log2_exp2_and_softmax_match_numpy():
    @numba.njit
    def apply_kernels(values, out):
        for i in range(0, len(values), 16):
            store(out, (0, i), log2(load(values, i)))
            store(out, (1, i), exp2(load(out, 0, i)))
            store(out, (2, i), load(out, 0, i))
        softmax(out, 2, 1000)

    values, out = np.geomspace(1e-8, 1e8, 1024, dtype=np.float32), np.zeros((3, 1024), np.float32)
    apply_kernels(values, out)
    assert out[0] == pytest.approx(np.log2(values), abs=1e-3)
    assert out[1] == pytest.approx(2.0 ** out[0], rel=2e-4)
    expected = [*compute_softmax(out[0, :1000]), *[0] * 8]
    assert out[2, :1008] == pytest.approx(expected, rel=1e-3, abs=1e-9)


def test_features_are_present_columns_with_clipped_z_scores():
    for compiled, _, learn in iterate_steps():
        features, scaler, row = compiled.features, compiled.scaler, compiled.row
        columns = features.columns[: features.n_features]
        assert columns.tolist() == np.flatnonzero(~np.isnan(row.values)).tolist()
        z = (row.values - scaler.center) / (1.25 * scaler.spread + 1e-300 + row.nominal)
        expected = np.where(row.nominal, 0, z.clip(-4, 4))[columns]
        assert features.z_scores[: features.n_features] == pytest.approx(expected, abs=1e-5)
        learn()


@pytest.mark.parametrize("set_name", ["long", "medium", "short"])
def test_neighbor_search_matches_sorted_distances(set_name):
    for compiled, _, learn in iterate_steps():
        prototypes = getattr(compiled.prototypes, set_name)
        nearest, axis_distances = prototypes.nearest, compute_axis_distances(compiled, prototypes)
        distances = axis_distances.sum(axis=1)
        if nearest.uses_l2:
            distances = np.sqrt((axis_distances**2).sum(axis=1) * compiled.axes.n_compared)
        ages = prototypes.step_count - prototypes.last_used_step[: prototypes.n_nodes]
        distances *= 1 + ages * nearest.age_penalty
        candidates = np.concatenate([np.sort(distances[offset::64])[:2] for offset in range(64)])
        actual = nearest.distances[: nearest.n_neighbors]
        assert actual == pytest.approx(np.sort(candidates)[:16], rel=2e-3)
        assert actual == pytest.approx(distances[nearest.nodes[: nearest.n_neighbors]], rel=2e-3)
        learn()


def test_attention_vote_and_its_gradient_match_reference():
    def compute_votes(prototypes, exponents):
        weights = 2 ** (exponents @ compute_log_features(prototypes))
        labels = prototypes.labels[prototypes.nearest.nodes]
        return np.bincount(labels, weights / weights.max(), N_CLASSES)

    for compiled, label, learn in iterate_steps():
        medium = compiled.prototypes.medium
        exponents = medium.attention.exponents[:4].astype(float)
        smoothing = 0.1 + (medium.nearest.distances[0] / medium.mean_distance) ** 2
        totals = compute_votes(medium, exponents) + smoothing / N_CLASSES
        actual = get_probabilities(compiled, compiled.prototypes.medium_output_index)
        assert actual == pytest.approx(totals / totals.sum(), abs=3e-3)
        votes = [compute_votes(medium, exponents + step) for step in [0, *(1e-4 * np.eye(4))]]
        log_likelihoods = np.log2([vote[label] / vote.sum() + 0.02 for vote in votes])
        learn()
        if 0 < votes[0][label] < votes[0].sum():
            expected = (log_likelihoods[1:] - log_likelihoods[0]) / 1e-4
            assert medium.attention.gradient[:4] == pytest.approx(expected, abs=0.01)


def test_flat_vote_uses_only_similarity_and_support():
    for compiled, _, learn in iterate_steps():
        long = compiled.prototypes.long
        weights = 2 ** (np.array([1, 0.5, 0, 0]) @ compute_log_features(long))
        totals = np.bincount(long.labels[long.nearest.nodes], weights, N_CLASSES) + 0.1 / N_CLASSES
        actual = get_probabilities(compiled, compiled.prototypes.flat_output_index)
        assert actual == pytest.approx(totals / totals.sum(), abs=3e-3)
        learn()


def test_relevance_update_matches_grlvq_with_shrinkage():
    for compiled, label, learn in iterate_steps():
        (long, medium, short), n_axes = compiled.prototypes.child_structs, compiled.axes.n_axes
        distances = compute_axis_distances(compiled, long)[long.nearest.nodes]
        is_correct = long.labels[long.nearest.nodes] == label
        expected = long.relevance.log_relevances[:n_axes].copy()
        if is_correct.any() and not is_correct.all():
            hit, miss = distances[is_correct][0], distances[~is_correct][0]
            step = (hit.sum() * miss - miss.sum() * hit) / (hit.sum() + miss.sum()) ** 2
            rate = relevance.LEARNING_RATE * compiled.axes.n_compared**0.7
            expected = expected * relevance.RELEVANCE_DECAY + rate * step
        learn()
        bound = long.relevance.max_log_relevance
        expected = expected.clip(-bound, bound)
        target = (medium.relevance.log_relevances + short.relevance.log_relevances)[:n_axes] / 2
        expected += SHRINKAGE_RATE * (target - expected)
        assert long.relevance.log_relevances[:n_axes] == pytest.approx(expected, abs=1e-4)


def test_correct_node_within_vigilance_resonates_and_other_rows_create_nodes():
    outcomes = set()
    for compiled, label, learn in iterate_steps():
        long = compiled.prototypes.long
        winner, distance = long.nearest.nodes[0], long.nearest.distances[0]
        is_correct, support = long.labels[winner] == label, long.support[winner]
        old_center = long.centers[winner // 64, 0, winner % 64]
        learn()
        (j,) = np.flatnonzero(long.last_used_step == long.step_count)
        center, x = long.centers[j // 64, 0, j % 64], compiled.axes.point[0]
        outcomes.add(resonates := is_correct and distance <= long.vigilance * long.mean_distance)
        if resonates:
            assert (j, long.support[j]) == (winner, support + 1)
            rate = max(1 / (support + 1), long.min_learning_rate)
            assert center == pytest.approx(old_center + rate * (x - old_center), abs=1e-5)
        else:
            assert (long.support[j], long.labels[j], center) == (1, label, x)
        class_sizes = np.bincount(long.labels[: long.n_nodes], minlength=N_CLASSES)
        assert long.class_sizes[:N_CLASSES].tolist() == class_sizes.tolist()
    assert outcomes == {True, False}


def test_full_set_evicts_stalest_candidate_above_class_quota():
    long = get_trained_model()._compiled_model.prototypes.long
    long.capacity = n_nodes = long.n_nodes
    long.class_sizes[0] = 1
    for _ in range(50):
        nodes = (long.eviction_cursor % n_nodes + 1 + np.arange(16)) % n_nodes
        staleness = (long.step_count - long.last_used_step[nodes]) ** 2 / long.support[nodes]
        expected = nodes[np.where(long.labels[nodes] == 0, -1, staleness).argmax()]
        assert long.allocate_node(N_CLASSES) == expected
        long.class_sizes[long.labels[expected]] += 1


def test_rescaling_an_axis_preserves_node_centers():
    model = get_trained_model()
    compiled, expected = model._compiled_model, model.nodes()[3].centre["x0"]
    column = model._vocabulary.numeric_indexes["x0"]
    axis = compiled.axes.column_to_axis[column]
    # Simulate first rows with a much smaller spread.
    for prototypes in compiled.prototypes.child_structs:
        prototypes.centers[:, axis] *= 1e5
    compiled.axes.unit[axis] /= 1e5
    model.learn_one({"x0": 1.0}, "c0")
    assert compiled.axes.unit[axis] == compiled.scaler.spread[column]
    assert compiled.axes.origin[axis] == compiled.scaler.center[column]
    assert model.nodes()[3].centre["x0"] == pytest.approx(expected, abs=1e-4)


def test_linear_and_grid_logits_and_adagrad_steps_match_reference():
    for compiled, label, learn in iterate_steps():
        features, n_features = compiled.features, compiled.features.n_features
        expert, grids = compiled.experts.linear, compiled.experts.random_grids
        table, grid_scores = expert.bin_scores, grids.table.scores[:, :N_CLASSES]
        columns, z = features.columns[:n_features].copy(), features.z_scores[:n_features].copy()
        buckets = features.keys[:n_features] % len(table.squared_gradients)
        coefficients = expert.coefficients[columns, :N_CLASSES]
        scores = table.scores[buckets, :N_CLASSES]
        linear_logits = expert.intercepts[:N_CLASSES] + z @ coefficients
        expected_logits = {
            expert.linear_output_index: linear_logits,
            expert.binned_output_index: linear_logits + scores.sum(axis=0),
            grids.output_index: grid_scores[grids.keys % len(grid_scores)].sum(axis=0),
        }
        for index, logits in expected_logits.items():
            expected = compute_softmax(logits)
            assert get_probabilities(compiled, index) == pytest.approx(expected, abs=1e-3)
        gradient = np.outer(z, compute_error(compiled, expert.linear_output_index, label))
        binned_error = compute_error(compiled, expert.binned_output_index, label)
        learn()
        squares = expert.squared_gradients[columns, :N_CLASSES]
        expected = coefficients + linear.LEARNING_RATE * gradient / np.sqrt(squares + 0.02)
        assert expert.coefficients[columns, :N_CLASSES] == pytest.approx(expected, abs=1e-5)
        squares = table.squared_gradients[buckets] + score_table.DAMPING
        rates = score_table.LEARNING_RATE / np.sqrt(len(buckets) * squares)
        expected = scores + np.outer(rates, binned_error)
        assert table.scores[buckets, :N_CLASSES] == pytest.approx(expected, abs=1e-5)


def test_random_grids_increase_the_scores_of_the_true_class():
    for compiled, label, learn in iterate_steps():
        grids = compiled.experts.random_grids
        buckets = grids.keys % len(grids.table.scores)
        old_scores = grids.table.scores[buckets, label]
        learn()
        assert (grids.table.scores[buckets, label] > old_scores).all()


def test_naive_bayes_output_matches_tempered_reference():
    for compiled, _, learn in iterate_steps():
        axes, expert = compiled.axes, compiled.experts.naive_bayes
        numeric = [a for a in axes.compared_axes[: axes.n_compared] if axes.is_numeric[a]]
        counts = expert.counts[:N_CLASSES]
        variances = (expert.variances[numeric, :N_CLASSES] * counts + 3) / (counts + 3) + 0.02
        deltas = axes.z_scores[numeric, None] - expert.means[numeric, :N_CLASSES]
        deviance = ((deltas**2 / variances).clip(max=16) + np.log(variances)).sum(axis=0)
        logits = 0.3 * np.log2(counts + 0.1) - 0.5 * deviance / axes.n_compared**0.3
        actual = get_probabilities(compiled, expert.output_index)
        assert actual == pytest.approx(compute_softmax(logits), abs=2e-3)
        learn()


def test_naive_bayes_updates_running_mean_and_variance():
    for compiled, label, learn in iterate_steps():
        axes, expert = compiled.axes, compiled.experts.naive_bayes
        compared = axes.compared_axes[: axes.n_compared].copy()
        means, variances = expert.means[compared, label], expert.variances[compared, label]
        deltas = axes.z_scores[compared] - means
        rate = 1 / min(expert.counts[label] + 1, naive_bayes.AVERAGING_WINDOW_ROWS)
        learn()
        assert expert.means[compared, label] == pytest.approx(means + rate * deltas, abs=1e-5)
        expected = (1 - rate) * (variances + rate * deltas**2)
        assert expert.variances[compared, label] == pytest.approx(expected, abs=1e-5)


def test_mlp_forward_and_backward_passes_match_reference():
    for compiled, label, learn in iterate_steps():
        expert, axes = compiled.experts.mlp, compiled.axes
        compared = axes.compared_axes[: axes.n_compared].copy()
        embeddings = expert.embeddings[compared, expert.embedding_indexes[: len(compared)]]
        inputs = axes.z_scores[compared] @ expert.input_weights[compared] + embeddings.sum(0)
        hidden = np.maximum(inputs * 1.5 / np.sqrt(len(compared)) + expert.hidden_biases, 0)
        logits = expert.output_weights[:N_CLASSES] @ hidden + expert.output_biases[:N_CLASSES]
        actual = get_probabilities(compiled, expert.output_index)
        assert actual == pytest.approx(compute_softmax(logits), abs=1e-3)
        errors = compute_error(compiled, expert.output_index, label)
        errors *= abs(errors) >= mlp.MIN_UPDATE_ERROR
        gradient = errors @ expert.output_weights[:N_CLASSES] * (hidden > 0)
        old_biases = expert.hidden_biases.copy()
        learn()
        step = 0.5 * mlp.HIDDEN_RATE * gradient / np.sqrt(expert.hidden_squared_gradients + 0.01)
        assert expert.hidden_biases == pytest.approx(old_biases + step, abs=1e-4)


def test_label_prior_outputs_moving_averages_and_ignores_noise():
    rates = np.array(label_prior.AVERAGING_RATES)
    for compiled, label, learn in iterate_steps():
        expert = compiled.experts.label_prior
        last, recent, prior = frequencies = expert.class_frequencies[:, :N_CLASSES].copy()
        noise = np.sqrt(prior * (1 - prior) * rates[label_prior.MEDIUM_TERM] / 2)
        assert get_probabilities(compiled, expert.last_output_index) == pytest.approx(last)
        expected = prior.clip(recent - noise, recent + noise)
        assert get_probabilities(compiled, expert.recent_output_index) == pytest.approx(expected)
        learn()
        frequencies += rates[:, None] * (np.eye(N_CLASSES)[label] - frequencies)
        assert expert.class_frequencies[:, :N_CLASSES] == pytest.approx(frequencies, abs=1e-6)


def test_delay_is_detected_only_with_slowly_varying_features():
    points = np.random.default_rng(0).normal(size=(3100, 2)).cumsum(0)
    random_walk = [({"a": a, "b": b}, a > 0) for a, b in points.tolist()]
    for rows, expected in [(random_walk, (0, 1)), (make_blobs(3100), (0, 0))]:
        model, probabilities = train_model(StreamARTMAP(), rows[:3000]), []
        detector, axes = model._compiled_model.delay_detector, model._compiled_model.axes
        for x, _ in (rows[3000], rows[3099]):
            model.predict_one(x)
            probabilities.append(detector.estimate_delay_probability(axes))
        assert probabilities == pytest.approx(expected, abs=0.3)


def test_cusum_locates_change_point_without_false_alarms():
    rng, detector = np.random.default_rng(0), CusumDetector()
    errors = rng.random(20_100) < np.where(np.arange(20_100) < 20_000, 0.15, 0.8)
    results = [detector.update(is_error, 0.15) for is_error in errors]
    (alarm_row,) = np.flatnonzero(results)
    assert 20_000 < alarm_row < 20_040
    assert alarm_row - results[alarm_row] == pytest.approx(20_000, abs=15)


def test_drift_discounts_history_and_resumes_experts():
    model = get_trained_model()
    compiled, x = model._compiled_model, {"x0": 0.0, "x1": 0.0, "x2": 0.0, "x3": 0.0}
    compiled.drift_detector.statistic, compiled.drift_detector.n_rows = 14.99, 5
    compiled.expert_outputs.scheduler.suspended_periods[compiled.experts.mlp.output_index] = 9
    model.learn_one(x, next(y for y in model.classes if y != model.predict_one(x)))
    ages = [node.age for node in model.nodes() if node.field == "medium"]
    assert all(age <= 7 or age > 5000 for age in ages)
    assert compiled.experts.naive_bayes.counts.max() <= 5
    fast = compiled.mixer.immediate.fast
    assert np.diag(fast.covariance).sum() > 0.8 * fast.prior_variances.sum()
    assert not compiled.expert_outputs.scheduler.suspended_periods.any()


def test_loading_a_prototype_equals_loading_its_center_as_a_row():
    model = train_model(StreamARTMAP(), make_blobs(300))
    axes, node = model._compiled_model.axes, model.nodes()[70]
    model.predict_one(node.centre)
    expected = axes.z_scores.copy(), axes.squashed_values.copy()
    model.predict_one(make_blobs(1, seed=1)[0][0])
    axes.load_prototype(model._compiled_model.prototypes.long.centers, 1, 70 - 64)
    np.testing.assert_allclose([axes.z_scores, axes.squashed_values], expected, atol=1e-4)


def test_replay_trains_grids_and_mlp_on_a_long_term_node():
    models = get_trained_model(), get_trained_model()
    for model in models:
        model.predict_one({"x0": 1.0, "x1": 2.0, "town": "t1"})
    compiled, reference = (model._compiled_model for model in models)
    compiled.n_rows = reference.n_rows = 3999  # One node is replayed.
    compiled.replay_prototypes()
    long, outputs = compiled.prototypes.long, reference.expert_outputs
    node = int(4000 * 0.618034 % 1 * 977 % 1 * long.n_nodes)
    reference.axes.load_prototype(long.centers, node // 64, node % 64)
    outputs.label, outputs.weight = long.labels[node], 1
    actual, expected = compiled.experts, reference.experts
    for expert in (expected.random_grids, expected.mlp):
        expert.predict(reference.features, reference.axes, outputs)
        outputs.compute_errors(expert.output_index)
        expert.learn(reference.features, reference.axes, outputs)
    assert np.array_equal(actual.mlp.output_weights, expected.mlp.output_weights)
    assert np.array_equal(actual.random_grids.table.scores, expected.random_grids.table.scores)


def test_replay_runs_only_early_in_a_stream():
    def count_updated_buckets(n_extra_rows):
        model = get_trained_model()
        model._compiled_model.n_rows += n_extra_rows
        table = model._compiled_model.experts.random_grids.table
        old_squares = table.squared_gradients.copy()
        model.learn_one({"x0": 1.0, "x1": 2.0, "x2": 0.0, "x3": 1.0, "town": "t1"}, "c0")
        return (table.squared_gradients != old_squares).sum()

    assert count_updated_buckets(0) > 16 >= count_updated_buckets(10**9)
