"""POST /rows and the read-only endpoints."""

import concurrent.futures
import contextlib
import http.client
import json
import math
import signal

import pytest
from prometheus_client.parser import text_string_to_metric_families

import streamart
from streamart import storage
from streamart.runtime import Run
from tests.contract.streams import get_learned_state
from tests.http.client import start_service
from tests.runtime import helpers
from tests.runtime.helpers import (
    collect_responses,
    create_processor,
    read_run_summary,
    snapshot_processor,
    snapshot_saved_state,
)


@pytest.fixture
def state_path(tmp_path):
    return tmp_path / "state"


def test_responses_match_the_processor(state_path):
    events = [{"id": i, "a": i % 7, "sim": 10**20 + i % 2, "b": math.nan} for i in range(30)]
    events += [{"id": i, "y": i % 7 > 3} for i in range(20)] + [[1], {"id": "\ud800", "a": 1}, {}]
    reference = create_processor()
    expected = collect_responses(reference, events)
    with start_service(state_path) as service:
        assert [service.post(event) for event in events[:5]] == [(200, r) for r in expected[:5]]
        assert service.post(events[5:-1]) == (200, expected[5:-1])
        assert service.post(events[-1]) == (422, expected[-1])
        assert service.post([]) == (200, [])
        for body in (b"{broken", b"7", b"", b'{"a": 1}\n{"a": 2}'):
            assert service.post(body)[0] == 400
        assert snapshot_saved_state(state_path) == snapshot_processor(reference)
        assert service.command.stop() == 0
        assert f"Stopped (SIGTERM): seq {len(events)}," in service.command.log


def test_retried_event_with_id_is_learned_once(state_path):
    events = [{"id": 1, "a": 1, "y": "x"}, {"id": 2, "a": 2}, {"id": 2, "y": "z"}]
    with start_service(state_path) as service:
        first_result = service.post(events)
        assert service.post(events) == first_result
    with start_service(state_path, "--wait", 10) as service:
        assert service.post(events) == first_result
        assert streamart.load(state_path).n_learned == 2
        service.post([{"id": 3, "a": 3}, {"id": 4, "a": 4}])
        responses = service.post([{"id": 4, "y": y} for y in "xzx"])[1]
        assert [response["seq"] for response in responses] == [6, 7, 8]


def test_concurrent_clients_get_their_own_responses(state_path):
    def run_client(name):
        seqs = []
        for i in range(15):
            rows = [{"id": f"{name} {i} {j}", "a": j} for j in range(i)]
            responses = service.post(rows)[1]
            assert [response["id"] for response in responses] == [row["id"] for row in rows]
            seqs += [response["seq"] for response in responses]
        return seqs

    with start_service(state_path) as service, concurrent.futures.ThreadPoolExecutor(8) as pool:
        seqs = [seq for client_seqs in pool.map(run_client, range(8)) for seq in client_seqs]
    assert sorted(seqs) == list(range(1, 8 * 105 + 1))


def test_retries_after_crashes_are_learned_exactly_once(state_path):
    events = list(map(json.loads, helpers.generate_keyed_events(400)))
    reference = create_processor(**helpers.KEYED_SETTINGS)
    # A rejected event is not deduplicated, so its retry would get a second seq.
    dry_run = collect_responses(create_processor(**helpers.KEYED_SETTINGS), events)
    events = [
        event for event, response in zip(events, dry_run, strict=True) if "error" not in response
    ]
    responses = []
    for crash_point in [("after", 90), ("before", 200), ("after", 333), ("before", 480), None]:
        with start_service(
            state_path, *helpers.KEYED_CLI_OPTIONS, crash_point=crash_point
        ) as service:
            with contextlib.suppress(ConnectionError, http.client.HTTPException):
                while batch := events[len(responses) :][:25]:
                    responses += service.post(batch)[1]
            assert crash_point is None or service.command.wait() == -signal.SIGKILL
    assert responses == collect_responses(reference, events)
    assert snapshot_saved_state(state_path, helpers.KEYS) == snapshot_processor(
        reference, helpers.KEYS
    )
    assert reference.model_cache.totals.held > 0


def inject_disk_full_after_first_commit():
    process_events = Run.process_events

    def process_on_full_disk(run, events, *args):
        if events and run.processor.counts.seq:
            run._store._db.execute("PRAGMA max_page_count = 1")
        return process_events(run, events, *args)

    Run.process_events = process_on_full_disk


def test_full_disk_returns_503_and_exits(state_path):
    with start_service(state_path, setup_hook=inject_disk_full_after_first_commit) as service:
        assert service.post({"a": 1, "y": "x"})[0] == 200
        assert service.post([{"a": 1, "y": "x"}] * 5000)[0] == 503
        assert service.command.wait() == 1
        assert "disk is full" in service.command.log
    assert read_run_summary(state_path)["seq"] == 1


def test_model_metrics_and_openapi_endpoints(state_path):
    escaped_label = 'say "hi"\\\nnow'
    with start_service(state_path, "--key", "unit") as service:
        rows = [
            {"unit": f"a/{i % 2}", "a": i % 9, "y": "ok" if i % 9 else escaped_label}
            for i in range(90)
        ]
        service.post([*rows, {"unit": "b", "id": 1, "a": 1}, {}])
        assert json.loads(service.get("/health").body) == {"status": "ok"}
        assert json.loads(service.get("/model").body)["keys"] == 3
        assert json.loads(service.get("/model?key=a%2F1").body)["rows_learned"] == 45
        model = storage.loads(service.get("/model/file?key=a%2F1").body)
        assert get_learned_state(model) == get_learned_state(streamart.load(state_path, "a/1"))
        paths = ("/model?key=c", "/model/file", "/nowhere", "/rows")
        assert [service.get(path).status for path in paths] == [404, 400, 404, 405]
        families = text_string_to_metric_families(service.get("/metrics").body.decode())
        spec = json.loads(service.get("/openapi.json").body)

    summary = read_run_summary(state_path)
    values = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert values["streamart_lines_total",] == 92
    assert values["streamart_refused_lines_total",] == values["streamart_waiting_rows",] == 1
    assert values["streamart_log_loss",] == summary["log_loss"]
    assert values["streamart_recall", escaped_label] == summary["rare_class"]["recall"]
    assert values["streamart_precision", escaped_label] == summary["rare_class"]["precision"]
    assert values["streamart_requests_total", "200"] == 1
    assert values["streamart_request_seconds_count",] == 1
    assert spec["components"]["schemas"]["Line"]["required"] == ["unit"]
    pytest.importorskip("openapi_spec_validator").validate(spec)


def test_query_enables_attributions_and_novelty(state_path):
    with start_service(state_path, "--ask", 0.5) as service:
        service.post([{"a": i % 2, "b": i % 3, "y": i % 2} for i in range(60)])
        response = service.post({"a": 1, "b": 0}, "?reasons=1&novelty=true")[1]
        assert list(response["reasons"]) == ["a"]
        assert 0 <= response["novelty"] <= 1
        assert service.post({"a": 1})[1].keys() == {"seq", "prediction", "probabilities", "ask"}
        assert service.post({"a": 1}, "?reasons=all")[0] == 400
