"""Runs the CLI in a subprocess that is forked from a preloaded server, to save the startup time."""

import contextlib
import functools
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from streamart.cli import cli
from streamart.runtime import Run, journal
from streamart.runtime.store import Store
from tests.runtime.helpers import (
    TIMEOUT_SECONDS,
    build_cli_arguments,
    kill_current_process,
    to_json_lines,
)

_DEFAULT_MAX_RETAINED_EVENTS = journal.MAX_RETAINED_EVENTS
_FORK_SERVER = multiprocessing.get_context("forkserver")
_FORK_SERVER.set_forkserver_preload(["tests.runtime.preload", __name__])


def wait_until(condition, timeout_seconds=TIMEOUT_SECONDS):
    """Poll `condition`, and return its first true result."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition is false after {timeout_seconds} s"
        time.sleep(0.02)
    return result


class ForkedCommand:
    """A CLI process whose standard error is written to `log_path`."""

    def __init__(self, process, log_path):
        self.process, self._log_path = process, log_path

    @property
    def log(self):
        return self._log_path.read_text()

    def wait_for_log(self, pattern):
        wait_until(lambda: re.search(pattern, self.log) or not self.process.is_alive())
        match = re.search(pattern, self.log)
        assert match, self.log
        return match

    def wait(self):
        self.process.join(TIMEOUT_SECONDS)
        return self.process.exitcode

    def stop(self):
        self.process.terminate()
        return self.wait()


@contextlib.contextmanager
def fork_cli(arguments, crash_point=None, environment=None, setup_hook=None):
    """Yield a `ForkedCommand` with a short journal. The fork calls `setup_hook` before the CLI.

    `crash_point` is ("before", seq) or ("after", seq), for SIGKILL at the commit of that seq.
    """
    with tempfile.TemporaryDirectory() as directory:
        log_path = Path(directory, "log")
        log_path.touch()
        process = _FORK_SERVER.Process(
            target=_run_cli, args=(arguments, log_path, crash_point, environment, setup_hook)
        )
        process.start()
        try:
            yield ForkedCommand(process, log_path)
        finally:
            process.kill()
            process.join()


def run_to_completion(state_path, events=(), *options, setup_hook=None):
    """Run `streamart run` on `events`, and return a `subprocess.CompletedProcess`."""
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "input"), Path(directory, "output")
        input_path.write_bytes(to_json_lines(events))
        arguments = build_cli_arguments(state_path, *options)
        configure = functools.partial(_configure_file_run, input_path, output_path, setup_hook)
        with fork_cli(arguments, setup_hook=configure) as command:
            exit_code = command.wait()
            stdout, stderr = output_path.read_bytes(), command.log.encode()
    return subprocess.CompletedProcess(arguments, exit_code, stdout, stderr)


def _configure_file_run(input_path, output_path, setup_hook):
    sys.stdin, sys.stdout = input_path.open(), output_path.open("w")
    mock.patch.object(journal, "MAX_RETAINED_EVENTS", _DEFAULT_MAX_RETAINED_EVENTS).start()
    if setup_hook:
        setup_hook()


def _run_cli(arguments, log_path, crash_point, environment, setup_hook):
    os.dup2(os.open(log_path, os.O_WRONLY), 2)
    os.environ.update(environment or {})
    mock.patch.object(journal, "MAX_RETAINED_EVENTS", 600).start()
    if crash_point:
        _inject_crash(*crash_point)
    if setup_hook:
        setup_hook()
    cli(arguments)


def _inject_crash(phase, seq):
    process_events = Run.process_events

    def process_events_and_crash(run, lines, *args, **kwargs):
        if phase == "before" and run.processor.counts.seq + len(lines) >= seq:
            mock.patch.object(Store, "append_journal_block", kill_current_process).start()
        responses = process_events(run, lines, *args, **kwargs)
        if run.processor.counts.seq >= seq:
            kill_current_process()
        return responses

    mock.patch.object(Run, "process_events", process_events_and_crash).start()
