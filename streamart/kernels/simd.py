"""Explicit SIMD operations on vectors of `LANES` numbers.

numba's auto-vectorizer keeps accumulators in memory and skips short loops. In compiled code, a
`Lanes` value is an LLVM vector of float32 or float64, depending on the array it was loaded from.
It supports the usual operators, and scalars are broadcast. In Python it is a NumPy array, and each
function's body is its reference implementation.
"""

from typing import Any

import numpy as np

from streamart.jit import Array, vector_instructions, vector_memory, vector_type
from streamart.jit.vector_type import compiles_to

type Lanes = Any
type Index = Any  # an integer, or a tuple with one for each dimension
LANES = vector_type.LANES


@compiles_to(vector_memory.LOAD)
def load(array: Array, *index: int) -> Lanes:
    """Return `LANES` values of a contiguous `array` from `index`, without a bounds check."""
    values = array[index[:-1]][index[-1] : index[-1] + LANES]
    return values.astype(np.float32 if array.dtype == np.float32 else np.float64)


@compiles_to(vector_memory.STORE)
def store(array: Array, index: Index, values: Lanes) -> None:
    _slice_from(array, index)[:LANES] = values


@compiles_to(vector_memory.MASKED_LOAD)
def load_masked(array: Array, index: Index, mask: Lanes) -> Lanes:
    """Load float32 values where `mask` is true. The other lanes are 0 and may be out of bounds."""
    values = np.zeros(LANES, np.float32)
    values[mask] = _slice_from(array, index)[np.flatnonzero(mask)]
    return values


@compiles_to(vector_memory.MASKED_STORE)
def store_masked(array: Array, index: Index, mask: Lanes, values: Lanes) -> None:
    _slice_from(array, index)[np.flatnonzero(mask)] = values[mask]


@compiles_to(vector_memory.ADD_TO_ADJACENT)
def add_to_adjacent(array: Array, index: Index, addends: tuple[Any, ...]) -> None:
    """Add two or four `addends` to the elements from `index`, in one vector operation."""
    _slice_from(array, index)[: len(addends)] += np.array(addends, array.dtype)


@compiles_to(vector_memory.GATHER)
def gather(table: Array, indexes: Array, start: int) -> Lanes:
    """Look up `LANES` uint8 `indexes`, from `start`, in a `table` of 64 float32 values."""
    return table[indexes[start : start + LANES]]


def _slice_from(array: Array, index: Index) -> Array:
    *outer, start = index if isinstance(index, tuple) else (index,)
    tail: Array = array[tuple(outer)][start:]
    return tail


@compiles_to(vector_memory.FLATTEN)
def get_flat_view(array: Array) -> Array:
    """Return a 1-d view of a contiguous `array`. numba's `ravel` is far slower to compile."""
    return array.reshape(-1)


class _ImmutableLanes(np.ndarray[Any, Any]):
    """An array for which `a += b` does not modify aliases of `a`, as in compiled code."""

    def __iadd__(self, other: Any) -> Any:  # type: ignore[misc]
        return self + other


@compiles_to(vector_instructions.BROADCAST)
def broadcast_f32(value: float) -> Lanes:
    """Return a float32 vector with `value` in every lane."""
    return np.full(LANES, value, np.float32).view(_ImmutableLanes)


@compiles_to(vector_instructions.ARANGE)
def arange_f32(start: int) -> Lanes:
    """Return the float32 vector `start`, `start + 1` and so on."""
    return np.arange(start, start + LANES, dtype=np.float32)


@compiles_to(vector_instructions.SELECT)
def where(condition: Lanes, a: Lanes, b: Lanes) -> Lanes:
    """Select `a` where `condition` is true, else `b`. The result is float32 if either is."""
    return np.where(condition, a, b)


@compiles_to(vector_instructions.MINIMUM)
def minimum(a: Lanes, b: Lanes) -> Lanes:
    """Return the minimum, or `b` where either is NaN, which is one instruction."""
    return np.where(a < b, a, b)


@compiles_to(vector_instructions.MAXIMUM)
def maximum(a: Lanes, b: Lanes) -> Lanes:
    """Return the maximum, or `b` where either is NaN."""
    return np.where(a > b, a, b)


@compiles_to(vector_instructions.SQRT)
def sqrt(values: Lanes) -> Lanes:
    return np.sqrt(values)


@compiles_to(vector_instructions.FLOOR)
def floor(values: Lanes) -> Lanes:
    return np.floor(values)


@compiles_to(vector_instructions.EVEN_LANES)
def extract_even_lanes(a: Lanes, b: Lanes) -> Lanes:
    """Return the even-indexed lanes of `a`, followed by those of `b`."""
    return np.concatenate([a, b])[::2]


@compiles_to(vector_instructions.ODD_LANES)
def extract_odd_lanes(a: Lanes, b: Lanes) -> Lanes:
    return np.concatenate([a, b])[1::2]


@compiles_to(vector_instructions.REDUCE_SUM)
def reduce_sum(values: Lanes) -> float:
    return float(np.sum(values))


@compiles_to(vector_instructions.REDUCE_MAX)
def reduce_max(values: Lanes) -> float:
    return float(np.max(values))


@compiles_to(vector_instructions.FIND_FIRST)
def find_first_lane(condition: Lanes) -> int:
    """Return the index of the first true lane, or `LANES` if there is none."""
    return int(np.argmax(np.append(condition, True)))
