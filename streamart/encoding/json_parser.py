"""A fast JSON parser that preserves long integers, for files and input events."""

import json
from typing import Any

import orjson

_DIGITS_TO_ZEROS = bytes.maketrans(b"123456789", b"000000000")
# The shortest runs of digits that may not fit in 64 bits.
_LONG_POSITIVE_PATTERN, _LONG_NEGATIVE_PATTERN = b"0" * 20, b"-" + b"0" * 19


def parse_json(data: bytes) -> Any:
    """Parse UTF-8 JSON, or raise `ValueError` with a user-facing message.

    orjson is several times faster than `json`, but it rounds integers of more than 64 bits, and
    rejects a byte-order mark and the NaN that Python and pandas write for a missing value.
    """
    if not may_contain_long_integer(data):
        try:
            return orjson.loads(data)
        except orjson.JSONDecodeError:
            pass
    try:
        return json.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError("the line is not UTF-8 text") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"invalid JSON at column {error.colno} ({error.msg})") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def may_contain_long_integer(data: bytes) -> bool:
    """Return whether `data` has a run of digits that orjson might round."""
    zeros = data.translate(_DIGITS_TO_ZEROS)
    return _LONG_NEGATIVE_PATTERN[1:] in zeros and (
        _LONG_POSITIVE_PATTERN in zeros or _LONG_NEGATIVE_PATTERN in zeros
    )
