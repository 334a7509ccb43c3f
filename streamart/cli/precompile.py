"""Parallel compilation of a command's entry points before it starts, with a progress display."""

import contextlib
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence

from streamart.cli import EXIT_INTERRUPTED
from streamart.cli.log import log_message
from streamart.core.compiled_model import run_steps
from streamart.jit import EntryPoint, cache
from streamart.jit.cpython_api import IS_JIT_ENABLED
from streamart.jit.targets import CpuTarget, get_native_target, list_supported_targets
from streamart.jit.workers import CompileError, compile_in_workers


def precompile_entry_points(entry_points: Iterable[EntryPoint]) -> None:
    """Compile those of `entry_points` that are not cached, in parallel.

    If that fails, as on a full disk, this process compiles each one when it first calls it.
    """
    if IS_JIT_ENABLED and cache.find_writable_directory():
        try:
            uncached = list_uncached_entry_points(entry_points, list_supported_targets())
            fill_cache(uncached, get_native_target())
        except (CompileError, OSError) as error:
            log_message(f"Continuing with an incomplete cache: {error}")


def list_uncached_entry_points(
    entry_points: Iterable[EntryPoint], targets: list[CpuTarget]
) -> list[EntryPoint]:
    """Return the distinct `entry_points` that are cached for none of `targets`."""
    distinct = dict.fromkeys(entry_points)
    return [entry for entry in distinct if not cache.read_cache_file(entry.cache_key, targets)]


def fill_cache(
    entry_points: Sequence[EntryPoint], target: CpuTarget, max_workers: int | None = None
) -> None:
    """Compile `entry_points` for `target`. Raise `CompileError`, or exit on Ctrl-C."""
    if not entry_points:
        return
    log_message("Compiling to machine code. Later runs use the cache.")
    worker_count = min(max_workers or _choose_worker_count(entry_points), len(entry_points))
    show_progress = _draw_progress if os.isatty(2) else _log_progress
    try:
        with contextlib.closing(compile_in_workers(entry_points, target, worker_count)) as results:
            show_progress(results, len(entry_points))
    except KeyboardInterrupt:
        log_message("Interrupted. The next run compiles only what remains.")
        sys.exit(EXIT_INTERRUPTED)


def _choose_worker_count(entry_points: Sequence[EntryPoint]) -> int:
    """Return one worker per `run_steps`, the slowest function to compile, and one for the rest."""
    import joblib  # Slow to import. Its CPU count, unlike that of `os`, respects container quotas.

    n_slow = sum(entry_point.function is run_steps for entry_point in entry_points)
    return min(int(joblib.cpu_count()), 1 + n_slow)


def _draw_progress(results: Iterator[EntryPoint], total_count: int) -> None:
    from rich import progress
    from rich.console import Console

    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=True, refresh_per_second=2) as bar:
        task = bar.add_task("", total=total_count)
        for _ in results:
            bar.advance(task)


def _log_progress(results: Iterator[EntryPoint], total_count: int) -> None:
    start_time = time.monotonic()
    for count, entry_point in enumerate(results, 1):
        seconds = time.monotonic() - start_time
        log_message(f"Compiled {count} of {total_count} after {seconds:.0f} s: {entry_point.name}")
