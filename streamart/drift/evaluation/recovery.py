"""Measures how a model recovers from each known drift."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamart.drift.datasets.drifts import Drift
from streamart.jit import Array

PRE_DRIFT_ROWS = 1000  # the window before a drift that gives the reference accuracy
ACCURACY_WINDOW_ROWS = 100  # the sliding window in which the minimum accuracy is measured
RECOVERY_FRACTION = 0.95  # of the reference accuracy, at which a model has recovered
UNLABELED_OUTCOME = -1  # A correct prediction has the outcome 1, and an error 0.


class Recovery(NamedTuple):
    """The recovery of a model from one drift.

    Attributes
    ----------
    drift
        The drift.
    before
        The reference accuracy, over the 1,000 labeled rows before the drift.
    drop
        `before` minus the minimum accuracy over 100 consecutive labeled rows that start during the
        drift or before the recovery.
    rows
        The number of rows from the start of the drift until the accuracy stays, on average, at 95%
        of `before`. None if the next drift or the end of the stream comes first.
    """

    drift: Drift
    before: float
    drop: float
    rows: int | None


def compute_recoveries(outcomes: Array, drifts: Sequence[Drift]) -> list[Recovery]:
    """Measure each drift that has labeled rows on both sides. `outcomes` has an element per row."""
    labeled_rows = np.flatnonzero(outcomes != UNLABELED_OUTCOME)
    is_correct = outcomes[labeled_rows]
    recoveries = []
    for drift in sorted(drifts):
        next_drift_row = min((d.row for d in drifts if d.row > drift.row), default=len(outcomes))
        start, stop = np.searchsorted(labeled_rows, [drift.row, next_drift_row])
        if 0 < start < stop:
            before = float(is_correct[max(0, start - PRE_DRIFT_ROWS) : start].mean())
            width = int(np.searchsorted(labeled_rows, drift.row + drift.width) - start)
            threshold = RECOVERY_FRACTION * before
            min_accuracy, n_rows = _measure_recovery(is_correct[start:stop], threshold, width)
            rows = n_rows and int(labeled_rows[start + n_rows]) - drift.row
            recoveries.append(Recovery(drift, before, max(0.0, before - min_accuracy), rows))
    return recoveries


def _measure_recovery(is_correct: Array, threshold: float, width: int) -> tuple[float, int | None]:
    """Return the minimum accuracy, and the number of rows until accuracy averages `threshold`.

    That is the maximum of the cumulative deficit of correct predictions. Unlike the first window to
    reach `threshold`, it depends on no window size, and a random streak cannot advance it.
    """
    n_correct = np.concatenate([[0], np.cumsum(is_correct, dtype=np.int64)])
    peak = int(np.argmax(threshold * np.arange(len(n_correct)) - n_correct))
    window = min(ACCURACY_WINDOW_ROWS, len(is_correct))
    min_accuracy = (n_correct[window:] - n_correct[:-window])[: max(peak, width) + 1].min() / window
    return float(min_accuracy), peak if peak <= len(is_correct) - window else None
