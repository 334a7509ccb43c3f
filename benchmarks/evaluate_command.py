"""Measure the overhead of `streamart evaluate` over StreamARTMAP alone, and its peak memory.

Needs Linux or macOS. The command's time is the wall time of the whole process: startup, reading,
the model, the metrics and the output. The model alone is timed on rows in memory, both row by row
and as a batch. Unknown options, such as `--delay 1000`, are passed to the command.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.comparison import print_table
from streamart import StreamARTMAP

TARGET_RATIO = 1.5
CLASSES = list("abcdefgh")


def write_arff(frame: pl.DataFrame, path: Path) -> None:
    attributes = "".join(f"@attribute {name} numeric\n" for name in frame.columns[:-1])
    header = f"@relation rows\n{attributes}@attribute label {{{','.join(CLASSES)}}}\n@data\n"
    path.write_text(header + frame.write_csv(include_header=False))


FORMATS = {  # the display name and the writer, by file extension
    "csv": ("CSV", pl.DataFrame.write_csv),
    "jsonl": ("JSON Lines", pl.DataFrame.write_ndjson),
    "parquet": ("Parquet", pl.DataFrame.write_parquet),
    "arff": ("ARFF", write_arff),
}

# A child process inherits its parent's peak memory, so a small process starts the command.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
print([time.perf_counter() - start, megabytes])
"""


def generate_frame(n_rows: int, spread: float) -> pl.DataFrame:
    """Return 10 features of 8 Gaussian classes, whose centers have the deviation `spread`."""
    rng = np.random.default_rng(0)
    classes = rng.integers(0, 8, n_rows)
    values = spread * rng.normal(size=(8, 10))[classes] + rng.normal(size=(n_rows, 10))
    labels = pl.Series(np.array(CLASSES)[classes])
    return pl.DataFrame(values.round(4), [f"f{i}" for i in range(10)]).with_columns(label=labels)


def time_batch(frame: pl.DataFrame) -> tuple[float, float]:
    """Return the seconds in `predict_learn_many`, and the accuracy."""
    X, y, model = frame.drop("label"), frame["label"], StreamARTMAP()
    start = time.perf_counter()
    predictions = model.predict_learn_many(X, y)
    return time.perf_counter() - start, (predictions == y).sum() / len(y)


def time_rows(frame: pl.DataFrame) -> float:
    """Return the seconds in `predict_one` and `learn_one`."""
    model, seconds = StreamARTMAP(), 0.0
    for chunk in frame.iter_slices(50_000):
        rows = list(zip(chunk.drop("label").to_dicts(), chunk["label"].to_list(), strict=True))
        start = time.perf_counter()
        for x, y in rows:
            model.predict_one(x)
            model.learn_one(x, y)
        seconds += time.perf_counter() - start
    return seconds


def time_command(path: Path, options: list[str]) -> tuple[float, float, float]:
    """Evaluate the file `path`, and return the seconds, the peak megabytes and the accuracy."""
    command = [sys.executable, "-m", "streamart.cli", "evaluate", path, "-t", "label", "--json"]
    output = subprocess.check_output([sys.executable, "-c", LAUNCHER, *command, *options])
    lines = output.splitlines()
    return *json.loads(lines[-1]), json.loads(lines[0])["accuracy"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--spread", type=float, default=2.0, help="deviation of the class centers")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    args, options = parser.parse_known_args()

    frame = generate_frame(args.rows, args.spread)
    time_batch(frame[:1000])  # Compile before timing.
    (batch_seconds, expected_accuracy), row_seconds = time_batch(frame), time_rows(frame)
    print(f"{args.rows:,} rows: {row_seconds:.2f} s row by row, {batch_seconds:.2f} s as a batch")
    print(f"Target: {TARGET_RATIO}x, with the same peak memory as for a tenth of the rows.")
    table = []
    with tempfile.TemporaryDirectory() as directory:
        for extension in args.formats:
            (name, write), path = FORMATS[extension], Path(directory, f"rows.{extension}")
            write(frame[: args.rows // 10], path)
            _, small_mb, _ = time_command(path, options)
            write(frame, path)
            seconds, large_mb, accuracy = time_command(path, options)
            if accuracy != expected_accuracy and not options:
                sys.exit(f"the accuracy on {name} is {accuracy}, expected {expected_accuracy}")
            ratios = [seconds / row_seconds, seconds / batch_seconds]
            table.append([name, f"{seconds:.1f}", *ratios, f"{small_mb:.0f}", f"{large_mb:.0f}"])
    memory_header = [f"Peak MB, {n_rows:,} rows" for n_rows in (args.rows // 10, args.rows)]
    print_table(["Format", "Seconds", "× row at a time", "× batch", *memory_header], table)


if __name__ == "__main__":
    main()
