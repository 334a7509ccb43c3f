"""Bins for numeric inputs that adapt to the stream without invalidating rows or trees."""

from typing import override

import numpy as np

from streamart.jit import Array, State, array, kernel
from streamart.kernels.gradients import UNDERFLOW_EPSILON
from streamart.kernels.simd import get_flat_view
from streamart.streamartmap.experts.trees.forest import N_LEAVES, NO_SPLIT, Forest
from streamart.streamartmap.experts.trees.window import RowWindow

MAX_BINS = 128
MISSING_BIN = 0
SPLIT_COUNT_THRESHOLD = 100  # several times the mean count per bin


class AdaptiveBinEdges(State):
    """The lower edge of each bin, which is an observed value. Bin 1 also holds all lower values.

    An input's first distinct values each get a bin, so the bins are exact if it has few values, and
    random quantiles otherwise. After that, a bin with a high count is split, and the two adjacent
    bins with the lowest counts are merged.
    """

    n_edges: Array = array(np.int32, "inputs")
    edges: Array = array(np.float64, "inputs", MAX_BINS, fill=np.inf)
    bin_counts: Array = array(np.float32, "inputs", MAX_BINS)

    @kernel(inline=True)
    def find_bin(self, f: int, value: float) -> int:
        """Return the bin of `value` for input `f`, by a branchless binary search."""
        edges, b, step = self.edges, 0, MAX_BINS // 2
        while step:
            b += step * (edges[f, np.uint32(b + step)] <= value)
            step //= 2
        return MISSING_BIN if np.isnan(value) else max(min(b, self.n_edges[f]), 1)

    @kernel(inline=True)
    def count_and_check_split(self, f: int, b: int, value: float) -> bool:
        """Count `value` in bin `b`, and return whether it should become a new edge."""
        self.bin_counts[f, b] += 1
        can_split = self.n_edges[f] < MAX_BINS - 1 or self.bin_counts[f, b] > SPLIT_COUNT_THRESHOLD
        return bool(can_split and abs(value) < np.inf and value != self.edges[f, b])

    @kernel
    def insert_edge(
        self, f: int, split_bin: int, value: float, window: RowWindow, forest: Forest
    ) -> int:
        """Split a bin at `value`, renumber `window` and `forest`, and return the new bin."""
        edges, counts, n_edges = self.edges[f], self.bin_counts[f], self.n_edges[f]
        inserted = split_bin + 1 if n_edges and value > edges[split_bin] else split_bin
        removed = MAX_BINS
        if n_edges >= MAX_BINS - 1:
            min_count = np.inf
            for b in range(2, n_edges + 1):
                if counts[b - 1] + counts[b] < min_count and abs(b - split_bin) > 1:
                    removed, min_count = b, counts[b - 1] + counts[b]
            counts[removed - 1] += counts[removed]
            for b in range(removed, n_edges):
                edges[b], counts[b] = edges[b + 1], counts[b + 1]
            n_edges -= 1
        new_bin = inserted - (removed < inserted)
        for b in range(n_edges, new_bin - 1, -1):
            edges[b + 1], counts[b + 1] = edges[b], counts[b]
        counts[new_bin - 1] /= 2
        edges[new_bin], counts[new_bin], self.n_edges[f] = value, counts[new_bin - 1], n_edges + 1

        # The operands are bytes, so that the loops are vectorized.
        bins, inserted_u8, removed_u8 = window.bins[f], np.uint8(inserted), np.uint8(removed)
        for i in range(window.n_rows):
            bins[i] += np.uint8(bins[i] >= inserted_u8) - np.uint8(bins[i] >= removed_u8)
        inputs, thresholds = get_flat_view(forest.split_inputs), get_flat_view(forest.thresholds)
        input_u8 = np.uint8(f)
        for node in range(forest.n_trees * N_LEAVES):
            old = thresholds[node]
            shift = np.uint8(np.uint8(old + 1) >= inserted_u8) - np.uint8(old >= removed_u8)
            is_affected = (inputs[node] == input_u8) & (old != NO_SPLIT) & (old != MISSING_BIN)
            thresholds[node] = old + np.uint8(is_affected) * np.uint8(shift)
        return new_bin

    @kernel
    def halve_counts(self) -> None:
        counts = get_flat_view(self.bin_counts)
        for b in range(len(counts)):
            counts[b] = np.float32(0.5) * counts[b] + np.float32(UNDERFLOW_EPSILON)

    @override
    def validate_restored_state(self) -> None:
        n_edges = self.n_edges
        unused_edges = self.edges[np.arange(MAX_BINS) > n_edges[:, None]]
        if ((n_edges < 0) | (n_edges >= MAX_BINS)).any() or (unused_edges != np.inf).any():
            raise ValueError("the trees' n_edges does not match their bin edges")
