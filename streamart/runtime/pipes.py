"""Standard input and output, which stop blocking at a shutdown or when the other end closes."""

import os
import select
import stat

from streamart.runtime.event_parser import LineSplitter
from streamart.runtime.transport import (
    GRACE_PERIOD_SECONDS,
    EventSource,
    ResponseSink,
    ShutdownState,
)

_CHUNK_BYTES = 1 << 16  # the default capacity of a pipe
_REFILL_TIMEOUT_SECONDS = 0.001  # for a sender that has filled the pipe; large batches cost less
_MAX_CHUNKS_PER_RECEIVE = 4
_OUTPUT_CLOSED_REASON = "the output was closed"


class PipeSource(EventSource):
    """Reads lines from `source_fd`. It also starts the shutdown if the pipe `sink_fd` is closed."""

    def __init__(self, source_fd: int, shutdown: ShutdownState, sink_fd: int | None = None) -> None:
        self._source_fd, self._shutdown, self._sink_fd = source_fd, shutdown, sink_fd
        self._splitter = LineSplitter()
        self._poller = select.poll()
        self._poller.register(source_fd, select.POLLIN)
        self._poller.register(shutdown.wakeup_fd, select.POLLIN)
        if sink_fd is not None and stat.S_ISFIFO(os.fstat(sink_fd).st_mode):
            self._poller.register(sink_fd, 0)  # POLLERR is reported with any event mask.

    def receive(self, timeout: float) -> list[bytes]:
        shutdown = self._shutdown
        lines: list[bytes] = []
        for _ in range(_MAX_CHUNKS_PER_RECEIVE):
            ready_fds = dict(self._poller.poll(timeout * 1000))
            if self._sink_fd in ready_fds:
                shutdown.reason = _OUTPUT_CLOSED_REASON
            if shutdown.reason or self._source_fd not in ready_fds:
                break
            chunk = os.read(self._source_fd, _CHUNK_BYTES)
            lines += self._splitter.split_chunk(chunk)
            if not chunk:
                shutdown.reason = "end of input"
                if self._splitter.remainder.strip():
                    shutdown.reason += ", in the middle of a line, which was skipped and has no seq"
            if len(chunk) < _CHUNK_BYTES // 2:
                break
            timeout = _REFILL_TIMEOUT_SECONDS
        return lines


class PipeSink(ResponseSink):
    """Writes whole lines of at most PIPE_BUF bytes at a time, so that a kill truncates none."""

    def __init__(self, sink_fd: int, shutdown: ShutdownState) -> None:
        self._sink_fd, self._shutdown = sink_fd, shutdown
        self._poller = select.poll()
        self._poller.register(sink_fd, select.POLLOUT)

    def send(self, responses: list[bytes], /) -> int:
        data, offset = b"\n".join([*responses, b""]), 0
        while offset < len(data):
            was_signaled = self._shutdown.is_signaled
            if not self._poller.poll(GRACE_PERIOD_SECONDS * 1000):
                if was_signaled:
                    break
                continue
            limit = offset + select.PIPE_BUF
            end = data.rfind(b"\n", offset, limit) + 1 or limit
            try:
                offset += os.write(self._sink_fd, data[offset:end])
            except ConnectionError:
                self._shutdown.reason, self.is_reader_closed = _OUTPUT_CLOSED_REASON, True
                break
        return len(responses) if offset == len(data) else data.count(b"\n", 0, offset)
