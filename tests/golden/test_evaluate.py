"""`streamart evaluate` and `drift.compare`."""

import csv
import datetime
import json
import shlex
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from river import metrics, naive_bayes

import streamart
from streamart import drift
from tests.golden import commands, streams
from tests.golden.harness import round_floats

ROW_COUNT = 1200
UNSTABLE_FIELDS = ("microseconds_per_row", "memory_bytes")
MODEL_OPTIONS = (
    "-m StreamARTMAP -m FuzzyARTMAP -m 'AskForLabels(StreamARTMAP(), budget=0.3)' "
    "-m \"compose.Select('load', 'inlet') | naive_bayes.GaussianNB\""
)


def filter_record(record):
    return round_floats({key: record[key] for key in record if key not in UNSTABLE_FIELDS})


def write_table(path):
    """Write the mixed stream as CSV or JSON Lines, with each label's arrival time in `reported`."""
    records = []
    for index, (x, y, _) in enumerate(streams.generate_mixed_rows(ROW_COUNT, seed=3)):
        delay = datetime.timedelta(hours=(30 if y == "ok" else 2) + index % 7)
        arrival = (datetime.datetime.fromisoformat(x["at"]) + delay).isoformat()
        records.append(x | {"reported": arrival if index % 13 else None, "y": y})
    if path.suffix == ".csv":
        pd.json_normalize(records).drop(columns="sensor.axes").to_csv(path, index=False)
    else:
        path.write_text("".join(json.dumps(record) + "\n" for record in records))


def run_evaluate(file_name, options):
    with tempfile.TemporaryDirectory() as directory:
        path, predictions_path = Path(directory, file_name), Path(directory, "predictions.csv")
        write_table(path)
        arguments = shlex.split(f"--target y --nominal code --json {MODEL_OPTIONS} {options}")
        output = commands.run_command(
            "evaluate", path, "--predictions", predictions_path, *arguments
        )
        predictions = predictions_path.read_bytes()
    records = [filter_record(json.loads(line)) for line in output.splitlines()]
    assert not any(record["error"] for record in records)
    assert records[0]["kappa_m"] > 0.2
    assert len(list(csv.DictReader(predictions.decode().splitlines()))) > 3 * ROW_COUNT
    return {"records": records, "predictions": predictions}


def describe_results(results):
    assert not any(result.error for result in results)
    assert results[0].scores.kappa > 0.2
    return {
        "records": [filter_record(result.record()) for result in results],
        "metrics": round_floats([result.metrics for result in results]),
        "confusion": [sorted(result.confusion.items(), key=repr) for result in results],
        "windows": [filter_record(row) for row in results.to_frame("windows").to_dict("records")],
        "drifts": [filter_record(row) for row in results.to_frame("drifts").to_dict("records")],
    }


def compare_scenarios():
    models = [streamart.StreamARTMAP(), streamart.ALSLMAP(), streamart.GaussianARTMAP()]
    scenarios = ["gradual", "recurring", "circle-flipped"]
    results = drift.compare(models, scenarios, seeds=range(2), n_samples=600)
    return describe_results(results) | {"ranking": results.ranking().to_csv()}


def compare_delayed_pairs():
    pairs = [(x, y) for x, y, _ in streams.generate_numeric_rows(ROW_COUNT)]
    stream = drift.SwapLabels(pairs, at=900, labels=[False, True])
    models = [streamart.StreamARTMAP(), naive_bayes.GaussianNB()]
    options = {"delay": 20, "label_fraction": 0.7, "metrics": metrics.MCC()}
    return describe_results(drift.compare(models, stream, **options))


def compare_timed_frame():
    records, labels, _ = zip(*streams.generate_mixed_rows(ROW_COUNT), strict=True)
    stream = pd.DataFrame(records).astype({"at": "datetime64[us]"}), pd.Series(labels)
    options = {"time": "at", "delay": "12h", "wait": "1d", "otherwise": "ok", "positive": "jam"}
    models = [streamart.StreamARTMAP(), streamart.SVFuzzyClassifier(200)]
    return describe_results(drift.compare(models, stream, **options))


CASES = {
    "evaluate/immediate": partial(run_evaluate, "rows.csv", "--drop reported --drift-at 720"),
    "evaluate/row-delay": partial(
        run_evaluate, "rows.jsonl", "--drop reported --delay 30 --label-fraction 0.8 --shuffle 10"
    ),
    "evaluate/label-time": partial(
        run_evaluate, "rows.csv", "--time at --label-time reported --wait 2d --otherwise ok"
    ),
    "compare/scenarios": compare_scenarios,
    "compare/row-delay": compare_delayed_pairs,
    "compare/time-delay": compare_timed_frame,
}


@pytest.mark.parametrize("name", CASES)
def test_evaluation_results_are_unchanged(check_case, name):
    check_case(name, CASES[name])
