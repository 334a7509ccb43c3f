"""Jitter for sampling intervals, so that a periodic stream is not always sampled in one phase."""

from streamart.jit import kernel

_MULTIPLIER = 2654435761  # Knuth's multiplicative hash
_DISCARDED_LOW_BITS = 13  # They are poorly mixed.
_PERIOD = 2**30  # so that the product cannot overflow


@kernel(inline=True)
def hash_to_range(count: int, limit: int) -> int:
    """Return a hash of `count` from 0 to `limit - 1`."""
    return (count % _PERIOD * _MULTIPLIER >> _DISCARDED_LOW_BITS) % limit
