"""The main loop of `streamart run`: receive, process, commit, respond and compact."""

from collections.abc import Sequence

from streamart.runtime.progress import ProgressReporter
from streamart.runtime.run import Run
from streamart.runtime.settings import ResponseOptions
from streamart.runtime.transport import EventSource, ResponseSink, ShutdownState

_POLL_TIMEOUT_SECONDS = 0.25  # between checks for a shutdown


def consume_source(
    run: Run,
    source: EventSource,
    sink: ResponseSink,
    shutdown: ShutdownState,
    progress: ProgressReporter,
    options: ResponseOptions | None = None,
    resend_after: int | None = None,
) -> int | None:
    """Process events until `shutdown`. Those that arrive together share one commit.

    If some responses could not be delivered, return the seq after which they must be resent.
    """

    def send_responses(responses: list[bytes], seqs: Sequence[int]) -> int | None:
        if (n_sent := sink.send(responses)) < len(responses):
            return min(seqs[n_sent:]) - 1
        if sink.confirms_delivery:
            run.offsets["delivered"] = run.processor.counts.seq
        return None

    if source.may_redeliver:
        run.enable_deduplication()
    if resend_after is None and sink.confirms_delivery:
        resend_after = run.offsets.get("delivered")
    if resend_after is not None:
        seqs = range(resend_after + 1, run.processor.counts.seq + 1)
        if (seq := send_responses(run.read_responses_after(resend_after), seqs)) is not None:
            return seq
    run.offsets["delivered"] = run.processor.counts.seq if sink.confirms_delivery else None
    while not shutdown.reason:
        if lines := source.receive(_POLL_TIMEOUT_SECONDS):
            responses = run.process_events(lines, response_options=[options] * len(lines))
            if source.may_redeliver:
                run.sync()
            source.acknowledge()
            if (seq := send_responses(responses, run.response_seqs)) is not None:
                return seq
            run.compact_journal()
        progress.report_progress()
    return None
