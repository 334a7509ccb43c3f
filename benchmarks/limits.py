"""Measure StreamARTMAP's scan bandwidth, memory growth, latency and accuracy on a rare class."""

import argparse
import time
from pathlib import Path

import numba
import numpy as np

from benchmarks.baselines import create_forest
from benchmarks.comparison import print_table
from benchmarks.streams import DIRECTORY_HELP, load_streams
from streamart import StreamARTMAP, drift
from streamart.base import LEARN, PREDICT
from streamart.jit import compile_and_bind
from streamart.kernels.simd import broadcast_f32, load, reduce_sum
from streamart.streamartmap.compiled_model import CompiledStreamARTMAP
from streamart.streamartmap.prototypes.nearest import BLOCK_SIZE

N_REPEATS = 5000


def train_model(model: StreamARTMAP, n_rows: int, n_features: int, seed: int = 0) -> float:
    """Predict and learn rows of 10 overlapping classes, and return the elapsed seconds."""
    rng = np.random.default_rng(seed)
    y = rng.integers(10, size=n_rows)
    columns = {i: rng.normal(size=n_rows) + (y == i % 10) for i in range(n_features)}
    start = time.perf_counter()
    model.run_columns(columns, n_rows, PREDICT | LEARN, y)
    return time.perf_counter() - start


def scan_prototypes(model: CompiledStreamARTMAP) -> None:
    nodes = model.prototypes.long
    for _ in range(N_REPEATS):
        weights = nodes.relevance.weights
        nodes.nearest.find_neighbors(
            model.axes, weights, nodes.centers, nodes.last_used_step, nodes.n_nodes, 0
        )


@numba.njit
def sum_values(values: np.ndarray) -> float:
    """Load each value once per repeat, which is a lower bound on the cost of a scan."""
    a = b = c = d = broadcast_f32(0)
    for _ in range(N_REPEATS):
        for i in range(0, len(values), 64):
            a, b = a + load(values, i), b + load(values, i + 16)
            c, d = c + load(values, i + 32), d + load(values, i + 48)
    return reduce_sum(a + b + c + d)


def report_scan() -> None:
    table = []
    for n_features in (2, 8, 20, 64, 128):
        train_model(model := StreamARTMAP(), 20_000, n_features)
        nodes, costs = model._compiled_model.prototypes.long, []
        values = nodes.centers[: -(-nodes.n_nodes // BLOCK_SIZE)].ravel()
        scan = compile_and_bind(scan_prototypes, model._compiled_model)
        for function, args in [(scan, ()), (sum_values, (values,))]:
            function(*args)
            start = time.perf_counter()
            function(*args)
            costs.append(1e6 * (time.perf_counter() - start) / N_REPEATS)
        table.append([str(n_features), f"{values.nbytes // 1000:,}", *costs, costs[0] / costs[1]])
    print_table(["Features", "Long field, kB", "Scan, µs", "Plain read, µs", "Ratio"], table)


def report_growth() -> None:
    model, table, seconds = StreamARTMAP(), [], 0.0
    for n_chunks in range(1, 11):
        seconds += train_model(model, 100_000, 20, seed=n_chunks)
        if n_chunks in (1, 10):
            table.append([f"{100_000 * n_chunks:,}", seconds, f"{model._raw_memory_usage:,}"])
    print_table(["Rows of 20 features and 10 classes", "Seconds", "Bytes"], table)
    print("Target: under 4 MB, and no growth.")


def report_max_latency() -> None:
    table = []
    for n_features, n_classes in ((20, 2), (20, 10), (128, 26)):
        rng, model, durations = np.random.default_rng(0), StreamARTMAP(), []
        for y in rng.integers(n_classes, size=40_000).tolist():
            values = rng.normal(size=n_features) + np.arange(n_features) % n_classes * y
            x = dict(enumerate(values.tolist()))
            start = time.thread_time()
            model.learn_one(x, y)
            durations.append(time.thread_time() - start)
        table.append([str(n_features), str(n_classes), 1e3 * max(durations[1:])])
    print_table(["Features", "Classes", "Slowest learn_one, ms"], table)
    print("Target: under 5 ms.")


def report_rare_class(directory: Path | None) -> None:
    table = []
    for name, rows in load_streams(directory).items():
        imbalanced = list(drift.RareClass(rows, rows[0][1], 0.01))
        results = drift.compare([StreamARTMAP(), create_forest(imbalanced)], imbalanced)
        table.append([name, *(100 * result.scores.balanced_accuracy for result in results[:2])])
    table.append(["mean", *np.mean([row[1:] for row in table], axis=0)])
    print_table(["Balanced accuracy, one class cut to 1%", "StreamARTMAP", "river's forest"], table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", nargs="?", type=Path, help=DIRECTORY_HELP)
    args = parser.parse_args()
    report_scan()
    report_growth()
    report_max_latency()
    report_rare_class(args.directory)


if __name__ == "__main__":
    main()
