"""Feature selection for the components of timestamps, such as the hour and the weekday.

On a short stream the weekday and the season are monotonic, and an uninformative hour only adds a
noisy dimension. So each component is masked unless a `BinnedLikelihoodTest` shows that it predicts
the target's stratum: either alone, or jointly with a partner column that rotates over the others.

A short table ends before such a test does, and an error in the first rows costs a long stream
little. So during a warm-up, wider bins and less evidence suffice, and an hour that wraps around
within a few rows is enabled at once.
"""

import operator
from typing import override

import numpy as np

from streamart.core.likelihood_test import BinnedLikelihoodTest
from streamart.core.row import Row
from streamart.core.scaler import AVERAGING_WINDOW_ROWS, RunningScaler
from streamart.jit import Array, DeferredWrite, State, array, child, kernel

# Evidence is in nats. A *run* is a sequence of consecutive rows in one bin.
ENABLE_THRESHOLD = 12.0  # reached by chance once in e^12 runs; at 0 the column is masked again
N_MARGINAL_BINS, N_INTERACTION_BINS = 24, 8  # the hours of a day; enough for the days of a week
N_PARTNER_GROUPS = 3  # the partner's value is low, high or in the middle
MIDDLE_GROUP_HALF_WIDTH = 0.55  # in mean absolute deviations, for a third of the rows
PARTNER_RETENTION_THRESHOLD = 3.0  # the evidence with which a partner stays after its period
INITIAL_PERIOD_RUNS, MAX_PERIOD_RUNS = 96, 3072  # it doubles per rotation, to find weaker effects

WARMUP_ROWS = 200
N_WARMUP_BINS, WARMUP_ENABLE_THRESHOLD = 4, 3.0
WARMUP_PENALTY_PER_RUN = 0.04  # so that chance evidence decays quickly
HOUR_BONUS, HOUR_WRAPAROUND_ROWS = 0.6, 8  # evidence for an hour that wraps within so many rows

BIN_RANGE_SPREADS = 8  # mean absolute deviations that the bins cover, for an unbounded component
MAX_SIGN_BIAS = 0.7  # beyond this, an unbounded component is treated as monotonic

_TEST_SHAPES = {
    "marginal_test": (1, N_MARGINAL_BINS),
    "interaction_test": (N_PARTNER_GROUPS, N_INTERACTION_BINS),
    "warmup_test": (1, N_WARMUP_BINS),
}


class CalendarFeatureGate(State):
    """A gate for each column that holds a timestamp component. It sets `Row.masked`."""

    gate_indexes: Array = array(np.int64, "columns", fill=-1, index_bound="calendar_gates")
    column_indexes: Array = array(np.int64, "calendar_gates", fill=-1, index_bound="columns")
    # `low == high` for an unbounded component, such as Unix time. Its bins follow `center`.
    low: Array = array(np.float64, "calendar_gates")
    high: Array = array(np.float64, "calendar_gates")
    center: Array = array(np.float64, "calendar_gates")
    spread: Array = array(np.float64, "calendar_gates")
    sign_bias: Array = array(np.float64, "calendar_gates")  # the mean of sign(value - center)
    n_values: Array = array(np.int64, "calendar_gates")

    marginal_test: BinnedLikelihoodTest = child(BinnedLikelihoodTest)
    interaction_test: BinnedLikelihoodTest = child(BinnedLikelihoodTest)
    warmup_test: BinnedLikelihoodTest = child(BinnedLikelihoodTest)
    pending_bonus: Array = array(np.float64, "calendar_gates")  # HOUR_BONUS, until it is applied
    partner_column: Array = array(np.int64, "calendar_gates", fill=-1, index_bound="columns")
    period_runs: Array = array(np.int64, "calendar_gates", fill=INITIAL_PERIOD_RUNS)
    n_partner_runs: Array = array(np.int64, "calendar_gates")

    def build_reset_writes(
        self, gate: int, column: int, value_range: tuple[float, float], is_hour: bool
    ) -> list[DeferredWrite]:
        """Return the writes that reset `gate` and assign it to `column`."""
        return [
            *self.build_clear_writes("calendar_gates", gate),
            (operator.setitem, self.gate_indexes, column, gate),
            (operator.setitem, self.column_indexes, gate, column),
            (operator.setitem, self.low, gate, value_range[0]),
            (operator.setitem, self.high, gate, value_range[1]),
            (operator.setitem, self.pending_bonus, gate, HOUR_BONUS * is_hour),
        ]

    def allocate_gates(self, count: int) -> list[int]:
        """Return the indexes of `count` unused gates, growing the arrays if necessary."""
        if not count:
            return []
        for name, (n_groups, n_bins) in _TEST_SHAPES.items():
            getattr(self, name).resize(groups=n_groups, bins=n_bins)
        capacity = self.sizes["calendar_gates"]
        free_gates = np.setdiff1d(np.arange(capacity + count), self.gate_indexes)[:count]
        self.resize(calendar_gates=int(free_gates.max(initial=capacity - 1)) + 1)
        return list(free_gates.tolist())

    @override
    def validate_restored_state(self) -> None:
        if not self.sizes["calendar_gates"]:
            return
        for name, expected in _TEST_SHAPES.items():
            if (shape := getattr(self, name).totals.shape[1:]) != expected:
                raise ValueError(f"the calendar's {name} has the shape {shape}, not {expected}")

    @kernel(inline=True)
    def learn(self, row: Row, scaler: RunningScaler, stratum: int, n_strata: int) -> None:
        """Update the gate of each timestamp component that `row` has."""
        for gate in range(len(self.column_indexes)):
            column = self.column_indexes[gate]
            if column >= 0 and self.gate_indexes[column] == gate:  # Otherwise it was evicted.
                value = row.get_unmasked_value(column)
                if abs(value) < np.inf:
                    self.update_gate(gate, value, row, scaler, stratum, n_strata)

    @kernel
    def update_gate(
        self, gate: int, value: float, row: Row, scaler: RunningScaler, stratum: int, n_strata: int
    ) -> None:
        """Add a row to the tests of `gate`, and overwrite `row.masked` for its column."""
        marginal, interaction = self.marginal_test, self.interaction_test
        column = self.column_indexes[gate]
        self.n_values[gate] += 1
        position = self.normalize_value(gate, value)
        marginal.select_bin(gate, position, n_strata)
        self.n_partner_runs[gate] += interaction.select_bin(gate, position, n_strata)
        has_period_ended = (
            self.n_partner_runs[gate] >= self.period_runs[gate]
            and interaction.evidence[gate] < PARTNER_RETENTION_THRESHOLD
        )
        if has_period_ended or self.partner_column[gate] < 0:
            self.select_next_partner(gate, scaler, n_strata)
        group = compute_partner_group(self.partner_column[gate], row, scaler)
        marginal.count_row(gate, 0, stratum)
        interaction.count_row(gate, group, stratum)
        evidence = max(marginal.evidence[gate], interaction.evidence[gate])
        is_warmup, is_enabled = self.n_values[gate] <= WARMUP_ROWS, not row.masked[column]
        if is_warmup and self.update_warmup_test(gate, position, stratum, n_strata, is_enabled):
            row.masked[column] = False
        elif is_warmup or not is_enabled:
            row.masked[column] = evidence < ENABLE_THRESHOLD
        else:
            row.masked[column] = evidence <= 0

    @kernel
    def update_warmup_test(
        self, gate: int, position: float, stratum: int, n_strata: int, is_enabled: bool
    ) -> bool:
        """Add a row to the warm-up test, and return whether its evidence enables the column."""
        test, previous_bin = self.warmup_test, self.warmup_test.current_bin[gate]
        if test.select_bin(gate, position, n_strata):
            test.evidence[gate] = max(test.evidence[gate] - WARMUP_PENALTY_PER_RUN, 0.0)
        test.count_row(gate, 0, stratum)
        has_wrapped = test.current_bin[gate] < previous_bin
        if has_wrapped and self.n_values[gate] <= HOUR_WRAPAROUND_ROWS and self.pending_bonus[gate]:
            test.evidence[gate] += self.pending_bonus[gate]
            self.pending_bonus[gate], is_enabled = 0.0, True
        return bool(test.evidence[gate] > (0 if is_enabled else WARMUP_ENABLE_THRESHOLD))

    @kernel
    def normalize_value(self, gate: int, value: float) -> float:
        """Map `value` to the bins' range of 0 to 1, and update an unbounded component's scale."""
        low, high = self.low[gate], self.high[gate]
        if low < high:
            return float((value - low) / (high - low))
        rate = 1 / min(self.n_values[gate], AVERAGING_WINDOW_ROWS)
        self.center[gate] += rate * (value - self.center[gate])
        deviation = value - self.center[gate]
        self.spread[gate] += rate * (abs(deviation) - self.spread[gate])
        self.sign_bias[gate] += rate * (np.sign(deviation) - self.sign_bias[gate])
        if abs(self.sign_bias[gate]) > MAX_SIGN_BIAS or not self.spread[gate] > 0:
            self.marginal_test.evidence[gate] = self.interaction_test.evidence[gate] = 0.0
            self.warmup_test.evidence[gate] = 0.0
            return 0.0
        return float(0.5 + deviation / self.spread[gate] / BIN_RANGE_SPREADS)

    @kernel
    def select_next_partner(self, gate: int, scaler: RunningScaler, n_strata: int) -> None:
        """Advance the partner cyclically over the row's active columns, and reset its counts."""
        previous, first, following = self.partner_column[gate], -1, -1
        for i in range(scaler.n_active_columns - 1, -1, -1):
            if scaler.active_columns[i] != self.column_indexes[gate]:
                first = scaler.active_columns[i]
                following = first if first > previous else following
        if following < 0 <= previous:
            self.period_runs[gate] = min(2 * self.period_runs[gate], MAX_PERIOD_RUNS)
        self.partner_column[gate] = following if following >= 0 else first
        self.n_partner_runs[gate] = 0
        if self.partner_column[gate] != previous:
            for group in range(N_PARTNER_GROUPS):
                self.interaction_test.decay_counts(gate, group, 0.0, n_strata)


@kernel
def compute_partner_group(column: int, row: Row, scaler: RunningScaler) -> int:
    """Return 0 for a missing or middle value, 1 for a low one and 2 for a high one.

    A category's group is its code modulo N_PARTNER_GROUPS.
    """
    if column < 0 or np.isnan(row.values[column]):
        return 0
    if row.nominal[column]:
        return int(row.values[column]) % N_PARTNER_GROUPS
    deviation = row.values[column] - scaler.center[column]
    half_width = MIDDLE_GROUP_HALF_WIDTH * scaler.spread[column]
    return 1 if deviation < -half_width else 2 if deviation > half_width else 0
