"""`streamart run`: predict and learn from JSON Lines, with a state that survives a crash."""

import contextlib
import sys

import click

from streamart import brokers
from streamart.cli import UserError
from streamart.cli.log import log_message
from streamart.cli.state_options import StateOptions, add_state_options, log_ready_message, open_run
from streamart.runtime.loop import consume_source
from streamart.runtime.pipes import PipeSink, PipeSource
from streamart.runtime.progress import ProgressReporter
from streamart.runtime.transport import EventSource, ResponseSink


@click.command("run", short_help="Predict and learn from JSON Lines, with a durable state.")
@add_state_options
@click.option(
    "--source",
    metavar="URL",
    help="Read messages from mqtt://HOST/TOPIC or kafka://HOST/TOPIC.  [default: standard input]",
)
@click.option(
    "--replies",
    metavar="TOPIC|URL",
    help="Send responses to this topic of the source's broker, or to a URL.  "
    "[default: standard output]",
)
@click.option(
    "--resend-after",
    type=click.IntRange(min=0),
    metavar="SEQ",
    help="First resend the stored responses after this seq.",
)
def command(
    options: StateOptions, source: str | None, replies: str | None, resend_after: int | None
) -> None:
    """Read JSON Lines on standard input or from a broker, and write a response to each.

    \b
    features                 predict, and store the row for its label
    features and the target  predict, then learn
    an id and the target     label the stored row

    Each line is committed before its response is written. After a restart on the same state, the
    run continues from the seq that it logs. A state stores its model, its fields and its limits.
    """
    try:
        source_address, sink_address = brokers.parse_addresses(source, replies)
    except ValueError as error:
        raise UserError(str(error)) from None
    with open_run(options) as (run, shutdown), contextlib.ExitStack() as cleanup:
        connectors = brokers.ConnectorFactory(run.name, shutdown, log_message)
        try:
            if resend_after is not None:
                run.read_responses_after(resend_after)
            sink: ResponseSink
            if sink_address:
                sink, sink_fd = connectors.open_sink(sink_address), None
            else:
                sink = PipeSink(sink_fd := sys.stdout.fileno(), shutdown)
            cleanup.callback(sink.close)
            event_source: EventSource = (
                connectors.open_source(source_address, run.offsets)
                if source_address
                else PipeSource(sys.stdin.fileno(), shutdown, sink_fd)
            )
            cleanup.callback(event_source.close)
        except ValueError as error:
            raise UserError(str(error)) from None
        log_ready_message(run, f", reading {source_address}" if source_address else "")
        progress = ProgressReporter(run.processor, log_message, options.report_interval_seconds)
        response_options = options.response_options or None
        delivered_seq = consume_source(
            run, event_source, sink, shutdown, progress, response_options, resend_after
        )
    progress.report_stop(shutdown.reason)
    if delivered_seq is not None:
        hint = "" if sink.confirms_delivery else f" with --resend-after {delivered_seq}"
        log_message(
            f"The lines from seq {delivered_seq + 1} to {run.processor.counts.seq} are stored, but "
            f"their responses were not delivered. Start again{hint} to resend them."
        )
        sys.exit(0 if sink.is_reader_closed else 1)
