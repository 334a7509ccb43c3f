"""The error-rate window L(t) of Kamio et al., Eq. 14."""

from typing import override

import numpy as np

from streamart.jit import Array, State, array, kernel, scalar


class ErrorWindow(State):
    """A ring buffer of the errors in the last `length` learned rows."""

    length: int = scalar(1, saved=False)
    errors: Array = array(np.bool_, "window")
    n_rows: int = scalar(0)
    n_errors: int = scalar(0, upper_bound="window")

    def __init__(self, length: int = 1000) -> None:
        super().__init__(length=length)
        self.resize(window=length)

    @override
    def validate_restored_state(self) -> None:
        if len(self.errors) != self.length or self.n_rows < 0:
            raise ValueError(
                f"the error window has length {len(self.errors)} and n_rows={self.n_rows}, "
                f"expected length {self.length} and n_rows >= 0"
            )

    @kernel
    def record_outcome(self, is_error: bool) -> None:
        """Overwrite the oldest outcome."""
        slot = self.n_rows % self.length
        self.n_errors += int(is_error) - int(self.errors[slot])
        self.errors[slot] = is_error
        self.n_rows += 1

    @kernel
    def get_error_rate(self) -> float:
        """Return the error rate of the rows in the window, or 0 if it is empty."""
        return self.n_errors / max(1, min(self.n_rows, self.length))
