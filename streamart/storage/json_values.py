"""Encodes Python values as JSON that preserves their types.

A tuple is a JSON array. A type that JSON lacks is an object whose only key is a type tag.
"""

import datetime
import math
from collections.abc import Collection, Mapping, Set
from typing import Any

import numpy as np

_TYPES_BY_TAG: dict[str, Any] = {"float": float, "list": list, "set": set, "dict": dict}


def encode_name(value: Any, role: str) -> Any:
    """Encode a label, feature name or id, or raise a `TypeError` that names its `role`."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if (value_type := type(value)) in (str, int, bool):
        return value
    if value_type is float:
        return value if math.isfinite(value) else {"float": repr(value)}
    if value_type is tuple:
        return [encode_name(item, role) for item in value]
    raise TypeError(
        f"cannot save the {role} {value!r}, of type {value_type.__name__}; "
        "use text, an int, a float, a bool or a tuple of these"
    )


def encode_parameter(value: Any, role: str) -> Any:
    """Encode `value` like `encode_name`, but also accept None, durations and collections."""
    if value is None:
        return None
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return {"seconds": float(value / np.timedelta64(1, "s"))}
    if isinstance(value, str | bytes) or not isinstance(value, Collection):
        return encode_name(value, role)
    if isinstance(value, Mapping):
        return {"dict": [encode_parameter(item, role) for item in value.items()]}
    items = [encode_parameter(item, role) for item in value]
    if isinstance(value, Set):
        return {"set": sorted(items, key=repr)}
    return items if isinstance(value, tuple) else {"list": items}


def decode_value(value: Any) -> Any:
    """Invert `encode_name` or `encode_parameter`."""
    if type(value) is list:
        return tuple(map(decode_value, value))
    if type(value) is not dict:
        return value
    ((tag, content),) = value.items()
    if tag == "seconds":
        return datetime.timedelta(seconds=content)
    return _TYPES_BY_TAG[tag](decode_value(content))
