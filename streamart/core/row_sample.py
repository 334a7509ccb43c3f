"""A sample of the learned rows for explanations, and recent distances for the novelty score."""

from typing import override

import numpy as np

from streamart.core.row import Row
from streamart.core.scaler import RunningScaler, compute_rounding_tolerance
from streamart.jit import Array, State, array, kernel, scalar
from streamart.kernels.sampling import hash_to_range

MAX_SAMPLED_ROWS, MIN_SAMPLED_ROWS = 1024, 16
MAX_SAMPLED_VALUES = 2**15  # rows × columns, so that a wide model samples fewer rows
SAMPLING_INTERVAL_ROWS = 8  # the mean over all strata
INITIAL_CAPACITY_ROWS, GROWTH_FACTOR = 4, 3  # the factor applies to both ring buffers
INITIAL_DISTANCES = SAMPLING_INTERVAL_ROWS * INITIAL_CAPACITY_ROWS
MAX_DISTANCES = 1024  # enough to estimate a tail probability of 1% to within a third

# Distances shrink as nodes are added, so novelty ranks a row among the latest fifth of them. Early
# in a stream it uses the latest half, up to MIN_RECENT_DISTANCES.
RECENT_WINDOW_DIVISOR, MIN_RECENT_DISTANCES = 5, 300
CONSTANT_THRESHOLD_ROWS = 200  # with one value in a column, after which any other value is novel


class StratifiedRowSample(State):
    """Two ring buffers. All strata are sampled equally often, so that a rare class is present."""

    rows: Array = array(np.float64, "sampled_rows", "columns", fill=np.nan)
    targets: Array = array(np.float64, "sampled_rows")
    sample_weights: Array = array(np.int32, "sampled_rows")  # rows represented; 0 if unoccupied
    n_sampled: int = scalar(0)  # including overwritten rows
    rows_since_sample: Array = array(np.int32, "strata")
    next_sample_row: Array = array(np.int64, "strata")

    distances: Array = array(np.float32, "distances")  # to the nearest node, before learning
    n_distances: int = scalar(0)  # including overwritten distances

    @override
    def validate_restored_state(self) -> None:
        if min(self.n_sampled, self.n_distances, self.sample_weights.min(initial=0)) < 0:
            raise ValueError("a count in the row sample is negative")

    @kernel(inline=True)
    def needs_resize(self) -> bool:
        """Return whether a ring buffer is full and below its maximum size."""
        capacity, n_columns = self.rows.shape
        if self.n_distances >= len(self.distances) and len(self.distances) < MAX_DISTANCES:
            return True
        # This is `capacity < compute_sample_capacity(n_columns)`, whose division costs up to 5%.
        can_grow = capacity < MIN_SAMPLED_ROWS or (
            capacity < MAX_SAMPLED_ROWS and (capacity + 1) * n_columns <= MAX_SAMPLED_VALUES
        )
        return bool(self.n_sampled >= capacity and can_grow)

    def grow_buffers(self) -> None:
        """Grow both buffers, to halve the returns to Python. Neither wraps below its maximum."""
        sizes = self.sizes
        n_rows = INITIAL_CAPACITY_ROWS + GROWTH_FACTOR * self.n_sampled
        n_distances = INITIAL_DISTANCES + GROWTH_FACTOR * self.n_distances
        max_rows = compute_sample_capacity(sizes["columns"])
        self.resize(
            sampled_rows=min(max(sizes["sampled_rows"], n_rows), max_rows),
            distances=min(max(sizes["distances"], n_distances), MAX_DISTANCES),
        )

    @kernel(inline=True)
    def record_distance(self, distance: float, row: Row, scaler: RunningScaler) -> None:
        """Append `distance` unless it is NaN, or infinity if a constant column has changed."""
        if not np.isnan(distance):
            index = np.uint64(self.n_distances % MAX_DISTANCES)
            self.distances[index] = np.inf if has_changed_constant(row, scaler) else distance
            self.n_distances += 1

    @kernel
    def compute_novelty(self, distance: float, row: Row, scaler: RunningScaler) -> float:
        """Return the fraction of recent distances below `distance`.

        Without recent distances, return 1 for an infinite `distance` and otherwise 0.
        """
        distances, n = self.distances, self.n_distances
        limit = np.float32(np.inf if has_changed_constant(row, scaler) else distance)
        n_recent = max(n // RECENT_WINDOW_DIVISOR, min((n + 1) // 2, MIN_RECENT_DISTANCES))
        n_recent = min(n_recent, len(distances))
        if n_recent == 0:
            return 1.0 if limit == np.inf else 0.0
        end = n % MAX_DISTANCES
        n_below = count_below(distances[max(end - n_recent, 0) : end], limit)
        if n_recent > end:
            n_below += count_below(distances[end - n_recent :], limit)
        return n_below / n_recent

    @kernel(inline=True)
    def record_row(
        self, row: Row, target: float, stratum: int, n_strata: int, row_number: int
    ) -> None:
        """Count a learned row, and store it if the sampling interval of `stratum` has elapsed."""
        self.rows_since_sample[stratum] += 1
        if row_number >= self.next_sample_row[stratum]:
            self.store_row(row, target, max(self.rows_since_sample[stratum], 1))
            interval = SAMPLING_INTERVAL_ROWS * n_strata
            jitter = hash_to_range(self.n_sampled, interval)
            self.rows_since_sample[stratum] = 0
            self.next_sample_row[stratum] = row_number + interval // 2 + jitter

    @kernel
    def store_row(self, row: Row, target: float, sample_weight: int) -> None:
        """Overwrite the oldest sampled row."""
        rows, index = self.rows, self.n_sampled % len(self.targets)
        for column in range(row.n_columns):
            rows[index, column] = row.get_unmasked_value(column)
        self.targets[index], self.sample_weights[index] = target, sample_weight
        self.n_sampled += 1

    def get_recent_indexes(self, max_count: int = MAX_SAMPLED_ROWS) -> Array:
        """Return the ring-buffer indexes of up to `max_count` sampled rows, newest first."""
        capacity = len(self.targets)
        indexes = (self.n_sampled - 1 - np.arange(min(max_count, capacity))) % max(capacity, 1)
        occupied_indexes: Array = indexes[self.sample_weights[indexes] > 0]
        return occupied_indexes


@kernel
def count_below(values: Array, limit: np.float32) -> int:
    """Return the number of `values` that are less than `limit`."""
    count = np.int32(0)  # as wide as the values, so that the loop is vectorized
    for i in range(len(values)):
        count = np.int32(count + (values[i] < limit))
    return int(count)


@kernel(inline=True)
def has_changed_constant(row: Row, scaler: RunningScaler) -> bool:
    """Return whether `row` changes a constant column, which no distance to a node includes."""
    has_changed = False
    for i in range(row.n_present if scaler.n_active_columns < row.n_present else 0):
        c = row.present_columns[i]
        if scaler.n_changes[c] == 1 and scaler.n_values[c] >= CONSTANT_THRESHOLD_ROWS:
            tolerance = compute_rounding_tolerance(row.values[c])
            has_changed |= abs(row.values[c] - scaler.previous_value[c]) > tolerance
    return has_changed


@kernel(inline=True)
def compute_sample_capacity(n_columns: int) -> int:
    """Return the maximum number of sampled rows for a model with `n_columns` columns."""
    return max(min(MAX_SAMPLED_VALUES // max(n_columns, 1), MAX_SAMPLED_ROWS), MIN_SAMPLED_ROWS)
