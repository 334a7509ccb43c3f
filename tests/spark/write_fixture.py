"""Writes the checkpoint that every later release must open: `python -m tests.spark.write_fixture`.

It is stored with the other fixtures of the format version. Do not regenerate it after that version
is released.
"""

import json
import shutil
import tempfile
from pathlib import Path

from river import compose

import streamart
from streamart.migrations import FORMAT_VERSION
from streamart.spark import state_codec
from tests.contract.streams import train_model
from tests.spark.device_data import generate_device_rows, run_local_models, write_micro_batch
from tests.spark.session import build_prediction_stream, process_available_input, start_spark
from tests.storage.samples import generate_mixed_rows
from tests.storage.write_fixtures import FIXTURE_DIRECTORY

N_ROWS = 240
PLACEHOLDER_DIRECTORY = "/streamart-fixture"
"""Replaces the temporary directory in the checkpoint's log of input files."""


def rewrite_source_paths(checkpoint, old_directory, new_directory):
    """Edit the log in which Spark identifies the processed files by their absolute paths."""
    for path in (checkpoint / "sources").glob("*/*"):
        if path.suffix == ".crc":
            path.unlink()
        else:
            path.write_text(path.read_text().replace(str(old_directory), str(new_directory)))


def main():
    rows, spark = generate_device_rows(2 * N_ROWS)[:N_ROWS], start_spark()
    output_directory = FIXTURE_DIRECTORY / f"v{FORMAT_VERSION}"
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        write_micro_batch(directory, rows)
        writer = build_prediction_stream(spark, directory).writeStream.format("noop")
        process_available_input(writer.option("checkpointLocation", f"{directory}/checkpoint"))
        rewrite_source_paths(directory / "checkpoint", directory, PLACEHOLDER_DIRECTORY)
        shutil.make_archive(output_directory / "spark", "zip", directory, "checkpoint")
    x = {"a": 1.2, "b": 110.0, "c": 0.5, "colour": "green"}
    _, models = run_local_models(streamart.StreamARTMAP(), rows)
    probabilities = [[device, model.predict_proba_one(x)] for device, model in models.items()]
    expected = {"x": x, "answers": probabilities}
    (output_directory / "spark.json").write_text(json.dumps(expected) + "\n")

    pipeline = compose.Discard("late") | streamart.StreamARTMAP()
    train_model(pipeline, generate_mixed_rows(40))
    expected = {"x": x, "answer": pipeline.predict_proba_one(x), "rows_learned": 40}
    (output_directory / "spark-pipeline.pickle").write_bytes(state_codec.serialize_state(pipeline))
    (output_directory / "spark-pipeline.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
