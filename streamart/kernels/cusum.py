"""Detection of an abrupt increase in the error rate L(t)."""

import numpy as np

from streamart.jit import State, kernel, scalar

ALARM_THRESHOLD = 15.0  # a log-likelihood ratio
ERROR_RATE_INCREASE = 0.4  # the fraction of correct predictions that a drift turns into errors
MIN_ERROR_RATE, MAX_ERROR_RATE = 0.02, 0.9  # so that no one row is decisive and a rise is possible
COOLDOWN_ROWS = 200  # after an alarm, while L(t) adapts


class CusumDetector(State):
    """A cumulative-sum test of the latest errors against L(t)."""

    statistic: float = scalar(0.0)
    n_rows: int = scalar(0)  # since `statistic` was 0; negative during the cooldown

    @kernel
    def update(self, is_error: bool, error_rate: float) -> int:
        """Add an outcome. Return 0 or, on an alarm, the number of rows since the change point."""
        baseline = min(max(error_rate, MIN_ERROR_RATE), MAX_ERROR_RATE)
        self.n_rows += 1
        if self.n_rows <= 0:
            return 0
        error_likelihood_ratio = 1 + ERROR_RATE_INCREASE * (1 - baseline) / baseline
        self.statistic += np.log(error_likelihood_ratio if is_error else 1 - ERROR_RATE_INCREASE)
        n_rows = self.n_rows
        if self.statistic > ALARM_THRESHOLD:
            self.statistic, self.n_rows = 0, -COOLDOWN_ROWS
            return n_rows
        if self.statistic <= 0:
            self.statistic, self.n_rows = 0, 0
        return 0
