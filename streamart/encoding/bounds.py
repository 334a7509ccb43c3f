"""The `bounds` parameter: fixed feature ranges that replace the running scale."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from streamart.encoding.timestamps import get_timestamp_component

type Bounds = Sequence[float] | Mapping[Any, Sequence[float]] | None
"""One (low, high) pair for all numeric features, or pairs by feature name."""


def check_bounds(bounds: Bounds) -> None:
    """Raise `ValueError` unless each pair in `bounds` is a finite, non-empty range."""
    if bounds is None:
        return
    for pair in bounds.values() if isinstance(bounds, Mapping) else [bounds]:
        try:
            low, high = pair
            is_valid = low < high and math.isfinite(high - low)
        except TypeError, ValueError:
            is_valid = False
        if not is_valid:
            raise ValueError(
                "bounds must be a pair (low, high) with low < high, or a dict of such pairs "
                f"by feature name, not {pair!r}"
            )


def get_feature_bounds(bounds: Bounds, name: Hashable) -> Sequence[float] | None:
    """Return the (low, high) of a feature, or None. Bounds never apply to timestamp components."""
    if bounds is None or get_timestamp_component(name):
        return None
    return bounds.get(name) if isinstance(bounds, Mapping) else bounds


def check_value_in_bounds(bounds: Bounds, name: Hashable, value: float) -> None:
    pair = get_feature_bounds(bounds, name)
    if pair is not None and math.isfinite(value) and not pair[0] <= value <= pair[1]:
        raise ValueError(
            f"feature {name!r} is {value}, outside its bounds ({pair[0]}, {pair[1]}); "
            "widen them, or pass bounds=None for a running scale"
        )
