"""The parser that splits a request body into events."""

import json
from typing import Any, NamedTuple

import orjson

from streamart.encoding.json_parser import parse_json
from streamart.http import limits
from streamart.runtime.event_parser import MAX_EVENT_BYTES, to_single_line


class RequestTooLargeError(ValueError):
    """The request exceeds a size limit."""


class RequestEvents(NamedTuple):
    """Each event of a request, as one line of JSON and in parsed form."""

    payloads: list[bytes]
    fields: list[dict[str, Any] | None]  # None if the processor must reject the payload
    is_array: bool


def parse_request_body(body: bytes) -> RequestEvents:
    """Split `body` into events. Raise `ValueError` unless it is a JSON object or array."""
    try:
        value = parse_json(body)
    except ValueError as error:
        raise ValueError(f"{error}; send one JSON object, or an array of them") from None
    if type(value) is dict:
        is_too_large = len(body) > MAX_EVENT_BYTES
        return RequestEvents([to_single_line(body)], [None if is_too_large else value], False)
    if type(value) is not list:
        raise ValueError("the body must be a JSON object, or an array of them")
    if len(value) > (limit := limits.MAX_REQUEST_EVENTS):
        raise RequestTooLargeError(f"the body has {len(value):,} objects; the limit is {limit:,}")
    try:
        payloads = list(map(orjson.dumps, value))
    except orjson.JSONEncodeError:  # an integer beyond 64 bits, or a lone surrogate
        payloads = [_serialize_losslessly(item) for item in value]
    if set(map(type, value)) == {dict} and max(map(len, payloads)) <= MAX_EVENT_BYTES:
        return RequestEvents(payloads, value, True)
    fields = [
        item if type(item) is dict and len(payload) <= MAX_EVENT_BYTES else None
        for item, payload in zip(value, payloads, strict=True)
    ]
    return RequestEvents(payloads, fields, True)


def _serialize_losslessly(item: Any) -> bytes:
    """Prefer orjson, so that an event's payload does not depend on the rest of its request."""
    try:
        return orjson.dumps(item)
    except orjson.JSONEncodeError:
        return json.dumps(item).encode()
