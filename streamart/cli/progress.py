"""The progress bar of `streamart evaluate`, and its handling of Ctrl-C."""

import contextlib
import signal
import sys
from collections.abc import Callable, Iterator

from streamart.cli.sources import StreamSource


@contextlib.contextmanager
def intercept_first_interrupt(on_interrupt: Callable[[], None]) -> Iterator[None]:
    """Call `on_interrupt` at the first SIGINT. A second one raises `KeyboardInterrupt`."""

    def handle_interrupt(*_: object) -> None:
        on_interrupt()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    previous_handler = signal.signal(signal.SIGINT, handle_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)


@contextlib.contextmanager
def show_progress_bar(source: StreamSource) -> Iterator[Callable[[int], None]]:
    """Yield a callback for the row count, which updates a bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda n_rows: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[n_rows]:,} rows"),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task(source.name, total=1.0, n_rows=0)
        yield lambda n: bar.update(task, completed=source.compute_progress(n), n_rows=n)
