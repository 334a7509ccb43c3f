"""The response bytes of `streamart run` and `streamart serve`, and `streamart inspect --json`."""

import http.client
import json
import subprocess
import tempfile
from contextlib import closing
from functools import partial
from urllib.parse import urlsplit

import pytest

from streamart import storage
from tests.golden import commands, streams


def run_with_restart(options, positive_fields, response_fields=(), row_count=900, **stream_options):
    """Run the first third of a stream, restart, and run the remainder.

    The status must be positive in `positive_fields`, and some responses have `response_fields`.
    """
    lines = commands.build_lines(row_count, **stream_options)
    restart_index, options = len(lines) // 3, f"--target y --weight w {options}"
    with tempfile.TemporaryDirectory() as directory:
        state_path = f"{directory}/run.state"
        outputs = {
            "before_restart": commands.run_lines(state_path, options, lines[:restart_index]),
            "after_restart": commands.run_lines(state_path, options, lines[restart_index:]),
            "status": (status := commands.inspect_path(state_path)),
        }
        if "--key" in options and "--id" in options:
            outputs["key_status"] = commands.inspect_path(state_path, "--key", "7")
    assert status["accuracy"] > 0.45, status
    assert all(status[field] > 0 for field in ("refused", *positive_fields)), status
    for field in ("error", *response_fields):
        assert f'"{field}":'.encode() in outputs["after_restart"], field
    return outputs


def send_request(connection, path, body=None):
    method = "GET" if body is None else "POST"
    connection.request(method, path, body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    return response.status, response.read()


def query_server(connection):
    records = commands.build_records(400, delayed=True, ids=True, keys=True)
    requests = [("/rows", batch) for batch in streams.split_batches(records[:-3])]
    requests += [("/rows?reasons=2&novelty=true", record) for record in records[-3:]]
    new_row = records[0] | {"id": "new", "y": None}
    requests += [("/rows?reasons=2&novelty=true", new_row), ("/rows", new_row)]
    requests += [("/rows", records[:5]), ("/rows", {"device": "fan"})]  # duplicates; invalid
    responses = [send_request(connection, path, json.dumps(body)) for path, body in requests]
    assert {status for status, _ in responses} == {200, 422}
    model = storage.loads(send_request(connection, "/model/file?key=fan")[1])
    return {
        "responses": [(status, commands.mask_errors(body)) for status, body in responses],
        "status": commands.parse_status(send_request(connection, "/model")[1]),
        "key_status": commands.parse_status(send_request(connection, "/model?key=fan")[1]),
        "model_file": [model.predict_proba_one(row.x) for row in streams.generate_mixed_rows(20)],
    }


def run_server():
    options = "--target y --weight w --id id --key device --host 127.0.0.1 --port 0"
    with tempfile.TemporaryDirectory() as directory:
        command = [commands.EXECUTABLE, "serve", "--state", f"{directory}/state", *options.split()]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = next(line for line in server.stderr if line.startswith("Ready")).split()[-1]
                with closing(http.client.HTTPConnection("127.0.0.1", urlsplit(url).port)) as client:
                    return query_server(client)
            finally:
                server.terminate()


CASES = {
    "run/immediate": partial(run_with_restart, "", ["drift_alarms"], delayed=False),
    "run/values-keys": partial(
        run_with_restart,
        "--key device --model GaussianARTMAP --no-watch --max-waiting 20",
        ["expired", "keys"],
        delayed=True,
        keys=True,
    ),
    "run/ids-insight": partial(
        run_with_restart,
        "--id id --ask 0.2 --watch --reasons 2 --novelty",
        ["waiting", "drift_alarms"],
        ["ask", "reasons", "novelty", "learned", "corrected"],
        delayed=True,
        ids=True,
    ),
    "run/ids-keys-event-time": partial(
        run_with_restart,
        "--id id --key device --time at --wait 2d --otherwise ok --ask 0.2 --max-memory-mb 1",
        ["assumed", "keys"],
        ["ask", "learned", "corrected"],
        row_count=450,  # The memory limit evicts a model at almost every line.
        delayed=True,
        ids=True,
        keys=True,
    ),
    "serve/ids-keys": run_server,
}


@pytest.mark.parametrize("name", CASES)
def test_responses_are_unchanged(check_case, name):
    check_case(name, CASES[name])
