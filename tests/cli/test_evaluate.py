import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from click.testing import CliRunner
from river import datasets, forest, metrics
from river.evaluate import progressive_val_score

import streamart
from streamart.cli import _print_compile_notice, cli
from streamart.jit import State, compile_and_bind, scalar

PHISHING = str(datasets.Phishing().path)
COMMAND = [sys.executable, "-m", "streamart.cli", "evaluate"]


def parse_records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_default_source_compares_demo_models_and_baselines(run_evaluate):
    result = run_evaluate("--rows", "300")
    assert result.exit_code == 0
    assert "ImageSegments: 300 labeled rows" in result.stdout
    for name in ("StreamARTMAP", "forest.ARFClassifier", "Last label", "Majority class"):
        assert name in result.stdout


@pytest.mark.parametrize("delay", [0, 97])
def test_accuracy_equals_river_progressive_validation(run_evaluate, delay):
    specs = ["StreamARTMAP", "forest.ARFClassifier(n_models=2)"]
    options = ["--target", "IS_PHISHING", "--delay", str(delay), "--seed", "3", "--json"]
    options += ["--warm-up", "0", *(f"--model={spec}" for spec in specs)]
    records = parse_records(run_evaluate(PHISHING, *options))
    assert [record["model"] for record in records] == [*specs, "Last label", "Majority class"]
    rows = [(dict(sorted(x.items())), int(y)) for x, y in datasets.Phishing()]
    models = [streamart.StreamARTMAP(), forest.ARFClassifier(n_models=2, seed=3)]
    for record, model in zip(records, models, strict=False):
        model = streamart.LateLabels(model) if delay else model
        accuracy = progressive_val_score(rows, model, metrics.Accuracy(), delay=delay or None)
        assert record["rows"] == 1250
        assert record["accuracy"] == accuracy.cm.total_true_positives / 1250


@pytest.mark.parametrize(
    "source", ["late_class", "Phishing", "datasets.Bananas", "synth.SEA(noise=0.1)"]
)
def test_seed_determines_results_of_scenarios_and_river_datasets(run_evaluate, source):
    def compute_log_loss(seed):
        options = ["--rows", "400", "--label-fraction", "0.5", "--seed", seed, "--json"]
        record = parse_records(run_evaluate(source, *options))[0]
        assert record["rows"] == 400
        return record["log_loss"]

    assert compute_log_loss("1") == compute_log_loss("1") != compute_log_loss("2")


def test_drop_excludes_a_column_and_drift_at_measures_recovery(run_evaluate):
    labels = [pow(3, i, 1009) % 2 for i in range(600)]
    lines = (f"{y},{i % 7},{y if i < 300 else 1 - y}\n" for i, y in enumerate(labels))
    Path("data.csv").write_text("leak,other,y\n" + "".join(lines))
    with_leak = parse_records(run_evaluate("data.csv", "-t", "y", "--drift-at", "300", "--json"))[0]
    without_leak = parse_records(run_evaluate("data.csv", "-t", "y", "--drop", "leak", "--json"))[0]
    assert with_leak["accuracy"] > 0.75 > without_leak["accuracy"]
    [drift] = with_leak["drifts"]
    assert drift["row"] == 300
    assert drift["drop"] > 0
    assert drift["rows_to_recover"] > 0


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["missing.csv", "-t", "y"], "no file, scenario or river dataset named missing.csv"),
        (["../no/such.csv"], "no file, scenario"),
        (["abrubt"], "Did you mean abrupt?"),
        (["."], "is a directory"),
        (["TrumpApproval"], "is for regression"),
        (["synth.SEA(variant=9)"], "Unknown variant"),
        (["abrupt", "-t", "y"], "--target and --nominal are for files"),
        (["Phishing", "--drop", "htps"], "no feature 'htps'"),
        ([PHISHING], "name the labels with --target. Columns found: 'empty_server"),
        ([PHISHING, "-t", "y"], "no column 'y'"),
        ([PHISHING, "-t", "https", "--encoding", "klingon"], "no such text encoding"),
        (["abrupt", "-m", "Nothing"], "no model Nothing"),
        (["abrupt", "-m", "FuzzyARTMAP.as_published"], "FuzzyARTMAP.as_published failed"),
        (["abrupt", "--delay", "-1"], "--delay"),
        (["abrupt", "--label-fraction", "nan"], "fraction"),
        (["abrupt", "--report", "data.csv"], "must end in .html"),
        (["abrupt", "--delay", "48h"], "--delay as a duration needs --time"),
        (["abrupt", "--delay", "soon"], "neither a number of rows"),
        (["abrupt", "--label-time", "t"], "--label-time needs --time"),
        (["abrupt", "--otherwise", "0"], "--otherwise needs --wait"),
        (["abrupt", "--rows", "50", "--positive", "7"], "not among the labels"),
        (["abrupt", "--rank-by", "unknown"], "choose one of accuracy"),
        (["abrupt", "--predictions", "out.xlsx"], "must end in .csv or .parquet"),
        (["abrupt", "--predictions", "a.csv", "--table", "./a.csv"], "also given to"),
        (["abrupt", "circle", "--save", "model"], "one source and one seed"),
        (["abrupt", "-m", "forest.ARFClassifier", "--save", "model"], "requires a streamart model"),
        (["abrupt", "--report", "no/report.html"], "not a writable directory"),
    ],
)
def test_invalid_argument_prints_one_error_and_exits_with_status_2(run_evaluate, args, message):
    result = run_evaluate(*args)
    assert (result.exit_code, result.stdout) == (2, "")
    assert len(re.findall("^Error: ", result.stderr, re.MULTILINE)) == 1
    assert message in result.stderr


def test_parse_error_beyond_the_row_limit_is_not_raised(run_evaluate):
    Path("data.csv").write_text("v,y\n" + "1,a\n2,b\n" * 5000 + "3,a,b\n")
    result = run_evaluate("data.csv", "-t", "y")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "data.csv, line 10,002: 3 cells" in result.stderr
    assert run_evaluate("data.csv", "-t", "y", "--rows", "100").exit_code == 0


def test_failed_download_is_reported_on_stderr_only(run_evaluate, monkeypatch):
    def fail_download(self, verbose):
        print("Downloading")
        raise OSError("no network")

    monkeypatch.setattr(datasets.Elec2, "is_downloaded", False)
    monkeypatch.setattr(datasets.Elec2, "download", fail_download)
    result = run_evaluate("elec2", "--json")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "could not download elec2: no network" in result.stderr


def test_failed_model_does_not_affect_other_results(run_evaluate):
    models = ["-m", "FuzzyARTMAP.as_published", "-m", "FuzzyARTMAP"]
    result = run_evaluate("abrupt", "--rows", "300", *models, "--json", "--report", "report.html")
    failed, finished, *_ = parse_records(result)
    assert (result.exit_code, failed["accuracy"], finished["rows"]) == (1, None, 300)
    assert failed["error"] in result.stderr
    assert "FuzzyARTMAP.as_published failed" in Path("report.html").read_text("utf-8")


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_terminal_shows_progress_and_sigint_prints_partial_results():
    reader_fd, terminal_fd = os.openpty()
    args = ["circle", "--rows", "900000000", "-m", "FuzzyARTMAP", "-m", "ALSLMAP", "--json"]
    env = os.environ | {"TERM": "xterm"}
    process = subprocess.Popen(COMMAND + args, stdout=subprocess.PIPE, stderr=terminal_fd, env=env)
    with process:
        os.close(terminal_fd)
        try:
            output = b""
            while not re.search(rb"\d,\d{3} rows", output):
                output += os.read(reader_fd, 4096)
            process.send_signal(signal.SIGINT)
            records = [json.loads(line) for line in process.stdout]
        except BaseException:
            process.kill()
            raise
    os.close(reader_fd)
    assert process.returncode == 130
    assert len(records) == 4
    assert all(r["interrupted"] and r["rows"] == records[0]["rows"] > 0 for r in records)


def test_evaluate_runs_without_optional_or_slow_imports(tmp_path):
    """A None in `sys.modules` makes an import fail, as if the package were not installed."""

    def run_without_packages(packages, *args):
        code = f"import sys; sys.modules.update(dict.fromkeys({packages})); import streamart.cli"
        command = [sys.executable, "-c", f"{code}; streamart.cli.main()", "evaluate", *args]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    optional_packages = ["pandas", "polars", "pyarrow", "sklearn", "dask", "pyspark"]
    slow_modules = ["river.datasets", "matplotlib", "openpyxl", "joblib"]
    output = run_without_packages(optional_packages + slow_modules, PHISHING, "-t", "is_phishing")
    assert "1,250 labeled rows" in output
    run_without_packages(optional_packages, "--rows", "200", "--report", "report.html")
    assert "<svg" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
def test_compile_notice_is_printed_once_and_only_when_compiling(monkeypatch):
    from streamart.cli import evaluate

    def capture_stderr(action):
        monkeypatch.setattr(evaluate.command, "callback", lambda **_: action())
        return CliRunner().invoke(cli, ["evaluate"]).stderr

    _print_compile_notice.cache_clear()  # It prints once per process.

    class Counter(State):  # A local class is never in the disk cache.
        count = scalar(1)

    def compile_both():
        return [compile_and_bind(function, Counter()) for function in functions]

    functions = [lambda counter: counter.count, lambda counter: -counter.count]
    assert capture_stderr(compile_both).count("Compiling") == 1
    _print_compile_notice.cache_clear()
    assert capture_stderr(compile_both) == ""
