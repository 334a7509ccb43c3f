"""`streamart serve`: the runtime of `streamart run` as an HTTP service."""

import functools
import os

import click

from streamart.cli import UserError
from streamart.cli.log import log_message
from streamart.cli.state_options import StateOptions, add_state_options, log_ready_message, open_run
from streamart.runtime.progress import ProgressReporter


@click.command("serve", short_help="Predict and learn over HTTP, with metrics and a status page.")
@add_state_options
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. Any but a loopback address needs a token in STREAMART_TOKEN.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    help="The port to listen on. 0 selects a free one.",
)
def command(options: StateOptions, host: str, port: int) -> None:
    """Accept the lines of `streamart run` at POST /rows, and respond once they are committed.

    \b
    GET /              a status page
    GET /health        whether it accepts requests
    GET /metrics       metrics for Prometheus
    GET /model         the counts and the model's details; with --key, ?key=KEY
    GET /model/file    the model, for streamart.load
    GET /openapi.json  the OpenAPI description
    """
    from streamart import http  # imported here, so that `streamart --help` is fast

    token = os.environ.get(http.TOKEN_VARIABLE, "").strip() or None
    try:
        listener = http.create_listener(host, port, token)
    except ValueError as error:
        raise UserError(str(error)) from None
    except OSError as error:
        raise UserError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    with listener, open_run(options) as (run, shutdown):
        progress = ProgressReporter(run.processor, log_message, options.report_interval_seconds)
        on_ready = functools.partial(log_ready_message, run, f", at {url}")
        http.serve(run, listener, token, shutdown, progress, options.response_options, on_ready)
    progress.report_stop(shutdown.reason)
