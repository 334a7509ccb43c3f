"""The histogram bins of each column, for feature drift detection."""

from typing import override

import numpy as np

from streamart.jit import Array, State, array, kernel

N_BINS = 12
BIN_SAMPLE_SIZE = 64  # the number of values that define a column's bins
MAX_DEDICATED_BINS = 8  # for the most frequent categories; the others are hashed into the rest
OUTLIER_MARGIN = 0.3  # the distance from the sample's range, as a fraction of its width
RANGE_EXPANSION_RATE = 1 / 200  # tracks a random walk, but does not hide an abrupt change


class QuantileBins(State):
    """Equal-frequency bins from a column's first values, so units and heavy tails do not matter."""

    n_sampled: Array = array(np.int32, "columns")
    sample: Array = array(np.float64, "columns", BIN_SAMPLE_SIZE)  # sorted
    edges: Array = array(np.float64, "columns", N_BINS)  # upper edges, or category codes
    n_dedicated_bins: Array = array(np.int32, "columns")  # that hold one category each

    @override
    def validate_restored_state(self) -> None:
        for name, limit in ("n_sampled", BIN_SAMPLE_SIZE), ("n_dedicated_bins", MAX_DEDICATED_BINS):
            counts = getattr(self, name)
            if ((counts < 0) | (counts > limit)).any():
                raise ValueError(f"{name} of a feature's bins is not between 0 and {limit}")

    @kernel
    def add_sample(self, c: int, value: float, is_nominal: bool) -> None:
        """Insert `value` into the incomplete sample of column `c`. Once it is full, set `edges`."""
        sample, i = self.sample, self.n_sampled[c]
        while i > 0 and sample[c, i - 1] > value:
            sample[c, i] = sample[c, i - 1]
            i -= 1
        sample[c, i] = value
        self.n_sampled[c] += 1
        if self.n_sampled[c] == BIN_SAMPLE_SIZE:
            if is_nominal:
                self.select_frequent_categories(c)
            else:
                self.compute_quantile_edges(c)

    @kernel
    def compute_quantile_edges(self, c: int) -> None:
        """Overwrite `edges[c]` with quantiles. A value at two quantiles gets its own bin."""
        previous = np.nan
        for b in range(N_BINS - 1):
            value = self.sample[c, (b + 1) * BIN_SAMPLE_SIZE // N_BINS]
            self.edges[c, b] = np.nextafter(value, np.inf) if value == previous else value
            previous = value
        self.edges[c, N_BINS - 1] = np.inf

    @kernel
    def select_frequent_categories(self, c: int) -> None:
        """Overwrite `edges[c]` with the sample's repeated codes, the most frequent first."""
        sample, n_dedicated = self.sample, 0
        for frequency in range(BIN_SAMPLE_SIZE, 1, -1):
            start = 0
            for end in range(1, BIN_SAMPLE_SIZE + 1):
                if end == BIN_SAMPLE_SIZE or sample[c, end] != sample[c, start]:
                    if end - start == frequency and n_dedicated < MAX_DEDICATED_BINS:
                        self.edges[c, n_dedicated] = sample[c, start]
                        n_dedicated += 1
                    start = end
        self.n_dedicated_bins[c] = n_dedicated

    @kernel(inline=True)
    def find_numeric_bin(self, c: int, value: float) -> int:
        """Return the index of the bin that contains `value`."""
        edges, index = self.edges, 0
        for b in range(N_BINS):
            index += value >= edges[c, b]
        return min(index, N_BINS - 1)

    @kernel
    def find_category_bin(self, c: int, code: float) -> int:
        """Return the index of the dedicated bin of `code`, or else of a shared bin."""
        n_dedicated = int(self.n_dedicated_bins[c])
        for b in range(n_dedicated):
            if self.edges[c, b] == code:
                return b
        return n_dedicated + int(np.int64(code) % (N_BINS - n_dedicated))

    @kernel(inline=True)
    def expand_range(self, c: int, value: float) -> bool:
        """Move the sample's extremes toward `value`, and return whether it is an outlier."""
        sample, last = self.sample, BIN_SAMPLE_SIZE - 1
        low, high = sample[c, 0], sample[c, last]
        if low <= value <= high:
            return False
        width = high - low
        sample[c, 0] -= RANGE_EXPANSION_RATE * min(max(low - value, 0), width)
        sample[c, last] += RANGE_EXPANSION_RATE * min(max(value - high, 0), width)
        return bool(max(low - value, value - high) > OUTLIER_MARGIN * width)
