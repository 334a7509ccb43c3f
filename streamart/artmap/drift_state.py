"""Drift detection on a layer's error rate L(t)."""

from streamart.jit import State, child, kernel, scalar
from streamart.kernels.cusum import CusumDetector
from streamart.kernels.error_window import ErrorWindow

STALE_AGE_PENALTY_ROWS = 5000


class DriftState(State):
    """The detector and the last drift. A node is *stale* if it has learned no row since then."""

    detector: CusumDetector = child(CusumDetector)
    start_row: int = scalar(0)  # of the last drift
    n_drifts: int = scalar(0)

    @kernel
    def detect_drift(self, window: ErrorWindow, now: int) -> bool:
        """Pass the newest outcome in `window` to the detector. Return whether it finds a drift."""
        is_error = window.errors[(window.n_rows - 1) % window.length]
        rows_since_drift = self.detector.update(is_error, window.get_error_rate())
        if rows_since_drift:
            self.start_row = now - rows_since_drift
            self.n_drifts += 1
        return rows_since_drift > 0

    @kernel
    def is_in_cooldown(self) -> bool:
        return self.detector.n_rows < 0

    @kernel
    def is_stale(self, last_used: int) -> bool:
        return last_used < self.start_row

    @kernel
    def compute_node_age(self, last_used: int, class_last_seen: int) -> int:
        """Return a node's age for voting, which does not grow while its class is absent."""
        penalty = STALE_AGE_PENALTY_ROWS * self.is_stale(last_used)
        return max(class_last_seen - last_used, 0) + penalty
