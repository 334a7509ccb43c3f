"""Sample weights."""

import decimal
import numbers
from typing import Any

import numpy as np

from streamart.jit import Array


def check_weight(w: float) -> None:
    """Raise `ValueError` unless `w` is a finite number that is not negative."""
    if not (isinstance(w, numbers.Real | decimal.Decimal | np.bool_) and 0 <= float(w) < np.inf):
        raise ValueError(f"the weight w must be a finite number, 0 or more, not {w}")


def encode_weights(w: Any, n_rows: int) -> Array:
    """Return the weight of each row. `w` is a sequence, one number for all rows, or None for 1."""
    if not hasattr(w, "__len__"):
        check_weight(weight := 1.0 if w is None else w)
        return np.full(n_rows, float(weight))
    weights = np.array(w, np.float64)
    for invalid_weight in weights[~((weights >= 0) & (weights < np.inf))][:1]:
        check_weight(invalid_weight)
    return weights
