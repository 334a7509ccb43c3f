"""A small local Spark session, and the streaming query of the restart tests."""

import os
import sys

from pyspark.sql import SparkSession

import streamart
from streamart.spark import learn_by_key
from tests.spark.device_data import COLUMN_ROLES

SCHEMA = "device string, n long, a double, b double, c double, colour string, late double, y string"


def start_spark():
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    return (
        SparkSession.builder.master("local[1]")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.driver.extraJavaOptions", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        .config("spark.sql.shuffle.partitions", 2)
        .config("spark.sql.session.timeZone", "Europe/Berlin")
        .config("spark.sql.execution.arrow.maxRecordsPerBatch", 25)  # splits a key into chunks
        .getOrCreate()
    )


def build_prediction_stream(spark, directory, model=None, **options):
    rows = spark.readStream.schema(SCHEMA).option("maxFilesPerTrigger", 1).json(f"{directory}/in")
    model = streamart.StreamARTMAP() if model is None else model
    return learn_by_key(rows, model, **COLUMN_ROLES, **options)


def build_parquet_writer(predictions, directory):
    writer = predictions.writeStream.option("checkpointLocation", f"{directory}/checkpoint")
    return writer.outputMode("append").format("parquet").option("path", f"{directory}/out")


def process_available_input(writer):
    """Run the query of `writer` until it has processed all existing files, and return it."""
    query = writer.trigger(availableNow=True).start()
    query.awaitTermination()
    return query
