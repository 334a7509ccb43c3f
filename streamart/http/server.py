"""The listening socket and the uvicorn server."""

import asyncio
import socket
from collections.abc import Callable

import uvicorn
import uvloop

from streamart.http import limits
from streamart.http.app import App
from streamart.http.auth import MIN_TOKEN_LENGTH, TOKEN_VARIABLE, AuthMiddleware, is_loopback
from streamart.http.batcher import RequestBatcher
from streamart.http.metrics import RequestMetrics
from streamart.http.rows import RowsRoute
from streamart.runtime import ResponseOptions, Run
from streamart.runtime.progress import ProgressReporter
from streamart.runtime.transport import ShutdownState

_POLL_INTERVAL_SECONDS = 0.05  # for shutdown and body timeouts
_SHUTDOWN_TIMEOUT_SECONDS = 10  # for in-flight requests
_KEEP_ALIVE_TIMEOUT_SECONDS = 75  # above the 60 of most proxies, so that they close first


def create_listener(host: str, port: int, token: str | None) -> socket.socket:
    """Return a listening socket. Raise `ValueError` for a non-loopback `host` without `token`."""
    if token is not None and len(token) < MIN_TOKEN_LENGTH:
        raise ValueError(f"{TOKEN_VARIABLE} must have at least {MIN_TOKEN_LENGTH} characters")
    if token is None and not is_loopback(host):
        raise ValueError(
            f"--host {host} would let other machines train and read the model; set "
            f"{TOKEN_VARIABLE} to a secret that clients must send"
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    address = "127.0.0.1" if host.lower() == "localhost" else host
    return socket.create_server((address, port), family=family)


def serve(
    run: Run,
    listener: socket.socket,
    token: str | None,
    shutdown: ShutdownState,
    progress: ProgressReporter,
    response_options: ResponseOptions,
    on_ready: Callable[[], None],
) -> None:
    """Serve requests until shutdown. If `run` fails, respond with 503 and then raise its error.

    uvicorn intercepts SIGTERM and SIGINT while it serves. After its graceful shutdown it raises
    the signal again, which sets `shutdown.reason`.
    """

    async def main() -> None:
        batcher, request_metrics = RequestBatcher(run, progress), RequestMetrics()
        rows_route = RowsRoute(batcher, response_options, request_metrics)
        config = uvicorn.Config(
            AuthMiddleware(App(batcher, rows_route, request_metrics), token),
            http="httptools",
            ws="none",
            lifespan="off",
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            limit_concurrency=limits.MAX_CONNECTIONS,
            timeout_keep_alive=_KEEP_ALIVE_TIMEOUT_SECONDS,
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        )
        server = uvicorn.Server(config)
        batcher_task = asyncio.create_task(batcher.process_queue())
        server_task = asyncio.create_task(server.serve([listener]))
        on_ready()
        # `shutdown.reason` is set here only by a signal that arrives before uvicorn starts.
        while not (shutdown.reason or batcher_task.done() or server_task.done()):
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            rows_route.cancel_timed_out_reads()
        server.should_exit = True
        await server_task
        batcher.close()
        await batcher_task
        if batcher.fatal_error:
            raise batcher.fatal_error

    run.enable_deduplication()
    uvloop.run(main())
