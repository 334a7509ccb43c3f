"""POST /rows. It receives nearly all requests, so it implements ASGI directly for speed."""

import asyncio
import time
import urllib.parse

from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from streamart.http import limits
from streamart.http.auth import build_error_response
from streamart.http.batcher import RequestBatcher, ServiceUnavailableError
from streamart.http.metrics import RequestMetrics
from streamart.http.request_body import RequestTooLargeError, parse_request_body
from streamart.runtime import ErrorResponse, ResponseOptions

_JSON_MEDIA_TYPE = b"application/json"
_BOOLEAN_QUERY_VALUES = {"true": True, "1": True, "false": False, "0": False}


class RowsRoute:
    """The ASGI endpoint. A request's query string overrides the default `options`."""

    def __init__(
        self, batcher: RequestBatcher, options: ResponseOptions, metrics: RequestMetrics
    ) -> None:
        self._batcher, self._default_options, self._request_metrics = batcher, options, metrics
        self._n_buffered_bytes = 0  # in the bodies of all open requests
        self._read_start_times: dict[asyncio.Task[None], float] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, body = time.perf_counter(), bytearray()
        try:
            options = self._parse_response_options(scope["query_string"])
            await self._read_body(dict(scope["headers"]), receive, body)
            events = parse_request_body(bytes(body))
            responses = await self._batcher.submit_events(events.payloads, events.fields, options)
        except HTTPException as error:
            rejection = build_error_response(error.status_code, error.detail)
        except ValueError as error:
            status = 413 if isinstance(error, RequestTooLargeError) else 400
            rejection = build_error_response(status, str(error))
        except ServiceUnavailableError as error:
            rejection = build_error_response(503, f"{error}; send this again", {"retry-after": "1"})
        else:
            status = 422 if not events.is_array and type(responses[0]) is ErrorResponse else 200
            # The newline is for display in a terminal.
            text = b"[%b]\n" % b",".join(responses) if events.is_array else responses[0] + b"\n"
            headers = [(b"content-type", _JSON_MEDIA_TYPE), (b"content-length", b"%d" % len(text))]
            self._request_metrics.record_request(status, time.perf_counter() - start)
            await send({"type": "http.response.start", "status": status, "headers": headers})
            await send({"type": "http.response.body", "body": text})
            return
        finally:
            self._n_buffered_bytes -= len(body)
        self._request_metrics.record_request(rejection.status_code, time.perf_counter() - start)
        await rejection(scope, receive, send)

    def cancel_timed_out_reads(self) -> None:
        """Cancel the requests whose bodies have not arrived within BODY_TIMEOUT_SECONDS.

        Call this periodically. A timer per request would cost more than processing its row.
        """
        cutoff = time.monotonic() - limits.BODY_TIMEOUT_SECONDS
        for task in [task for task, start in self._read_start_times.items() if start < cutoff]:
            del self._read_start_times[task]
            task.cancel()

    def _parse_response_options(self, query: bytes) -> ResponseOptions | None:
        options = self._default_options
        for name, value in urllib.parse.parse_qsl(query.decode("latin-1")) if query else ():
            if name == "reasons" and value.isdecimal() and int(value) <= limits.MAX_ATTRIBUTIONS:
                options = options._replace(max_attributions=int(value))
            elif name == "novelty" and value in _BOOLEAN_QUERY_VALUES:
                options = options._replace(include_novelty=_BOOLEAN_QUERY_VALUES[value])
            else:
                limit = limits.MAX_ATTRIBUTIONS
                raise ValueError(f"the query may have reasons=N, up to {limit}, and novelty=true")
        return options or None

    async def _read_body(
        self, headers: dict[bytes, bytes], receive: Receive, body: bytearray
    ) -> None:
        # A browser posts a form to any origin, but JSON needs a CORS preflight.
        if (media_type := headers.get(b"content-type", b"")) != _JSON_MEDIA_TYPE:
            media_type = media_type.partition(b";")[0].strip().lower()
        if media_type != _JSON_MEDIA_TYPE:
            raise HTTPException(415, "send the header `Content-Type: application/json`")
        self._check_size_limits(length := int(headers.get(b"content-length", 0)), length)
        task, has_more = asyncio.current_task(), True
        assert task is not None
        self._read_start_times[task] = time.monotonic()
        try:
            while has_more:
                message = await receive()
                if message["type"] != "http.request":
                    raise HTTPException(400, "the connection closed before the body ended")
                chunk, has_more = message.get("body", b""), message.get("more_body", False)
                self._check_size_limits(len(body) + len(chunk), len(chunk))
                body += chunk
                self._n_buffered_bytes += len(chunk)
        except asyncio.CancelledError:
            if task in self._read_start_times:  # by the server, and not by `cancel_timed_out_reads`
                raise
            task.uncancel()
            cause = f"the body did not arrive within {limits.BODY_TIMEOUT_SECONDS} s"
            raise HTTPException(408, cause) from None
        finally:
            self._read_start_times.pop(task, None)

    def _check_size_limits(self, body_bytes: int, n_new_bytes: int) -> None:
        if body_bytes > limits.MAX_BODY_BYTES:
            raise RequestTooLargeError(f"a request may hold {limits.MAX_BODY_BYTES >> 20} MB")
        if self._n_buffered_bytes + n_new_bytes > limits.MAX_QUEUED_BYTES:
            raise ServiceUnavailableError("too many requests are queued")
