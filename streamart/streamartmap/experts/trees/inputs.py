"""The trees' view of a row: binned numeric values, and binned statistics of its categories."""

from typing import override

import numpy as np

from streamart.jit import Array, State, apply_atomically, array, child, kernel, scalar
from streamart.kernels.gradients import UNDERFLOW_EPSILON, log2
from streamart.kernels.simd import LANES, load, store
from streamart.streamartmap.experts.trees.bin_edges import MISSING_BIN, AdaptiveBinEdges
from streamart.streamartmap.experts.trees.category_counts import CategoryCountTable
from streamart.streamartmap.experts.trees.forest import Forest
from streamart.streamartmap.experts.trees.input_specs import (
    CLASS_RATE,
    DIFFERENCE,
    FREQUENCY,
    MAX_INPUTS,
    NUMERIC,
    UNUSED,
    InputSpec,
)
from streamart.streamartmap.experts.trees.window import RowWindow
from streamart.streamartmap.space.axes import Axes

N_CATEGORY_BINS = 64  # of a CLASS_RATE or FREQUENCY input
RATE_BINS_PER_DOUBLING = 8.0  # of the odds ratio, from the middle bin
FREQUENCY_BINS_PER_DOUBLING = 3.0  # of a category's count per FREQUENCY_REFERENCE_ROWS
FREQUENCY_REFERENCE_ROWS = 30_000
MAX_PRIOR_ROWS = 50.0  # A rate's prior has enough rows for one of the rarer outcome, up to this.
CLASS_PRIOR_WINDOW_ROWS = 20_000
MIN_CLASS_PRIOR = 1e-4
COUNT_DECAY_INTERVAL_ROWS = 1024  # The mean count per bin then stays between 8 and 16.

_HASH_MODULUS, _HASH_MULTIPLIER = 2**31 - 1, 1597334677


class BinnedInputs(State):
    """The inputs' specs and current bins. Class rates use only earlier rows, to avoid leakage."""

    bin_edges: AdaptiveBinEdges = child(AdaptiveBinEdges)
    category_counts: CategoryCountTable = child(CategoryCountTable)

    input_type: Array = array(np.int32, "inputs")
    axis: Array = array(np.uint32, "inputs", index_bound="axes")
    other_axis: Array = array(np.uint32, "inputs", index_bound="axes")
    label: Array = array(np.uint32, "inputs", index_bound="classes")
    slope: Array = array(np.float64, "inputs")
    class_priors: Array = array(np.float32, "classes")
    n_rows: int = scalar(0)

    bins: Array = array(np.uint8, "inputs", saved=False)
    numeric_values: Array = array(np.float64, "inputs", saved=False)
    keys: Array = array(np.int64, "inputs", saved=False)
    ratios: Array = array(np.float32, MAX_INPUTS, fill=1, saved=False)

    def get_specs(self) -> list[InputSpec]:
        columns = (getattr(self, name).tolist() for name in InputSpec._fields)
        return [spec for spec in map(InputSpec, *columns, strict=True) if spec.input_type != UNUSED]

    def assign_specs(self, start: int, specs: list[InputSpec]) -> None:
        """Assign `specs` to the unused inputs from index `start`."""
        indexes, columns = slice(start, start + len(specs)), zip(*specs, strict=True)
        fields = zip(InputSpec._fields, columns, strict=False)  # `specs` may be empty.
        apply_atomically(
            [(getattr(self, name).__setitem__, indexes, np.array(data)) for name, data in fields]
        )

    @kernel
    def get_bin_count(self, f: int) -> int:
        if is_numeric_input(self.input_type[f]):
            return int(self.bin_edges.n_edges[f]) + 1
        return N_CATEGORY_BINS

    @kernel
    def compute_bins(self, axes: Axes) -> None:
        """Overwrite `bins`, `numeric_values` and `keys` for the row in `axes`."""
        types, axis, other_axis = self.input_type, self.axis, self.other_axis
        bins, ratios, values = self.bins, self.ratios, axes.raw_values
        count = n_ratios = 0
        count_scale = np.float32(FREQUENCY_REFERENCE_ROWS / (self.n_rows + 1))
        for f in range(len(bins)):
            if is_numeric_input(types[f]):
                self.numeric_values[f] = values[axis[f]] - self.slope[f] * values[other_axis[f]]
                bins[f] = self.bin_edges.find_bin(f, self.numeric_values[f])
            elif types[f] == CLASS_RATE:
                other_code = to_category_code(values[other_axis[f]])
                code = to_category_code(values[axis[f]]) + 2 * other_code + (f << 50)
                key = self.keys[f] = code % _HASH_MODULUS * _HASH_MULTIPLIER >> 24 & _HASH_MODULUS
                count, n_positive = self.category_counts.get_counts(key)
                p = min(max(self.class_priors[self.label[f]], MIN_CLASS_PRIOR), 1 - MIN_CLASS_PRIOR)
                prior_rows = min(1 / min(p, 1 - p), MAX_PRIOR_ROWS)
                numerator = (n_positive + prior_rows * p) * (1 - p)
                ratios[f] = numerator / ((max(count - n_positive, 0) + prior_rows * (1 - p)) * p)
                n_ratios = f + 1
            elif types[f] == FREQUENCY:
                ratios[f], n_ratios = 1 + count * count_scale, f + 1
        for f in range(0, n_ratios, LANES):
            store(ratios, f, log2(abs(load(ratios, f)) + UNDERFLOW_EPSILON))
        for f in range(n_ratios):
            if types[f] == CLASS_RATE:
                position = RATE_BINS_PER_DOUBLING * ratios[f] + (N_CATEGORY_BINS + 1) / 2
                bins[f] = min(max(position, 1), N_CATEGORY_BINS - 1)
            elif types[f] == FREQUENCY:
                bins[f] = min(FREQUENCY_BINS_PER_DOUBLING * ratios[f] + 1.5, N_CATEGORY_BINS - 1)

    @kernel
    def learn(self, label: int, n_classes: int, window: RowWindow, forest: Forest) -> None:
        """After `compute_bins`, update the counts and the edges, and renumber `bins` to match."""
        types, bins, edges = self.input_type, self.bins, self.bin_edges
        self.n_rows += 1
        rate = 1 / min(self.n_rows + 1, CLASS_PRIOR_WINDOW_ROWS)
        for k in range(n_classes):
            self.class_priors[k] += rate * ((k == label) + UNDERFLOW_EPSILON - self.class_priors[k])
        for f in range(len(bins)):
            value = self.numeric_values[f]
            if types[f] == CLASS_RATE:
                self.category_counts.increment_counts(self.keys[f], label == self.label[f])
            elif is_numeric_input(types[f]) and edges.count_and_check_split(f, bins[f], value):
                bins[f] = edges.insert_edge(f, int(bins[f]), value, window, forest)
        if self.n_rows % COUNT_DECAY_INTERVAL_ROWS == 0:
            edges.halve_counts()

    @kernel
    def clear_axis(self, a: int, window: RowWindow) -> None:
        """Reset the numeric inputs of axis `a`. Its category counts are eventually evicted."""
        for f in range(len(self.bins)):
            uses_axis = self.axis[f] == a or self.other_axis[f] == a
            if uses_axis and is_numeric_input(self.input_type[f]):
                self.bin_edges.n_edges[f] = 0
                for b in range(self.bin_edges.edges.shape[1]):
                    self.bin_edges.edges[f, b] = np.inf
                for i in range(window.n_rows):
                    window.bins[f, i] = MISSING_BIN

    @override
    def validate_restored_state(self) -> None:
        if len(self.input_type) > MAX_INPUTS:
            raise ValueError(f"{len(self.input_type)} tree inputs exceed the maximum, {MAX_INPUTS}")
        if CLASS_RATE in self.input_type and not len(self.category_counts.entries):
            raise ValueError("the trees have a class-rate input, but no category counts")


@kernel(inline=True)
def to_category_code(value: float) -> int:
    """Return the category code in `value`, or 1 if it is missing."""
    return int(value) if 0 <= value < 2.0**48 else 1


@kernel(inline=True)
def is_numeric_input(input_type: int) -> bool:
    return (input_type == NUMERIC) | (input_type == DIFFERENCE)
