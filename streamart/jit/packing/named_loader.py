"""The slow loader, which assigns saved values by name, for dumps that a migration has changed."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from streamart.jit.atomic import apply_atomically
from streamart.jit.packing.schema_builder import MAX_SAVED_INT
from streamart.jit.structs.base import Struct

type _Values = dict[str, Any]


def load_by_name(struct: Struct, saved: Mapping[str, Any], added: Collection[str]) -> None:
    """Load `saved`, except the names in `added`. Check types and shapes, but not ranges."""
    unread = dict(saved)
    _load_struct(struct, unread, "", {}, added)
    if unread:
        raise ValueError(f"{min(unread)} is not a field of this model")


def _load_struct(
    struct: Struct, unread: _Values, prefix: str, parent_limits: _Values, added: Collection[str]
) -> None:
    """Move values from `unread` to `struct`. `parent_limits` has the ancestors' sizes and ints."""
    sizes = struct.sizes
    for dim in struct.dim_offsets:
        name = f"{prefix}#{dim}"
        size = parent_limits.get(dim, sizes[dim]) if name in added else unread.pop(name, None)
        if type(size) is not int or not 0 <= size == parent_limits.get(dim, size) <= MAX_SAVED_INT:
            raise ValueError(f"{name} is missing or has the wrong size: {size!r}")
        apply_atomically(struct.build_size_writes(dim, size))
    limits = parent_limits | sizes
    for scalar in struct.scalar_fields:
        is_int = scalar.scalar_type is int
        if scalar.saved and (name := prefix + scalar.name) not in added:
            value = unread.pop(name, None)
            if type(value) is not scalar.scalar_type or (is_int and abs(value) > MAX_SAVED_INT):
                raise ValueError(f"{name} is not a valid {scalar.scalar_type.__name__}: {value!r}")
            scalar.assign(struct, value)
        if is_int:
            limits[scalar.name] = getattr(struct, scalar.name)
    unsaved_fields = []  # These are allocated last, once the saved arrays have confirmed the sizes.
    for field in struct.array_fields:
        if field.saved and (name := prefix + field.name) not in added:
            values, expected = unread.pop(name, None), (field.compute_shape(sizes), field.dtype)
            if not isinstance(values, np.ndarray) or (values.shape, values.dtype) != expected:
                raise ValueError(f"{name} must be an array with the shape and dtype {expected}")
            field.assign(struct, field.allocate_array(sizes))
            getattr(struct, field.name)[...] = values
        elif not field.has_fixed_shape:
            unsaved_fields.append(field)
    for field in unsaved_fields:
        field.assign(struct, field.allocate_array(sizes))
    for child_field, child in zip(struct.child_fields, struct.child_structs, strict=True):
        if (name := prefix + child_field.name) in added:
            child.resize(**limits)
        else:
            _load_struct(child, unread, f"{name}.", limits, added)
