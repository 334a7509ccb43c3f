import numpy as np
import pytest

from streamart.jit import compile_and_bind
from streamart.kernels.error_window import ErrorWindow


def test_error_rate_equals_the_mean_of_the_last_outcomes():
    errors = (np.random.default_rng(0).random(200) < 0.3).tolist()
    window = ErrorWindow(25)
    record_outcome = compile_and_bind(ErrorWindow.record_outcome, window)
    assert window.get_error_rate() == 0
    for t, is_error in enumerate(errors, 1):
        record_outcome(is_error)
        assert window.get_error_rate() == pytest.approx(np.mean(errors[max(0, t - 25) : t]))
