"""Token authentication, and protection against cross-site requests and DNS rebinding."""

import base64
import hmac
import ipaddress
import re
from typing import Any

import orjson
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

TOKEN_VARIABLE = "STREAMART_TOKEN"
MIN_TOKEN_LENGTH = 16

_HOST_PATTERN = re.compile(rb"(?:\[([0-9a-fA-F:.]+)\]|([^:\[\]]+))(?::\d+)?")
_HOST_ERROR = f"the Host header must be localhost or 127.0.0.1, unless {TOKEN_VARIABLE} is set"
_AUTH_CHALLENGE_HEADERS = {"www-authenticate": 'Basic realm="streamart: the token is the password"'}


def build_error_response(status: int, message: str, headers: Any = None) -> Response:
    body = orjson.dumps({"error": message.encode(errors="replace").decode()})
    return Response(body, status, headers, "application/json")


def is_loopback(host: str) -> bool:
    """Return whether `host` is "localhost" or a loopback address.

    Names are not resolved, because their DNS records are untrusted.
    """
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class AuthMiddleware:
    """ASGI middleware that requires `token` or, if that is None, a loopback Host header.

    Either blocks DNS rebinding, in which a site resolves its own name to 127.0.0.1 to read the
    responses: the Host header has that name, and the site lacks the token.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token.encode() if token else None
        self._last_accepted_host: bytes | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        error_response = self._check_request(scope, dict(scope["headers"]))
        await (error_response or self._app)(scope, receive, send)

    def _check_request(self, scope: Scope, headers: dict[bytes, bytes]) -> Response | None:
        host = headers.get(b"host", b"")
        if self._token is None and not self._is_loopback_host(host):
            return build_error_response(403, _HOST_ERROR)
        if _is_cross_site_request(scope, headers):
            return build_error_response(403, "cross-site requests are not allowed")
        if self._token is None or scope["path"] == "/health":
            return None
        if not hmac.compare_digest(_extract_token(headers.get(b"authorization", b"")), self._token):
            message = "send the token, as `Authorization: Bearer TOKEN`"
            return build_error_response(401, message, _AUTH_CHALLENGE_HEADERS)
        return None

    def _is_loopback_host(self, host: bytes) -> bool:
        if host != self._last_accepted_host:
            match = _HOST_PATTERN.fullmatch(host)
            if not (match and is_loopback((match[1] or match[2]).decode("latin-1"))):
                return False
            self._last_accepted_host = host
        return True


def _is_cross_site_request(scope: Scope, headers: dict[bytes, bytes]) -> bool:
    """Return whether the request is cross-site, other than a navigation to the status page."""
    if (site := headers.get(b"sec-fetch-site")) is not None:
        is_navigation = scope["path"] == "/" and headers.get(b"sec-fetch-dest") == b"document"
        return site not in (b"same-origin", b"none") and not is_navigation
    origin = headers.get(b"origin")
    return origin is not None and origin.partition(b"://")[2] != headers.get(b"host")


def _extract_token(authorization: bytes) -> bytes:
    """Return the Bearer token or the Basic password of an Authorization header."""
    scheme, _, credentials = authorization.partition(b" ")
    if scheme.lower() == b"bearer":
        return credentials.strip()
    try:
        is_basic = scheme.lower() == b"basic"
        return base64.b64decode(credentials).partition(b":")[2] if is_basic else b""
    except ValueError:
        return b""
