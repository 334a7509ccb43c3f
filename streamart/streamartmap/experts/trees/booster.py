"""Refits one tree to the ensemble's residuals on the row window."""

from typing import override

import numpy as np

from streamart.jit import Array, State, array, child, kernel, scalar
from streamart.kernels import simd
from streamart.kernels.gradients import LN2, exp2
from streamart.kernels.simd import LANES, Lanes, broadcast_f32, load, store, where
from streamart.streamartmap.experts.trees.forest import N_LEAVES, Forest
from streamart.streamartmap.experts.trees.inputs import BinnedInputs
from streamart.streamartmap.experts.trees.tree_builder import SPLIT_RIDGE, TreeBuilder
from streamart.streamartmap.experts.trees.window import RowWindow

LEARNING_RATE = 0.25  # of a tree's Newton step
LEAF_RETENTION = 0.9  # of a tree's previous output; at 1, the trees would eventually overfit
PREVIOUS_OUTPUT_WEIGHT = 0.3  # in a candidate's target, so that it finds the useful splits again
# A leaf's ridge is RIDGE_FACTOR × sqrt(total Hessian), so it is lower for a rare class.
RIDGE_FACTOR, MIN_RIDGE = 0.6, 3.0
RETENTION_RIDGE = 1.5  # for the retained output, where more would shrink a sharp, rare rule

MAX_SAMPLE_ROWS = 6000  # from which a tree's splits are chosen
BAGGING_FRACTION = 0.6  # of the window at most, so that the trees differ
HESSIAN_SAMPLING_WEIGHT = 0.5  # relative to the gradient, in a row's sampling probability
INPUT_FRACTION = 0.8  # the maximum per tree
IMPORTANCE_RATE = 0.005  # Importance is an input's fraction of the gain in about 200 trees.
MIN_IMPORTANCE = 1 / 1200  # added, so that every input is sampled occasionally
BASE_SCORE_RATE = 0.5  # of the Newton step for `base_scores`

# Merging bins moves a few rows to other leaves, so the window's scores are recomputed in chunks.
RESCORE_INTERVAL_TREES = 8
RESCORE_DIVISOR, MIN_RESCORED_ROWS = 64, 64  # 1/64 of the rows, but at least a vector of bytes

# The cost model of an iteration, in approximate nanoseconds
ITERATION_COST, SAMPLED_ROW_COST, ROW_COST, OUTPUT_COST = 5000, 15, 4, 2

GRADIENT, HESSIAN, PREVIOUS_OUTPUT = range(3)  # the rows of `leaf_sums`
N_ACCUMULATORS = 4  # Consecutive rows use different ones, to avoid a dependency chain.

_MODULUS, _MULTIPLIER = 2**31 - 1, 48271  # Park and Miller's generator
_HASH_MULTIPLIERS = np.uint32(2654435761), np.uint32(2246822519)


class Booster(State):
    """Gradient boosting on log loss that cycles over a fixed number of trees.

    An iteration builds a candidate tree, which replaces the old one unless its gain is lower. In
    both cases the leaves retain most of the previous output, and add a damped Newton step. With two
    classes there is one output, the log odds of class 0.
    """

    tree_builder: TreeBuilder = child(TreeBuilder)

    base_scores: Array = array(np.float32, "tree_outputs")
    importance: Array = array(np.float32, "inputs", fill=1 / LANES)
    rescore_cursor: int = scalar(0)
    rng_state: int = scalar(1)

    # Scratch arrays for one tree and one output. "Old" means before the iteration.
    old_leaf_indexes: Array = array(np.uint8, "rows", saved=False)
    leaf_indexes: Array = array(np.uint8, "rows", saved=False)
    softmax_denominators: Array = array(np.float32, "rows", saved=False)
    previous_outputs: Array = array(np.float32, "rows", saved=False)  # times the Hessian
    gradients: Array = array(np.float32, "rows", saved=False)
    hessians: Array = array(np.float32, "rows", saved=False)
    leaf_sums: Array = array(np.float32, 3, N_LEAVES, saved=False)
    old_leaf_sums: Array = array(np.float32, 3, N_LEAVES, saved=False)
    accumulators: Array = array(np.float32, N_ACCUMULATORS, N_LEAVES, 4, saved=False)
    old_leaf_values: Array = array(np.float32, N_LEAVES, saved=False)
    new_leaf_values: Array = array(np.float32, N_LEAVES, saved=False)
    old_split_inputs: Array = array(np.uint8, N_LEAVES, saved=False)
    old_thresholds: Array = array(np.uint8, N_LEAVES, saved=False)
    sampling_keys: Array = array(np.float32, "inputs", saved=False)

    @staticmethod
    def compute_sizes(n_rows: int) -> dict[str, int]:
        """Return the scratch dimensions for a window of `n_rows`, with slack for a large sample."""
        n_samples = int(1.1 * min(BAGGING_FRACTION * n_rows, MAX_SAMPLE_ROWS)) + LANES
        return {"samples": n_samples, "histograms": N_LEAVES // 2}

    @override
    def validate_restored_state(self) -> None:
        sizes = self.tree_builder.sizes
        if self.sizes["rows"] and not (sizes["samples"] and sizes["histograms"] == N_LEAVES // 2):
            raise ValueError(f"the tree builder's dimensions are invalid: {sizes}")
        if not 0 < self.rng_state < _MODULUS:
            raise ValueError(f"the trees' rng_state={self.rng_state} is out of range")

    @kernel
    def draw_uniform(self) -> float:
        """Return a pseudorandom number in (0, 1)."""
        self.rng_state = self.rng_state * _MULTIPLIER % _MODULUS
        return self.rng_state / _MODULUS

    @kernel
    def refit_tree(
        self, t: int, forest: Forest, window: RowWindow, inputs: BinnedInputs, n_classes: int
    ) -> int:
        """Run one boosting iteration on tree `t`, and return its cost."""
        n_rows, n_outputs = window.get_padded_row_count(), min(len(window.scores), n_classes)
        if t % RESCORE_INTERVAL_TREES == 0:
            start = self.rescore_cursor // LANES * LANES if 0 <= self.rescore_cursor < n_rows else 0
            count = max(n_rows // RESCORE_DIVISOR // LANES * LANES, MIN_RESCORED_ROWS)
            self.rescore_cursor = min(start + count, n_rows)
            forest.recompute_scores(window, start, self.rescore_cursor, self.leaf_indexes)
        forest.assign_leaves(t, window, 0, n_rows, self.old_leaf_indexes)
        for i in range(0, n_rows, LANES):
            denominator = broadcast_f32(1 if n_outputs == 1 else 0)
            for k in range(n_outputs):
                denominator += self.compute_exp_scores(window, k, i)
            store(self.softmax_denominators, i, denominator)

        # All outputs use the splits that are chosen for one class, drawn by its frequency.
        split_class = int(window.labels[int(self.draw_uniform() * window.n_rows)]) % n_outputs
        for offset in range(n_outputs):
            k = (split_class + offset) % n_outputs
            self.compute_gradients(t, k, forest, window)
            if offset == 0:
                self.sample_inputs(inputs)
                self.sample_rows(window)
                self.try_candidate_tree(t, forest, window)
            else:
                self.sum_by_leaf(self.leaf_indexes, n_rows, self.leaf_sums)
            self.update_leaf_values(t, k, forest, window)
        build_cost = self.tree_builder.cost + SAMPLED_ROW_COST * self.tree_builder.n_samples
        return ITERATION_COST + build_cost + n_rows * (ROW_COST + OUTPUT_COST * n_outputs)

    @kernel(inline=True)
    def compute_exp_scores(self, window: RowWindow, k: int, i: int) -> Lanes:
        """Return exp(logit) of output `k` for the LANES rows from `i`."""
        return exp2((load(window.scores, k, i) + self.base_scores[k]) * (1 / LN2))

    @kernel
    def compute_gradients(self, t: int, k: int, forest: Forest, window: RowWindow) -> None:
        """Overwrite `gradients`, `hessians` and `previous_outputs`, and update `base_scores[k]`.

        A gradient is that of the log-likelihood, plus a fraction of the output of tree `t`.
        """
        forest.copy_leaf_values(t, k, self.old_leaf_values)
        error_sums = hessian_sums = broadcast_f32(0)
        for i in range(0, window.n_rows, LANES):
            p = self.compute_exp_scores(window, k, i) / load(self.softmax_denominators, i)
            weight = load(window.weights, i)
            error = weight * (where(load(window.labels, i) == k, broadcast_f32(1), 0) - p)
            hessian = weight * p * abs(1 - p)
            previous = hessian * simd.gather(self.old_leaf_values, self.old_leaf_indexes, i)
            store(self.gradients, i, error + previous * (PREVIOUS_OUTPUT_WEIGHT / LEARNING_RATE))
            store(self.previous_outputs, i, previous)
            store(self.hessians, i, hessian)
            error_sums += error
            hessian_sums += hessian
        newton_step = simd.reduce_sum(error_sums) / (simd.reduce_sum(hessian_sums) + 1)
        self.base_scores[k] += BASE_SCORE_RATE * min(max(newton_step, -1), 1)

    @kernel
    def sample_inputs(self, inputs: BinnedInputs) -> None:
        """Sample the builder's inputs without replacement, with the weights sqrt(importance)."""
        builder, keys = self.tree_builder, self.sampling_keys
        for f in range(len(keys)):
            keys[f] = -np.log(self.draw_uniform()) / np.sqrt(self.importance[f] + MIN_IMPORTANCE)
        builder.n_selected, builder.n_bins = min(LANES, int(np.ceil(INPUT_FRACTION * len(keys)))), 2
        for lane in range(builder.n_selected):
            best = 0
            for f in range(len(keys)):
                best = f if keys[f] < keys[best] else best
            builder.selected_inputs[lane], keys[best] = best, np.inf
            builder.n_bins = max(builder.n_bins, inputs.get_bin_count(best))

    @kernel
    def sample_rows(self, window: RowWindow) -> None:
        """Sample the builder's rows by gradient magnitude, with inverse-probability weights."""
        builder, gradients, hessians = self.tree_builder, self.gradients, self.hessians
        row_indexes, hessian_weight = builder.row_indexes, np.float32(HESSIAN_SAMPLING_WEIGHT)
        total = broadcast_f32(1e-20)
        for i in range(0, window.n_rows, LANES):
            total += abs(load(gradients, i)) + hessian_weight * load(hessians, i)
        expected_count = min(BAGGING_FRACTION * window.n_rows, MAX_SAMPLE_ROWS)
        scale = np.float32(expected_count / simd.reduce_sum(total))
        seed, count, max_count = np.uint32(self.draw_uniform() * _MODULUS), 0, len(row_indexes) - 1
        for i in range(window.n_rows):
            bits = np.uint32(np.uint32(i + seed) * np.uint64(_HASH_MULTIPLIERS[0]) & 0xFFFFFFFF)
            bits = np.uint32((bits ^ (bits >> 15)) * np.uint64(_HASH_MULTIPLIERS[1]) & 0xFFFFFFFF)
            row_indexes[np.uint32(min(count, max_count))] = i
            p = (abs(gradients[i]) + hessian_weight * hessians[i]) * scale
            count += np.float32(bits) < p * np.float32(2**32)
        builder.n_samples = min(count, max_count)
        for j in range(builder.n_samples):
            i = row_indexes[j]
            p = min((abs(gradients[i]) + hessian_weight * hessians[i]) * scale, np.float32(1))
            builder.gradients[j], builder.hessians[j] = gradients[i] / p, hessians[i] / p
        for lane in range(builder.n_selected):
            bins, sampled_bins = window.bins[builder.selected_inputs[lane]], builder.bins
            for j in range(builder.n_samples):
                sampled_bins[j, lane] = bins[row_indexes[j]]

    @kernel
    def try_candidate_tree(self, t: int, forest: Forest, window: RowWindow) -> None:
        """Rebuild tree `t`, and revert it if the old splits gain more on the entire window.

        It updates `importance`, and overwrites `leaf_indexes` and `leaf_sums` for the better tree.
        """
        builder, leaves, old_leaves = self.tree_builder, self.leaf_indexes, self.old_leaf_indexes
        copy_prefix(forest.split_inputs[t], self.old_split_inputs, N_LEAVES)
        copy_prefix(forest.thresholds[t], self.old_thresholds, N_LEAVES)
        builder.build_tree(forest, t)
        total_gain = simd.reduce_sum(load(builder.input_gains, 0)) + 1e-9
        for f in range(len(self.importance)):
            self.importance[f] = (1 - IMPORTANCE_RATE) * self.importance[f] + 1e-12
        for lane in range(builder.n_selected):
            increment = IMPORTANCE_RATE * builder.input_gains[lane] / total_gain
            self.importance[builder.selected_inputs[lane]] += increment
        n_rows, sums, old_sums = window.get_padded_row_count(), self.leaf_sums, self.old_leaf_sums
        forest.assign_leaves(t, window, 0, n_rows, leaves)
        old_gain = self.compute_gain(old_leaves, n_rows, old_sums)
        if old_gain > self.compute_gain(leaves, n_rows, sums):
            copy_prefix(self.old_split_inputs, forest.split_inputs[t], N_LEAVES)
            copy_prefix(self.old_thresholds, forest.thresholds[t], N_LEAVES)
            copy_prefix(old_leaves, leaves, n_rows)
            copy_prefix(simd.get_flat_view(old_sums), simd.get_flat_view(sums), sums.size)

    @kernel
    def sum_by_leaf(self, leaves: Array, n_rows: int, sums: Array) -> None:
        """Overwrite `sums[statistic, leaf]` with the totals of the rows, given `leaves[row]`."""
        accumulators, gradients, hessians = self.accumulators, self.gradients, self.hessians
        previous_outputs = self.previous_outputs
        for i in range(0, accumulators.size, LANES):
            store(simd.get_flat_view(accumulators), i, broadcast_f32(0))
        for start in range(0, n_rows, N_ACCUMULATORS):
            for j in range(N_ACCUMULATORS):
                row = np.uint64(start + j)
                terms = gradients[row], hessians[row], previous_outputs[row], np.float32(0)
                simd.add_to_adjacent(accumulators, (j, np.int64(leaves[row]), 0), terms)
        for leaf in range(N_LEAVES):
            for statistic in range(len(sums)):
                total = np.float32(0)
                for j in range(N_ACCUMULATORS):
                    total += accumulators[j, leaf, statistic]
                sums[statistic, leaf] = total

    @kernel
    def compute_gain(self, leaves: Array, n_rows: int, sums: Array) -> float:
        """Call `sum_by_leaf`, and return the sum of gradient² / (Hessian + ridge) over leaves."""
        self.sum_by_leaf(leaves, n_rows, sums)
        gain = broadcast_f32(0)
        for leaf in range(0, N_LEAVES, LANES):
            gradient = load(sums, GRADIENT, leaf)
            gain += gradient * gradient / (load(sums, HESSIAN, leaf) + SPLIT_RIDGE)
        return simd.reduce_sum(gain)

    @kernel
    def update_leaf_values(self, t: int, k: int, forest: Forest, window: RowWindow) -> None:
        """Overwrite output `k` of tree `t`, from `leaf_sums`, and update `window.scores[k]`."""
        sums, values, scores = self.leaf_sums, self.new_leaf_values, window.scores
        hessian_sums = broadcast_f32(0)
        for leaf in range(0, N_LEAVES, LANES):
            hessian_sums += load(sums, HESSIAN, leaf)
        ridge = max(RIDGE_FACTOR * np.sqrt(simd.reduce_sum(hessian_sums)), MIN_RIDGE)
        for leaf in range(0, N_LEAVES, LANES):
            previous, hessian = load(sums, PREVIOUS_OUTPUT, leaf), load(sums, HESSIAN, leaf)
            error = LEARNING_RATE * load(sums, GRADIENT, leaf) - PREVIOUS_OUTPUT_WEIGHT * previous
            retained = LEAF_RETENTION * previous / (hessian + RETENTION_RIDGE)
            store(values, leaf, retained + error / (hessian + ridge))
        for leaf in range(N_LEAVES):
            forest.leaf_values[t, leaf, k] = values[leaf]
        for i in range(0, window.n_rows, LANES):
            new_output = simd.gather(values, self.leaf_indexes, i)
            change = new_output - simd.gather(self.old_leaf_values, self.old_leaf_indexes, i)
            store(scores, (k, i), load(scores, k, i) + change)


@kernel
def copy_prefix(source: Array, target: Array, count: int) -> None:
    for i in range(count):
        target[i] = source[i]
