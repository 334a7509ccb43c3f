"""Estimates from the observed label delays how long a labeled row must wait for older rows."""

import math

import numpy as np

from streamart.jit import Array, State, array, kernel, scalar

UNKNOWN_DELAY = -1

N_DELAY_BINS, BINS_PER_DOUBLING = 128, 4  # so `reorder_delay` is at most a fifth too long
DECAY_INTERVAL_LABELS = 8192  # retains a few dozen labels of a class with a frequency of 1 in 500
TEST_INTERVAL_LABELS = 32

# The bias at a delay is the difference between the delay CDFs of one class and of all the others.
BIAS_THRESHOLD = 0.1  # above this bias, reordering is delayed
BIAS_TOLERANCE = 0.02  # until the delay at which the bias has fallen to this
STRONG_G_THRESHOLD, WEAK_G_THRESHOLD = 20.0, 10.0  # for those two tests: p = 1e-5 and p = 1/600

# While all labels have one class, another class may be slower, and there is nothing to learn yet.
SINGLE_CLASS_DELAY_ROWS = 2000
SINGLE_CLASS_DELAY_FACTOR = 20  # times `max_delay`, if that is longer
WARMUP_LABELS = 32  # from the first label of the second class until delays are compared

LABEL_RATE_WINDOW_ROWS = 8
MAX_LABEL_RATE = 3.0  # labels per row, above which a batch of labels is assumed to be arriving


class DelayEstimator(State):
    """A label's delay is the number of rows that were predicted between its row and its arrival.

    If one class is reported sooner than the others, the recent labeled rows are a biased sample,
    and `reorder_delay` is the age at which that bias ends. Otherwise it is 0, since waiting would
    only make the model stale. A numeric target has one stratum, and so no bias.
    """

    reorder_delay: int = scalar(0)
    max_delay: int = scalar(0)  # over the last one or two decay intervals
    max_delay_since_decay: int = scalar(0)
    n_labels: int = scalar(0)
    n_strata: int = scalar(0)  # that have had a label
    warmup_end: int = scalar(0)  # a value of `n_labels`
    label_rate: float = scalar(0.0)
    counts: Array = array(np.float32, "strata", N_DELAY_BINS)
    first_row: Array = array(np.int64, "strata", fill=UNKNOWN_DELAY)
    # The last delay of a label that matched exactly one row, by stratum and overall
    last_stratum_delay: Array = array(np.int64, "strata", fill=UNKNOWN_DELAY)
    last_delay: int = scalar(UNKNOWN_DELAY)

    is_categorical: bool = scalar(True, saved=False)
    cumulative_counts: Array = array(np.float64, "strata", saved=False)
    stratum_totals: Array = array(np.float64, "strata", saved=False)

    @kernel
    def record_row(self) -> None:
        """Decay `label_rate`. The added constant prevents slow subnormal arithmetic."""
        self.label_rate = self.label_rate * (1 - 1 / LABEL_RATE_WINDOW_ROWS) + 1e-9

    @kernel
    def allows_reordering(self, age_rows: int) -> bool:
        """Return whether a labeled row of this age may be learned before older pending rows."""
        return age_rows >= self.reorder_delay and self.label_rate <= MAX_LABEL_RATE

    @kernel(inline=True)
    def get_stratum(self, target: float) -> int:
        """Return the class index of `target`, or 0 for a numeric target."""
        return int(target) if self.is_categorical else 0

    @kernel
    def get_expected_delay(self, target: float) -> int:
        """Return the last delay of the stratum of `target` or of any, or UNKNOWN_DELAY."""
        delay = int(self.last_stratum_delay[self.get_stratum(target)])
        return self.last_delay if delay == UNKNOWN_DELAY else delay

    @kernel
    def record_label(self, target: float, delay: int, is_unique: bool, n_rows: int) -> None:
        """Count a label's delay after `n_rows` predicted rows, and update `reorder_delay`.

        `is_unique` is false if several pending rows had the values of the labeled row.
        """
        stratum = self.get_stratum(target)
        self.n_labels += 1
        self.label_rate += 1 / LABEL_RATE_WINDOW_ROWS
        self.counts[stratum, compute_delay_bin(delay)] += 1
        self.max_delay = max(self.max_delay, delay)
        self.max_delay_since_decay = max(self.max_delay_since_decay, delay)
        if is_unique:
            self.last_stratum_delay[stratum] = self.last_delay = delay
        if self.first_row[stratum] == UNKNOWN_DELAY:
            self.first_row[stratum] = n_rows - delay
            self.n_strata += 1
            if self.n_strata == 2:
                self.warmup_end = self.n_labels + WARMUP_LABELS
        if self.n_labels % DECAY_INTERVAL_LABELS == 0:
            self.max_delay, self.max_delay_since_decay = self.max_delay_since_decay, 0
            for k in range(len(self.counts)):
                for b in range(N_DELAY_BINS):  # Halved and rounded down, so that a count reaches 0.
                    self.counts[k, b] = np.floor(self.counts[k, b] * 8) / 16
        if self.n_strata == 1:
            delay = max(SINGLE_CLASS_DELAY_ROWS, SINGLE_CLASS_DELAY_FACTOR * self.max_delay)
            self.reorder_delay = delay if self.is_categorical and self.n_labels > 1 else 0
        elif self.n_labels < self.warmup_end or self.max_delay == 0:
            self.reorder_delay = self.max_delay
        elif (self.n_labels - self.warmup_end) % TEST_INTERVAL_LABELS == 0:
            self.update_reorder_delay(n_rows)

    @kernel
    def update_reorder_delay(self, n_rows: int) -> None:
        """Compare the delay CDF of each class with that of the other classes, bin by bin.

        A class that has just appeared is excluded, since only its fast labels can have arrived.
        """
        counts, cumulative, totals = self.counts, self.cumulative_counts, self.stratum_totals
        last_bin, total, n_compared = compute_delay_bin(self.max_delay), 0.0, 0
        for k in range(len(counts)):
            cumulative[k] = totals[k] = 0.0
            is_established = 2 * (n_rows - self.first_row[k]) >= self.max_delay
            for b in range(last_bin + 1 if is_established else 0):
                totals[k] += counts[k, b]
            total += totals[k]
            n_compared += totals[k] > 0
        if n_compared < 2:
            return
        is_biased, first_unbiased_bin, n_arrived = False, 0, 0.0
        for b in range(last_bin):
            for k in range(len(counts)):
                if totals[k] > 0:
                    cumulative[k] += counts[k, b]
                    n_arrived += counts[k, b]
            for k in range(len(counts) if 0 < n_arrived < total else 0):
                if totals[k] > 0:
                    others_cdf = (n_arrived - cumulative[k]) / (total - totals[k])
                    bias = abs(cumulative[k] / totals[k] - others_cdf)
                    if bias > BIAS_TOLERANCE:
                        g = compute_g_statistic(cumulative[k], totals[k], n_arrived, total)
                        is_biased |= bias > BIAS_THRESHOLD and g > STRONG_G_THRESHOLD
                        first_unbiased_bin = b + 1 if g > WEAK_G_THRESHOLD else first_unbiased_bin
        unbiased_delay = min(compute_bin_max_delay(first_unbiased_bin), self.max_delay)
        self.reorder_delay = unbiased_delay if is_biased else 0


@kernel
def compute_delay_bin(delay: int) -> int:
    """Return the index of the logarithmic bin of `delay`."""
    return min(int(BINS_PER_DOUBLING * math.log2(delay + 1)), N_DELAY_BINS - 1)


@kernel
def compute_bin_max_delay(bin_index: int) -> int:
    """Return the delay at which a bin ends."""
    return math.ceil(math.pow(2, (bin_index + 1) / BINS_PER_DOUBLING)) - 1


@kernel
def compute_g_statistic(count: float, row_sum: float, column_sum: float, total: float) -> float:
    """Return the G statistic of independence in a 2 × 2 table, from one `count` and its margins."""
    statistic = total * math.log(total)
    for cell in (count, row_sum - count, column_sum - count, total - row_sum - column_sum + count):
        statistic += cell * math.log(max(cell, 1e-9))
    for margin in (row_sum, total - row_sum, column_sum, total - column_sum):
        statistic -= margin * math.log(max(margin, 1e-9))
    return 2 * statistic
