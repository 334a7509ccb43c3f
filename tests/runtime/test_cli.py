"""End-to-end tests of `streamart run` and `streamart inspect`."""

import datetime
import json
import re
import resource
import select
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

import streamart
from streamart.cli import cli
from tests.contract.streams import train_model
from tests.runtime.forked_cli import run_to_completion
from tests.runtime.helpers import (
    STREAMART_COMMAND,
    TIMEOUT_SECONDS,
    build_cli_arguments,
    collect_responses,
    create_processor,
    generate_events,
    parse_json_lines,
    read_run_summary,
    send_event,
    snapshot_processor,
    snapshot_saved_state,
    start_run_process,
    to_json_lines,
)
from tests.storage.samples import MODEL_NAMES, generate_mixed_rows

CLI_WITH_SHORT_GRACE_PERIOD = """
from unittest import mock
from streamart import cli
with mock.patch("streamart.runtime.pipes.GRACE_PERIOD_SECONDS", 0.2):
    cli.main()
"""


@pytest.fixture
def state_path(tmp_path):
    return tmp_path / "a state?.db"  # It needs escaping in an SQLite URI.


def invoke_inspect(*arguments):
    return CliRunner().invoke(cli, ["inspect", *map(str, arguments)])


def test_each_event_gets_one_response_across_a_restart(state_path):
    events, reference = generate_events(300), create_processor()
    events.insert(100, b"x" * 3_000_000)
    first = run_to_completion(state_path, events[:200])
    second = run_to_completion(state_path, events[200:], "--report-every", 0)
    assert (first.returncode, second.returncode) == (0, 0)
    assert parse_json_lines(first.stdout + second.stdout) == collect_responses(reference, events)
    assert snapshot_saved_state(state_path) == snapshot_processor(reference)
    assert b"last stored seq 200," in second.stderr
    progress = rb"^seq \d+, accuracy [\d.]+%, L\(t\) [\d.]+, \d+ nodes, \d+ lines/s, .* 0 expired"
    assert re.search(progress, second.stderr, re.MULTILINE)
    file_names = {path.name for path in state_path.parent.iterdir()}
    assert file_names <= {state_path.name, f"{state_path.name}-lock"}


def test_input_file_needs_no_trailing_newline(state_path, tmp_path):
    input_path, output_path = tmp_path / "input", tmp_path / "output"
    input_path.write_bytes(b'{"a": 1, "y": "x"}\n{"a": 1}')
    command = [*STREAMART_COMMAND, *build_cli_arguments(state_path)]
    with input_path.open() as stdin, output_path.open("w") as stdout:
        subprocess.run(command, stdin=stdin, stdout=stdout, check=True)
    responses = parse_json_lines(output_path.read_text())
    assert [response["prediction"] for response in responses] == [None, "x"]


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGINT])
def test_responses_are_unbuffered_and_a_signal_stops_the_run_cleanly(state_path, stop_signal):
    with start_run_process(state_path) as process:
        assert send_event(process, {"id": "r1", "a": 1})["seq"] == 1
        response = send_event(process, {"id": "r1", "y": "x"})
        assert response == {"seq": 2, "id": "r1", "learned": True}
        process.stdin.write(b'{"truncated')
        process.send_signal(stop_signal)
        assert process.wait(TIMEOUT_SECONDS) == 0
        assert process.stderr.read().startswith(f"Stopped ({stop_signal.name}): seq 2,".encode())


def test_closed_stdout_stops_the_run_without_more_input(state_path):
    with start_run_process(state_path) as process:
        send_event(process, {"a": 1, "y": "x"})
        process.stdout.close()
        assert process.wait(TIMEOUT_SECONDS) == 0
        assert process.stderr.read().startswith(b"Stopped (the output was closed): seq 1,")


def test_closed_stderr_does_not_stop_the_run(state_path):
    with start_run_process(state_path, "--report-every", 0) as process:
        process.stderr.close()
        assert [send_event(process, {"a": 1})["seq"] for _ in range(3)] == [1, 2, 3]
        process.stdin.close()
        assert process.wait(TIMEOUT_SECONDS) == 0


@pytest.mark.parametrize(("stop_method", "exit_code"), [("terminate", 1), ("close", 0)])
def test_run_can_be_stopped_while_its_reader_is_stalled(state_path, stop_method, exit_code):
    command = [sys.executable, "-c", CLI_WITH_SHORT_GRACE_PERIOD]
    with start_run_process(state_path, command=command) as process:
        process.stdin.write(b"\n" * 4000)  # The responses exceed the capacity of a pipe.
        assert select.select([process.stdout], [], [], TIMEOUT_SECONDS)[0]
        if stop_method == "terminate":
            process.terminate()
        else:
            process.stdout.close()
        assert process.wait(TIMEOUT_SECONDS) == exit_code
        seq = int(re.search(rb"Start again with --resend-after (\d+)", process.stderr.read())[1])
        assert 0 < seq < 4000
        if stop_method == "terminate":
            assert len(parse_json_lines(process.stdout.read())) == seq
    restart = run_to_completion(state_path, [{"a": 1}], "--resend-after", seq)
    seqs = [response["seq"] for response in parse_json_lines(restart.stdout)]
    assert seqs == list(range(seq + 1, 4002))


def test_truncated_last_line_gets_no_seq(state_path):
    data = to_json_lines([{"a": n, "y": n} for n in range(3)])
    command = [*STREAMART_COMMAND, *build_cli_arguments(state_path)]
    result = subprocess.run(command, input=data[:-8], capture_output=True)
    assert b"in the middle of a line" in result.stderr
    assert len(parse_json_lines(result.stdout)) == read_run_summary(state_path)["seq"] == 2


def test_active_state_rejects_a_second_writer_but_allows_inspect(state_path, tmp_path):
    (tmp_path / "link").symlink_to(state_path)
    with start_run_process(state_path) as process:
        send_event(process, {"id": 1, "a": 1})
        second = run_to_completion(tmp_path / "link", [{"a": 1, "y": "x"}])
        assert (second.returncode, second.stdout) == (2, b"")
        assert b"in use by another" in second.stderr
        summary = json.loads(invoke_inspect(state_path, "--json").stdout)
        assert (summary["seq"], summary["waiting"]) == (1, 1)
        assert send_event(process, {"id": 1, "y": "x"})["seq"] == 2


def test_options_must_match_the_state(state_path):
    rows = [{"id": i, "a": i} for i in range(3)]
    first = run_to_completion(state_path, rows, "--model", "FuzzyARTMAP(vigilance=0.71)")
    assert first.returncode == 0
    for option, value, message in [
        ("--model", "StreamARTMAP", "which holds FuzzyARTMAP;"),
        ("--model", "FuzzyARTMAP", "which holds FuzzyARTMAP(vigilance=0.71);"),
        ("--target", "z", "which has 'y'"),
        ("--id", "key", "which has 'id'"),
        ("--key", "unit", "which has none"),
    ]:
        result = CliRunner().invoke(cli, build_cli_arguments(state_path, option, value))
        assert (result.exit_code, result.stdout) == (2, "")
        assert message in result.stderr
    compatible_options = "--model", "FuzzyARTMAP(vigilance=.710)", "--max-waiting", 1
    assert run_to_completion(state_path, [], *compatible_options).returncode == 0
    assert b"1 waiting, 3 expired" in run_to_completion(state_path, [{"id": 9, "a": 1}]).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "forest.ARFClassifier"], "needs a streamart model"),
        (["--id", "y"], "different fields"),
        (["--otherwise", "fine"], "--otherwise needs --wait"),
        (["--wait", "30d"], "needs --time"),
        (["--wait", "0"], "wait"),
        (["--start-from", "missing"], "No such file"),
        (["--state", "no/such/state"], "there is no directory no/such"),
    ],
)
def test_invalid_option_creates_no_state(state_path, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(cli, build_cli_arguments(state_path, *options))
    assert result.exit_code == 2
    assert message in result.stderr
    assert not list(tmp_path.iterdir())


def test_run_starts_from_a_saved_model(state_path, tmp_path):
    (x, y), *rows = generate_mixed_rows(100)
    model = train_model(streamart.FuzzyARTMAP(), rows)
    streamart.save(model, tmp_path / "model")
    for _ in range(2):  # In the second run, the existing state takes precedence.
        result = run_to_completion(state_path, [x | {"y": y}], "--start-from", tmp_path / "model")
        [response] = parse_json_lines(result.stdout)
        assert response["probabilities"] == model.predict_proba_one(x)
        model.learn_one(x, y)


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_500_000, 1_500_000))


def test_full_disk_stops_the_run_with_every_acknowledged_event_stored(state_path):
    events = generate_events(8000)
    failed = run_to_completion(state_path, events, setup_hook=limit_file_size)
    n_responses = len(failed.stdout.splitlines())
    assert failed.returncode == 1
    assert b"Every line that has a response is stored" in failed.stderr
    assert 0 < n_responses == read_run_summary(state_path)["seq"]
    restart = run_to_completion(state_path, events[n_responses:])
    expected = collect_responses(create_processor(), events)
    assert parse_json_lines(failed.stdout + restart.stdout) == expected


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_inspect_describes_a_saved_model(model_name, tmp_path):
    model = train_model(getattr(streamart, model_name)(), generate_mixed_rows(100))
    streamart.save(model, tmp_path / "model")
    output = invoke_inspect(tmp_path / "model").stdout
    summary = dict(re.split("  +", line) for line in output.splitlines())
    assert (summary["model"], summary["rows learned"]) == (model_name, "100")
    assert summary["classes"] == "3: 'class 1', 'class 0', 'class 2'"
    assert int(summary["nodes"]) >= 3


def test_inspect_reports_the_last_seq_and_the_metrics(state_path):
    run_to_completion(state_path, [{"a": 1, "y": "x"}] * 4 + [b"invalid"])
    output = invoke_inspect(state_path).stdout
    for expected in ("last stored seq  5", "accuracy         75.00%", "L(t)             0.250"):
        assert expected in output


def test_inspect_error_names_the_invalid_file(tmp_path):
    (tmp_path / "rows.csv").write_text("a,b\n")
    result = invoke_inspect(tmp_path / "rows.csv")
    assert result.exit_code == 2
    assert "rows.csv: not a saved streamart model" in result.stderr


def test_inspect_describes_wrappers_and_drift_detectors(tmp_path):
    wrapper = streamart.LateLabels(streamart.StreamARTMAP())
    for saved_object, expected in [
        (streamart.AskForLabels(wrapper), "2: 'AskForLabels', 'LateLabels'"),
        (streamart.drift.FeatureWatch(), "FeatureWatch"),
    ]:
        streamart.save(saved_object, tmp_path / "saved")
        assert expected in invoke_inspect(tmp_path / "saved").stdout


def test_run_learns_the_queued_labels_of_a_saved_wrapper(state_path, tmp_path):
    wrapper = streamart.LateLabels(streamart.StreamARTMAP(), wait=5)
    wrapper.predict_one({"a": 0})
    wrapper.answer_and_learn_one({"a": 1}, "queued")
    streamart.save(wrapper, tmp_path / "saved")
    rows = [{"id": i, "a": 2} for i in range(6)]
    run_to_completion(state_path, rows, "--start-from", tmp_path / "saved", "--wait", 5)
    assert streamart.load(state_path).classes == ["queued"]


@pytest.mark.parametrize("label_timeout", [datetime.timedelta(seconds=2.5), "2.5s", 2.5])
def test_run_inherits_the_settings_and_ids_of_a_saved_wrapper(state_path, tmp_path, label_timeout):
    model = streamart.FuzzyARTMAP()
    wrapper = streamart.LateLabels(model, label_timeout, "fine", "t", max_waiting=50)
    wrapper.predict_one({"t": 0}, id=7)
    streamart.save(streamart.AskForLabels(wrapper, budget=0.5), tmp_path / "saved")
    events = [{"id": 7, "y": "fault"}, *({"id": f"r{t}", "t": t} for t in range(1, 6))]
    result = run_to_completion(state_path, events, "--start-from", tmp_path / "saved")
    responses = parse_json_lines(result.stdout)
    assert (responses[0]["learned"], responses[1]["ask"]) == (True, True)
    summary = read_run_summary(state_path)
    assert (summary["assumed"], summary["max_waiting"], summary["ask"]) == (2, 50, 0.5)
    assert streamart.load(state_path, waiting=True).status("r5") == "waiting"

    run_to_completion(tmp_path / "next", [], "--start-from", state_path, "--wait", 9)
    summary = read_run_summary(tmp_path / "next")
    assert (summary["wait"], summary["otherwise"]) == ("9", "fine")
