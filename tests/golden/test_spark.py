"""`learn_by_key` on batch and streaming frames, and on the checkpoints of earlier formats."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import pytest
from river import compose, naive_bayes

import streamart
from tests.golden import drivers, streams
from tests.golden.write_fixtures import FIXTURES, SPARK_ROWS, SPARK_SPLIT_INDEX, STORAGE_FIXTURES

pytest.importorskip("pyspark")

from streamart.spark import load_model
from tests.golden import spark_queries

ROW_COUNT = 900

pytestmark = [
    pytest.mark.spark,
    pytest.mark.skipif(
        not shutil.which("java"),
        reason="Spark needs Java 17 or later, and there is none on the PATH",
    ),
]


def check_results(results, records):
    rows = [streams.Row(record, record.get("y")) for record in records]
    drivers.check_accuracy([result["prediction"] for result in results], rows)


def run_batch(create_model, *, delayed, ids):
    records = spark_queries.build_records(ROW_COUNT, delayed=delayed, ids=ids)
    with tempfile.TemporaryDirectory() as directory:
        results = spark_queries.run_batch_query(Path(directory), records, create_model(), ids)
    check_results(results, records)
    return {"results": results}


def create_delayed_model():
    return streamart.LateLabels(streamart.FuzzyARTMAP(), wait=25)


def create_river_model():
    return compose.Select("load", "code") | naive_bayes.GaussianNB()


def load_key(directory, key):
    return load_model(spark_queries.get_session(), f"{directory}/checkpoint", key)


def run_stream(archive_path):
    """Run two micro-batches, or resume the checkpoint in `archive_path` with the second one."""
    records, outputs = spark_queries.build_records(SPARK_ROWS, delayed=True, ids=True), {}
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        if archive_path:
            shutil.unpack_archive(archive_path, directory)
            spark_queries.write_records(directory, records[:SPARK_SPLIT_INDEX])  # already read
            placeholder = spark_queries.DIRECTORY_PLACEHOLDER
            spark_queries.relocate_checkpoint(directory, placeholder, directory)
            saved = load_key(directory, "fan")
            assert min(saved.n_waiting, saved.n_held) > 0
        else:
            outputs["first"] = spark_queries.run_micro_batch(directory, records[:SPARK_SPLIT_INDEX])
        outputs["second"] = spark_queries.run_micro_batch(directory, records[SPARK_SPLIT_INDEX:])
        wrapper = load_key(directory, "fan")
    check_results(outputs["second"], records[SPARK_SPLIT_INDEX:])
    assert wrapper.n_assumed > 0
    assert any(result["error"] for result in outputs["second"])
    probabilities = [wrapper.model.predict_proba_one(r.x) for r in streams.generate_mixed_rows(20)]
    return outputs | {"model": (drivers.get_counts(wrapper), probabilities)}


def resume_saved_model(version):
    with tempfile.TemporaryDirectory() as directory:
        shutil.unpack_archive(STORAGE_FIXTURES / version / "spark.zip", directory)
        model = load_key(directory, "fan")
    assert model.n_learned > 0
    rows = [row._replace(y=f"fan {row.y}") for row in streams.generate_storage_rows(400)]
    return drivers.learn_rows(model, rows)


CASES = {
    "spark/batch/immediate": partial(run_batch, streamart.StreamARTMAP, delayed=False, ids=False),
    "spark/batch/values": partial(run_batch, create_delayed_model, delayed=True, ids=False),
    "spark/batch/ids": partial(run_batch, streamart.StreamARTMAP, delayed=True, ids=True),
    "spark/batch/river-ids": partial(run_batch, create_river_model, delayed=True, ids=True),
    "spark/stream/ids": partial(run_stream, None),
    "spark/checkpoint/v2-pending": partial(run_stream, FIXTURES / "spark-pending.zip"),
    "spark/checkpoint/v1": partial(resume_saved_model, "v1"),
    "spark/checkpoint/v2": partial(resume_saved_model, "v2"),
}


@pytest.mark.parametrize("name", CASES)
def test_spark_results_are_unchanged(check_case, name):
    check_case(name, CASES[name])
