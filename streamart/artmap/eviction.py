"""The statistics from which `NodeStore` selects the nodes to evict or replace."""

import numpy as np

from streamart.artmap.map_field import move_element
from streamart.artmap.query_vector import QueryVector
from streamart.core.row import Row
from streamart.jit import Array, State, array, kernel, scalar

UNLIMITED = 2**60


class EvictionState(State):
    """The last use and the recent errors of each node."""

    max_consecutive_errors: int = scalar(UNLIMITED, saved=False)
    max_repeated_errors: int = scalar(UNLIMITED, saved=False)

    last_used: Array = array(np.int64, "nodes")
    class_last_seen: Array = array(np.int64, "classes")
    cursor: int = scalar(0, upper_bound="nodes")  # the next eviction candidate
    consecutive_errors: Array = array(np.float64, "nodes")  # on rows of class `error_labels`
    error_labels: Array = array(np.int64, "nodes")
    repeated_errors: Array = array(np.int64, "nodes")  # on one fingerprint and label
    repeated_fingerprints: Array = array(np.int64, "nodes")
    repeated_labels: Array = array(np.int64, "nodes")

    @kernel(inline=True)
    def record_prediction(
        self, j: int, is_error: bool, label: int, weight: float, query: QueryVector, row: Row
    ) -> int:
        """Update the error counts of node `j`. Return its errors on this exact row and label."""
        n_errors = self.consecutive_errors[j] if self.error_labels[j] == label else 0.0
        self.consecutive_errors[j] = n_errors + min(weight, 1.0) if is_error else 0.0
        self.error_labels[j] = label
        if self.max_repeated_errors == UNLIMITED or not (is_error or self.repeated_errors[j] > 1):
            return 0
        fingerprint = query.compute_fingerprint(row)
        is_same_row = fingerprint == self.repeated_fingerprints[j]
        if not is_same_row and self.repeated_errors[j] > 1:
            self.repeated_errors[j] -= is_error  # A majority vote retains the most frequent row.
            return 0
        is_repeat = is_same_row and label == self.repeated_labels[j]
        self.repeated_errors[j] = (self.repeated_errors[j] * is_repeat + 1) * is_error
        self.repeated_fingerprints[j], self.repeated_labels[j] = fingerprint, label
        return int(self.repeated_errors[j])

    @kernel
    def move_node(self, old: int, new: int) -> None:
        move_element(self.consecutive_errors, old, new, 0)
        for values in (self.last_used, self.error_labels):
            move_element(values, old, new, 0)
        for values in (self.repeated_errors, self.repeated_fingerprints, self.repeated_labels):
            move_element(values, old, new, 0)
