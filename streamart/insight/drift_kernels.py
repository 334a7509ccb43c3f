"""The compiled part of `FeatureWatch`."""

import math
from collections.abc import Callable

import numpy as np

from streamart.core.compiled_model import CompiledModel
from streamart.core.prediction_cache import PredictionCache
from streamart.insight.bins import BIN_SAMPLE_SIZE, QuantileBins
from streamart.insight.g_test import (
    BLOCK_ROWS,
    CHANGED,
    DISTRIBUTION_TEST,
    FIRST_BIN,
    OUT_OF_RANGE,
    PRESENCE_TEST,
    PRESENT,
    REPEATED,
    WindowedGTest,
)
from streamart.jit import Array, array, child, kernel, scalar

# Evidence is in nats, after subtracting log(n_columns) to correct for multiple comparisons.
ALARM_THRESHOLD = 12.0  # reached by chance about once in a million rows
REPORT_THRESHOLD = 6.5  # for the other columns that an alarm lists
CONFIRMATION_BLOCKS = 2  # from such evidence to an alarm, so that other columns can reach it too
ALARM_COUNT_DECAY = 0.985  # per block; a column with repeated alarms needs more evidence

# A column is monotonic after more than this many changes between block ends, if at most
# MAX_REVERSAL_FRACTION of them were in the other direction, as at a counter's reset.
MONOTONIC_THRESHOLD = 2
MAX_REVERSAL_FRACTION = 0.125
DIRECTION_DECAY = 0.98  # per change


class FeatureDriftDetector(CompiledModel):
    """Tests each column's histogram after every block of rows. It makes no predictions.

    An alarm blocks the next step through `needs_allocation`, until Python has consumed it.
    """

    bins: QuantileBins = child(QuantileBins)
    g_test: WindowedGTest = child(WindowedGTest)

    is_tracked: Array = array(np.int32, "columns")  # it existed when the current block began
    previous_value: Array = array(np.float64, "columns", fill=np.nan)
    block_end_value: Array = array(np.float64, "columns", fill=np.nan)
    increase_counts: Array = array(np.float64, "columns")
    decrease_counts: Array = array(np.float64, "columns")
    evidence: Array = array(np.float64, "columns")  # the maximum over the warning blocks
    alarm_counts: Array = array(np.float64, "columns")
    n_warning_blocks: int = scalar(0)  # since any column reached REPORT_THRESHOLD

    has_alarm: bool = scalar(False, saved=False)
    consume_alarm: Callable[[], None]

    def __init__(self) -> None:
        super().__init__(predicts_before_learning=False)

    @kernel
    def predict_row(self) -> float:
        return np.nan

    @kernel
    def update_row_sample(self, target: float, cache: PredictionCache, slot: int) -> None:
        """Sample no rows, since there are no predictions to explain."""

    @kernel
    def needs_allocation(self) -> bool:
        return self.has_alarm

    def allocate_buffers(self) -> None:
        self.consume_alarm()

    def find_referenced_categories(self, codes: Array) -> Array:
        return np.isin(codes, self.bins.sample[self.row.nominal])

    @kernel
    def learn_row(self, target: float, weight: float, cache: PredictionCache, slot: int) -> None:
        """Add the row to `g_test.current_block`, or to the samples that define the bins."""
        row, bins, previous = self.row, self.bins, self.previous_value
        counts = self.g_test.current_block
        for i in range(row.n_present):
            c = row.present_columns[i]
            value = row.values[c]
            counts[c, PRESENT] += 1
            if bins.n_sampled[c] < BIN_SAMPLE_SIZE:
                bins.add_sample(c, value, row.nominal[c])
            else:
                change_type = REPEATED if value == previous[c] else CHANGED
                if row.nominal[c]:
                    counts[c, FIRST_BIN + bins.find_category_bin(c, value)] += 1
                else:
                    counts[c, FIRST_BIN + bins.find_numeric_bin(c, value)] += 1
                    change_type = OUT_OF_RANGE if bins.expand_range(c, value) else change_type
                counts[c, change_type] += 1
            previous[c] = value
        for c in self.calendar_gate.column_indexes:  # Masked components can go missing too.
            if c >= 0 and row.masked[c] and not np.isnan(row.masked_values[c]):
                counts[c, PRESENT] += 1
        if (self.n_rows + 1) % BLOCK_ROWS == 0:
            self.evaluate_block()

    @kernel
    def evaluate_block(self) -> None:
        """Update `evidence`. On an alarm, set `has_alarm` and reset the drifted columns."""
        n_columns, evidence = self.row.n_columns, self.evidence
        correction, max_evidence, max_in_block = math.log(max(n_columns, 1)), 0.0, 0.0
        for c in range(n_columns):
            in_block = self.evaluate_column(c) - correction
            evidence[c] = max(evidence[c], in_block) if self.n_warning_blocks else in_block
            max_evidence, max_in_block = max(max_evidence, evidence[c]), max(max_in_block, in_block)
        is_warning = max_in_block >= REPORT_THRESHOLD or max_evidence >= ALARM_THRESHOLD
        self.n_warning_blocks = self.n_warning_blocks + 1 if is_warning else 0
        if self.n_warning_blocks > CONFIRMATION_BLOCKS and max_evidence >= ALARM_THRESHOLD:
            self.has_alarm, self.n_warning_blocks = True, 0
            for c in range(n_columns):
                if evidence[c] >= REPORT_THRESHOLD:
                    self.alarm_counts[c] += 1
                    self.reset_column(c)

    @kernel
    def evaluate_column(self, column: int) -> float:
        """Close the column's block, and return the largest evidence of drift among its tests."""
        g_test, was_monotonic = self.g_test, self.is_monotonic(column)
        g_test.close_block(column)
        self.update_direction(column)
        if not self.is_tracked[column] or (was_monotonic and not self.is_monotonic(column)):
            self.is_tracked[column] = True
            self.reset_column(column)
            return 0.0
        self.alarm_counts[column] *= ALARM_COUNT_DECAY
        evidence, penalty = 0.0, max(self.alarm_counts[column], 1.0) ** 2.0
        for test in range((PRESENCE_TEST if self.is_monotonic(column) else DISTRIBUTION_TEST) + 1):
            evidence = max(evidence, g_test.compute_evidence(column, test, penalty))
            g_test.update_dispersion(column, test)
        return evidence

    @kernel
    def reset_column(self, column: int) -> None:
        """Discard the column's counts and bins, so that later rows become its reference."""
        self.g_test.reset_counts(column)
        self.bins.n_sampled[column] = 0

    @kernel
    def update_direction(self, c: int) -> None:
        """Count whether the numeric column `c` has increased or decreased over the block."""
        change = self.previous_value[c] - self.block_end_value[c]
        self.block_end_value[c] = self.previous_value[c]
        if abs(change) > 0 and not self.row.nominal[c]:
            self.increase_counts[c] = DIRECTION_DECAY * self.increase_counts[c] + (change > 0)
            self.decrease_counts[c] = DIRECTION_DECAY * self.decrease_counts[c] + (change < 0)

    @kernel
    def is_monotonic(self, column: int) -> bool:
        """Return whether the column behaves like a counter or a timestamp."""
        n_changes = self.increase_counts[column] + self.decrease_counts[column]
        n_reversals = min(self.increase_counts[column], self.decrease_counts[column])
        is_one_way = n_reversals <= MAX_REVERSAL_FRACTION * n_changes
        return bool(n_changes > MONOTONIC_THRESHOLD and is_one_way)
