"""Voting by the 16 best nodes. The papers use only the winner."""

import numpy as np

from streamart.artmap.calibration import Calibrator
from streamart.jit import Array, State, array, child, kernel, scalar
from streamart.kernels.attention import RECENCY, Attention
from streamart.kernels.simd import LANES, arange_f32, broadcast_f32, load, minimum, store, where
from streamart.kernels.top_k import merge_smallest, pack_indexes, sort_lanes, unpack_indexes

LABEL, SUPPORT, AGE, EXCESS_DISTANCE, CLASS_FACTOR = range(5)  # the rows of `attributes`

DISTANCE_SMOOTHING = 0.05  # × `mean_distance`, so that an exact match does not get all the weight
MIN_DISTANCE_UPDATE_RATE = 0.01  # `mean_distance` covers about 100 rows
RECENCY_EXPONENT_THRESHOLD = 3.0  # above it, even the 16 best nodes are often outdated
IDLE_PENALTY_RATE = 1e-3  # per idle row and per unit of the exponent above that threshold

_PADDING_DEFICIT = 1e30  # of an unused lane
_MIN_DEFICIT = 1e-30  # 0 would become a denormal number in `pack_indexes`


class NearestNeighbors(State):
    """The best nodes for the row, and the `Attention` that weights their votes."""

    attention: Attention = child(Attention)
    n_rows: int = scalar(0)
    mean_distance: float = scalar(0.0)  # from a row to its winner

    n_neighbors: int = scalar(0, saved=False)
    node_indexes: Array = array(np.int32, LANES, saved=False)  # best first
    attributes: Array = array(np.float32, 5, LANES, saved=False)
    activation_deficits: Array = array(np.float32, "nodes", saved=False)  # below the winner's
    index_buffer: Array = array(np.float32, LANES, saved=False)

    @kernel
    def find_top_nodes(self, activations: Array, best: float, n_nodes: int) -> None:
        """Overwrite `node_indexes`. Deficits from `best` that agree to about four digits tie."""
        deficits, index_limit = self.activation_deficits, LANES
        smallest = broadcast_f32(_PADDING_DEFICIT)
        while index_limit < n_nodes:
            index_limit *= 2
        for j in range(np.uint32((n_nodes + LANES - 1) // LANES * LANES)):
            deficits[j] = best - activations[j] + _MIN_DEFICIT
        for j in range(0, n_nodes, LANES):
            packed = pack_indexes(minimum(load(deficits, j), _PADDING_DEFICIT), j, index_limit)
            smallest = merge_smallest(smallest, sort_lanes(packed))
        indexes = unpack_indexes(smallest, index_limit - 1)
        store(self.index_buffer, 0, where(smallest < _PADDING_DEFICIT / 2, indexes, -1))
        self.n_neighbors = 0
        for i in range(LANES):
            self.node_indexes[i] = self.index_buffer[i]
            self.n_neighbors += self.index_buffer[i] >= 0

    @kernel
    def count_votes(self, winner_distance: float, calibrator: Calibrator) -> None:
        """Overwrite `calibrator.votes` and `calibrator.neighbor_counts` from `attributes`.

        Attention receives the class factors, so that it learns from the calibrated votes.
        """
        attributes, mask = self.attributes, arange_f32(0) < self.n_neighbors
        for k in range(len(calibrator.votes)):
            calibrator.votes[k] = calibrator.neighbor_counts[k] = 0.0
        for i in range(self.n_neighbors):
            attributes[CLASS_FACTOR, i] = calibrator.class_factors[int(attributes[LABEL, i])]
        distance = winner_distance + DISTANCE_SMOOTHING * self.mean_distance + 1e-9
        similarity = where(mask, distance / (distance + load(attributes, EXCESS_DISTANCE, 0)), 1)
        support = where(mask, load(attributes, SUPPORT, 0), 1)
        age = where(mask, load(attributes, AGE, 0), 0)
        factors = where(mask, load(attributes, CLASS_FACTOR, 0), 0)
        self.attention.compute_weights(similarity, support, age, factors)
        for i in range(self.n_neighbors):
            k = int(attributes[LABEL, i])
            calibrator.votes[k] += self.attention.weights[i] / attributes[CLASS_FACTOR, i]
            calibrator.neighbor_counts[k] += 1

    @kernel
    def update_attention(self, label: int) -> None:
        is_correct = load(self.attributes, LABEL, 0) == label
        self.attention.learn(where(is_correct, broadcast_f32(1), 0), 1.0)

    @kernel
    def update_mean_distance(self, distance: float) -> None:
        self.n_rows += 1
        rate = max(1 / self.n_rows, MIN_DISTANCE_UPDATE_RATE)
        self.mean_distance += rate * (distance - self.mean_distance)

    @kernel
    def compute_idle_penalty(self) -> float:
        """Return the fraction by which each idle row increases a node's distance.

        It is 0 unless attention has learned a high recency exponent, as under gradual drift.
        """
        excess = self.attention.exponents[RECENCY] - RECENCY_EXPONENT_THRESHOLD
        return float(IDLE_PENALTY_RATE * max(excess, 0.0))

    @kernel
    def raise_recency_exponent(self) -> None:
        exponents = self.attention.exponents
        exponents[RECENCY] = max(exponents[RECENCY], RECENCY_EXPONENT_THRESHOLD)
