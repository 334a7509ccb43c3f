"""The storage and the traversal of the trees."""

import numpy as np

from streamart.jit import Array, State, array, kernel, scalar
from streamart.kernels import simd
from streamart.kernels.simd import LANES, arange_f32, broadcast_f32, load, store
from streamart.streamartmap.experts.trees.window import RowWindow

TREE_DEPTH = 6
N_LEAVES = 2**TREE_DEPTH
ROOT = 1
NO_SPLIT = 255  # a threshold above every bin


class Forest(State):
    """Complete binary trees in heap order, whose leaves hold a score per output.

    The root is node 1. A row goes from node n to 2n + 1 if its bin for the node's input exceeds the
    threshold, and otherwise to 2n. Leaf i is node N_LEAVES + i.
    """

    n_trees: int = scalar(0, upper_bound="trees")
    split_inputs: Array = array(np.uint8, "trees", N_LEAVES, index_bound="inputs")
    thresholds: Array = array(np.uint8, "trees", N_LEAVES, fill=NO_SPLIT)
    leaf_values: Array = array(np.float32, "trees", N_LEAVES, "tree_outputs")

    leaf_indexes: Array = array(np.int64, "trees", saved=False)
    leaf_buffer: Array = array(np.float32, N_LEAVES, saved=False)

    @kernel
    def find_leaves(self, bins: Array) -> None:
        """Overwrite `leaf_indexes` for one row. The traversals are interleaved to hide latency."""
        inputs, thresholds = self.split_inputs, self.thresholds
        nodes, n_trees = self.leaf_indexes, self.n_trees
        for t in range(n_trees):
            nodes[t] = 2 * ROOT + (bins[inputs[t, ROOT]] > thresholds[t, ROOT])
        for _ in range(TREE_DEPTH - 1):
            for t in range(n_trees):
                node = np.uint64(nodes[t])
                nodes[t] = 2 * nodes[t] + (bins[inputs[t, node]] > thresholds[t, node])
        for t in range(n_trees):
            nodes[t] -= N_LEAVES

    @kernel
    def sum_leaf_values(self, offsets: Array, value_sums: Array, offset_sums: Array) -> None:
        """Sum `leaf_values` and `offsets[tree, leaf, output]` over `leaf_indexes`, by output."""
        values, leaves, n_outputs = self.leaf_values, self.leaf_indexes, self.leaf_values.shape[2]
        for k in range(0, n_outputs, LANES):
            is_output = arange_f32(k) < n_outputs
            value_sum = offset_sum = broadcast_f32(0)
            for t in range(self.n_trees):
                value_sum += simd.load_masked(values, (t, leaves[t], k), is_output)
                offset_sum += simd.load_masked(offsets, (t, leaves[t], k), is_output)
            store(value_sums, k, value_sum)
            store(offset_sums, k, offset_sum)

    @kernel
    def copy_leaf_values(self, t: int, k: int, target: Array) -> None:
        """Copy `leaf_values[t, :, k]` to `target`, which is contiguous for `gather`."""
        for leaf in range(N_LEAVES):
            target[leaf] = self.leaf_values[t, leaf, k]

    @kernel
    def assign_leaves(self, t: int, window: RowWindow, start: int, stop: int, out: Array) -> None:
        """Overwrite `out[start:stop]` with the rows' leaves in tree `t`, without branching.

        Each level sets one bit, from the highest, so a node's rows are those with its `prefix`.
        """
        rows = range(np.uint64(start), np.uint64(stop))
        for i in rows:
            out[i] = 0
        bit, prefix = np.uint8(N_LEAVES // 2), np.uint8(0)
        for node in range(ROOT, N_LEAVES):
            bins, threshold = window.bins[self.split_inputs[t, node]], self.thresholds[t, node]
            if threshold != NO_SPLIT:
                for i in rows:
                    out[i] |= bit * np.uint8((out[i] == prefix) & (bins[i] > threshold))
            prefix = np.uint8((prefix + 2 * bit) % N_LEAVES)
            bit = bit if prefix else np.uint8(bit // 2)

    @kernel
    def recompute_scores(self, window: RowWindow, start: int, stop: int, leaves: Array) -> None:
        """Overwrite `window.scores` and `leaves` from `start` to `stop`, multiples of LANES."""
        scores, values = window.scores, self.leaf_buffer
        for t in range(self.n_trees):
            self.assign_leaves(t, window, start, stop, leaves)
            for k in range(len(scores)):
                self.copy_leaf_values(t, k, values)
                for i in range(start, stop, LANES):
                    partial_sum = load(scores, k, i) if t else broadcast_f32(0)
                    store(scores, (k, i), partial_sum + simd.gather(values, leaves, i))
