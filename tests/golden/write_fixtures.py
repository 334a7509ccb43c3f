"""Wrote the files in `fixtures/v2`: `python -m tests.golden.write_fixtures`.

Each file holds the state after the first part of a stream, and its test applies the remainder. Only
a release that writes format 2 can run this script.
"""

import lzma
import shutil
import sqlite3
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import streamart
from streamart import AskForLabels, FuzzyARTMAP, LateLabels, StreamARTMAP, storage
from streamart.insight import FeatureWatch, LabelBudget
from tests.golden import commands, drivers, streams
from tests.golden.harness import TESTS_DIRECTORY

FIXTURES = TESTS_DIRECTORY / "golden" / "fixtures" / "v2"
STORAGE_FIXTURES = TESTS_DIRECTORY / "storage" / "fixtures"
RUN_ROWS = 750
RUN_CHECKPOINT_INDEX = 500
RUN_SPLIT_INDEX = 600
SPARK_ROWS = 600
SPARK_SPLIT_INDEX = 300


class SavedObject(NamedTuple):
    """An object that is saved after `apply_stream` has given it `split_index` stream items."""

    create_object: Callable
    apply_stream: Callable
    generate_stream: Callable
    split_index: int


def generate_events():
    return streams.delay_labels(streams.generate_mixed_rows(800, seed=5))


generate_rows = partial(streams.generate_mixed_rows, 1000, seed=6)
SAVED_OBJECTS = {
    "StreamARTMAP-text-calendar": SavedObject(
        lambda: StreamARTMAP(200, ["code"], {"fire": 3}), drivers.learn_rows, generate_rows, 550
    ),
    "LateLabels-StreamARTMAP-event-time": SavedObject(
        lambda: LateLabels(StreamARTMAP(100), wait="2d", otherwise="ok", time="at"),
        drivers.apply_events_by_id,
        generate_events,
        600,
    ),
    "LateLabels-FuzzyARTMAP-event-time": SavedObject(
        lambda: LateLabels(FuzzyARTMAP(max_nodes=50), wait="2d", time="at"),
        drivers.apply_events_by_id,
        generate_events,
        600,
    ),
    "LateLabels-GaussianARTMAP-values": SavedObject(
        lambda: LateLabels(streamart.GaussianARTMAP(max_nodes=30)),
        drivers.apply_events_by_value,
        generate_events,
        600,
    ),
    "AskForLabels-ALSLMAP": SavedObject(
        lambda: AskForLabels(streamart.ALSLMAP(), 0.2), drivers.query_rows, generate_rows, 550
    ),
    "AskForLabels-LateLabels": SavedObject(
        lambda: AskForLabels(LateLabels(streamart.HypersphereARTMAP()), 0.5),
        drivers.query_events,
        generate_events,
        600,
    ),
    "LabelBudget": SavedObject(
        lambda: LabelBudget(0.1, seed=7),
        drivers.query_budget,
        partial(streams.generate_numeric_rows, 1000),
        550,
    ),
    "FeatureWatch": SavedObject(
        lambda: FeatureWatch(["code"]),
        drivers.detect_drift,
        lambda: generate_rows() + streams.generate_mixed_rows(500),
        900,
    ),
}
RUN_OPTIONS = {
    "run-insight": "--model ExplicitImplicitARTMAP --id id --ask 0.2 --watch",
    "run-keys-insight": "--model FuzzyARTMAP(max_nodes=40) --id id --key device --ask 0.2 --watch "
    "--time at --wait 2d --otherwise ok",
}


def build_run_lines(name):
    keys = "--key" in RUN_OPTIONS[name]
    return commands.build_lines(RUN_ROWS, delayed=True, ids=True, keys=keys, seed=8)


def write_fixture(file_name, content):
    (FIXTURES / f"{file_name}.xz").write_bytes(lzma.compress(content))


def write_saved_object(name):
    create_object, apply_stream, generate_stream, split_index = SAVED_OBJECTS[name]
    apply_stream(instance := create_object(), generate_stream()[:split_index])
    write_fixture(f"{name}.streamart", storage.dumps(instance))


def write_run_state(name, directory):
    """Stop one run normally, then kill a second, whose lines are therefore only in the journal."""
    lines, options = build_run_lines(name), f"--target y --weight w {RUN_OPTIONS[name]}"
    state_path, copy_path = directory / f"{name}.state", directory / f"{name}.copy"
    commands.run_lines(state_path, options, lines[:RUN_CHECKPOINT_INDEX])
    command = [commands.EXECUTABLE, "run", "--state", state_path, *options.split()]
    model_versions = set()
    with (
        closing(sqlite3.connect(state_path)) as database,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process,
    ):
        for line in lines[RUN_CHECKPOINT_INDEX:RUN_SPLIT_INDEX]:
            process.stdin.write(line + b"\n")
            process.stdin.flush()
            assert process.stdout.readline()
            model_versions.add(tuple(database.execute("SELECT * FROM models")))
        process.kill()
        assert len(model_versions) == 1, "the second run saved a model"
        database.execute("VACUUM INTO ?", [str(copy_path)])
    write_fixture(f"{name}.state", copy_path.read_bytes())


def write_spark_checkpoint(directory):
    from tests.golden import spark_queries  # Requires the optional dependency PySpark.

    records = spark_queries.build_records(SPARK_ROWS, delayed=True, ids=True)
    spark_queries.run_micro_batch(directory, records[:SPARK_SPLIT_INDEX])
    spark_queries.relocate_checkpoint(directory, directory, spark_queries.DIRECTORY_PLACEHOLDER)
    shutil.make_archive(FIXTURES / "spark-pending", "zip", directory, "checkpoint")


def main():
    version = int.from_bytes(storage.dumps(FuzzyARTMAP())[12:16], "little")
    if version != 2:
        raise SystemExit(f"the fixtures must have format 2, but this release writes {version}")
    FIXTURES.mkdir(parents=True, exist_ok=True)
    for name in SAVED_OBJECTS:
        write_saved_object(name)
    with tempfile.TemporaryDirectory() as directory:
        for name in RUN_OPTIONS:
            write_run_state(name, Path(directory))
        write_spark_checkpoint(Path(directory))


if __name__ == "__main__":
    main()
