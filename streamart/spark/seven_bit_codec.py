"""Encodes bytes in the form that Spark transfers fastest between the JVM and Python.

Compression is faster than the transfer that it saves. The JVM also pickles bytes as UTF-8, which
both sides encode and decode several times faster if no byte has its high bit set.
"""

import lz4.block
import numpy as np

from streamart.storage.envelope import CorruptDataError

_N_DATA_ROWS = 7  # The data is split into this many rows, and their high bits form one more.
_HIGH_BIT_MASK = np.uint64(0x8080808080808080)
_HIGH_BIT_SHIFTS = np.arange(1, _N_DATA_ROWS + 1, dtype=np.uint64)[:, None]


def pack(data: bytes) -> bytes:
    """Return one byte with the length of the padding, followed by the eight rows."""
    compressed = lz4.block.compress(data)
    n_padding_bytes = -len(compressed) % (8 * _N_DATA_ROWS)
    rows = np.frombuffer(compressed + bytes(n_padding_bytes), "<u8").reshape(_N_DATA_ROWS, -1)
    high_bits = rows & _HIGH_BIT_MASK
    low_bits = rows ^ high_bits
    high_bits >>= _HIGH_BIT_SHIFTS
    return b"".join([bytes([n_padding_bytes]), low_bits.data, np.bitwise_or.reduce(high_bits).data])


def unpack(packed: bytes | memoryview) -> bytes:
    """Invert `pack`, or raise `CorruptDataError`."""
    try:
        rows = np.frombuffer(bytes(packed[1:]), "<u8").reshape(_N_DATA_ROWS + 1, -1)
        words = rows[_N_DATA_ROWS] << _HIGH_BIT_SHIFTS
        words &= _HIGH_BIT_MASK
        words |= rows[:_N_DATA_ROWS]
        compressed = words.reshape(-1).view(np.uint8)[: words.nbytes - packed[0]]
        return bytes(lz4.block.decompress(compressed))
    except (IndexError, ValueError, lz4.block.LZ4BlockError) as error:
        raise CorruptDataError(f"a key's state is damaged: {error}") from None
