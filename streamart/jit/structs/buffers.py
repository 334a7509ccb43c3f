"""Memory blocks and their addresses."""

import ctypes
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

WORD_BYTES = 8
CACHE_LINE_BYTES = 64  # the alignment of large arrays, for vector loads

_view_buffer: Any = (ctypes.c_char * 0).from_buffer


def get_data_address(values: Array) -> int:
    """Return the address of the first element of `values`."""
    try:  # `values.ctypes` is three times slower, which adds a fifth to the first rows of a model.
        return ctypes.addressof(_view_buffer(values))
    except TypeError:  # The array is read-only.
        return values.ctypes.data


class MemoryBlock(NamedTuple):
    """Memory that several arrays share, and the address of its first byte."""

    memory: Array
    address: int


def allocate_aligned_block(n_bytes: int) -> tuple[MemoryBlock, int]:
    """Return a zeroed block, and the offset of `n_bytes` in it that start on a cache line."""
    memory = np.zeros(n_bytes + CACHE_LINE_BYTES, np.uint8)
    address = get_data_address(memory)
    return MemoryBlock(memory, address), -address % CACHE_LINE_BYTES
