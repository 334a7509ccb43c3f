"""The current row's features, each scaled to a range of 1."""

import numpy as np

from streamart.core.row import MAX_COLUMNS, Row
from streamart.core.scaler import RunningScaler
from streamart.jit import Array, State, array, kernel, scalar
from streamart.kernels.simd import Lanes, minimum, where

TYPICAL_DISTANCE = 0.25  # from a value to its feature's mean

# A feature is sparse if less than these fractions of the rows have it. Its presence is then
# informative, so a node that has never seen it is at the maximum distance.
SPARSE_NUMERIC_FRACTION = 0.05
SPARSE_CONSTANT_FRACTION = 0.9  # such as a word or a one-hot key, whose value is uninformative

_MIN_EXTENT, _MIN_ALPHA = 1e-150, 1e-100  # avoid a division by 0
_VALUE_HASH_PRIME, _COLUMN_HASH_PRIME = 2**31 - 1, 65521  # their product is far from overflow


@kernel
def compute_extent(low: float, high: float, spread: float) -> float:
    """Return the length, in a numeric column's units, that is normalized to 1.

    It equals the range for fixed bounds or uniform values, and is less for long tails.
    """
    return max((high - low) / 4 + 3 * spread, _MIN_EXTENT)


class QueryVector(State):
    """The features to compare with nodes, which stay in the user's units as the scale changes.

    Category codes are distinct integers with an extent of 1, so their distance is 0 or 1.
    """

    n_features: int = scalar(0, saved=False)
    l1_norm: float = scalar(1.0, saved=False)  # the paper's M: `n_features`, but at least 1
    inverse_l1_norm: float = scalar(1.0, saved=False)
    columns: Array = array(np.uint32, "columns", saved=False)
    is_dense: bool = scalar(False, saved=False)  # whether `columns[i] == i`
    values: Array = array(np.float64, "columns", saved=False)
    extents: Array = array(np.float64, "columns", saved=False)
    scale_factors: Array = array(np.float64, "columns", saved=False)  # relevance / extent
    fallback_distances: Array = array(np.float64, "columns", saved=False)  # see `clip_distances`
    is_seen_by_all_nodes: Array = array(np.bool_, "columns")
    # Only for format-1 models: no feature is sparse until they learn, so they predict as saved.
    uses_feature_presence: bool = scalar(False)
    skips_clipping: bool = scalar(False, saved=False)  # no distance can be NaN or above the extent

    @kernel(inline=True)
    def load_row(self, row: Row, scaler: RunningScaler, n_rows: int) -> None:
        """Select and scale the features of `row`, which `scaler` has prepared."""
        columns, values, scales = self.columns, self.values, self.scale_factors
        active, clipped, is_bounded = scaler.active_columns, scaler.clipped, scaler.has_fixed_bounds
        is_seen, n_active = self.is_seen_by_all_nodes, scaler.n_active_columns
        if self.skips_clipping and self.n_features == n_active == row.n_columns < MAX_COLUMNS:
            for c in range(self.n_features):  # The columns and their scales are unchanged.
                values[c] = clipped[c]
            return
        n_counted = n_rows if self.uses_feature_presence else 0
        count, next_active, skips_clipping = 0, 0, True
        for i in range(row.n_present):
            c = row.present_columns[i]
            is_active = next_active < n_active and active[next_active] == c
            next_active += is_active
            if not is_active:
                is_sparse = scaler.n_values[c] < SPARSE_CONSTANT_FRACTION * n_counted
                if not (is_sparse and scaler.n_changes[c] == 1):
                    continue
            columns[count], values[c] = c, clipped[c]
            count += 1
            is_fixed = is_bounded[c] & is_seen[c]
            skips_clipping &= is_fixed
            if is_fixed and scales[c] > 0:
                continue
            extent = compute_extent(scaler.low[c], scaler.high[c], scaler.spread[c])
            deviation = abs(clipped[c] - scaler.center[c])
            fallback = min(max(deviation, TYPICAL_DISTANCE * extent), extent)
            if row.nominal[c]:
                extent = fallback = 1.0
            elif not is_active:
                extent = fallback = max(extent, abs(scaler.center[c]))
            elif not is_bounded[c] and scaler.n_values[c] < SPARSE_NUMERIC_FRACTION * n_counted:
                fallback = extent
            self.extents[c], scales[c], self.fallback_distances[c] = extent, 1 / extent, fallback
        self.n_features, self.skips_clipping, self.l1_norm = count, skips_clipping, max(count, 1)
        self.inverse_l1_norm = 1 / self.l1_norm
        self.is_dense = count == 0 or columns[count - 1] == count - 1

    @kernel
    def get_column(self, i: int) -> int:
        """Return the column of feature `i`. The CPU prefetches far better without the lookup."""
        if self.is_dense:
            return i
        return int(self.columns[i])

    @kernel
    def record_new_node(self, row: Row, is_first: bool) -> None:
        """Update `is_seen_by_all_nodes` for a node that has seen only `row`."""
        is_seen, values, self.skips_clipping = self.is_seen_by_all_nodes, row.values, False
        for c in range(row.n_columns):
            is_seen[c] = (is_seen[c] | is_first) & (values[c] == values[c])

    @kernel
    def clip_distances(self, c: int, distances: Lanes) -> Lanes:
        """Clip unscaled `distances` to the extent of column `c`, and replace NaN.

        A node that has not seen the column gets an average distance, to avoid bias.
        """
        if self.skips_clipping:
            return distances
        clipped = minimum(distances, self.extents[c])
        return where(distances >= 0, clipped, self.fallback_distances[c])

    @kernel
    def compute_distances(self, c: int, centers: Lanes) -> Lanes:
        """Return the distances to `centers` in column `c`, from 0 to its relevance."""
        return self.clip_distances(c, abs(centers - self.values[c])) * self.scale_factors[c]

    @kernel(inline=True)
    def compute_scalar_distance(self, c: int, center: float) -> float:
        distance = abs(center - self.values[c])
        distance = min(distance, self.extents[c]) if distance >= 0 else self.fallback_distances[c]
        return float(distance * self.scale_factors[c])

    @kernel
    def compute_choice(self, distance: Lanes, size: Lanes, alpha: float) -> Lanes:
        """Return Fuzzy ART's choice |A ∧ D| / (α + |U|), from M − |A ∧ D| and M − |U|."""
        return (self.l1_norm - distance) / (self.l1_norm - size + max(alpha, _MIN_ALPHA))

    @kernel
    def compute_match(self, distance: Lanes) -> Lanes:
        """Return Fuzzy ART's match |A ∧ D| / M."""
        return 1 - distance * self.inverse_l1_norm

    @kernel
    def compute_fingerprint(self, row: Row) -> int:
        """Return a hash of the compared values. The multipliers need only differ by column."""
        bits, total = row.values.view(np.int64), 0
        for i in range(self.n_features):
            c = int(self.columns[i])
            multiplier = (c + 41) * (c + 43) * (c + 47) % _COLUMN_HASH_PRIME
            total += bits[c] % _VALUE_HASH_PRIME * multiplier
        return total


def compute_extents(scaler: RunningScaler) -> Array:
    return np.array(list(map(compute_extent, scaler.low, scaler.high, scaler.spread, strict=True)))
