"""SIMD selection of the smallest float32 values, each with its index packed into its low bits."""

import numpy as np

from streamart.jit import vector_instructions
from streamart.jit.vector_type import compiles_to
from streamart.kernels.simd import LANES, Lanes


@compiles_to(vector_instructions.SORT)
def sort_lanes(a: Lanes) -> Lanes:
    return np.sort(a)


@compiles_to(vector_instructions.MERGE)
def merge_smallest(a: Lanes, b: Lanes) -> Lanes:
    """Return the `LANES` smallest values of two sorted vectors, sorted."""
    return np.sort(np.concatenate([a, b]))[:LANES]


@compiles_to(vector_instructions.PACK_INDEXES)
def pack_indexes(a: Lanes, start: int, n_indexes: int) -> Lanes:
    """Replace the low log2(`n_indexes`) bits of each lane by its index, counted from `start`."""
    indexes = np.arange(start, start + LANES, dtype=np.int32)
    return (a.astype(np.float32).view(np.int32) & -n_indexes | indexes).view(np.float32)


@compiles_to(vector_instructions.UNPACK_INDEXES)
def unpack_indexes(a: Lanes, mask: int) -> Lanes:
    """Return the indexes from `pack_indexes`, given the `mask` `n_indexes - 1`."""
    return (a.view(np.int32) & mask).astype(np.float32)


@compiles_to(vector_instructions.UNPACK_VALUES)
def unpack_values(a: Lanes, mask: int) -> Lanes:
    """Return the values without their indexes, given the `mask` `-n_indexes`."""
    return (a.view(np.int32) & mask).view(np.float32)
