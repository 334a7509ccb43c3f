"""Authentication, resource limits and shutdown."""

import base64
import concurrent.futures
import contextlib
import functools
import json
import os
import signal
import socket

import pytest
from click.testing import CliRunner

from streamart.cli import cli
from streamart.http import TOKEN_VARIABLE, limits
from streamart.http.rows import RowsRoute
from streamart.runtime import Run
from tests.http.client import JSON_HEADERS, start_service
from tests.runtime.forked_cli import wait_until
from tests.runtime.helpers import build_cli_arguments, read_run_summary

ROW = {"a": 1, "y": "x"}
TOKEN = "a dummy token for tests"
FORM_CONTENT_TYPES = [
    "text/plain",
    "application/x-www-form-urlencoded",
    "text/plain;application/json",
]


@pytest.mark.parametrize(
    ("host", "token", "message"),
    [
        ("0.0.0.0", None, "would let other machines"),
        ("::", "", "would let other machines"),
        ("", None, "would let other machines"),
        ("localhost.example", None, "would let other machines"),
        ("0.0.0.0", "short", "at least 16 characters"),
    ],
)
def test_non_loopback_host_requires_token(tmp_path, monkeypatch, host, token, message):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("opened a socket"))
    arguments = build_cli_arguments(tmp_path / "state", "--host", host, command="serve")
    result = CliRunner().invoke(cli, arguments, env={TOKEN_VARIABLE: token})
    assert result.exit_code == 2
    assert message in result.stderr
    assert not list(tmp_path.iterdir())


def test_cross_site_requests_are_rejected(tmp_path):
    with start_service(tmp_path / "state") as service:
        for content_type in FORM_CONTENT_TYPES:
            assert service.post(ROW, headers={"Content-Type": content_type})[0] == 415
        assert service.post(ROW, headers={})[0] == 415
        for header in (
            {"Host": "site.example"},
            {"Host": "127.0.0.1.site.example:8000"},
            {"Origin": "http://site.example"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "same-site"},
        ):
            assert service.post(ROW, headers=JSON_HEADERS | header)[0] == 403
            assert {service.get(path, header).status for path in ("/", "/model/file")} == {403}
        assert read_run_summary(tmp_path / "state")["seq"] == 0
        for host in ("localhost", "[::1]:80"):
            headers = {"Host": host, "Content-Type": "Application/JSON; charset=utf-8"}
            assert service.post(ROW, headers=headers)[0] == 200


def test_token_is_required_except_for_health(tmp_path):
    with start_service(tmp_path / "state", environment={TOKEN_VARIABLE: TOKEN}) as service:
        assert service.get("/health").status == 200
        assert {service.get(path).status for path in ("/", "/metrics", "/model/file")} == {401}
        for invalid in ("", "Bearer", f"Bearer {TOKEN}x", "Basic ?", TOKEN):
            assert service.post(ROW, headers=JSON_HEADERS | {"Authorization": invalid})[0] == 401
        proxy_headers = {"Authorization": f"Bearer {TOKEN}", "Host": "models.example"}
        assert service.post(ROW, headers=JSON_HEADERS | proxy_headers)[1]["seq"] == 1
        password = base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
        assert service.get("/", {"Authorization": f"Basic {password}"}).status == 200
        assert service.command.stop() == 0
        assert TOKEN not in service.command.log
    assert TOKEN.encode() not in (tmp_path / "state").read_bytes()


def override_limits(**values):
    vars(limits).update(values)


def test_oversized_request_is_rejected(tmp_path):
    hook = functools.partial(override_limits, MAX_BODY_BYTES=100_000)
    with start_service(tmp_path / "state", setup_hook=hook) as service:
        assert service.post(b"[" + b"{}," * 10_000 + b"{}]")[0] == 413
        headers = JSON_HEADERS | {"Content-Length": 10**9}
        assert service.request("POST", "/rows", None, headers).status == 413
        assert service.request("POST", "/rows", iter([b" " * 100_001]), JSON_HEADERS).status == 413


def mock_body_timeout(trigger_path):
    """Limit the buffered bytes, and time out reads exactly while `trigger_path` exists."""
    cancel_timed_out_reads, limits.MAX_QUEUED_BYTES = RowsRoute.cancel_timed_out_reads, 12_000

    def cancel_if_triggered(route):
        limits.BODY_TIMEOUT_SECONDS = 0 if trigger_path.exists() else 3600
        cancel_timed_out_reads(route)

    RowsRoute.cancel_timed_out_reads = cancel_if_triggered


def test_incomplete_body_counts_toward_buffer_limit_until_timeout(tmp_path):
    trigger_path, body = tmp_path / "timeout", b"[]" + b" " * 4000
    hook = functools.partial(mock_body_timeout, trigger_path)
    with start_service(tmp_path / "state", setup_hook=hook) as service:
        with service.connect() as stalled:
            stalled.request("POST", "/rows", b" " * 9000, JSON_HEADERS | {"Content-Length": 9002})
            wait_until(lambda: service.post(body)[0] == 503)
            trigger_path.touch()
            assert stalled.getresponse().status == 408
        trigger_path.unlink()
        assert service.post(body)[0] == 200


def test_connection_limit_returns_503(tmp_path):
    hook = functools.partial(override_limits, MAX_CONNECTIONS=3)
    with start_service(tmp_path / "state", setup_hook=hook) as service:
        assert service.get("/health").status == 200
        with contextlib.ExitStack() as stack:
            for _ in range(3):
                stack.enter_context(service.connect()).connect()
            wait_until(lambda: service.get("/health").status == 503)
        wait_until(lambda: service.get("/health").status == 200)


def block_processing(directory):
    """Make each batch create the file "blocked", and wait for the file "released"."""
    process_events, limits.MAX_QUEUED_EVENTS = Run.process_events, 10

    def process_when_released(run, events, *args):
        if events:
            (directory / "blocked").touch()
            wait_until((directory / "released").exists)
        return process_events(run, events, *args)

    Run.process_events = process_when_released


@pytest.fixture
def blocked_request(tmp_path):
    """A service that is processing a request of 8 events, and the future of its response."""
    hook = functools.partial(block_processing, tmp_path)
    with (
        concurrent.futures.ThreadPoolExecutor() as pool,
        start_service(tmp_path / "state", setup_hook=hook) as service,
    ):
        future = pool.submit(service.post, [ROW] * 8)
        wait_until((tmp_path / "blocked").exists)
        yield service, future


def test_overload_returns_503_while_processor_is_busy(tmp_path, blocked_request):
    service, future = blocked_request
    response = service.request("POST", "/rows", json.dumps([ROW] * 8), JSON_HEADERS)
    assert (response.status, response.getheader("Retry-After")) == (503, "1")
    assert service.get("/health").status == 200
    assert not future.done()
    (tmp_path / "released").touch()
    assert future.result()[0] == 200
    assert read_run_summary(tmp_path / "state")["seq"] == 8


@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGINT"])
def test_shutdown_completes_in_flight_request(tmp_path, blocked_request, signal_name):
    service, future = blocked_request

    def is_listener_closed():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", service.port)) != 0

    os.kill(service.command.process.pid, signal.Signals[signal_name])
    wait_until(is_listener_closed)
    (tmp_path / "released").touch()
    assert future.result()[0] == 200
    assert service.command.wait() == 0
    assert f"Stopped ({signal_name}): seq 8," in service.command.log


def inject_sync_failure():
    def raise_sync_error(run):
        if run.processor.counts.seq:
            raise OSError("fsync failed")

    Run.sync = raise_sync_error


def test_response_is_not_sent_before_sync(tmp_path):
    with start_service(tmp_path / "state", setup_hook=inject_sync_failure) as service:
        assert service.post(ROW)[0] == 503
        assert service.command.wait() == 1
        assert "fsync failed" in service.command.log
