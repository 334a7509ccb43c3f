"""Chooses a tree's splits from gradient histograms of a sample of rows."""

import numpy as np

from streamart.jit import Array, State, array, kernel, scalar
from streamart.kernels import simd
from streamart.kernels.simd import LANES, broadcast_f32, load, store, where
from streamart.streamartmap.experts.trees.bin_edges import MAX_BINS
from streamart.streamartmap.experts.trees.forest import N_LEAVES, NO_SPLIT, ROOT, TREE_DEPTH, Forest

SPLIT_RIDGE = 0.6  # added to each child's Hessian
MIN_SPLIT_GAIN = 3.0  # about the gain of a split on noise
MIN_CHILD_HESSIAN = 0.1  # Below this, a child is empty except for rounding errors.
BIN_COST = 6  # of scanning a bin, where adding a value to a histogram costs 1

NO_SLOT = -1


class TreeBuilder(State):
    """A level-wise builder for up to LANES inputs, one per lane. The caller fills the sample.

    A node's histograms are in a slot. At a split, the child with the larger Hessian keeps the slot.
    Only the smaller child's rows are counted, in a new slot, which is subtracted from the parent's.
    A bin holds a (gradient sum, Hessian sum) pair for each input.
    """

    selected_inputs: Array = array(np.uint8, LANES, saved=False)
    n_selected: int = scalar(0, saved=False)
    n_bins: int = scalar(0, saved=False)  # the maximum over the selected inputs
    input_gains: Array = array(np.float32, LANES, saved=False)  # in the last tree
    cost: int = scalar(0, saved=False)  # of the last tree

    n_samples: int = scalar(0, saved=False)
    bins: Array = array(np.uint8, "samples", LANES, saved=False)
    gradients: Array = array(np.float32, "samples", saved=False)
    hessians: Array = array(np.float32, "samples", saved=False)
    slots: Array = array(np.uint8, "samples", saved=False)
    row_indexes: Array = array(np.uint32, "samples", saved=False)

    histograms: Array = array(np.float32, "histograms", MAX_BINS, 2 * LANES, saved=False)
    node_to_slot: Array = array(np.int32, 2 * N_LEAVES, saved=False)
    split_lanes: Array = array(np.uint8, N_LEAVES, saved=False)  # by slot, as are the next two
    split_thresholds: Array = array(np.uint8, N_LEAVES, saved=False)
    is_right_smaller: Array = array(np.uint8, N_LEAVES, saved=False)
    lane_buffer: Array = array(np.float32, LANES, saved=False)

    @kernel
    def build_tree(self, forest: Forest, t: int) -> None:
        """Overwrite the splits of tree `t`."""
        node_to_slot, thresholds = self.node_to_slot, self.split_thresholds
        for j in range(self.n_samples):
            self.slots[j], self.row_indexes[j] = 0, j
        for node in range(N_LEAVES):
            forest.thresholds[t, node] = NO_SPLIT
        store(self.input_gains, 0, broadcast_f32(0))
        node_to_slot[ROOT] = self.cost = 0
        n_rows = self.n_samples
        for level in range(TREE_DEPTH):
            width = 1 << level
            self.build_histograms(width // 2, n_rows)
            for slot in range(width):
                thresholds[slot], self.is_right_smaller[slot] = NO_SPLIT, True
            for node in range(width, 2 * width):
                slot = node_to_slot[node]
                left_slot = right_slot = NO_SLOT
                if slot != NO_SLOT and self.find_best_split(slot):
                    forest.split_inputs[t, node] = self.selected_inputs[self.split_lanes[slot]]
                    forest.thresholds[t, node] = thresholds[slot]
                    left_slot = slot + width * (not self.is_right_smaller[slot])
                    right_slot = slot + width * self.is_right_smaller[slot]
                node_to_slot[2 * node], node_to_slot[2 * node + 1] = left_slot, right_slot
            n_rows = self.move_smaller_child_rows(width) if level + 1 < TREE_DEPTH else 0

    @kernel
    def move_smaller_child_rows(self, width: int) -> int:
        """Add `width` to those rows' slots, list them in `row_indexes`, and return their number."""
        slots, row_indexes, bins, n_moved = self.slots, self.row_indexes, self.bins, 0
        lanes, thresholds = self.split_lanes, self.split_thresholds
        is_right_smaller = self.is_right_smaller
        for j in range(self.n_samples):
            slot = slots[j]
            is_moved = (bins[j, lanes[slot]] > thresholds[slot]) == is_right_smaller[slot]
            slots[j] += width * is_moved
            row_indexes[np.uint32(n_moved)] = j
            n_moved += is_moved
        return n_moved

    @kernel
    def build_histograms(self, n_parents: int, n_rows: int) -> None:
        """Count `row_indexes[:n_rows]` into the root, or into the children of `n_parents` slots."""
        sums, bins, thresholds = self.histograms, self.bins, self.split_thresholds
        n_bins, n_selected = self.n_bins, self.n_selected
        for parent in range(max(n_parents, 1)):
            for b in range(n_bins if thresholds[parent] != NO_SPLIT or not n_parents else 0):
                store(sums, (n_parents + parent, b, 0), broadcast_f32(0))
                store(sums, (n_parents + parent, b, LANES), broadcast_f32(0))
        for i in range(n_rows):
            j = self.row_indexes[i]
            slot, pair = np.int64(self.slots[j]), (self.gradients[j], self.hessians[j])
            for lane in range(n_selected):
                simd.add_to_adjacent(sums, (slot, np.int64(bins[j, lane]), 2 * lane), pair)
        for parent in range(n_parents):
            for b in range(n_bins if thresholds[parent] != NO_SPLIT else 0):
                for half in (0, LANES):
                    smaller_child = load(sums, n_parents + parent, b, half)
                    store(sums, (parent, b, half), load(sums, parent, b, half) - smaller_child)
        self.cost += n_rows * n_selected

    @kernel
    def find_best_split(self, slot: int) -> bool:
        """Store the split of `slot` with the highest gain, and return whether that suffices."""
        sums, n_bins, ridge = self.histograms, self.n_bins, broadcast_f32(SPLIT_RIDGE)
        low = high = g_left = left_hessian = thresholds = imbalance = broadcast_f32(0)
        for b in range(n_bins):
            low += load(sums, slot, b, 0)
            high += load(sums, slot, b, LANES)
        gradient, hessian = simd.extract_even_lanes(low, high), simd.extract_odd_lanes(low, high)
        best_score = parent_score = gradient * gradient / (hessian + ridge)
        h_min = broadcast_f32(MIN_CHILD_HESSIAN + SPLIT_RIDGE)
        for b in range(n_bins - 1):  # g is a child's gradient, and h its Hessian plus the ridge.
            low, high = load(sums, slot, b, 0), load(sums, slot, b, LANES)
            g_left += simd.extract_even_lanes(low, high)
            left_hessian += simd.extract_odd_lanes(low, high)
            g_right = gradient - g_left
            h_left, h_right = left_hessian + ridge, hessian - left_hessian + ridge
            score = (g_left * g_left * h_right + g_right * g_right * h_left) / (h_left * h_right)
            is_better = (score > best_score) & (h_left > h_min) & (h_right > h_min)
            thresholds = where(is_better, broadcast_f32(b), thresholds)
            best_score = where(is_better, score, best_score)
            imbalance = where(is_better, h_left - h_right, imbalance)
        self.cost += BIN_COST * n_bins
        gain = simd.reduce_max(best_score - parent_score)
        if not gain > MIN_SPLIT_GAIN:
            return False
        lane = self.split_lanes[slot] = simd.find_first_lane(best_score - parent_score == gain)
        self.input_gains[lane] += gain
        store(self.lane_buffer, 0, thresholds)
        self.split_thresholds[slot] = self.lane_buffer[lane]
        store(self.lane_buffer, 0, imbalance)
        self.is_right_smaller[slot] = self.lane_buffer[lane] > 0
        return True
