"""Restarts, crashes, pickled models and key timeouts of a streaming query."""

import os
import signal
import subprocess
import sys

import pytest
from river import tree

import streamart
from tests.contract.streams import get_learned_state
from tests.runtime.forked_cli import wait_until
from tests.spark.device_data import (
    DEVICES,
    collect_predictions,
    compute_expected_predictions,
    generate_device_rows,
    run_local_models,
    write_micro_batch,
)

pytest.importorskip("pyspark")

from pyspark.errors import StreamingQueryException

from streamart.spark import load_model, state_codec
from tests.spark.session import (
    build_parquet_writer,
    build_prediction_stream,
    process_available_input,
)

pytestmark = pytest.mark.spark

TIMEOUT_SECONDS = 300  # It only guards against a hang.


def run_query(spark, directory, model=None):
    """Process the new input files, and return all predictions since the first run."""
    predictions = build_prediction_stream(spark, directory, model)
    process_available_input(build_parquet_writer(predictions, directory))
    return collect_predictions(spark.read.parquet(f"{directory}/out"))


def test_predictions_equal_local_models_across_a_restart(spark, tmp_path):
    rows = generate_device_rows(900)
    expected, references = run_local_models(streamart.StreamARTMAP(), rows)
    write_micro_batch(tmp_path, rows[:300])
    write_micro_batch(tmp_path, rows[300:600])
    assert run_query(spark, tmp_path) == expected[:600]
    write_micro_batch(tmp_path, rows[600:])
    assert run_query(spark, tmp_path) == expected

    for device in ("fan", None):
        loaded = load_model(spark, tmp_path / "checkpoint", device)
        assert get_learned_state(loaded) == get_learned_state(references[device])
    with pytest.raises(KeyError, match="no model for the key 'kettle'"):
        load_model(spark, tmp_path / "checkpoint", "kettle")


def test_predictions_equal_local_models_after_the_driver_is_killed(spark, tmp_path, request):
    rows, checkpoint = generate_device_rows(900), tmp_path / "checkpoint"
    for start in (0, 300, 600):
        write_micro_batch(tmp_path, rows[start : start + 300])
    uncommitted_state = checkpoint / "state/0/0/2.delta"  # partition 0 of the second micro-batch
    command = [sys.executable, "-m", "tests.spark.stalled_driver", tmp_path, "300"]
    with subprocess.Popen(command, cwd=request.config.rootpath, process_group=0) as driver:
        try:
            wait_until(
                lambda: uncommitted_state.exists() or driver.poll() is not None, TIMEOUT_SECONDS
            )
        finally:
            os.killpg(driver.pid, signal.SIGKILL)
    assert uncommitted_state.exists()
    assert not (checkpoint / "commits/1").exists()
    assert run_query(spark, tmp_path) == compute_expected_predictions(
        streamart.StreamARTMAP(), rows
    )


def test_river_model_is_pickled_and_unpickling_requires_opt_in(spark, tmp_path):
    rows = generate_device_rows(600)
    model = tree.HoeffdingTreeClassifier(grace_period=20, nominal_attributes=["colour"])
    expected, references = run_local_models(model, rows[:500])
    write_micro_batch(tmp_path, rows[:250])
    write_micro_batch(tmp_path, rows[250:500])
    assert run_query(spark, tmp_path, model) == expected

    with pytest.raises(ValueError, match="allow_pickle=True"):
        load_model(spark, tmp_path / "checkpoint", "fan")
    loaded = load_model(spark, tmp_path / "checkpoint", "fan", allow_pickle=True)
    assert loaded.summary == references["fan"].summary
    write_micro_batch(tmp_path, rows[500:])
    with pytest.raises(StreamingQueryException, match="holds pickled models"):
        run_query(spark, tmp_path)


def test_large_state_adds_padding_rows_that_are_filtered_from_the_output(spark, tmp_path):
    """Padding rows make Spark flush its buffered states. The last micro-batch has one real row."""
    rows = [row | {"device": "fan"} for row in generate_device_rows(301)]
    write_micro_batch(tmp_path, rows[:300])
    write_micro_batch(tmp_path, rows[300:])
    writer = build_parquet_writer(build_prediction_stream(spark, tmp_path), tmp_path)
    query = process_available_input(writer)
    operator = query._jsq.streamingQuery().lastExecution().executedPlan()
    while "WithState" not in operator.nodeName():
        operator = operator.children().head()
    state = state_codec.serialize_state(load_model(spark, tmp_path / "checkpoint", "fan"))
    assert operator.metrics().apply("numOutputRows").value() == len(state) // 16_000 > 1
    assert spark.read.parquet(f"{tmp_path}/out").count() == len(rows)


def test_idle_key_gets_a_new_model_after_its_timeout(spark, tmp_path):
    rows = generate_device_rows(120)
    write_micro_batch(tmp_path, rows[:60])
    predictions = build_prediction_stream(spark, tmp_path, timeout=0.2)
    query = build_parquet_writer(predictions, tmp_path).start()

    def have_all_keys_expired():
        n_expired = sum(batch.stateOperators[0].numRowsRemoved for batch in query.recentProgress)
        return n_expired == len(DEVICES)

    def is_second_file_processed():
        return sum(batch.numInputRows for batch in query.recentProgress if batch.batchId > 0) == 60

    try:
        wait_until(have_all_keys_expired, TIMEOUT_SECONDS)
        write_micro_batch(tmp_path, rows[60:])
        wait_until(is_second_file_processed, TIMEOUT_SECONDS)
    finally:
        query.stop()
    expected = compute_expected_predictions(streamart.StreamARTMAP(), rows[:60])
    expected += compute_expected_predictions(streamart.StreamARTMAP(), rows[60:])
    assert collect_predictions(spark.read.parquet(f"{tmp_path}/out")) == expected
