"""The Spark session and queries of the cases and of the checkpoint fixture."""

import functools
import json
import os
import sys

from pyspark.sql import SparkSession

import streamart
from streamart.spark import learn_by_key
from tests.golden import commands

SCHEMA = (
    "device string, position long, id string, at timestamp, counter long, inlet double, "
    "outlet double, heat double, load double, mode string, site string, code int, note string, "
    "sensor struct<phase: double, axes: array<double>>, tag1 int, y string"
)
DIRECTORY_PLACEHOLDER = "/streamart-fixture"
"""Replaces the input directory in the source log of an archived checkpoint."""


@functools.cache
def get_session():
    """Return the session of this process. Its JVM exits with the process."""
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    return (
        SparkSession.builder.master("local[1]")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.driver.extraJavaOptions", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        .config("spark.sql.shuffle.partitions", 1)
        .config("spark.sql.session.timeZone", "UTC")
        .config("spark.sql.execution.arrow.maxRecordsPerBatch", 100)
        .getOrCreate()
    )


def build_records(row_count, **options):
    records = commands.build_records(row_count, keys=True, **options)
    return [record | {"position": position} for position, record in enumerate(records)]


def write_records(directory, records):
    """Add an input file, with `records` in reverse order."""
    path = directory / "input" / f"{records[0]['position']}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in reversed(records)))


def collect_results(results):
    """Return the rows in input order, with a flag instead of each error message."""
    rows = results.orderBy("position").collect()
    return [row.asDict() | {"error": row.error is not None} for row in rows]


def build_query(rows, model, ids):
    features = [name for name in rows.columns if name not in ("device", "position", "id", "y")]
    options = {"id": "id" if ids else None, "features": features}
    return learn_by_key(rows, model, key="device", order="position", target="y", **options)


def run_batch_query(directory, records, model, ids):
    write_records(directory, records)
    rows = get_session().read.schema(SCHEMA).json(f"{directory}/input")
    return collect_results(build_query(rows, model, ids))


def run_micro_batch(directory, records):
    """Start or resume the streaming query in `directory`, and return its results for `records`."""
    write_records(directory, records)
    rows, results = get_session().readStream.schema(SCHEMA).json(f"{directory}/input"), []
    model = streamart.LateLabels(streamart.StreamARTMAP(), wait="2d", otherwise="ok", time="at")
    writer = build_query(rows, model, ids=True).writeStream.trigger(availableNow=True)
    writer = writer.foreachBatch(lambda batch, _: results.extend(collect_results(batch.cache())))
    writer.option("checkpointLocation", f"{directory}/checkpoint").start().awaitTermination()
    return results


def relocate_checkpoint(directory, old_path, new_path):
    """Rewrite the absolute paths by which Spark identifies the input files that it has read."""
    for path in (directory / "checkpoint" / "sources").glob("*/*"):
        if path.suffix == ".crc":
            path.unlink()
        else:
            path.write_text(path.read_text().replace(str(old_path), str(new_path)))
