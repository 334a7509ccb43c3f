"""Flattens the dicts and lists in a row into features with dotted names."""

import functools
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from streamart.encoding.limits import MAX_NESTING_DEPTH, check_feature_count

_SCALAR_TYPES = frozenset({float, int, bool, str, type(None)})
_NESTED_TYPES = frozenset({list, dict})  # the common ones, for a faster test than `is_nested`


def is_nested(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return type(value) not in _SCALAR_TYPES and isinstance(value, (dict, list, tuple, Mapping))


def flatten_row(x: Mapping[Any, Any]) -> dict[Any, Any]:
    """Convert, for example, `{"a": {"b": 1}, "v": [2]}` to `{"a.b": 1, "v.0": 2}`."""
    flat: dict[Any, Any] = {}
    _flatten_items(flat, x.items(), 0)
    check_feature_count(len(flat))
    return flat


def build_duplicate_name_error(name: Hashable) -> ValueError:
    return ValueError(f"two values of a row would both be the feature {name!r}; rename one")


def _flatten_items(flat: dict[Any, Any], items: Iterable[tuple[Any, Any]], depth: int) -> None:
    for name, value in items:
        value_type = type(value)
        if value_type in _SCALAR_TYPES or not (value_type in _NESTED_TYPES or is_nested(value)):
            if name in flat:
                raise build_duplicate_name_error(name)
            flat[name] = value
            continue
        if depth == MAX_NESTING_DEPTH:
            raise ValueError(f"feature {name!r} is nested more than {depth} levels deep")
        check_feature_count(len(flat) + len(value))
        if value_type is dict or (value_type is not list and isinstance(value, Mapping)):
            children = [(f"{name}.{key}", item) for key, item in value.items()]
            _flatten_items(flat, children, depth + 1)
            continue
        if isinstance(value, np.ndarray) and value.dtype.kind not in "Mm":
            value = value.tolist()  # Not for times, since nanoseconds would become integers.
        names = get_item_names(name, len(value))
        pairs = zip(names, value)  # noqa: B905 (parsing `strict=` would dominate the cost)
        if _SCALAR_TYPES.issuperset(map(type, value)) and names.keys().isdisjoint(flat):
            flat.update(pairs)
        else:
            _flatten_items(flat, pairs, depth + 1)


@functools.lru_cache(maxsize=64, typed=True)
def get_item_names(name: Hashable, length: int) -> dict[str, None]:
    """Return the feature names of a list's items, as the keys of a dict."""
    return dict.fromkeys(f"{name}.{index}" for index in range(length))
