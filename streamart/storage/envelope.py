"""The preamble of a saved model, which detects foreign, truncated, corrupt and newer files.

Its layout is the same in every format version, so that an old release can identify a newer file.
"""

import struct
import zlib
from collections.abc import Sequence
from typing import Any

from streamart.migrations import FORMAT_VERSION

SIGNATURE = b"\x89streamart\r\n"

_PREAMBLE_FIELDS = struct.Struct("<12sIQI")  # signature, version, body length, body CRC-32
_PREAMBLE_BYTES = _PREAMBLE_FIELDS.size + 4  # with the CRC-32 of those fields


class CorruptDataError(ValueError):
    """Saved data has a wrong checksum or inconsistent content."""


def wrap_body(buffers: Sequence[Any]) -> list[Any]:
    """Return the buffers of the preamble, followed by the `buffers` of the body."""
    length = checksum = 0
    for buffer in buffers:
        length, checksum = length + memoryview(buffer).nbytes, zlib.crc32(buffer, checksum)
    fields = _PREAMBLE_FIELDS.pack(SIGNATURE, FORMAT_VERSION, length, checksum)
    return [fields, zlib.crc32(fields).to_bytes(4, "little"), *buffers]


def check_signature(data: bytes) -> None:
    """Raise `ValueError` unless `data` starts with SIGNATURE or is a prefix of it."""
    if not SIGNATURE.startswith(data[: len(SIGNATURE)]):
        raise ValueError("not a saved streamart model")


def unwrap_body(data: bytes) -> tuple[int, memoryview]:
    """Return the format version and the verified body of `data`, or raise `ValueError`."""
    check_signature(data)
    if len(data) < _PREAMBLE_BYTES:
        raise ValueError(f"the saved model is cut off after {len(data)} bytes")
    fields = data[: _PREAMBLE_FIELDS.size]
    if zlib.crc32(fields).to_bytes(4, "little") != data[len(fields) : _PREAMBLE_BYTES]:
        raise build_corruption_error("the checksum of its preamble does not match")
    _, version, length, checksum = _PREAMBLE_FIELDS.unpack(fields)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"the model was saved in a newer format, version {version}, and this streamart reads "
            f"up to version {FORMAT_VERSION}; upgrade streamart"
        )
    body = memoryview(data)[_PREAMBLE_BYTES:]
    if len(body) < length:
        n_expected = _PREAMBLE_BYTES + length
        raise ValueError(f"the saved model is cut off after {len(data):,} of {n_expected:,} bytes")
    if len(body) > length:
        raise build_corruption_error(f"{len(body) - length:,} bytes follow its end")
    if zlib.crc32(body) != checksum:
        raise build_corruption_error("its checksum does not match")
    return version, body


def build_corruption_error(cause: object) -> CorruptDataError:
    return CorruptDataError(f"the saved model is damaged: {cause}")
