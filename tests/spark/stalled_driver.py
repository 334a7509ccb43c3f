"""A driver that blocks in partition 1 of its second micro-batch, so that a test can kill it there.

Usage: `python -m tests.spark.stalled_driver DIRECTORY N`, where N is the first `n` of that batch.
"""

import sys

from tests.spark.session import build_parquet_writer, build_prediction_stream, start_spark

if __name__ == "__main__":
    directory, first_order = sys.argv[1:]
    sleep_ms = f"IF(spark_partition_id() = 1 AND n >= {first_order}, 600000L, 0L)"
    blocking_filter = f"reflect('java.lang.Thread', 'sleep', {sleep_ms}) != 'never'"
    predictions = build_prediction_stream(start_spark(), directory).where(blocking_filter)
    build_parquet_writer(predictions, directory).start().awaitTermination()
