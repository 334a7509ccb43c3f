"""Recovery of `streamart run` after SIGKILL."""

import signal
import subprocess
import sys

import pytest

from tests.runtime.crash_loop import CRASH_POINTS, RESPONSE_DELIVERY
from tests.runtime.helpers import (
    KEYED_CLI_OPTIONS,
    KEYED_SETTINGS,
    KEYS,
    collect_responses,
    create_processor,
    generate_events,
    generate_keyed_events,
    parse_json_lines,
    send_event,
    snapshot_processor,
    snapshot_saved_state,
    start_run_process,
    to_json_lines,
)


@pytest.mark.parametrize(
    ("events", "settings", "options", "keys"),
    [
        (generate_events(3000), {"max_waiting": 50}, ["--max-waiting", "50"], [None]),
        (generate_keyed_events(900), KEYED_SETTINGS, KEYED_CLI_OPTIONS, KEYS),
    ],
    ids=["single model", "keys and queued labels"],
)
def test_events_are_processed_exactly_once_across_crashes(
    tmp_path, request, events, settings, options, keys
):
    reference = create_processor(**settings)
    expected = collect_responses(reference, events)
    (tmp_path / "events").write_bytes(to_json_lines(events))
    command = [sys.executable, "-m", "tests.runtime.crash_loop", tmp_path, "0", *options]
    result = subprocess.run(command, capture_output=True, cwd=request.config.rootpath, timeout=600)
    assert result.returncode == 0, result.stderr[-2000:]

    *crashes, (_, last_exit_code, _, _) = parse_json_lines(result.stdout)
    assert last_exit_code == 0, result.stderr[-2000:]
    assert {crash_point for crash_point, *_ in crashes} >= set(CRASH_POINTS)
    for crash_point, exit_code, n_responses, seq in crashes:
        assert exit_code == -signal.SIGKILL
        assert n_responses <= seq
        if crash_point == RESPONSE_DELIVERY:
            assert n_responses < seq  # The next run must resend the remaining responses.
    assert parse_json_lines((tmp_path / "responses").read_bytes()) == expected
    assert snapshot_saved_state(tmp_path / "state", keys) == snapshot_processor(reference, keys)
    if "key" in settings:
        assert reference.model_cache.totals.held > 0


def test_pending_row_survives_a_crash_after_its_response(tmp_path):
    with start_run_process(tmp_path / "state") as process:
        send_event(process, {"id": "r1", "a": 1})
        process.kill()
    with start_run_process(tmp_path / "state") as process:
        response = send_event(process, {"id": "r1", "y": "x"})
    assert response == {"seq": 2, "id": "r1", "learned": True}
