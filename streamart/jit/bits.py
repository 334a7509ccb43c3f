"""Iteration over the set bits of a 64-bit integer, lowest first."""

from typing import Any

from numba import extending, types
from numba.core import cgutils


def find_lowest_bit(bits: int) -> int:
    """Return the index of the lowest set bit. `bits` must not be 0."""
    return (int(bits) & -int(bits)).bit_length() - 1


def clear_lowest_bit(bits: int) -> int:
    """Return `bits` with its lowest set bit cleared."""
    return int(bits) & (int(bits) - 1) & (2**64 - 1)


@extending.intrinsic  # type: ignore[untyped-decorator]
def _count_trailing_zeros(_: Any, bits: Any) -> Any:
    signature = types.int64(types.int64)
    return signature, lambda _, builder, __, args: builder.cttz(args[0], cgutils.true_bit)


extending.overload(find_lowest_bit)(lambda bits: lambda bits: _count_trailing_zeros(bits))
extending.overload(clear_lowest_bit)(lambda bits: lambda bits: bits & (bits - 1))
