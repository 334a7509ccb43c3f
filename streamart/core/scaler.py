"""Running per-column statistics that are robust to outliers.

Each column keeps a small sample of its recent *changes* of value. The trimmed range of the sample
sets a fence, and values are clipped to the fence before they are averaged. One outlier never moves
the fence. A level shift fills the sample, and the averages are then reinitialized from it. Sampling
changes instead of rows also gives a usable fence to a column that is nearly always 0.

If a monotonic or trending column is reset, as tool wear is, it becomes *cyclic*: its scale is then
its entire observed range, instead of that of the recent rows.
"""

import operator

import numpy as np

from streamart.core.row import MAX_COLUMNS, Row
from streamart.jit import Array, DeferredWrite, State, array, kernel, scalar
from streamart.kernels.sampling import hash_to_range

SAMPLE_SIZE = 32
AVERAGING_WINDOW_ROWS = 1000  # also the number of changes that the sample covers
FENCE_MARGIN = 4.0  # from the trimmed sample to the fence, in widths of the trimmed sample
MIN_FENCE_SAMPLES = 8  # fewer cannot identify an outlier
LEVEL_SHIFT_THRESHOLD = 8  # consecutive changes outside the fence, after which each is sampled
MONOTONIC_THRESHOLD = 12  # changes, all in one direction
RELATIVE_TOLERANCE, MAX_ABSOLUTE_TOLERANCE = 1e-12, 1e-6  # for the rounding error of sums
ULP_TOLERANCE = 1e-15  # relative: a few units in the last place
NON_MONOTONIC, CYCLIC = 2, 3  # values of `direction`
MIN_REPEAT_RATE = 0.1 / AVERAGING_WINDOW_ROWS  # below this, a nominal column is an identifier
RANGE_WINDOW_SAMPLES = 64  # the time constant of `low` and `high`

_MIN_CYCLE_ROWS = AVERAGING_WINDOW_ROWS // 4  # The running averages cover a shorter cycle.
_TREND_THRESHOLD = SAMPLE_SIZE  # samples that are all above, or all below, the ones they replace
_TREND_REVERSAL_PENALTY = 4  # subtracted from that count by a sample in the opposite direction
_MIN_TRIM_SAMPLES = 4  # to trim one sample from each end; two are trimmed from SAMPLE_SIZE // 2
_MIN_SPREAD_RATIO = 1 / 50  # of the trimmed width, which bounds the scaled value of a rare flag
_DEFAULT_SPREAD_RATIO = 1 / 3  # of the trimmed width: about that of uniform and of normal values
_UNIFORM_SPREAD_RATIO = 1 / 4  # of the range
_MAX_SAMPLE_COUNT = 2**30  # `n_sampled` wraps here, before it can overflow


@kernel(inline=True)
def compute_rounding_tolerance(value: float) -> float:
    """Return the largest change of `value` that is rounding error. A step of 1 at 1e13 is not."""
    return max(
        ULP_TOLERANCE * abs(value), min(RELATIVE_TOLERANCE * abs(value), MAX_ABSOLUTE_TOLERANCE)
    )


class RunningScaler(State):
    """The scale of each column. Call `prepare_row` for every row, and then `update` to learn it.

    For a numeric column, `center` is the mean, `spread` the mean absolute deviation (0 while the
    column is constant), and `low` to `high` the range without outliers. For a nominal one,
    `repeat_rate` is the fraction of rows whose category was in `samples`; an identifier has 0.
    """

    center: Array = array(np.float64, "columns")
    spread: Array = array(np.float64, "columns")
    low: Array = array(np.float64, "columns")
    high: Array = array(np.float64, "columns")
    repeat_rate: Array = array(np.float64, "columns")
    has_fixed_bounds: Array = array(np.bool_, "columns")  # from the `bounds` parameter
    lower_fence: Array = array(np.float64, "columns", fill=-np.inf)
    upper_fence: Array = array(np.float64, "columns", fill=np.inf)
    min_spread: Array = array(np.float64, "columns")
    n_values: Array = array(np.int64, "columns")  # in the averages
    previous_value: Array = array(np.float64, "columns")
    n_changes: Array = array(np.int64, "columns")  # the first value counts as one
    direction: Array = array(np.int32, "columns")  # 1 or -1 while monotonic; 0 initially
    trend: Array = array(np.int32, "columns")  # counts rising samples or, if negative, falling ones
    n_consecutive_outliers: Array = array(np.int32, "columns")  # changes outside the fence
    sample_countdown: Array = array(np.int32, "columns")  # changes until the next is sampled
    n_sampled: Array = array(np.uint32, "columns")
    samples: Array = array(np.float64, "columns", SAMPLE_SIZE)

    # The results of `prepare_row`. `clipped` is valid for the columns that are present in the row.
    clipped: Array = array(np.float64, "columns", saved=False)
    n_active_columns: int = scalar(0, saved=False)
    n_bounded_columns: int = scalar(0, saved=False)  # active, with fixed bounds
    active_columns: Array = array(np.uint32, "columns", saved=False)  # those used in distances

    def build_bounds_writes(self, c: int, low: float, high: float) -> list[DeferredWrite]:
        """Return the writes that replace the running scale of column `c` by fixed bounds."""
        values = {"has_fixed_bounds": True, "lower_fence": low, "upper_fence": high}
        return self._build_range_writes(c, low, high, values)

    def build_cyclic_range_writes(self, c: int, low: float, high: float) -> list[DeferredWrite]:
        """Return the writes that set the range of a cyclic column `c`, such as the hour."""
        return self._build_range_writes(c, low, high, {"direction": CYCLIC})

    def _build_range_writes(
        self, c: int, low: float, high: float, values: dict[str, float]
    ) -> list[DeferredWrite]:
        values |= {"low": low, "high": high, "center": (low + high) / 2}
        values["spread"] = (high - low) * _UNIFORM_SPREAD_RATIO
        return [(operator.setitem, getattr(self, k), c, float(v)) for k, v in values.items()]

    @kernel(inline=True)
    def is_monotonic(self, c: int) -> bool:
        """Return whether column `c` has changed often, and always in one direction."""
        return bool(abs(self.direction[c]) == 1 and self.n_changes[c] > MONOTONIC_THRESHOLD)

    @kernel(inline=True)
    def prepare_row(self, row: Row) -> bool:
        """Fill `clipped` and `active_columns`. Return False if a value is outside fixed bounds.

        Constant columns and identifiers are inactive. So is a monotonic column that continues in
        its direction, away from all earlier values, unless no other column is active.
        """
        values, present, nominal = row.values, row.present_columns, row.nominal
        clipped, active, spread = self.clipped, self.active_columns, self.spread
        lower_fence, upper_fence = self.lower_fence, self.upper_fence
        has_fixed_bounds, direction = self.has_fixed_bounds, self.direction
        is_in_bounds = True
        # Below MAX_COLUMNS no column has been evicted, so `active_columns` is still valid.
        if self.n_bounded_columns == row.n_present == row.n_columns < MAX_COLUMNS:
            for i in range(row.n_columns):
                clipped[i] = values[i]
                is_in_bounds &= (lower_fence[i] <= values[i]) & (values[i] <= upper_fence[i])
            return is_in_bounds
        n_active = n_monotonic = n_bounded = 0
        for i in range(row.n_present):
            c = present[i]
            clipped[c] = min(max(values[c], lower_fence[c]), upper_fence[c])
            if has_fixed_bounds[c]:
                is_in_bounds &= clipped[c] == values[c]
                n_bounded += 1
            elif nominal[c]:
                if self.n_changes[c] < 2 or self.repeat_rate[c] < MIN_REPEAT_RATE:
                    continue
            elif spread[c] == 0:
                continue
            elif self.is_monotonic(c) and (values[c] - self.previous_value[c]) * direction[c] >= 0:
                if n_active == 0:
                    active[n_monotonic] = c
                    n_monotonic += 1
                continue
            active[np.uint32(n_active)] = c
            n_active += 1
        self.n_active_columns = n_active if n_active else n_monotonic
        self.n_bounded_columns = n_bounded
        return is_in_bounds

    @kernel
    def update(self, row: Row) -> None:
        """Update the statistics with the row that was last passed to `prepare_row`."""
        values, present, nominal = row.values, row.present_columns, row.nominal
        clipped, center, spread = self.clipped, self.center, self.spread
        low, high, previous, direction = self.low, self.high, self.previous_value, self.direction
        count, n_changes, countdown = self.n_values, self.n_changes, self.sample_countdown
        for i in range(row.n_present):
            c = present[i]
            if self.has_fixed_bounds[c]:
                continue
            value, step = values[c], values[c] - previous[c]
            count[c] += 1
            rate = 1 / count[c] if count[c] < AVERAGING_WINDOW_ROWS else 1 / AVERAGING_WINDOW_ROWS
            if nominal[c]:
                is_repeat = False
                for j in range(SAMPLE_SIZE):
                    is_repeat |= self.samples[c, j] == value
                self.repeat_rate[c] += rate * (is_repeat - self.repeat_rate[c])
                if step != 0:
                    self.samples[c, n_changes[c] % SAMPLE_SIZE] = previous[c] = value
                    n_changes[c] += 1
                continue
            if direction[c] == CYCLIC:
                self.update_cyclic_range(c, value)
                continue
            if n_changes[c] == 0:
                center[c] = low[c] = high[c] = value
            # The first, cheaper test nearly always decides.
            has_changed = abs(step) > RELATIVE_TOLERANCE * abs(value) or n_changes[c] == 0
            has_changed = has_changed or abs(step) > compute_rounding_tolerance(value)
            if has_changed or spread[c] > 0:
                residual = clipped[c] - center[c]
                center[c] += rate * residual
                spread[c] = max(spread[c] + rate * (abs(residual) - spread[c]), self.min_spread[c])
            if not has_changed:
                continue
            if clipped[c] == value:
                low[c], high[c] = min(low[c], value), max(high[c], value)
                self.n_consecutive_outliers[c] = 0
                if direction[c] != NON_MONOTONIC and n_changes[c] > 0:
                    self.update_direction(c, step)
            else:
                self.n_consecutive_outliers[c] += 1
            previous[c] = value
            n_changes[c] += 1
            countdown[c] -= 1
            if (
                countdown[c] <= 0 or self.n_consecutive_outliers[c] >= LEVEL_SHIFT_THRESHOLD
            ) and direction[c] != CYCLIC:
                if self.is_reset(c, value):
                    direction[c], self.n_consecutive_outliers[c] = CYCLIC, 0
                    self.set_range(c, min(low[c], value), max(high[c], value))
                else:
                    self.add_sample(c, value)

    @kernel
    def update_direction(self, c: int, step: float) -> None:
        """Update `direction` after a `step` within the fence, for a column monotonic so far."""
        if self.direction[c] * step >= 0:
            self.direction[c] = 1 if step > 0 else -1
        elif self.n_values[c] > _MIN_CYCLE_ROWS and abs(step) > (self.high[c] - self.low[c]) / 2:
            self.direction[c] = CYCLIC if self.is_monotonic(c) else NON_MONOTONIC
        else:
            self.direction[c] = NON_MONOTONIC
        if self.direction[c] == CYCLIC:
            self.set_range(c, self.low[c], self.high[c])

    @kernel
    def is_reset(self, c: int, value: float) -> bool:
        """Return whether `value` confirms a level shift against the trend of column `c`."""
        trend = self.trend[c] if abs(self.trend[c]) >= _TREND_THRESHOLD else 0
        trend = self.direction[c] if self.is_monotonic(c) else trend
        return bool(
            self.n_consecutive_outliers[c] == LEVEL_SHIFT_THRESHOLD
            and (self.center[c] - value) * trend > 0
        )

    @kernel
    def update_cyclic_range(self, c: int, value: float) -> None:
        """Widen the range of a cyclic column toward `value`. A level shift ends the cyclic mode."""
        low, high = self.low[c], self.high[c]
        is_inlier = self.lower_fence[c] <= value <= self.upper_fence[c]
        if self.n_changes[c] == 0:
            self.samples[c, 0] = value
        if value != self.previous_value[c] or self.n_changes[c] == 0:
            self.previous_value[c] = value
            self.n_changes[c] += 1
            self.n_consecutive_outliers[c] = 0 if is_inlier else self.n_consecutive_outliers[c] + 1
        if self.n_consecutive_outliers[c] >= LEVEL_SHIFT_THRESHOLD:
            self.direction[c], self.trend[c] = NON_MONOTONIC, 0
        elif is_inlier and not low <= value <= high:
            low += min(value - low, 0) / RANGE_WINDOW_SAMPLES
            self.set_range(c, low, high + max(value - high, 0) / RANGE_WINDOW_SAMPLES)

    @kernel
    def set_range(self, c: int, low: float, high: float) -> None:
        """Set the scale and fence of column `c` to those of a uniform distribution."""
        width = high - low
        self.low[c], self.high[c] = low, high
        self.center[c], self.spread[c] = low + width / 2, width * _UNIFORM_SPREAD_RATIO
        self.lower_fence[c] = low - FENCE_MARGIN * width
        self.upper_fence[c] = high + FENCE_MARGIN * width

    @kernel
    def add_sample(self, c: int, value: float) -> None:
        """Sample `value`, update the fence, and reset the statistics that the fence contradicts."""
        samples, n_sampled = self.samples, int(self.n_sampled[c])
        if n_sampled >= SAMPLE_SIZE and self.n_consecutive_outliers[c] == 0:
            sign = 1 if value > samples[c, n_sampled % SAMPLE_SIZE] else -1
            step = sign if sign * self.trend[c] >= 0 else _TREND_REVERSAL_PENALTY * sign
            trend = self.trend[c] + step
            self.trend[c] = min(max(trend, -2 * _TREND_THRESHOLD), 2 * _TREND_THRESHOLD)
        samples[c, n_sampled % SAMPLE_SIZE] = value
        self.n_sampled[c] = n_sampled + 1 if n_sampled < _MAX_SAMPLE_COUNT else SAMPLE_SIZE + 1
        size = min(n_sampled + 1, SAMPLE_SIZE)
        max_interval = 2 * min(self.n_changes[c], AVERAGING_WINDOW_ROWS) // SAMPLE_SIZE
        self.sample_countdown[c] = 1 + hash_to_range(n_sampled, max(max_interval, 1))

        min1 = min2 = min3 = np.inf  # the three smallest samples
        max1 = max2 = max3 = -np.inf
        for i in range(size):
            x = samples[c, i]
            min1, min2, min3 = min(min1, x), min(min2, max(min1, x)), min(min3, max(min2, x))
            max1, max2, max3 = max(max1, x), max(max2, min(max1, x)), max(max3, min(max2, x))
        if size >= SAMPLE_SIZE // 2 and min3 < max3:
            trimmed_min, trimmed_max = min3, max3
        elif size >= _MIN_TRIM_SAMPLES and min2 < max2:
            trimmed_min, trimmed_max = min2, max2
        else:
            return
        width = trimmed_max - trimmed_min
        lower_fence = trimmed_min - FENCE_MARGIN * width
        upper_fence = trimmed_max + FENCE_MARGIN * width
        if size >= MIN_FENCE_SAMPLES:
            self.lower_fence[c], self.upper_fence[c] = lower_fence, upper_fence
        self.min_spread[c] = width * _MIN_SPREAD_RATIO

        inlier_min = min1 if min1 >= lower_fence else trimmed_min
        inlier_max = max1 if max1 <= upper_fence else trimmed_max
        is_stale = self.spread[c] > width or not lower_fence <= self.center[c] <= upper_fence
        if is_stale:
            self.center[c], self.spread[c] = trimmed_min + width / 2, width * _DEFAULT_SPREAD_RATIO
            self.n_values[c] = min(self.n_values[c], size)
        low, high = self.low[c], self.high[c]
        if is_stale or low < lower_fence:
            low = inlier_min
        else:
            low += max(inlier_min - low, 0) / RANGE_WINDOW_SAMPLES
        if is_stale or high > upper_fence:
            high = inlier_max
        else:
            high += min(inlier_max - high, 0) / RANGE_WINDOW_SAMPLES
        self.low[c], self.high[c] = min(low, inlier_min), max(high, inlier_max)
