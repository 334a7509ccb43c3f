"""Unchecked array views of raw addresses, for field access and the packing kernels."""

import ctypes
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from numba import extending, types
from numba.core import cgutils

from streamart.jit.structs.buffers import WORD_BYTES, Array


def view_words_at(address: int, count: int) -> Array:
    return view_bytes_at(address, WORD_BYTES * count).view(np.int64)


def view_bytes_at(address: int, count: int) -> Array:
    return np.asarray((ctypes.c_uint8 * int(count)).from_address(int(address)))


def build_array_view(
    context: Any, builder: Any, array_type: Any, data: Any, shape: Sequence[Any]
) -> Any:
    """Emit a C-contiguous array value that points at `data` and owns no memory.

    numba's `populate_array` emits three times the instructions, and every field access needs this.
    """
    item_size = cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(array_type.dtype)))
    strides = list(itertools.accumulate(shape[:0:-1], builder.mul, initial=item_size))[::-1]
    get_index = context.data_model_manager[array_type].get_field_position
    view = context.get_constant_null(array_type)
    view = builder.insert_value(view, data, get_index("data"))
    view = builder.insert_value(view, item_size, get_index("itemsize"))
    item_count = functools.reduce(functools.partial(builder.mul, flags=["nsw"]), shape)
    view = builder.insert_value(view, item_count, get_index("nitems"))
    for axis, (size, stride) in enumerate(zip(shape, strides, strict=True)):
        view = builder.insert_value(view, size, [get_index("shape"), axis])
        view = builder.insert_value(view, stride, [get_index("strides"), axis])
    return view


def _register_view_function(function: Callable[[int, int], Array], dtype: np.dtype[Any]) -> None:
    view_type = types.Array(numba.from_dtype(dtype), 1, "C")

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        data = builder.inttoptr(args[0], context.get_data_type(view_type.dtype).as_pointer())
        return build_array_view(context, builder, view_type, data, [args[1]])

    signature = view_type(types.int64, types.int64)
    extending.type_callable(function)(lambda _: lambda address, count: signature)
    extending.lower_builtin(function, types.int64, types.int64)(lower)


_register_view_function(view_words_at, np.dtype(np.int64))
_register_view_function(view_bytes_at, np.dtype(np.uint8))
