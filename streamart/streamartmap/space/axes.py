"""The coordinate system of the nodes: at most MAX_AXES columns, in float32."""

import numpy as np

from streamart.core.row import Row
from streamart.core.scaler import RunningScaler
from streamart.jit import Array, State, array, kernel, scalar
from streamart.kernels.simd import LANES, broadcast_f32, store
from streamart.streamartmap.space.normalized_features import (
    CODE_MASK,
    NUMERIC,
    STD_PER_SPREAD,
    NormalizedFeatures,
    compute_z_score,
    map_to_unit_interval,
)

# A *spread* is a column's running mean absolute deviation.
MAX_AXES = 128
CATEGORY_MISMATCH_DISTANCE = 1.5  # in spreads
MAX_COORDINATE = 1e12  # so that squared distances stay finite
REASSIGNMENT_INTERVAL_ROWS = 16
REPLACEMENT_FACTOR = 2  # To replace another, a column needs this × the mean importance, plus 1.
MAX_ORIGIN_OFFSET = 256  # in spreads from the center; beyond it, float32 loses precision
MAX_UNIT_RATIO = 1024  # between an axis's unit and the spread, in either direction


class Axes(State):
    """The assignment of columns to axes, and the current row as a point.

    A coordinate is `(value - origin) / unit`, or a category's code. `origin` and `unit` follow the
    scaler only when float32 would lose precision. With more columns than axes, the most important
    columns are assigned.
    """

    n_axes: int = scalar(0, upper_bound="axes")
    column_to_axis: Array = array(np.int64, "columns", fill=-1, index_bound="n_axes")
    axis_to_column: Array = array(np.uint32, "axes", index_bound="columns")
    origin: Array = array(np.float64, "axes")
    unit: Array = array(np.float64, "axes", fill=1)
    has_missing_values: Array = array(np.int32, "axes")  # whether a node may have NaN

    raw_values: Array = array(np.float64, MAX_AXES, saved=False)
    point: Array = array(np.float32, MAX_AXES, saved=False)  # NaN where missing
    inverse_spread: Array = array(np.float32, MAX_AXES, saved=False)  # 0 if not compared
    is_numeric: Array = array(np.int32, MAX_AXES, saved=False)
    # A difference that is NaN or reaches `distance_limit` is replaced by `fallback_distance`.
    distance_limit: Array = array(np.float32, MAX_AXES, saved=False)
    fallback_distance: Array = array(np.float32, MAX_AXES, saved=False)
    mean: Array = array(np.float32, MAX_AXES, saved=False)
    z_scores: Array = array(np.float32, MAX_AXES, saved=False)
    squashed_values: Array = array(np.float32, MAX_AXES, saved=False)  # z-scores mapped to (0, 1)
    n_compared: int = scalar(0, saved=False)
    compared_axes: Array = array(np.uint32, MAX_AXES, saved=False)  # the dense axes first
    n_dense_axes: int = scalar(0, saved=False)  # numeric, and present in all nodes
    non_dense_axes: Array = array(np.uint32, MAX_AXES, saved=False)
    is_rescale_needed: bool = scalar(False, saved=False)

    # The affine map from old to new coordinates, set by `apply_next_change`
    transform_scale: float = scalar(0.0, saved=False)
    transform_offset: float = scalar(0.0, saved=False)

    @kernel
    def load_row(self, row: Row, scaler: RunningScaler, features: NormalizedFeatures) -> None:
        """Overwrite the point and the other per-row fields, from `row` and its `features`."""
        point, inverse_spread, z = self.point, self.inverse_spread, self.z_scores
        origin, unit, column_to_axis = self.origin, self.unit, self.column_to_axis
        compared, values = self.compared_axes, row.values
        for a in range(0, self.n_axes, LANES):
            store(inverse_spread, a, broadcast_f32(0))
            store(z, a, broadcast_f32(0))
        for a in range(self.n_axes):
            c = self.axis_to_column[a]
            value = self.raw_values[a] = values[c] if column_to_axis[c] == a else np.nan
            point[a] = self.compute_coordinate(a, value, row.nominal[c])
        n_dense = n_non_dense = 0
        is_rescale_needed = False
        for i in range(features.n_features):
            c = features.columns[i]
            a = column_to_axis[c]
            if a < 0:
                continue
            self.is_numeric[a] = features.feature_types[i] == NUMERIC
            if features.feature_types[i] == NUMERIC:
                spread = scaler.spread[c]
                inverse_spread[a] = min(unit[a] / spread, MAX_COORDINATE)
                self.mean[a] = (scaler.center[c] - origin[a]) / unit[a]
                z[a] = z_score = features.z_scores[i]
                self.squashed_values[a] = map_to_unit_interval(z_score)
                expected_distance = 1 + STD_PER_SPREAD * abs(z[a])  # to a missing value
                self.fallback_distance[a] = expected_distance / inverse_spread[a]
                self.distance_limit[a] = np.inf
                is_rescale_needed |= needs_rescaling(origin[a], unit[a], scaler.center[c], spread)
                if not self.has_missing_values[a]:
                    compared[n_dense] = a
                    n_dense += 1
                    continue
            else:
                inverse_spread[a] = CATEGORY_MISMATCH_DISTANCE
                self.distance_limit[a], self.fallback_distance[a] = 0.5, 1
            self.non_dense_axes[n_non_dense] = a
            n_non_dense += 1
        for i in range(n_non_dense):
            compared[n_dense + i] = self.non_dense_axes[i]
        self.n_dense_axes, self.n_compared = n_dense, n_dense + n_non_dense
        self.is_rescale_needed = is_rescale_needed

    @kernel
    def load_prototype(self, centers: Array, block: int, offset: int) -> None:
        """Replace the loaded row by `centers[block, :, offset]` on the compared axes."""
        for i in range(self.n_compared):
            a = self.compared_axes[i]
            value = centers[block, a, offset]
            if self.is_numeric[a]:
                deviation = (value - self.mean[a]) * self.inverse_spread[a]
                self.z_scores[a] = 0 if np.isnan(value) else compute_z_score(deviation)
                self.squashed_values[a] = map_to_unit_interval(self.z_scores[a])
            else:
                self.point[a] = 0 if np.isnan(value) else value

    @kernel
    def compute_coordinate(self, a: int, value: float, is_nominal: bool) -> float:
        if np.isnan(value):
            return np.nan
        if is_nominal:
            return float(np.int64(value) & CODE_MASK)
        coordinate: float = (value - self.origin[a]) / self.unit[a]
        return min(max(coordinate, -MAX_COORDINATE), MAX_COORDINATE)

    @kernel
    def record_missing_values(self) -> None:
        """Update `has_missing_values`. Call it before the nodes learn the point."""
        for a in range(self.n_axes):
            self.has_missing_values[a] |= np.isnan(self.point[a])

    @kernel
    def apply_next_change(
        self, row: Row, scaler: RunningScaler, features: NormalizedFeatures, n_rows: int
    ) -> int:
        """Rescale one axis or assign one column to an axis. Return the axis, or -1 for no change.

        After an assignment, `transform_scale` is 0, and `transform_offset` is the coordinate of
        the earlier rows: NaN, unless the column was constant.
        """
        weakest_axis, min_importance, mean_importance = -1, np.inf, 0.0
        for a in range(self.n_axes):
            c = self.axis_to_column[a]
            is_assigned = self.column_to_axis[c] == a  # Otherwise the column was evicted.
            importance = features.importance[c] if is_assigned else -np.inf
            mean_importance += max(importance, 0) / self.n_axes
            if importance < min_importance:
                weakest_axis, min_importance = a, importance
            origin, unit = self.origin[a], self.unit[a]
            center, spread = scaler.center[c], scaler.spread[c]
            if is_assigned and spread > 0 and needs_rescaling(origin, unit, center, spread):
                self.transform_scale = unit / spread
                self.transform_offset = (origin - center) / spread
                self.origin[a], self.unit[a] = center, spread
                self.point[a] = self.compute_coordinate(a, row.values[c], False)
                return a

        c = -1
        for column in range(row.n_columns):
            is_candidate = self.column_to_axis[column] < 0 and features.rank[column] >= 0
            if is_candidate and (c < 0 or features.importance[column] > features.importance[c]):
                c = column
        if c < 0:
            return -1
        threshold = REPLACEMENT_FACTOR * mean_importance + 1
        if self.n_axes < len(self.axis_to_column):
            a = self.n_axes
            self.n_axes += 1
        elif min_importance == -np.inf:
            a = weakest_axis
        elif weakest_axis >= 0 and features.importance[c] > threshold:
            a = weakest_axis
            self.column_to_axis[self.axis_to_column[a]] = -1
        else:
            return -1
        self.axis_to_column[a], self.column_to_axis[c] = c, a
        self.origin[a] = scaler.center[c]
        self.unit[a] = scaler.spread[c] if scaler.spread[c] > 0 else 1
        was_constant = features.n_seen[c] == n_rows and scaler.n_changes[c] == 2
        earlier_value = scaler.samples[c, 0] if was_constant else np.nan
        self.transform_scale = 0
        self.transform_offset = self.compute_coordinate(a, earlier_value, row.nominal[c])
        self.has_missing_values[a] = not was_constant
        self.point[a] = self.compute_coordinate(a, row.values[c], row.nominal[c])
        return a


@kernel
def needs_rescaling(origin: float, unit: float, center: float, spread: float) -> bool:
    """Return whether `origin` or `unit` is too far from the column's `center` or `spread`."""
    is_unit_stale = (unit > MAX_UNIT_RATIO * spread) | (spread > MAX_UNIT_RATIO * unit)
    return is_unit_stale | (abs(center - origin) > MAX_ORIGIN_OFFSET * spread)
