"""The interfaces of event sources and response sinks, and the shutdown of a run."""

import abc
import contextlib
import dataclasses
import os
import signal
import threading
from collections.abc import Callable, Iterator

GRACE_PERIOD_SECONDS = 2.0
"""The timeout for a stalled reader or broker, after a shutdown signal."""


@dataclasses.dataclass
class ShutdownState:
    """`reason` is set when the run must stop. `wakeup_fd` becomes readable after a signal."""

    wakeup_fd: int
    reason: str | None = None
    is_signaled: bool = False


@contextlib.contextmanager
def handle_shutdown_signals() -> Iterator[ShutdownState]:
    """Make SIGTERM and SIGINT set the yielded state, instead of terminating the process."""
    with contextlib.ExitStack() as cleanup:
        read_fd, write_fd = os.pipe()
        cleanup.callback(os.close, read_fd)
        cleanup.callback(os.close, write_fd)
        os.set_blocking(write_fd, False)
        cleanup.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(write_fd))
        shutdown = ShutdownState(read_fd)

        def handle_signal(number: int, frame: object) -> None:
            shutdown.reason, shutdown.is_signaled = signal.Signals(number).name, True

        for number in (signal.SIGTERM, signal.SIGINT):
            cleanup.callback(signal.signal, number, signal.signal(number, handle_signal))
        yield shutdown


def wait_until(
    is_done: Callable[[], bool], state_changed: threading.Event, shutdown: ShutdownState
) -> bool:
    """Wait for another thread, until the grace period after a signal. Return `is_done()`."""
    while not is_done():
        was_signaled = shutdown.is_signaled
        if not state_changed.wait(GRACE_PERIOD_SECONDS) and was_signaled:
            return is_done()
        state_changed.clear()
    return True


class EventSource(abc.ABC):
    """The input of a run."""

    may_redeliver = False
    """Whether it may deliver an event again until the event is acknowledged."""

    @abc.abstractmethod
    def receive(self, timeout: float, /) -> list[bytes]:
        """Return the lines that have arrived, after waiting up to `timeout` seconds."""

    def acknowledge(self) -> None:  # noqa: B027
        """Confirm that the lines of the last `receive` are committed."""

    def close(self) -> None:  # noqa: B027
        """Close the connection."""


class ResponseSink(abc.ABC):
    """The output of a run."""

    confirms_delivery = False
    """Whether `send` confirms delivery, so that a restart can resend the remaining responses."""

    is_reader_closed = False

    @abc.abstractmethod
    def send(self, responses: list[bytes], /) -> int:
        """Send `responses` in order. Return the number sent, which is fewer only at a shutdown."""

    def close(self) -> None:  # noqa: B027
        """Close the connection."""
