"""`streamart compile`, and the entry points that the other commands compile before they start."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numba
import psutil
import pytest
from click.testing import CliRunner

import streamart
from streamart.cli import cli, entry_points, precompile
from streamart.jit import cache

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")

COMPILE_FUZZY = ["-m", "streamart.cli", "compile", "-m", "FuzzyARTMAP", "--cpu", "generic"]
EVALUATE_FILE = ["evaluate", "rows.csv", "-t", "y", "-m", "FuzzyARTMAP"]
RUN = ["run", "--state", "model.state", "--target", "y", "--id", "id", "--key", "shop"]

# Runs a command, and writes the names of the entry points that it precompiles and that it loads.
TRACE_PROGRAM = """
import json, pathlib, sys
from streamart.jit import cache
from streamart.cli import cli, precompile

names = {"precompiled": [], "loaded": []}
load_machine_code, list_uncached = cache.load_machine_code, precompile.list_uncached_entry_points

def trace_load(cache_key):
    names["loaded"].append(cache_key.rpartition(".")[0])
    return load_machine_code(cache_key)

def trace_precompile(entry_points, targets):
    names["precompiled"] += [entry_point.name for entry_point in entry_points]
    return list_uncached(entry_points, targets)

cache.load_machine_code, precompile.list_uncached_entry_points = trace_load, trace_precompile
try:
    cli()
finally:
    pathlib.Path("trace.json").write_text(json.dumps(names))
"""


@pytest.fixture
def trace_command(tmp_path):
    lines = (f"{i % 7},{i % 3},{i % 2}\n" for i in range(200))
    (tmp_path / "rows.csv").write_text("a,b,y\n" + "".join(lines))

    def run_traced(*arguments, events=()):
        stdin = "".join(f"{json.dumps(event)}\n" for event in events)
        command = [sys.executable, "-c", TRACE_PROGRAM, *arguments]
        subprocess.run(command, cwd=tmp_path, input=stdin, text=True, check=True)
        names = json.loads((tmp_path / "trace.json").read_text())
        return set(names["precompiled"]), set(names["loaded"])

    return run_traced


@pytest.fixture
def start_python(tmp_path):
    """Return a function that starts Python with an empty cache directory of its own."""
    processes = []

    def start_process(*arguments):
        process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        processes.append(process)
        return process

    yield start_process
    for process in processes:
        with process:
            process.kill()


@pytest.mark.parametrize(
    "arguments",
    [
        EVALUATE_FILE,
        [*EVALUATE_FILE, "--delay", "5"],
        [*EVALUATE_FILE, "--delay", "5", "--save", "model.streamart"],
        [*EVALUATE_FILE, "--report", "report.html"],
        [*EVALUATE_FILE, "-m", "dummy.NoChangeClassifier"],
        ["evaluate", "Phishing", "-m", "preprocessing.StandardScaler | ALSLMAP"],
        ["evaluate", "Phishing", "-m", "AskForLabels(FuzzyARTMAP())"],
        ["evaluate", "Phishing", "-m", "dummy.NoChangeClassifier"],
        ["evaluate", "Phishing", "-m", "dummy.NoChangeClassifier", "--delay", "5"],
    ],
    ids=" ".join,
)
def test_evaluate_precompiles_exactly_what_it_calls(trace_command, arguments):
    precompiled, loaded = trace_command(*arguments)
    assert precompiled == loaded


def test_run_precompiles_all_it_calls_for_a_new_and_an_existing_state(trace_command):
    events = [{"id": 1, "shop": "a", "x": 1}, {"id": 1, "shop": "a", "y": "fraud"}]
    for options in (["--model", "FuzzyARTMAP"], []):
        precompiled, loaded = trace_command(*RUN, "--ask", "0.5", *options, events=events)
        expected = {"HyperboxLayer.run_steps", "FeatureDriftDetector.run_steps"}
        assert expected <= loaded <= precompiled
        assert "CompiledStreamARTMAP.run_steps" not in precompiled


def test_compile_covers_every_function_that_the_package_compiles():
    source = "".join(path.read_text() for path in Path(streamart.__file__).parent.rglob("*.py"))
    expected = set(re.findall(r"(?:\bcompile_and_bind\(|_kernel\(schema\.)(\w+)", source))
    models = [streamart.FuzzyARTMAP(), streamart.SVFuzzyClassifier()]
    actual = {entry.function.__name__ for entry in entry_points.list_all_entry_points(models)}
    assert actual == expected - {"function", "kernel"}  # These two are parameter names.


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
def test_interrupted_and_concurrent_compiles_leave_a_complete_cache(start_python, tmp_path):
    for signal_number, expected_status in [(signal.SIGINT, 130), (signal.SIGKILL, -9)]:
        process = start_python(*COMPILE_FUZZY, "--jobs", "2")
        next(line for line in process.stdout if line.startswith("Compiled 1 of"))
        workers = psutil.Process(process.pid).children()
        assert len(workers) == 2
        process.send_signal(signal_number)
        # The workers inherit the pipe, so EOF means that they have exited.
        assert "Traceback" not in process.communicate(timeout=120)[0]
        assert process.returncode == expected_status

    for process in [start_python(*COMPILE_FUZZY) for _ in range(2)]:
        output = process.communicate()[0]
        assert "is ready for the CPU target generic" in output
        assert int(re.search(r"Compiled 1 of (\d+)", output)[1]) < len(entry_points.SHARED) + 2

    cache_files = set((tmp_path / "cache").iterdir())
    run_process = start_python("-m", "streamart.cli", *RUN, "--model", "FuzzyARTMAP")
    assert run_process.communicate()[0].startswith("Ready")
    assert "Compil" not in start_python(*COMPILE_FUZZY).communicate()[0]
    assert set((tmp_path / "cache").iterdir()) == cache_files


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
def test_sigterm_during_the_first_compile_stops_a_run_with_status_0(start_python, tmp_path):
    process = start_python("-m", "streamart.cli", *RUN)
    assert process.stdout.readline().startswith("Compiling")
    process.terminate()
    assert "Stopped (SIGTERM)" in process.communicate(timeout=120)[0]
    assert process.returncode == 0
    assert not (tmp_path / "model.state").exists()


def test_a_failed_worker_is_an_error_only_for_compile(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("PYTHONHASHSEED", "invalid")  # Python then exits at startup.
    result = CliRunner().invoke(cli, ["compile", "-m", "FuzzyARTMAP", "--jobs", "1"])
    assert result.exit_code == 1
    assert "the worker process exited with status 1" in result.stderr

    precompile.precompile_entry_points(entry_points.MEMORY_USAGE)
    assert "Continuing with an incomplete cache: cannot compile Schema" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-m", "FuzzyArtmapp"], "there is no model FuzzyArtmapp"),
        (["-m", "forest.ARFClassifier"], "choose from StreamARTMAP"),
        (["--cpu", "pentium"], "'pentium' is not one of 'native'"),
    ],
)
def test_an_invalid_option_is_rejected(arguments, message):
    result = CliRunner().invoke(cli, ["compile", *arguments])
    assert result.exit_code == 2
    assert message in result.stderr


def test_compile_fails_if_no_directory_is_writable(monkeypatch):
    monkeypatch.setattr(cache, "_is_writable", lambda directory: False)
    result = CliRunner().invoke(cli, ["compile"])
    assert result.exit_code == 2
    assert "set NUMBA_CACHE_DIR" in result.stderr
