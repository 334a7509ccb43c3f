"""Splits and parses JSON Lines, and validates the id, key, label and weight of an event."""

import contextlib
import math
from collections.abc import Callable, Sequence
from json.encoder import encode_basestring_ascii
from typing import Any

import orjson

from streamart.encoding.json_parser import may_contain_long_integer, parse_json
from streamart.encoding.scalars import parse_scalar

MAX_EVENT_BYTES = 2**20  # without the newline
MAX_KEY_LENGTH = 256

_ID_FORMATTERS: dict[type, Callable[[Any], str]] = {int: str, str: encode_basestring_ascii}
_JSON_TYPE_NAMES = {
    list: "an array",
    tuple: "a tuple",
    dict: "an object",
    str: "text",
    bool: "true or false",
    type(None): "null",
}


class LineSplitter:
    """Splits chunks of bytes into lines. It buffers at most MAX_EVENT_BYTES + 1 bytes of a line."""

    def __init__(self) -> None:
        self.remainder = bytearray()  # the bytes after the last newline

    def split_chunk(self, chunk: bytes) -> list[bytes]:
        """Return the lines that `chunk` completes. An empty chunk marks the end of the input.

        The last line needs no newline if it is valid. A truncated line stays in `remainder` and
        gets no seq, because a sender that resumes by seq would skip its row.
        """
        if not chunk:
            with contextlib.suppress(ValueError):
                parse_event(bytes(self.remainder))
                chunk = b"\n"
        *lines, tail = chunk.split(b"\n")
        if lines and self.remainder:
            lines[0] = bytes(self.remainder) + lines[0]
            self.remainder.clear()
        self.remainder += tail[: MAX_EVENT_BYTES + 1 - len(self.remainder)]
        return lines


def to_single_line(message: bytes) -> bytes:
    """Replace newlines by tabs, which JSON allows in exactly the same positions."""
    return message[: MAX_EVENT_BYTES + 1].replace(b"\n", b"\t")


def parse_event(line: bytes) -> dict[str, Any]:
    """Return the fields of `line`, or raise `ValueError`."""
    if len(line) > MAX_EVENT_BYTES:
        raise ValueError("the line is longer than 1 MB")
    try:
        fields = parse_json(line)
    except ValueError as error:
        cause = f"{error}; send one object on each line" if line.strip() else "the line is empty"
        raise ValueError(cause) from None
    if type(fields) is not dict:
        raise ValueError(f"a line must be a JSON object, not {_get_json_type_name(fields)}")
    return fields


def parse_events(lines: Sequence[bytes]) -> list[dict[str, Any] | None]:
    """Return the fields of each line, or None for each if any line needs `parse_event`."""
    is_within_limit = max(map(len, lines), default=0) <= MAX_EVENT_BYTES
    if is_within_limit and not may_contain_long_integer(b"".join(lines)):
        with contextlib.suppress(orjson.JSONDecodeError):
            fields = list(map(orjson.loads, lines))
            if set(map(type, fields)) == {dict}:
                return fields
    return [None] * len(lines)


def format_id(value: Any) -> str | None:
    """Return an id as JSON text, or None if it is missing. 7 equals 7.0, but not "7"."""
    value_type = type(value)
    if value_type in _ID_FORMATTERS:
        return _ID_FORMATTERS[value_type](value)
    if value_type is float and math.isfinite(value):
        return str(int(value)) if value.is_integer() else repr(value)
    if value is None or value_type is float:
        return None
    raise ValueError(f"an id must be text or a number, not {_get_json_type_name(value)}")


def format_ids(values: list[Any]) -> list[str | None]:
    """Apply `format_id` to each of `values`. It is faster if they have one type."""
    types = set(map(type, values))
    formatter = _ID_FORMATTERS.get(types.pop(), format_id) if len(types) == 1 else format_id
    return list(map(formatter, values))


def format_key(value: Any, field: str) -> str:
    """Return the `value` of the key `field` as text. 7, 7.0 and "7" are the same key."""
    text = value if type(value) is str else format_id(value) if type(value) in (int, float) else ""
    if not text:
        raise ValueError(f"each line needs its key, text or a number, in the field {field!r}")
    if len(text) > MAX_KEY_LENGTH or not text.isprintable():
        raise ValueError(f"a key must be printable, and at most {MAX_KEY_LENGTH} characters long")
    return str(text)


def parse_weight(value: Any) -> float | None:
    """Return the weight of an event, or None if it has none."""
    if value is None:
        return None
    weight = parse_scalar(None, value) if type(value) in (int, float, str) else None
    if not isinstance(weight, float) or weight < 0:
        raise ValueError(f"a weight must be a finite number, 0 or more, not {value!r}")
    return weight


def format_label(label: Any) -> str:
    """Return the key of `label` in `probabilities`: text unchanged, and other types as JSON."""
    if type(label) not in (str, int, float, bool):
        type_name = _get_json_type_name(label)
        raise ValueError(f"a label must be text, a number, true or false, not {type_name}")
    if not isinstance(label, str) and not -(2**63) < label < 2**63:
        raise ValueError(f"the label {label} is too large a number; send it as text")
    try:
        json_text = orjson.dumps(label).decode()
    except orjson.JSONEncodeError:
        raise ValueError(f"the label {label!r} is not valid Unicode") from None
    return label if isinstance(label, str) else json_text


def _get_json_type_name(value: Any) -> str:
    return _JSON_TYPE_NAMES.get(type(value), "a number")
