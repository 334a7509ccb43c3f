"""The service's routes."""

import json
from collections.abc import Callable
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from streamart import storage
from streamart.http.auth import build_error_response
from streamart.http.batcher import RequestBatcher, ServiceUnavailableError
from streamart.http.metrics import RequestMetrics, render_metrics
from streamart.http.openapi import build_openapi_spec
from streamart.http.rows import RowsRoute
from streamart.http.status import render_status_page
from streamart.runtime import KeyedProcessor
from streamart.runtime.status import describe_state

_JSON_MEDIA_TYPE = "application/json"
_SECURITY_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class App:
    """The ASGI application. POST /rows bypasses the router, for speed."""

    def __init__(
        self, batcher: RequestBatcher, rows_route: RowsRoute, request_metrics: RequestMetrics
    ) -> None:
        self._batcher, self._rows_route = batcher, rows_route
        self._request_metrics = request_metrics
        routes = [
            Route("/", self._get_status_page),
            Route("/rows", rows_route, methods=["POST"]),
            Route("/health", self._get_health),
            Route("/metrics", self._get_metrics),
            Route("/model", self._get_model),
            Route("/model/file", self._get_model_file),
            Route("/openapi.json", self._get_openapi),
        ]
        self._router = Starlette(routes=routes, exception_handlers={HTTPException: _handle_error})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] == "/rows" and scope["method"] == "POST":
            await self._rows_route(scope, receive, send)
        else:
            await self._router(scope, receive, send)

    async def _get_health(self, request: Request) -> Response:
        if self._batcher.fatal_error:
            return build_error_response(503, "the service is stopping")
        return Response('{"status":"ok"}', 200, _SECURITY_HEADERS, _JSON_MEDIA_TYPE)

    async def _get_status_page(self, request: Request) -> Response:
        return await self._build_response(render_status_page, "text/html")

    async def _get_metrics(self, request: Request) -> Response:
        def render(processor: KeyedProcessor) -> bytes:
            return render_metrics(processor, self._request_metrics, self._batcher.n_queued_events)

        return await self._build_response(render, CONTENT_TYPE_LATEST)

    async def _get_model(self, request: Request) -> Response:
        key = request.query_params.get("key")
        return await self._build_response(lambda p: _to_json(describe_state(p, key)))

    async def _get_model_file(self, request: Request) -> Response:
        key = request.query_params.get("key")
        response = await self._build_response(
            lambda processor: storage.dumps(processor.get_key_model(key).wrapper.model),
            "application/octet-stream",
        )
        response.headers["content-disposition"] = 'attachment; filename="model.streamart"'
        return response

    async def _get_openapi(self, request: Request) -> Response:
        return await self._build_response(lambda p: _to_json(build_openapi_spec(p.settings)))

    async def _build_response(
        self, render: Callable[[KeyedProcessor], bytes], media_type: str = _JSON_MEDIA_TYPE
    ) -> Response:
        try:
            body = await self._batcher.read_processor(render)
        except KeyError as error:
            raise HTTPException(404, error.args[0]) from None
        except ValueError as error:
            raise HTTPException(400, str(error)) from None
        except ServiceUnavailableError as error:
            raise HTTPException(503, str(error)) from None
        return Response(body, 200, _SECURITY_HEADERS, media_type)


def _to_json(value: Any) -> bytes:
    return json.dumps(value, skipkeys=True, default=list).encode()


async def _handle_error(request: Request, error: Any) -> Response:
    return build_error_response(error.status_code, error.detail, error.headers)
