"""Runs the `streamart` command, and builds the input of `run` and `serve`."""

import json
import re
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from tests.golden import streams
from tests.golden.harness import round_floats

EXECUTABLE = Path(sysconfig.get_path("scripts")) / "streamart"
ERROR_FIELD = re.compile(rb'"error":"(?:[^"\\]|\\.)*"')
DEVICES = ("pump", "fan", 7)
INVALID_LINES = (
    b"",
    b"{not json",
    b"[1, 2]",
    b'{"device": "pump"}',
    b'{"device": "pump", "id": "unknown", "y": "ok"}',
    b'{"device": "pump", "id": -1, "heat": 1, "y": ["ok"]}',
    b'{"device": "pump", "id": -2, "heat": 1, "y": "ok", "w": -1}',
)


def run_command(*arguments, lines=()):
    """Return the standard output. The input is a file, so that its batching is deterministic."""
    with tempfile.TemporaryFile() as stdin:
        stdin.writelines(line + b"\n" for line in lines)
        stdin.seek(0)
        result = subprocess.run([EXECUTABLE, *arguments], stdin=stdin, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


def mask_errors(responses):
    """Remove the text of each error message, and leave all other bytes."""
    return ERROR_FIELD.sub(b'"error":""', responses)


def run_lines(state_path, options, lines):
    responses = run_command("run", "--state", state_path, *options.split(), lines=lines)
    assert responses.count(b"\n") == len(lines)
    return mask_errors(responses)


def parse_status(text):
    """Parse the output of `inspect --json`, without the field that depends on the clock."""
    status = json.loads(text)
    status.pop("seconds_since_label", None)
    return round_floats(status)


def inspect_path(path, *options):
    return parse_status(run_command("inspect", "--json", path, *options))


def build_records(row_count, *, delayed, ids=False, keys=False, seed=0):
    """Return input objects with the target `y`, the weight `w`, and optionally `id` and `device`.

    Delayed labels repeat the features if there are no ids. Every 10th row has an immediate label.
    """
    rows, records = streams.generate_mixed_rows(row_count, seed), []
    for is_label, row_id, (x, y, weight) in streams.delay_labels(rows, seed):
        is_immediate = not delayed or row_id % 10 == 0
        if is_label and is_immediate:
            continue
        record = {"id": row_id if row_id % 2 else f"r{row_id}"} if ids else {}
        record |= {"device": DEVICES[row_id % len(DEVICES)]} if keys else {}
        record |= {} if is_label and ids else x
        record |= {"y": y} if is_label or is_immediate else {}
        records.append(record | ({} if weight == 1 else {"w": weight}))
    return records


def build_lines(row_count, **options):
    """Encode `build_records`, with an invalid line and a duplicate after every 97th record."""
    lines = []
    for index, record in enumerate(build_records(row_count, **options), start=1):
        lines.append(json.dumps(record).encode())
        if index % 97 == 0:
            lines += [INVALID_LINES[index % len(INVALID_LINES)], lines[-1]]
    return lines
