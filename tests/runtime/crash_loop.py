"""Restarts `streamart run` on one state until it finishes, and kills each run at a seeded point.

Usage: `python -m tests.runtime.crash_loop DIRECTORY SEED OPTION...`. Each run is a fork, to save
the startup time. It reads DIRECTORY/events after the last stored seq, and its responses are
appended to DIRECTORY/responses. For each run, a JSON array is printed: the crash point, the exit
code, the total number of responses and the last stored seq.
"""

import importlib
import itertools
import json
import os
import random
import signal
import sqlite3
import sys
from pathlib import Path
from unittest import mock

from streamart.cli import cli
from streamart.runtime import Run, journal, pipes
from tests.runtime.helpers import (
    KEYED_SETTINGS,
    build_cli_arguments,
    create_processor,
    kill_current_process,
    read_run_summary,
    to_json_lines,
)

SCHEMA_CREATION = "CREATE TABLE models"
SQL_PREFIXES = (
    "INSERT INTO journal",
    "DELETE FROM journal",
    "INSERT INTO checkpoint",
    "INSERT INTO models",
    "COMMIT",
)
RUN_METHODS = ("__init__", "start", "process_events")
RESPONSE_DELIVERY = "send"
CRASH_POINTS = (*SQL_PREFIXES, *RUN_METHODS, RESPONSE_DELIVERY)
MAX_TRACED_LINES = 10_000


def kill_before_statement(sql_prefix, occurrence):
    """Kill this process before the given `occurrence` of a statement that has `sql_prefix`."""
    connect, counter = sqlite3.connect, itertools.count(1)

    def trace_statement(sql):
        if sql.lstrip().startswith(sql_prefix) and next(counter) == occurrence:
            kill_current_process()

    def connect_with_trace(*args, **kwargs):
        db = connect(*args, **kwargs)
        db.set_trace_callback(trace_statement)
        return db

    mock.patch.object(sqlite3, "connect", connect_with_trace).start()


def kill_before_send(occurrence):
    """Kill this process between a commit and the given `occurrence` of `PipeSink.send`."""
    send, counter = pipes.PipeSink.send, itertools.count(1)

    def send_or_kill(sink, responses):
        if next(counter) == occurrence:
            kill_current_process()
        return send(sink, responses)

    mock.patch.object(pipes.PipeSink, "send", send_or_kill).start()


def kill_after_lines(function, n_lines):
    """Kill this process `n_lines` executed source lines after the first call of `function`."""
    counter = itertools.count(1)

    def trace_line(frame, event, argument):
        if event == "line" and next(counter) == n_lines:
            kill_current_process()
        return trace_line

    def trace_call(frame, event, argument):
        if frame.f_code is not function.__code__:
            return None
        sys.settrace(trace_line)
        return trace_line

    sys.settrace(trace_call)


def run_until_crash(directory, events, crash_point, rng, options):
    """Process `events` in a fork, and return its exit code and its number of responses."""
    (directory / "remaining").write_bytes(to_json_lines(events))
    occurrence = 1 if crash_point == SCHEMA_CREATION else rng.randint(2, 9)
    n_lines = rng.randint(1, MAX_TRACED_LINES)
    read_fd, write_fd = os.pipe()
    if (child_pid := os.fork()) == 0:
        try:
            os.dup2(os.open(directory / "remaining", os.O_RDONLY), 0)
            os.dup2(write_fd, 1)
            if crash_point in RUN_METHODS:
                kill_after_lines(getattr(Run, crash_point), n_lines)
            elif crash_point == RESPONSE_DELIVERY:
                kill_before_send(occurrence)
            else:
                kill_before_statement(crash_point, occurrence)
            cli(build_cli_arguments(directory / "state", *options))
        except SystemExit as error:
            os._exit(error.code)
        finally:
            os._exit(1)
    os.close(write_fd)
    with open(read_fd, "rb") as pipe:
        output = pipe.read()
    with (directory / "responses").open("ab") as file:
        file.write(output)
    return os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1]), len(output.splitlines())


def read_last_seq(state_path):
    try:
        return read_run_summary(state_path)["seq"]
    except ValueError as error:
        if "no run has stored anything" in str(error):
            return 0
        raise


def main(directory, seed, *options):
    directory, rng = Path(directory), random.Random(seed)
    events = (directory / "events").read_bytes().splitlines()
    importlib.import_module("streamart.cli.run")
    mock.patch.object(journal, "MAX_RETAINED_EVENTS", 100).start()
    mock.patch.object(pipes, "_CHUNK_BYTES", 600).start()
    model = KEYED_SETTINGS["model"] if "--key=unit" in options else None
    create_processor(model).model_cache.warm_up()
    seq = n_responses = 0
    for crash_point in itertools.chain([SCHEMA_CREATION], itertools.cycle(CRASH_POINTS)):
        run_options = [*options, "--resend-after", n_responses]
        exit_code, n_new = run_until_crash(directory, events[seq:], crash_point, rng, run_options)
        n_responses += n_new
        seq = read_last_seq(directory / "state")
        print(json.dumps([crash_point, exit_code, n_responses, seq]), flush=True)
        if exit_code != -signal.SIGKILL:
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
