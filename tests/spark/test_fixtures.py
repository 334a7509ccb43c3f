"""State serialization. A failure on a file of an earlier release needs a migration."""

import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamart
from tests.contract.streams import compute_accuracy, get_learned_state
from tests.spark.device_data import (
    collect_predictions,
    extract_features,
    generate_device_rows,
    write_micro_batch,
)
from tests.storage.samples import generate_mixed_rows
from tests.storage.test_fixtures import TOLERANCE, parametrize_fixture_paths, read_expected_results

pytest.importorskip("pyspark")

from streamart.spark import load_model, seven_bit_codec, state_codec
from tests.spark.session import build_prediction_stream, process_available_input
from tests.spark.write_fixture import N_ROWS, PLACEHOLDER_DIRECTORY, rewrite_source_paths


@pytest.mark.spark
@parametrize_fixture_paths("*/spark.zip")
def test_checkpoint_gives_the_recorded_predictions_and_resumes(spark, path, tmp_path):
    recorded, checkpoint = read_expected_results(path), tmp_path / "checkpoint"
    rows = generate_device_rows(2 * N_ROWS)
    old_rows, new_rows = rows[:N_ROWS], rows[N_ROWS:]
    shutil.unpack_archive(path, tmp_path)
    rewrite_source_paths(checkpoint, PLACEHOLDER_DIRECTORY, tmp_path)
    models = {device: load_model(spark, checkpoint, device) for device, _ in recorded["answers"]}
    for device, expected in recorded["answers"]:
        probabilities = models[device].predict_proba_one(recorded["x"])
        assert probabilities == pytest.approx(expected, abs=TOLERANCE)
    n_labels = sum(row["y"] is not None for row in old_rows)
    assert sum(model.n_learned for model in models.values()) == n_labels

    write_micro_batch(tmp_path, old_rows)  # The checkpoint lists this file, so it is skipped.
    write_micro_batch(tmp_path, new_rows)
    writer = build_prediction_stream(spark, tmp_path).writeStream
    writer = writer.option("checkpointLocation", str(checkpoint))
    writer = writer.foreachBatch(lambda batch, _: batch.write.parquet(f"{tmp_path}/out"))
    process_available_input(writer)
    predictions, is_correct = collect_predictions(spark.read.parquet(f"{tmp_path}/out")), []
    for row, (device, n, y_pred, _) in zip(new_rows, predictions, strict=True):
        x = extract_features(row)
        assert (n, y_pred) == (row["n"], models[device].predict_one(x))
        models[device].learn_one(x, row["y"])
        if row["y"]:
            is_correct.append(y_pred == row["y"])
    loaded = load_model(spark, checkpoint, "fan")
    assert get_learned_state(loaded) == get_learned_state(models["fan"])
    assert sum(is_correct) > 0.8 * len(is_correct)


@given(st.binary(max_size=300))
def test_seven_bit_codec_round_trips_through_ascii(data):
    assert seven_bit_codec.pack(data).isascii()
    assert seven_bit_codec.unpack(seven_bit_codec.pack(data)) == data


def test_corrupt_state_is_rejected():
    data = state_codec.serialize_state(streamart.FuzzyARTMAP())
    for corrupt_data in (data[:-9], data[:-64], data[:999] + b"?" * 9 + data[1008:]):
        with pytest.raises(ValueError, match="damaged"):
            state_codec.deserialize_state(corrupt_data, allow_pickle=False)


@parametrize_fixture_paths("*/spark-pipeline.pickle")
def test_pickled_pipeline_loads_with_renamed_modules(path):
    expected = read_expected_results(path)
    pipeline = state_codec.deserialize_state(path.read_bytes(), allow_pickle=True)
    assert type(pipeline[1]) is streamart.StreamARTMAP
    assert pipeline[1].n_learned == expected["rows_learned"]
    probabilities = pipeline.predict_proba_one(expected["x"])
    assert probabilities == pytest.approx(expected["answer"], abs=TOLERANCE)
    copy = state_codec.deserialize_state(state_codec.serialize_state(pipeline), allow_pickle=True)
    assert compute_accuracy(copy, generate_mixed_rows(600, seed=1), last_n_rows=200) > 0.85


@parametrize_fixture_paths("v2/spark-retrained.pickle")
def test_pickled_wrappers_load_with_renamed_classes_and_attributes(path):
    expected = read_expected_results(path)
    wrapper = state_codec.deserialize_state(path.read_bytes(), allow_pickle=True)
    assert wrapper.predict_proba_one(expected["x"]) == pytest.approx(expected["probabilities"])
    for _ in range(400):
        wrapper.learn_one(expected["x"], "high")
    assert wrapper.model.n_fits > expected["n_fits"]
