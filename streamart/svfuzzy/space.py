"""The scaled feature space in which the kernel measures distance.

A *point* is a scaled row. A missing value maps to 0: the mean of a number, or no category.
Dropping the feature from each pair of rows instead would violate Mercer's condition (2.11).
"""

import math
from typing import override

import numpy as np

from streamart.core.row import Row
from streamart.core.scaler import CYCLIC, RunningScaler, compute_rounding_tolerance
from streamart.jit import Array, State, array, kernel, scalar
from streamart.svfuzzy.linear_algebra import add_scaled_rows
from streamart.svfuzzy.window import NO_ENTRY, SlidingWindow

# Column types. MONOTONIC resolves to IGNORED, or to NUMERIC if no other column varies.
IGNORED, NUMERIC, CATEGORICAL, PRESENCE, MONOTONIC = range(5)

MAX_Z_SCORE = 5.0  # coordinates are clipped to this
MIN_NUMERIC_DENSITY = 0.1  # a numeric column in a smaller fraction of the rows is PRESENCE
RESCALE_THRESHOLD = 0.2  # on the relative change in the columns' variance fractions
N_LAGS = 32  # pairs per row, to estimate the probability that two categories are equal


@kernel(fastmath=True)
def compute_moments(values: Array, n: int, low: float, high: float) -> tuple[int, float, float]:
    """Return the non-NaN count of `values[:n]`, and the mean and variance of those in [low, high].

    A variance within rounding error is returned as 0.
    """
    n_present = n_inliers = 0
    total = squares = offset = 0.0
    for i in range(n):  # Summing relative to one value keeps the precision at a large mean.
        if low <= values[i] <= high:
            offset = values[i]
            break
    for i in range(n):
        is_inlier = (values[i] >= low) & (values[i] <= high)
        n_present += values[i] == values[i]
        n_inliers += is_inlier
        total += values[i] - offset if is_inlier else 0.0
    mean = offset + total / max(n_inliers, 1)
    for i in range(n):
        deviation = values[i] - mean if (values[i] >= low) & (values[i] <= high) else 0.0
        squares += deviation * deviation
    variance = squares / max(n_inliers, 1)
    min_variance = compute_rounding_tolerance(mean) ** 2 + 1e-300
    return n_present, mean, variance if variance > min_variance else 0.0


@kernel
def compute_category_variance(codes: Array, n: int) -> float:
    """Estimate the total one-hot variance of `codes[:n]`. Return 0 for ids, which never repeat."""
    n_pairs = n_equal = squares = 0
    stride = 1 + n // (2 * N_LAGS)
    for lag in range(1, n // 2 + 1, stride):
        n_pairs += n - lag
        for i in range(n - lag):
            a, b = codes[i], codes[np.uint64(i + lag)]
            n_equal += a == b
            squares += int(a == a) + int(b == b) - 2 * int(a == b)
    return squares / (2 * n_pairs) if n_equal or 0 < n_pairs < N_LAGS else 0.0


@kernel
def compute_coordinate(
    value: float, column_type: int, center: float, factor: float, limit: float
) -> float:
    """Return `value` scaled and clipped to ±`limit`, a category's code, or 1 for PRESENCE."""
    number = min(max((value - center) * factor, -limit), limit)
    z = number if column_type == NUMERIC else value if column_type == CATEGORICAL else 1.0
    return z if value == value else 0.0


class ScaledSpace(State):
    """The scaling and the window's points. It is frozen until drift, so distances stay valid."""

    is_scaled: bool = scalar(True, saved=False)
    max_coordinate: float = scalar(MAX_Z_SCORE, saved=False)  # infinite if not `is_scaled`
    # Not int8: with AVX-512, LLVM has vectorized a conditional store of bytes into the wrong lanes.
    column_types: Array = array(np.int32, "columns")
    centers: Array = array(np.float64, "columns")
    scale_factors: Array = array(np.float64, "columns")
    variance_fractions: Array = array(np.float64, "columns")  # of `variance`
    variance: float = scalar(0.0)  # of the points, summed over columns

    are_points_current: bool = scalar(False, saved=False)
    points: Array = array(np.float64, "dense_columns", "slots", saved=False)
    squared_norms: Array = array(np.float64, "slots", saved=False)

    # Scratch arrays
    candidate_types: Array = array(np.int32, "columns", saved=False)
    candidate_means: Array = array(np.float64, "columns", saved=False)
    candidate_variances: Array = array(np.float64, "columns", saved=False)
    candidate_scaled_variances: Array = array(np.float64, "columns", saved=False)
    term_columns: Array = array(np.int64, "columns", saved=False)
    term_factors: Array = array(np.float64, "columns", saved=False)
    gathered_values: Array = array(np.float64, "slots", saved=False)  # of one sparse column
    gathered_slots: Array = array(np.int64, "slots", saved=False)
    dense_buffer: Array = array(np.float64, "slots", saved=False)

    @kernel
    def estimate_scaling(
        self, window: SlidingWindow, scaler: RunningScaler, row: Row, is_stream: bool
    ) -> float:
        """Fill the `candidate_` arrays from `window`, and return the total scaled variance.

        Values outside the scaler's outlier fences are excluded. Unless `is_stream`, an increasing
        column may just be sorted, so it is MONOTONIC only if it is the row number.
        """
        n, types, scaled = window.n_rows, self.candidate_types, self.candidate_scaled_variances
        total = monotonic_total = 0.0
        for c in range(row.n_columns):
            column_type, mean, variance, scaled_variance = IGNORED, 0.0, 0.0, 0.0
            is_dense = c < len(window.values)
            values = window.values[c] if is_dense else self.gathered_values
            n_values = n if is_dense else window.gather_column(c, values, self.gathered_slots)
            if n_values < 2 and not is_dense:  # true of most tokens
                pass
            elif row.nominal[c]:
                codes = values if is_dense else self.scatter_to_dense(n_values, n)
                column_type, scaled_variance = CATEGORICAL, compute_category_variance(codes, n)
            else:
                n_present, low, high = 0, scaler.lower_fence[c], scaler.upper_fence[c]
                while True:
                    n_present, mean, variance = compute_moments(values, n_values, low, high)
                    if variance > 0 or low == -np.inf:
                        break
                    low, high = -np.inf, np.inf
                if n_present and scaler.direction[c] == CYCLIC:  # The window may miss most of it.
                    mean, variance = scaler.center[c], (scaler.high[c] - scaler.low[c]) ** 2 / 12
                density = n_present / n
                if variance == 0 or density < MIN_NUMERIC_DENSITY:
                    column_type = PRESENCE
                    scaled_variance = density * (1 - density) * (n_present > 1)
                else:
                    column_type = NUMERIC
                    scaled_variance = density * (1.0 if self.is_scaled else variance)
                    is_row_number = abs(12 * variance / (n * n - 1) - 1) < 1e-9
                    if self.is_scaled and scaler.is_monotonic(c) and (is_stream or is_row_number):
                        column_type = MONOTONIC
            types[c], scaled[c] = column_type if scaled_variance > 0 else IGNORED, scaled_variance
            self.candidate_means[c], self.candidate_variances[c] = mean, variance
            total += scaled_variance if column_type != MONOTONIC else 0.0
            monotonic_total += scaled_variance if column_type == MONOTONIC else 0.0
        for c in range(row.n_columns):
            if types[c] == MONOTONIC:
                types[c], scaled[c] = (IGNORED, 0.0) if total > 0 else (NUMERIC, scaled[c])
        return total if total > 0 else monotonic_total

    @kernel(returns_array=True)
    def scatter_to_dense(self, n_gathered: int, n_slots: int) -> Array:
        """Return `dense_buffer`, overwritten with the gathered entries by slot."""
        for slot in range(n_slots):
            self.dense_buffer[slot] = np.nan
        for i in range(n_gathered):
            self.dense_buffer[self.gathered_slots[i]] = self.gathered_values[i]
        return self.dense_buffer

    @kernel
    def update_scaling(self, variance: float, n_columns: int) -> None:
        """Adopt the candidate scaling and its `variance`, if it differs by RESCALE_THRESHOLD."""
        types, new_types, means = self.column_types, self.candidate_types, self.candidate_means
        variances, scaled = self.candidate_variances, self.candidate_scaled_variances
        error = squared_norm = 0.0
        for c in range(n_columns):
            fraction = scaled[c] / variance if variance > 0 else 0.0
            squared_norm += fraction**2
            if types[c] != new_types[c]:
                max_fraction = max(fraction, self.variance_fractions[c])
                error += max_fraction**2 if self.is_scaled else np.inf
            elif types[c] == NUMERIC:
                ratio = variances[c] * self.scale_factors[c] ** 2 if self.is_scaled else 1.0
                bias = (means[c] - self.centers[c]) ** 2 / variances[c]
                change = scaled[c] * ratio / self.variance - fraction
                error += change**2 + (fraction * bias) ** 2
            elif types[c] != IGNORED:
                error += (scaled[c] / self.variance - fraction) ** 2
        if error <= RESCALE_THRESHOLD**2 * squared_norm and (variance > 0) == (self.variance > 0):
            return
        self.variance, self.are_points_current = variance, False
        for c in range(n_columns):
            types[c], self.centers[c] = new_types[c], means[c]
            is_standardized = self.is_scaled and new_types[c] == NUMERIC
            self.scale_factors[c] = 1 / math.sqrt(variances[c]) if is_standardized else 1.0
            self.variance_fractions[c] = scaled[c] / variance if variance > 0 else 0.0

    @kernel
    def compute_points(self, window: SlidingWindow, start: int, count: int) -> None:
        """Update `points` and `squared_norms` in `count` slots from `start`, or in all if stale."""
        points, norms, values, n = self.points, self.squared_norms, window.values, window.n_rows
        types, limit = self.column_types, self.max_coordinate
        if not self.are_points_current:
            start, count, self.are_points_current = 0, n, True
            window.rebuild_links()
        while count > 0:  # twice if the range wraps around
            stop = min(start + count, n)
            slots = range(np.uint64(start), np.uint64(stop))
            for slot in slots:
                norms[slot] = 0.0
            for c in range(len(points)):
                column_type, center, factor = types[c], self.centers[c], self.scale_factors[c]
                if column_type != IGNORED:
                    for slot in slots:
                        z = compute_coordinate(values[c, slot], column_type, center, factor, limit)
                        points[c, slot] = z
                        norms[slot] += 1.0 * (z != 0) if column_type == CATEGORICAL else z * z
            for slot in slots:
                for e in range(window.entry_columns.shape[1]):
                    c = window.entry_columns[slot, e]
                    if c != NO_ENTRY and types[c] != IGNORED:
                        z = self.scale_value(c, window.entry_values[slot, e])
                        norms[slot] += 1.0 * (z != 0) if types[c] == CATEGORICAL else z * z
            start, count = 0, count - (stop - start)

    @kernel(inline=True)
    def scale_value(self, c: int, value: float) -> float:
        center, factor = self.centers[c], self.scale_factors[c]
        return compute_coordinate(value, self.column_types[c], center, factor, self.max_coordinate)

    @kernel
    def compute_distances(
        self, out: Array, window: SlidingWindow, values: Array, present_columns: Array
    ) -> None:
        """Fill `out` with the squared distances from unscaled `values` to the first points.

        Only `present_columns` are read. The result is bitwise symmetric in the two rows, so a
        loaded model recomputes exactly the distances that the saved model had.
        """
        points, norms, types, n = self.points, self.squared_norms, self.column_types, len(out)
        term_columns, factors = self.term_columns, self.term_factors
        for i in range(n):
            out[i] = 0.0
        norm, n_terms = 0.0, 0
        for c in present_columns:
            if types[c] == IGNORED:
                continue
            z, is_category = self.scale_value(c, values[c]), types[c] == CATEGORICAL
            norm += 1.0 if is_category else z * z
            if c >= len(points):
                for k in range(window.gather_column(c, self.gathered_values, self.gathered_slots)):
                    if self.gathered_slots[k] < n:
                        other = self.scale_value(c, self.gathered_values[k])
                        out[self.gathered_slots[k]] += other == z if is_category else other * z
            elif is_category:
                for i in range(n):
                    out[i] += 1.0 if points[c, i] == z else 0.0
            else:
                term_columns[n_terms], factors[n_terms] = c, z
                n_terms += 1
        add_scaled_rows(out, points, term_columns, factors, n_terms, 0, n)
        for i in range(n):
            out[i] = max(norm + norms[i] - 2 * out[i], 0.0)

    @override
    def validate_restored_state(self) -> None:
        if unknown := set(self.column_types.tolist()) - {IGNORED, NUMERIC, CATEGORICAL, PRESENCE}:
            raise ValueError(f"the saved column_types have unknown values: {sorted(unknown)}")
