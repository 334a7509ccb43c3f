"""The boosted trees, compared with reference implementations and tested on tabular patterns."""

import collections

import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng

from streamart import StreamARTMAP
from streamart.base import GRADE, LEARN
from streamart.streamartmap.experts.trees import expert, input_specs
from streamart.streamartmap.experts.trees.booster import (
    LEAF_RETENTION,
    LEARNING_RATE,
    MIN_RIDGE,
    RETENTION_RIDGE,
    RIDGE_FACTOR,
)
from streamart.streamartmap.experts.trees.category_counts import CategoryCountTable
from streamart.streamartmap.experts.trees.forest import NO_SPLIT, TREE_DEPTH
from streamart.streamartmap.experts.trees.tree_builder import SPLIT_RIDGE
from tests.contract.streams import make_blobs, train_model
from tests.streamartmap.helpers import (
    N_CLASSES,
    ROWS,
    compute_softmax,
    get_probabilities,
    get_trained_model,
    iterate_steps,
)


@pytest.fixture
def trees():
    return get_trained_model()._compiled_model.experts.trees


def find_leaves(forest, t, bins):
    """Return each row's leaf in tree `t`, for `bins[input, row]`."""
    leaves, rows = np.zeros(bins.shape[1], int), np.arange(bins.shape[1])
    for level in range(TREE_DEPTH):
        nodes = 2**level + leaves
        is_right = bins[forest.split_inputs[t, nodes], rows] > forest.thresholds[t, nodes]
        leaves = 2 * leaves + is_right
    return leaves


def compute_scores(forest, bins, values=None):
    values = forest.leaf_values if values is None else values
    return sum(values[t, find_leaves(forest, t, bins)] for t in range(forest.n_trees))


def compute_max_gain(bins, gradients, hessians, n_bins):
    """Return the maximum gain over all splits of `bins[row, lane]`."""

    def score_node(rows):
        return gradients[rows].sum() ** 2 / (hessians[rows].sum() + SPLIT_RIDGE)

    max_gain, parent_score = 0, score_node(slice(None))
    for lane, threshold in np.ndindex(bins.shape[1], n_bins):
        children = [bins[:, lane] <= threshold, bins[:, lane] > threshold]
        if min(hessians[rows].sum() for rows in children) > 0.1:
            max_gain = max(max_gain, sum(map(score_node, children)) - parent_score)
    return max_gain


def compute_log_loss(columns, y):
    """Return a new model's mean log loss on the second half of a stream."""
    result = StreamARTMAP().run_columns(columns, len(y), GRADE | LEARN, y.tolist())
    probabilities = result.probabilities[np.arange(len(y)), [result.labels.index(k) for k in y]]
    return -np.log(probabilities[len(y) // 2 :]).mean()


def test_outputs_and_leaf_offset_updates_match_reference():
    for compiled, label, learn in iterate_steps():
        trees = compiled.experts.trees
        trees.budget_balance, bins = -1e9, trees.inputs.bins[:, None].copy()
        logits = trees.booster.base_scores + compute_scores(trees.forest, bins)[0]
        offsets = compute_scores(trees.forest, bins, trees.leaf_offsets)[0]
        base, adapted = compute_softmax(logits), compute_softmax(logits + offsets)
        assert get_probabilities(compiled, trees.base_output_index) == pytest.approx(base, abs=1e-3)
        actual = get_probabilities(compiled, trees.adapted_output_index)
        assert actual == pytest.approx(adapted, abs=1e-3)
        (leaf,) = find_leaves(trees.forest, 7, bins)
        step = expert.OFFSET_LEARNING_RATE / expert.N_TREES * (np.eye(N_CLASSES)[label] - adapted)
        expected = (1 - expert.OFFSET_DECAY_RATE) * trees.leaf_offsets[7, leaf] + step
        learn()
        assert trees.leaf_offsets[7, leaf] == pytest.approx(expected, abs=1e-4)


def test_window_scores_match_the_current_trees(trees):
    window, n_rows = trees.window, trees.window.n_rows
    assert trees.n_boosting_iterations > expert.N_TREES
    expected = compute_scores(trees.forest, window.bins[:, :n_rows]).T
    assert (abs(window.scores[:, :n_rows] - expected) < 1e-3).mean() > 0.97
    window.scores[:] = 99
    trees.booster.rescore_cursor = 0
    trees.booster.refit_tree(0, trees.forest, window, trees.inputs, N_CLASSES)
    expected = compute_scores(trees.forest, window.bins[:, :64]).T
    assert window.scores[:, :64] == pytest.approx(expected, abs=1e-4)


def test_each_split_has_the_maximum_gain(trees):
    builder, forest, rng, n_rows = trees.booster.tree_builder, trees.forest, default_rng(0), 600
    builder.n_samples, builder.n_selected, builder.n_bins = n_rows, 3, 12
    builder.selected_inputs[:3] = range(3)
    bins = builder.bins[:n_rows, :3] = rng.integers(12, size=(n_rows, 3))
    gradients = np.sin(bins.prod(axis=1) / 60) + rng.normal(size=n_rows)
    hessians = rng.random(n_rows)
    builder.gradients[:n_rows], builder.hessians[:n_rows] = gradients, hessians
    forest.split_inputs[0] = 0  # A node without a split keeps its old input.
    builder.build_tree(forest, 0)
    leaves, n_splits = find_leaves(forest, 0, bins.T), 0
    for level in range(TREE_DEPTH):
        prefixes = leaves >> TREE_DEPTH - level
        for prefix in np.unique(prefixes):
            rows, node = prefixes == prefix, 2**level + prefix
            max_gain = compute_max_gain(bins[rows], gradients[rows], hessians[rows], 12)
            if forest.thresholds[0, node] == NO_SPLIT:
                assert max_gain <= 3.01
                continue
            is_right = bins[rows, forest.split_inputs[0, node]] > forest.thresholds[0, node]
            gain = compute_max_gain(is_right[:, None], gradients[rows], hessians[rows], 1)
            assert gain == pytest.approx(max_gain, rel=1e-3)
            n_splits += 1
    assert n_splits > 10


def test_refit_retains_previous_output_and_adds_newton_step(trees):
    window, forest, booster, n_rows = trees.window, trees.forest, trees.booster, trees.window.n_rows
    forest.recompute_scores(window, 0, window.get_padded_row_count(), booster.leaf_indexes)
    bins, weights = window.bins[:, :n_rows], window.weights[:n_rows, None]
    previous_outputs = forest.leaf_values[5, find_leaves(forest, 5, bins)]
    logits = window.scores[:, :n_rows].T + booster.base_scores
    p = np.array([compute_softmax(row) for row in logits])
    gradients = weights * (np.eye(N_CLASSES)[window.labels[:n_rows].astype(int)] - p)
    hessians = weights * p * (1 - p)
    expected_base = booster.base_scores + 0.5 * gradients.sum(0) / (hessians.sum(0) + 1)
    booster.refit_tree(5, forest, window, trees.inputs, N_CLASSES)
    membership = np.eye(64)[find_leaves(forest, 5, bins)].T
    ridge = np.maximum(RIDGE_FACTOR * np.sqrt(hessians.sum(0)), MIN_RIDGE)
    step = LEARNING_RATE * membership @ gradients / (membership @ hessians + ridge)
    mean = membership @ (hessians * previous_outputs) / (membership @ hessians + RETENTION_RIDGE)
    assert forest.leaf_values[5] == pytest.approx(LEAF_RETENTION * mean + step, abs=2e-3)
    assert booster.base_scores == pytest.approx(expected_base, abs=2e-3)


def test_candidate_tree_with_lower_gain_is_reverted(trees):
    window, forest, booster = trees.window, trees.forest, trees.booster
    t = int((forest.thresholds != NO_SPLIT).sum(axis=1).argmax())
    booster.refit_tree(t, forest, window, trees.inputs, N_CLASSES)
    expected = forest.thresholds[t].tolist()
    booster.tree_builder.n_samples = 0  # The candidate then has no splits.
    booster.old_leaf_indexes[:] = booster.leaf_indexes
    booster.gradients[: window.n_rows] = np.where(booster.leaf_indexes[: window.n_rows] % 2, 1, -1)
    booster.try_candidate_tree(t, forest, window)
    assert forest.thresholds[t].tolist() == expected != [NO_SPLIT] * 64


def test_row_sample_gives_unbiased_gradient_sums(trees):
    def sum_derivatives(state, n_rows):
        return abs(state.gradients[:n_rows]).sum(), state.hessians[:n_rows].sum()

    booster, window, builder = trees.booster, trees.window, trees.booster.tree_builder
    booster.refit_tree(0, trees.forest, window, trees.inputs, N_CLASSES)
    totals = []
    for _ in range(20):
        booster.sample_rows(window)
        totals.append(sum_derivatives(builder, builder.n_samples))
    expected = sum_derivatives(booster, window.n_rows)
    assert np.mean(totals, axis=0) == pytest.approx(expected, rel=0.03)
    assert builder.n_samples < 0.7 * window.n_rows


@pytest.mark.filterwarnings("ignore:overflow")  # The uint8 arithmetic wraps by design.
def test_inserting_an_edge_renumbers_bins_and_preserves_leaves(trees):
    bin_edges, window, forest = trees.inputs.bin_edges, trees.window, trees.forest
    assert bin_edges.n_edges[0] == 127
    edges, bins = bin_edges.edges[0], window.bins[:, : window.n_rows]
    row_values, value = edges[bins[0]], edges[60:62].mean()
    old_leaves = [find_leaves(forest, t, bins) for t in range(forest.n_trees)]
    new_bin = bin_edges.insert_edge(0, bin_edges.find_bin(0, value), value, window, forest)
    assert edges[new_bin] == value
    assert (np.diff(edges[1:]) > 0).all()
    assert bins[0].tolist() == np.searchsorted(edges[1:], row_values, "right").tolist()
    is_unmerged = np.isin(row_values, edges)
    for t, leaves in enumerate(old_leaves):
        assert find_leaves(forest, t, bins)[is_unmerged].tolist() == leaves[is_unmerged].tolist()


def test_bin_edges_adapt_to_a_shifted_feature():
    model, rng = get_trained_model(), default_rng(0)
    for i in range(400):
        model.learn_one({"x0": 20 + rng.random()}, f"c{i % 2}")
    assert (model._compiled_model.experts.trees.inputs.bin_edges.edges[0, 1:] > 20).sum() > 3


def test_category_counts_match_a_counter_across_resizes():
    table, rng = CategoryCountTable(), default_rng(0)
    n_rows, n_positive = collections.Counter(), collections.Counter()
    keys = rng.integers(2**31, size=60).tolist()
    for capacity in (300, 3000):
        table.ensure_capacity(capacity)
        for key in rng.choice(keys, 500).tolist():
            table.increment_counts(key, is_positive := bool(rng.random() < 0.3))
            n_rows[key] += 1
            n_positive[key] += is_positive
    expected = [(n_rows[key], n_positive[key]) for key in keys]
    assert [table.get_counts(key) for key in keys] == expected
    assert table.get_counts(12345) == (0, 0)


def test_category_is_binned_by_class_rate_and_frequency():
    model = get_trained_model()
    inputs = model._compiled_model.experts.trees.inputs
    f = inputs.input_type.tolist().index(input_specs.CLASS_RATE)
    model.predict_one(ROWS[8][0])
    labels = [y for x, y in ROWS[64:1400] if x["town"] == ROWS[8][0]["town"]]
    n_positive, p = labels.count(model.classes[0]), inputs.class_priors[0]
    odds_ratio = (n_positive + 1) / (len(labels) - n_positive + (1 - p) / p) * (1 - p) / p
    assert inputs.bins[f] == int(32.5 + 8 * np.log2(odds_ratio))
    assert inputs.bins[f + 1] == int(1.5 + 3 * np.log2(1 + len(labels) * 30_000 / 1337))


def test_window_subsamples_rows_and_preserves_total_weight(trees):
    assert trees.window.n_rows < trees.inputs.n_rows
    assert trees.window.weights.sum() == pytest.approx(trees.inputs.n_rows, rel=0.03)


def test_trees_with_zero_mixer_weight_get_the_minimum_budget():
    def measure_budget(mixer_weight):
        model = get_trained_model()
        model._compiled_model.expert_outputs.scheduler.output_weights[:] = mixer_weight
        trees = model._compiled_model.experts.trees
        trees.budget_balance = -1e9
        model.learn_one(*ROWS[-1])
        return trees.budget_balance + 1e9

    min_budget = measure_budget(0)
    assert min_budget == pytest.approx(measure_budget(1) / 20)
    assert min_budget > 0


def test_both_tree_outputs_are_suspended_together():
    model = get_trained_model()
    compiled = model._compiled_model
    trees, scheduler = compiled.experts.trees, compiled.expert_outputs.scheduler
    indexes, suspensions = [trees.base_output_index, trees.adapted_output_index], []
    for weights in ([0.0, 0.5], [0.0, 0.01]):
        for _ in range(2):
            scheduler.output_weights[indexes] = weights
            compiled.experts.adjust_output_weights(scheduler.output_weights)
            scheduler.update_suspensions(10_000)
        suspensions.append(scheduler.suspended_periods[indexes].tolist())
    assert suspensions == [[0, 0], [2, 2]]
    n_rows = trees.inputs.n_rows
    model.learn_one(*ROWS[-1])
    assert trees.inputs.n_rows == n_rows


def test_burst_of_new_classes_causes_few_resizes():
    model, resize_rows = train_model(StreamARTMAP(), make_blobs(300, n_classes=2)), set()
    for i, (x, _) in enumerate(make_blobs(600)):
        model.learn_one(x, i % 200)
        resize_rows.add(model._compiled_model.last_resize_row)
    assert len(resize_rows) <= 4
    assert model._compiled_model.experts.trees.sizes["tree_outputs"] == 208


def test_new_classes_add_outputs_within_max_window_bytes():
    model, rng = train_model(StreamARTMAP(), make_blobs(300, n_classes=2)), default_rng(0)
    trees = model._compiled_model.experts.trees
    assert trees.sizes["tree_outputs"] == 1
    model.learn_many(pd.DataFrame(rng.random((3000, 2))), np.arange(3000) % 200)
    assert trees.sizes["tree_outputs"] == 208
    assert trees.window.scores.nbytes < expert.MAX_WINDOW_BYTES


def test_shrinking_the_window_retains_the_newest_rows(trees):
    window = trees.window
    window.oldest_index, labels = 100, window.labels[: window.n_rows].copy()
    window.retain_newest_rows(160)
    assert window.labels[:160].tolist() == [*labels[-60:], *labels[:100]]
    assert (window.n_rows, window.oldest_index, window.weights[160:].any()) == (160, 0, False)


def test_isolated_values_of_a_numeric_feature_are_learned():
    rng = default_rng(0)
    columns = {"amount": rng.integers(100, size=10_000) ** 3.0}
    columns |= {name: rng.random(10_000) for name in "ab"}
    assert compute_log_loss(columns, np.cbrt(columns["amount"]).round() % 7 == 0) < 0.03


def test_difference_of_correlated_features_is_learned():
    rng = default_rng(0)
    air, difference = 30 * rng.normal(size=6000), rng.normal(size=6000)
    columns = {"air": air, "oven": air + difference, "a": rng.random(6000)}
    assert compute_log_loss(columns, difference > 1) < 0.15


def test_pairs_of_high_cardinality_categories_are_learned():
    rng = default_rng(0)
    users, doors = rng.integers(300, size=20_000), rng.integers(4, size=20_000)
    columns = {"user": [f"u{u}" for u in users], "door": [f"d{d}" for d in doors]}
    columns |= {name: [f"v{v}" for v in rng.integers(5, size=20_000)] for name in "abcdef"}
    assert compute_log_loss(columns, (rng.random((300, 4)) < 0.3)[users, doors]) < 0.05
