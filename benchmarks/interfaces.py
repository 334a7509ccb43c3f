"""Time every model through every Python interface, against river's forest in the same run.

Each cell is the forest's time divided by the model's, so below 1 is slower. The forest has no batch
methods, so it receives a frame's rows in a loop. It is saved and loaded with pickle, both directly
and with an atomic, durable write like that of `streamart.save`.
"""

import argparse
import gc
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl
from river import ensemble, evaluate, metrics, preprocessing

import streamart
from benchmarks.baselines import create_forest
from benchmarks.comparison import MODEL_NAMES, print_table
from benchmarks.streams import Rows
from benchmarks.synthetic_data import DATASET_FACTORIES, generate_numeric_rows, generate_sparse_rows
from streamart.base import StreamClassifier

type Workload = Callable[[], Any]


def time_workload(workload: Workload) -> float:
    """Return the minimum seconds of up to 20 runs or about 0.1 s."""
    durations: list[float] = []
    while sum(durations) < 0.1 and len(durations) < 20:
        start = time.perf_counter()
        workload()
        durations.append(time.perf_counter() - start)
    return min(durations)


def run_model(model: Any, rows: Rows, metric_class: Any = metrics.Accuracy) -> Any:
    """Predict and learn `rows`, and return `model`."""
    evaluate.progressive_val_score(rows, model, metric_class())
    return model


def write_durably(path: Path, data: bytes) -> None:
    with open(temporary_path := path.with_suffix(".tmp"), "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(path)
    os.fsync(directory_fd := os.open(path.parent, os.O_RDONLY))
    os.close(directory_fd)


def to_dicts(X: Any) -> list[dict[Any, Any]]:
    return X.to_dict("records") if isinstance(X, pd.DataFrame) else X.to_dicts()


def build_workloads(model: Any, rows: Rows, path: Path) -> dict[str, Workload]:
    """Return a workload per interface. They save models to `path`, and leave `model` untrained."""
    is_native, clone = isinstance(model, StreamClassifier), model.clone
    trained, labels = run_model(clone(), rows), [y for _, y in rows]
    pandas_frame = pd.DataFrame([x for x, _ in rows])
    polars_frame = pl.from_pandas(pandas_frame)

    def run_batches(X: Any, batch_size: int) -> None:
        learner = clone()
        for start in range(0, len(X), batch_size):
            batch, y = X[start : start + batch_size], labels[start : start + batch_size]
            if is_native:
                learner.predict_learn_many(batch, y)
            else:
                run_model(learner, list(zip(to_dicts(batch), y, strict=True)))

    def predict_frame() -> Any:
        if is_native:
            return trained.predict_proba_many(pandas_frame)
        return pd.DataFrame([trained.predict_proba_one(x) for x in to_dicts(pandas_frame)])

    def save_and_load(write: Callable[[Path, bytes], Any]) -> Any:
        if is_native:
            streamart.save(trained, path)
            return streamart.load(path)
        write(path, pickle.dumps(trained))
        return pickle.loads(path.read_bytes())

    return {
        "predict_one, learn_one": lambda: run_model(clone(), rows),
        "predict_proba_one, learn_one": lambda: run_model(clone(), rows, metrics.CrossEntropy),
        "predict_one alone": lambda: [trained.predict_one(x) for x, _ in rows],
        "pandas, one frame": lambda: run_batches(pandas_frame, len(rows)),
        "pandas, frames of 100": lambda: run_batches(pandas_frame, 100),
        "polars, one frame": lambda: run_batches(polars_frame, len(rows)),
        "polars, frames of 100": lambda: run_batches(polars_frame, 100),
        "predict_proba_many": predict_frame,
        "pipeline": lambda: run_model(preprocessing.StandardScaler() | clone(), rows),
        "bagging of 3": lambda: run_model(ensemble.BaggingClassifier(clone(), 3, seed=0), rows),
        "clone": trained.clone,
        "pickle, unpickle": lambda: pickle.loads(pickle.dumps(trained)),
        "save, load": lambda: save_and_load(Path.write_bytes),
        "save, load, the forest flushed too": lambda: save_and_load(write_durably),
    }


def print_speedups(title: str, timings: dict[str, list[float]], unit: str) -> None:
    """Print a row per entry of `timings`, which lists the forest's time and then each model's."""
    table = [
        [name, f"{forest_cost:,.1f}", *(f"{forest_cost / cost:.1f}" for cost in costs)]
        for name, (forest_cost, *costs) in timings.items()
    ]
    print_table([title, f"Forest, {unit}", *MODEL_NAMES], table)


def create_models(rows: Rows) -> list[Any]:
    return [create_forest(rows), *(getattr(streamart, name)() for name in MODEL_NAMES)]


def report_shapes() -> None:
    timings = {}
    for name, generate_rows in DATASET_FACTORIES.items():
        rows = generate_rows()
        gc.freeze()
        timings[name] = [
            1e6 * time_workload(lambda m=model, rows=rows: run_model(m.clone(), rows)) / len(rows)
            for model in create_models(rows)
        ]
    print_speedups("Rows", timings, "µs a row")


def time_startup(module: str, class_name: str) -> float:
    """Return the seconds that a new process takes to import a model, learn a row and predict."""
    script = f"from {module} import {class_name} as M; m = M(); m.learn_one({{'a': 1.0}}, 0)"
    command = [sys.executable, "-c", script + "; m.predict_one({'a': 2.0})"]
    return min(time_workload(lambda: subprocess.run(command, check=True)) for _ in range(3))


def report_interfaces() -> None:
    rows, timings = generate_numeric_rows(5000), {}
    with tempfile.TemporaryDirectory() as directory:
        for model in create_models(rows):
            for name, workload in build_workloads(model, rows, Path(directory, "model")).items():
                timings.setdefault(name, []).append(1e3 * time_workload(workload))
    classes = [("river.forest", "ARFClassifier"), *(("streamart", name) for name in MODEL_NAMES)]
    timings["new process, first answer"] = [1e3 * time_startup(*pair) for pair in classes]
    print_speedups("Interface", timings, "ms")


def report_scaling(n_rows: int) -> None:
    """Report the time and memory for 10% and 100% of `n_rows`, and the speedup of two threads."""
    rows = generate_numeric_rows(n_rows // 10)
    X, y = pl.DataFrame([x for x, _ in rows]), pl.Series([y for _, y in rows])
    table = []
    for name in MODEL_NAMES:
        model_class = getattr(streamart, name)
        model, durations, sizes = model_class(), [], []
        for epoch in range(10):
            shuffled = X.sample(fraction=1, shuffle=True, seed=epoch) + 1e-3 * epoch
            labels = y.sample(fraction=1, shuffle=True, seed=epoch)
            start = time.perf_counter()
            model.predict_learn_many(shuffled, labels)
            durations.append(time.perf_counter() - start)
            sizes.append(model._raw_memory_usage / 1e6)

        def train_model(_: object = None, model_class: type = model_class) -> None:
            model_class().learn_many(X, y)

        with ThreadPoolExecutor(2) as pool:
            parallel_seconds = time_workload(lambda: list(pool.map(train_model, range(2))))
        speedup = 2 * time_workload(train_model) / parallel_seconds
        table.append([name, durations[0], sum(durations), sizes[0], sizes[-1], speedup])
    header = [f"{n:,} rows, {unit}" for unit in ("s", "MB") for n in (n_rows // 10, n_rows)]
    print_table(["Model", *header, "2 threads"], table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["shapes", "interfaces", "scaling"])
    parser.add_argument("--rows", type=int, default=1_000_000, help="rows for the scaling test")
    args = parser.parse_args()
    # Compile before timing. The sparse rows add columns, which compiles node eviction too.
    for rows in (generate_numeric_rows(300), generate_sparse_rows(3000)):
        for model in create_models(rows):
            run_model(model, rows)
    if args.only in (None, "shapes"):
        report_shapes()
    if args.only in (None, "interfaces"):
        report_interfaces()
    if args.only in (None, "scaling"):
        report_scaling(args.rows)


if __name__ == "__main__":
    main()
