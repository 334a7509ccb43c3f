"""Suspension of the expert outputs that have a low mixer weight, with exponential backoff."""

import numpy as np

from streamart.jit import Array, State, array, kernel
from streamart.kernels.simd import LANES

SCHEDULING_PERIOD_ROWS = 256
WARMUP_ROWS = 512  # until the weights have settled
IDLE_WEIGHT_THRESHOLD = 0.06  # Below this, the other experts can compensate for an output.
MAX_IDLE_PERIODS = 2  # before a suspension
MAX_BACKOFF_PERIODS = 14  # so that an idle output is active an eighth of the time


class ExpertScheduler(State):
    """Counters by output index. A suspended expert neither predicts nor learns."""

    output_weights: Array = array(np.float32, LANES, fill=1)  # at the end of the last period
    suspended_periods: Array = array(np.int32, LANES)  # remaining
    idle_periods: Array = array(np.int32, LANES)  # active, with a weight below the threshold
    backoff_periods: Array = array(np.int32, LANES)  # the length of the last suspension
    suspendable: Array = array(np.int32, LANES, saved=False)

    @kernel
    def update_suspensions(self, n_rows: int) -> None:
        """Advance by one period, and suspend the outputs that stay idle in `output_weights`."""
        for i in range(LANES):
            is_useful = self.output_weights[i] >= IDLE_WEIGHT_THRESHOLD
            if self.suspended_periods[i]:
                self.suspended_periods[i] -= 1
            elif is_useful or n_rows < WARMUP_ROWS or not self.suspendable[i]:
                self.idle_periods[i] = self.backoff_periods[i] = 0
            else:
                self.idle_periods[i] += 1
                if self.idle_periods[i] >= MAX_IDLE_PERIODS:
                    backoff = min(2 * self.backoff_periods[i] + 2, MAX_BACKOFF_PERIODS)
                    self.suspended_periods[i] = self.backoff_periods[i] = backoff
                    self.idle_periods[i] = 0

    @kernel
    def resume_all(self) -> None:
        """Activate all outputs, and reset their backoff."""
        for i in range(LANES):
            self.suspended_periods[i] = self.idle_periods[i] = self.backoff_periods[i] = 0
