"""Compare the throughput of `learn_by_key` with a Python loop, and with river's forest in Spark.

Needs Linux. Parquet files are streamed to a Parquet sink, one file per micro-batch. The first
micro-batch creates the models, and is not timed. The idle model predicts the last label, so it
measures Spark's own overhead.
"""

import argparse
import collections
import concurrent.futures
import multiprocessing
import os
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from pyspark.sql import SparkSession
from river import dummy, forest

import streamart
from benchmarks.comparison import print_table
from streamart.spark import learn_by_key
from streamart.storage import dumps

FEATURES = [f"x{i}" for i in range(10)]
TARGETS = "Targets, over the forest: 5x at 10 keys, 4x at 1,000 and 2x at 10,000"
MODELS = {
    "StreamARTMAP": streamart.StreamARTMAP(),
    "ARFClassifier": forest.ARFClassifier(seed=0),
    "idle": dummy.NoChangeClassifier(),
}


def generate_batches(n_keys, n_rows, n_batches):
    """Yield frames of interleaved keys. Each key has three overlapping classes of its own."""
    rng = np.random.default_rng(0)
    centers = rng.random((n_keys, 3, len(FEATURES)))
    for batch in range(n_batches):
        order = np.arange(n_rows) + batch * n_rows
        key, y = order % n_keys, rng.integers(3, size=n_rows)
        points = centers[key, y] + rng.normal(0, 0.3, (n_rows, len(FEATURES)))
        yield pd.DataFrame(points, columns=FEATURES).assign(key=key, n=order, y=y)


def measure_spark(spark, model, batches):
    """Return the rows per second after the first micro-batch, and the state bytes per key."""
    with tempfile.TemporaryDirectory() as directory:
        (source := Path(directory, "in")).mkdir()
        for i, batch in enumerate(batches):
            batch.to_parquet(source / f"{i}.parquet", row_group_size=len(batch) // 4)
            os.utime(source / f"{i}.parquet", (1e9 + i, 1e9 + i))  # Spark reads the oldest first.
        reader = spark.readStream.schema(spark.read.parquet(str(source)).schema)
        rows = reader.option("maxFilesPerTrigger", 1).parquet(str(source))
        query = (
            learn_by_key(rows, model, key="key", order="n", target="y")
            .writeStream.option("checkpointLocation", f"{directory}/checkpoint")
            .trigger(availableNow=True)
            .start(f"{directory}/out", "parquet")
        )
        query.awaitTermination()
    _, *timed = query.recentProgress
    seconds = sum(batch.durationMs["triggerExecution"] for batch in timed) / 1000
    state = timed[-1].stateOperators[0]
    n_bytes = state.customMetrics["stateOnCurrentVersionSizeBytes"] / state.numRowsTotal
    return sum(batch.numInputRows for batch in timed) / seconds, n_bytes


def measure_loop(batches):
    """Return the rows per second with the models in a dict, without any I/O."""
    models = collections.defaultdict(MODELS["StreamARTMAP"].clone)
    durations = []
    for batch in batches:
        rows = zip(
            batch["key"].tolist(), batch[FEATURES].values.tolist(), batch["y"].tolist(), strict=True
        )
        start = time.perf_counter()
        for key, values, y in rows:
            x, model = dict(zip(FEATURES, values, strict=True)), models[key]
            model.predict_proba_one(x)
            model.learn_one(x, y)
        durations.append(time.perf_counter() - start)
    return sum(map(len, batches[1:])) / sum(durations[1:])


def measure_rates(n_cores, args):
    """Return the table rows for `n_cores`. Needs a new process: the JVM inherits its affinity."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:n_cores])
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    spark = (
        SparkSession.builder.master(f"local[{n_cores}]")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.driver.memory", "8g")
        .config("spark.driver.extraJavaOptions", "-XX:+UseParallelGC -XX:+UseTransparentHugePages")
        .config("spark.sql.shuffle.partitions", n_cores)
        .getOrCreate()
    )
    spark.sparkContext.setLogLevel("ERROR")
    for model in (MODELS["StreamARTMAP"], MODELS["idle"]):  # Warm up the JVM's JIT compiler.
        measure_spark(spark, model, generate_batches(100, 200_000, 8))
    table = []
    for n_keys in args.keys:
        batches = list(generate_batches(n_keys, args.rows, 1 + args.batches))
        results = (measure_spark(spark, model, batches) for model in MODELS.values())
        (rate, n_bytes), (forest_rate, _), (idle_rate, _) = results
        rates = rate, measure_loop(batches), idle_rate, forest_rate
        cells = [f"{value:,.0f}" for value in (n_cores, n_keys, args.rows // n_keys, *rates)]
        table.append([*cells, f"{rate / forest_rate:.1f}×", f"{n_bytes / 1e3:,.0f} kB"])
    spark.stop()
    return table


def report_state_sizes():
    row_counts, sizes = (50, 500, 5000, 100_000), []
    for n_rows in row_counts:
        (batch,) = generate_batches(1, n_rows, 1)
        model = MODELS["StreamARTMAP"].clone()
        model.learn_many(batch[FEATURES], batch["y"])
        sizes.append(f"{len(dumps(model)) / 1e3:,.0f} kB")
    print_table(["Rows learned", *(f"{n:,}" for n in row_counts)], [["State", *sizes]])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, nargs="+", default=[10, 1000, 10_000])
    parser.add_argument("--cores", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rows", type=int, default=200_000, help="rows per micro-batch")
    parser.add_argument("--batches", type=int, default=3, help="timed micro-batches")
    args = parser.parse_args()
    report_state_sizes()
    table, spawn = [], multiprocessing.get_context("spawn")
    for n_cores in args.cores:
        with concurrent.futures.ProcessPoolExecutor(1, spawn) as executor:
            table += executor.submit(measure_rates, n_cores, args).result()
    header = ["Cores", "Keys", "Rows a key in a micro-batch", "`StreamARTMAP` in Spark"]
    header += ["In a plain loop", "The idle model", "The forest", "Over the forest", "State a key"]
    print_table(header, table)
    print(TARGETS)


if __name__ == "__main__":
    main()
