"""G-tests of each column's recent counts against its older counts."""

import math

import numpy as np

from streamart.insight.bins import N_BINS
from streamart.jit import Array, State, array, kernel

BLOCK_ROWS = 32  # between tests
N_BLOCKS = 16  # the tested windows are the last 1, 2, 4, 8 and 16 blocks
MAX_COUNTED_ROWS = 4096  # at this total, the counts before the last N_BLOCKS are halved

# Test t uses the counters from COUNTER_OFFSETS[t] to COUNTER_OFFSETS[t + 1].
PRESENCE_TEST, CHANGE_TEST, DISTRIBUTION_TEST = range(3)
MISSING, PRESENT, REPEATED, CHANGED, OUT_OF_RANGE, FIRST_BIN = range(6)
N_COUNTERS = FIRST_BIN + N_BINS
COUNTER_OFFSETS = np.array([MISSING, REPEATED, FIRST_BIN, N_COUNTERS])

MIN_REFERENCE_BLOCKS = 3  # before a window, so that the dispersion has been estimated
DISPERSION_DECAY = 0.99  # per block, for a horizon of about 3,000 rows
DISPERSION_PRIOR_DOF = 12.0  # the weight of the prior, which is a dispersion of 1
DISPERSION_TOLERANCE = 1.4  # the dispersion that independent rows can reach by chance
DISPERSION_EXPONENT = 2.0  # autocorrelation inflates the maximum of G more than its mean
DISPERSION_GROWTH_EXPONENT = 0.2  # per doubling of the window, which then contains longer runs

X_LOG_X = np.arange(MAX_COUNTED_ROWS + 1) * np.log(np.arange(MAX_COUNTED_ROWS + 1).clip(1))


class WindowedGTest(State):
    """A G-test of each recent window against all earlier rows.

    The test assumes independent rows, but sensor data is autocorrelated. So G is corrected by the
    column's *dispersion*: the ratio of G between adjacent blocks to its degrees of freedom.
    """

    current_block: Array = array(np.int32, "columns", N_COUNTERS)  # incomplete
    blocks: Array = array(np.uint8, "columns", N_BLOCKS, N_COUNTERS)  # a ring buffer
    totals: Array = array(np.int32, "columns", N_COUNTERS)  # of `blocks` and all older blocks
    n_blocks: Array = array(np.int64, "columns")
    # The numerator and denominator of each test's dispersion, as decayed sums
    adjacent_g_sum: Array = array(np.float64, "columns", 3)
    degrees_of_freedom: Array = array(np.float64, "columns", 3)

    window_counts: Array = array(np.int32, N_COUNTERS, saved=False)
    pooled_counts: Array = array(np.int32, N_COUNTERS, saved=False)

    @kernel
    def close_block(self, c: int) -> None:
        """Move `current_block[c]` into `blocks`, and add it to `totals`."""
        current, blocks, totals = self.current_block, self.blocks, self.totals
        current[c, MISSING] = BLOCK_ROWS - current[c, PRESENT]
        if totals[c, MISSING] + totals[c, PRESENT] + BLOCK_ROWS > MAX_COUNTED_ROWS:
            self.halve_older_counts(c)
        block = self.n_blocks[c] % N_BLOCKS
        for k in range(N_COUNTERS):
            blocks[c, block, k] = current[c, k]
            totals[c, k] += current[c, k]
            current[c, k] = 0
        self.n_blocks[c] += 1

    @kernel
    def halve_older_counts(self, c: int) -> None:
        """Halve the counts in `totals[c]` that are older than `blocks`."""
        for k in range(N_COUNTERS):
            n_recent = 0
            for block in range(N_BLOCKS):
                n_recent += self.blocks[c, block, k]
            self.totals[c, k] = n_recent + (self.totals[c, k] - n_recent) // 2

    @kernel
    def reset_counts(self, c: int) -> None:
        """Clear the closed blocks and the totals of column `c`, but not its dispersion."""
        self.n_blocks[c] = 0
        for k in range(N_COUNTERS):
            self.totals[c, k] = 0
            for block in range(N_BLOCKS):
                self.blocks[c, block, k] = 0

    @kernel
    def compute_evidence(self, c: int, test: int, penalty: float) -> float:
        """Return -log of the Chernoff bound on the p-value of the window with the largest G.

        G is divided by the dispersion correction and by `penalty`.
        """
        window, blocks, totals = self.window_counts, self.blocks, self.totals[c]
        start, stop = COUNTER_OFFSETS[test], COUNTER_OFFSETS[test + 1]
        n_reference_rows = n_nonzero = 0
        for k in range(start, stop):
            window[k] = 0
            n_reference_rows += totals[k]
            n_nonzero += totals[k] > 0
        if n_nonzero < 2:
            return 0.0
        g_sum = self.adjacent_g_sum[c, test] + DISPERSION_PRIOR_DOF
        dispersion = g_sum / (self.degrees_of_freedom[c, test] + DISPERSION_PRIOR_DOF)
        divisor = max(dispersion / DISPERSION_TOLERANCE, 1.0) ** DISPERSION_EXPONENT
        growth, max_g, dof = divisor**DISPERSION_GROWTH_EXPONENT, 0.0, n_nonzero - 1.0
        for size in range(1, min(self.n_blocks[c], N_BLOCKS) + 1):
            block = (self.n_blocks[c] - size) % N_BLOCKS
            for k in range(start, stop):
                window[k] += blocks[c, block, k]
                n_reference_rows -= blocks[c, block, k]
            if n_reference_rows < MIN_REFERENCE_BLOCKS * BLOCK_ROWS:
                break
            if size & (size - 1) == 0:
                g = compute_g_statistic(window, totals, start, stop)
                max_g = max(max_g, g / (divisor * penalty))
                divisor *= growth
        return (max_g - dof - dof * math.log(max_g / dof)) / 2 if max_g > dof else 0.0

    @kernel
    def update_dispersion(self, c: int, test: int) -> None:
        """Decay the sums of the dispersion, and add the G-test between the last two blocks."""
        last, previous = (self.n_blocks[c] - 1) % N_BLOCKS, (self.n_blocks[c] - 2) % N_BLOCKS
        window, pooled, n_nonzero = self.window_counts, self.pooled_counts, 0
        start, stop = COUNTER_OFFSETS[test], COUNTER_OFFSETS[test + 1]
        for k in range(start, stop):
            window[k] = self.blocks[c, last, k]
            pooled[k] = window[k] + self.blocks[c, previous, k]
            n_nonzero += pooled[k] > 0
        self.adjacent_g_sum[c, test] *= DISPERSION_DECAY
        self.degrees_of_freedom[c, test] *= DISPERSION_DECAY
        g = compute_g_statistic(window, pooled, start, stop)
        if g > 0:
            self.adjacent_g_sum[c, test] += g
            self.degrees_of_freedom[c, test] += n_nonzero - 1


@kernel
def compute_g_statistic(counts: Array, totals: Array, start: int, stop: int) -> float:
    """Return the G statistic of `counts` against `totals - counts`, over `start:stop`."""
    log_likelihood, count_sum, total_sum = 0.0, 0, 0
    for k in range(start, stop):
        log_likelihood += compute_split_likelihood(counts[k], totals[k])
        count_sum += counts[k]
        total_sum += totals[k]
    return 2 * (log_likelihood - compute_split_likelihood(count_sum, total_sum))


@kernel(inline=True)
def compute_split_likelihood(count: int, total: int) -> float:
    """Return the maximum Bernoulli log-likelihood of `count` successes in `total` trials."""
    total = min(max(total, 0), MAX_COUNTED_ROWS)  # The counts of a loaded file are not validated.
    count = min(max(count, 0), total)
    return float(X_LOG_X[count] + X_LOG_X[total - count] - X_LOG_X[total])
