"""The boosted trees as an expert: their row sampling and their time budget."""

from typing import override

import numpy as np

from streamart.jit import Array, array, child, kernel, scalar
from streamart.kernels import simd
from streamart.kernels.gradients import UNDERFLOW_EPSILON
from streamart.kernels.simd import LANES, arange_f32, load, store, where
from streamart.streamartmap.expert_outputs import ExpertOutputs, declare_output
from streamart.streamartmap.experts.base import CapacityHint, Expert
from streamart.streamartmap.experts.trees.booster import Booster
from streamart.streamartmap.experts.trees.forest import N_LEAVES, Forest
from streamart.streamartmap.experts.trees.input_specs import CLASS_RATE, select_new_specs
from streamart.streamartmap.experts.trees.inputs import BinnedInputs
from streamart.streamartmap.experts.trees.window import RowWindow
from streamart.streamartmap.space.axes import Axes
from streamart.streamartmap.space.normalized_features import NormalizedFeatures

N_TREES = 48  # More do not help at this budget, and slow every prediction.
WARMUP_ROWS = 64  # without trees, so that the model of a short stream is small
MIN_FIT_ROWS = 32  # in the window
MAX_WINDOW_ROWS = 32_768
MAX_WINDOW_BYTES = 1_300_000  # of scores and scratch arrays, so that many classes get fewer rows
SCRATCH_BYTES_PER_ROW = 24
INITIAL_KEYS_PER_RATE = 0.5  # new categories per row and CLASS_RATE input, until they are counted
INITIAL_KEY_LIMIT, KEYS_PER_REPEATED_KEY = 16_000, 32  # Only recurring categories raise the limit.

# Rows with a small error are subsampled for the window, with inverse-probability weights.
SUBSAMPLING_THRESHOLD_ROWS = 1000
MIN_SAMPLING_PROBABILITY = 0.15
SUBSAMPLING_ERROR_RATIO = 0.6  # times the mean error; a row with a larger error is always stored
MEAN_ERROR_RATE = 0.001  # a window of about 1,000 rows

# Each row adds to a budget, in approximate nanoseconds, that pays for the boosting iterations.
BUDGET_PER_ROW = 1800.0
BUDGET_BOOST_ROWS = 10_000.0  # The budget per row is double at this row, and larger before it.
BUDGET_BOOST_OFFSET_ROWS = 1000.0  # bounds the boost for the first rows
MAX_BUDGET_PER_ROW = 3500.0  # since the trees soon converge on a short stream
MIN_BUDGET_FRACTION = 0.05  # The budget is scaled by the trees' mixer weight, down to this.

OFFSET_LEARNING_RATE = 3.0  # the logit change per unit of error, for a row with the same leaves
OFFSET_DECAY_RATE = 0.004  # per update of a leaf


class BoostedTreesExpert(Expert):
    """An expert for tabular data: sharp thresholds, interactions and high-cardinality categories.

    The trees change slowly. So a second output adds an offset per leaf, which tracks the errors of
    the latest rows in that leaf.
    """

    shared_dims = ("inputs", "rows", "axes")

    base_output_index: int = declare_output("trees", initial_weight=3.0, suspendable=True)
    adapted_output_index: int = declare_output(
        "trees, adapted", initial_weight=0.0, suspendable=True
    )
    inputs: BinnedInputs = child(BinnedInputs)
    window: RowWindow = child(RowWindow)
    forest: Forest = child(Forest)
    booster: Booster = child(Booster)

    leaf_offsets: Array = array(np.float32, "trees", N_LEAVES, "tree_outputs")
    budget_balance: float = scalar(0.0)  # negative until the last iteration is paid for
    n_boosting_iterations: int = scalar(0)
    mean_error: float = scalar(0.5)

    scores: Array = array(np.float32, "classes", saved=False)
    offset_sums: Array = array(np.float32, "classes", saved=False)

    def ensure_capacity(self, hint: CapacityHint) -> None:
        if hint.n_rows < WARMUP_ROWS or not hint.repeat_rates:
            return
        inputs, table, specs = self.inputs, self.inputs.category_counts, self.inputs.get_specs()
        new_specs = select_new_specs(hint, specs)
        if n_rates := sum(spec.input_type == CLASS_RATE for spec in specs + new_specs):
            initial_rate = INITIAL_KEYS_PER_RATE * n_rates
            keys_per_row = table.n_keys / inputs.n_rows if inputs.n_rows else initial_rate
            limit = INITIAL_KEY_LIMIT + KEYS_PER_REPEATED_KEY * table.n_repeated_keys
            table.ensure_capacity(min(int(table.n_keys + keys_per_row * hint.horizon_rows), limit))
        n_outputs = hint.n_classes if hint.n_classes > 2 else 1
        row_bytes = self.scores.itemsize * n_outputs + SCRATCH_BYTES_PER_ROW
        max_rows = min(MAX_WINDOW_ROWS, MAX_WINDOW_BYTES // row_bytes)
        n_rows = min(hint.n_rows + hint.horizon_rows, max_rows)
        n_rows += -n_rows % LANES
        if n_rows != self.sizes["rows"]:
            self.window.retain_newest_rows(n_rows)
        sizes = {"inputs": len(specs + new_specs), "tree_outputs": n_outputs, "rows": n_rows}
        n_trees = max(N_TREES, self.sizes["trees"])
        self.resize(**sizes, trees=n_trees, **Booster.compute_sizes(n_rows))
        inputs.assign_specs(len(specs), new_specs)

    @override
    def validate_restored_state(self) -> None:
        sizes = self.sizes
        is_allocated = sizes["inputs"] and sizes["trees"] and sizes["tree_outputs"]
        if (sizes["rows"] and not is_allocated) or sizes["tree_outputs"] > sizes["classes"]:
            raise ValueError(f"the trees' dimensions are inconsistent: {sizes}")
        if self.n_boosting_iterations < 0 or self.inputs.n_rows < 0:
            raise ValueError("the trees' n_boosting_iterations or n_rows is negative")
        n_bins = list(map(self.inputs.get_bin_count, range(sizes["inputs"])))
        if (self.window.bins.max(axis=1, initial=0) >= n_bins).any():
            raise ValueError("a bin index in the trees' window is out of range")

    @kernel(inline=True)
    def is_active(self, outputs: ExpertOutputs) -> bool:
        return outputs.is_active(self.base_output_index)

    @kernel
    def adjust_output_weights(self, weights: Array) -> None:
        """Give both outputs their total weight, so that they are suspended together."""
        total = weights[self.base_output_index] + weights[self.adapted_output_index]
        weights[self.base_output_index] = weights[self.adapted_output_index] = total

    @kernel
    def predict(self, features: NormalizedFeatures, axes: Axes, outputs: ExpertOutputs) -> None:
        forest, base, probabilities = self.forest, self.booster.base_scores, outputs.probabilities
        self.inputs.compute_bins(axes)
        forest.find_leaves(self.inputs.bins)
        forest.sum_leaf_values(self.leaf_offsets, self.scores, self.offset_sums)
        for k in range(0, outputs.n_classes, LANES):
            is_output = arange_f32(k) < len(base)
            base_scores = simd.load_masked(base, k, is_output)
            logits = where(is_output, load(self.scores, k), 0) + base_scores
            store(probabilities, (self.base_output_index, k), logits)
            offsets = where(is_output, load(self.offset_sums, k), 0)
            store(probabilities, (self.adapted_output_index, k), logits + offsets)
        outputs.apply_softmax(self.base_output_index)
        outputs.apply_softmax(self.adapted_output_index)

    @kernel
    def learn(self, features: NormalizedFeatures, axes: Axes, outputs: ExpertOutputs) -> None:
        if len(self.window.labels):
            self.inputs.learn(outputs.label, outputs.n_classes, self.window, self.forest)
            self.sample_row(outputs)
            self.update_leaf_offsets(outputs)
            self.refit_within_budget(outputs)

    @kernel
    def sample_row(self, outputs: ExpertOutputs) -> None:
        """Append the row to the window, with a probability that grows with its error."""
        error = 1 - outputs.probabilities[self.base_output_index, outputs.label]
        self.mean_error += MEAN_ERROR_RATE * (abs(error) + 1e-9 - self.mean_error)
        floor = max(MIN_SAMPLING_PROBABILITY, SUBSAMPLING_THRESHOLD_ROWS / self.inputs.n_rows)
        p = min(max(error / (SUBSAMPLING_ERROR_RATIO * self.mean_error), floor), 1)
        if self.booster.draw_uniform() < p:
            self.window.append(self.inputs.bins, outputs.label, outputs.weight / p, self.scores)

    @kernel
    def update_leaf_offsets(self, outputs: ExpertOutputs) -> None:
        """Decay the offsets of the row's leaves, and apply a gradient step to them."""
        offsets, leaves = self.leaf_offsets, self.forest.leaf_indexes
        n_outputs = offsets.shape[2]
        rate = OFFSET_LEARNING_RATE / len(offsets) / max(outputs.weight, 1)
        for k in range(0, n_outputs, LANES):
            is_output = arange_f32(k) < n_outputs
            step = rate * load(outputs.errors, self.adapted_output_index, k) + UNDERFLOW_EPSILON
            for t in range(self.forest.n_trees):
                index = t, leaves[t], k
                decayed = (1 - OFFSET_DECAY_RATE) * simd.load_masked(offsets, index, is_output)
                simd.store_masked(offsets, index, is_output, decayed + step)

    @kernel
    def refit_within_budget(self, outputs: ExpertOutputs) -> None:
        """Add the row's budget. If the balance allows, refit the next tree and zero its offsets."""
        forest, window, n_classes = self.forest, self.window, outputs.n_classes
        mixer_weight = outputs.scheduler.output_weights[self.base_output_index]
        fraction = min(max(mixer_weight, MIN_BUDGET_FRACTION), 1)
        boost = 1 + BUDGET_BOOST_ROWS / (self.inputs.n_rows + BUDGET_BOOST_OFFSET_ROWS)
        budget = min(BUDGET_PER_ROW * boost, MAX_BUDGET_PER_ROW) * fraction
        self.budget_balance = min(self.budget_balance + budget, 0)
        if self.budget_balance == 0 and window.n_rows >= MIN_FIT_ROWS and n_classes > 1:
            t = self.n_boosting_iterations % len(forest.thresholds)
            self.n_boosting_iterations += 1
            forest.n_trees = max(forest.n_trees, t + 1)
            cost = self.booster.refit_tree(t, forest, window, self.inputs, n_classes)
            self.budget_balance = -cost
            offsets = simd.get_flat_view(self.leaf_offsets[t])
            for i in range(len(offsets)):
                offsets[i] = 0

    @kernel
    def clear_axis(self, a: int) -> None:
        self.inputs.clear_axis(a, self.window)
