"""Measure the throughput, latency, memory and state size of `streamart run`.

Needs Linux. The command is pinned to one core, and receives events through a pipe from another.
The baseline is river's forest in a Python loop.
"""

import argparse
import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import orjson
import psutil
from river import forest

from benchmarks.comparison import print_table

N_FEATURES = 10
N_DISTINCT_ROWS = 100_000  # A longer run repeats them with new IDs.
LABEL_DELAY_ROWS = 100
TARGET_RATE, TARGET_RATIO = 80_000, 4


def generate_rows(n_rows):
    """Return 5 classes of 10 overlapping, drifting clusters each, which fill the model."""
    rng = np.random.default_rng(0)
    centers, directions = rng.random((2, 50, N_FEATURES))
    clusters = rng.integers(50, size=n_rows)
    phase = np.sin(np.arange(n_rows)[:, None] * 2 * np.pi / N_DISTINCT_ROWS)
    drift = phase * (directions[clusters] - 0.5)
    points = (centers[clusters] + drift + rng.normal(0, 0.2, (n_rows, N_FEATURES))).round(6)
    names = [f"x{i}" for i in range(N_FEATURES)]
    return [
        (dict(zip(names, point, strict=True)), f"class {k % 5}")
        for point, k in zip(points.tolist(), clusters.tolist(), strict=True)
    ]


def encode_labeled_events(rows):
    return [orjson.dumps(x | {"y": y}) + b"\n" for x, y in rows]


def encode_delayed_events(rows):
    """Return row and label events. Omit 20% of the labels, to fill the pending-row buffer."""
    events = []
    for i, (x, _) in enumerate(rows):
        events.append(orjson.dumps({"id": f"#{i}"} | x) + b"\n")
        if (j := i - LABEL_DELAY_ROWS) >= 0 and i % 5:
            events.append(orjson.dumps({"id": f"#{j}", "y": rows[j][1]}) + b"\n")
    return events


def pin_client():
    """Pin this process to its first core, and return the last core, for the server."""
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[0]})
    return cores[-1]


def create_state_directory():
    return tempfile.TemporaryDirectory(dir=".")  # on disk, whereas /tmp may be in memory


def build_command(subcommand, directory, *options):
    defaults = ["--state", f"{directory}/state", "--target", "y", "--report-every", "inf"]
    return [sys.executable, "-m", "streamart.cli", subcommand, *defaults, *options]


@contextlib.contextmanager
def start_process(command, core=None):
    """Run `command` on `core`, yield the process and its "Ready" line, and kill it on exit."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        try:
            if core is not None:
                os.sched_setaffinity(process.pid, {core})
            line = b""
            for line in process.stderr:
                if line.startswith(b"Ready"):
                    break
            else:
                sys.exit(f"{' '.join(command)} did not start: {line.decode()}")
            yield process, line
        finally:
            process.kill()


@contextlib.contextmanager
def start_run(core, *options):
    """Start `streamart run` with a new state, and yield the process and the state directory."""
    with create_state_directory() as directory:
        command = build_command("run", directory, "--id", "id", *options)
        with start_process(command) as (process, _):
            os.sched_setaffinity(process.pid, {core})  # Existing threads keep the client's core.
            yield process, Path(directory)


def send_events(process, chunks, n_events):
    """Write `chunks` of bytes, read `n_events` responses, and return the events per second."""

    def write_chunks():
        process.stdin.writelines(chunks)
        process.stdin.flush()

    n_responses, start = 0, time.perf_counter()
    threading.Thread(target=write_chunks, daemon=True).start()
    while n_responses < n_events:
        responses = process.stdout.read1()
        if not responses or b'"error"' in responses:
            sys.exit(f"streamart run stopped or rejected an event: {responses[:200]!r}")
        n_responses += responses.count(b"\n")
    return n_events / (time.perf_counter() - start)


def get_megabytes(process, directory):
    """Return the resident memory of `process` and the size of the files in `directory`."""
    n_disk_bytes = sum(path.stat().st_size for path in directory.iterdir())
    return psutil.Process(process.pid).memory_info().rss / 1e6, n_disk_bytes / 1e6


def measure_throughput(events, n_events, core):
    """Return the events per second, and the final megabytes of memory and of state."""
    chunks = (
        b"".join(events[: n_events - start]).replace(b"#", b"%d-" % epoch)
        for epoch, start in enumerate(range(0, n_events, len(events)))
    )
    with start_run(core) as (process, directory):
        return send_events(process, chunks, n_events), *get_megabytes(process, directory)


def measure_latencies(events, core):
    """Return the µs from writing each event to reading its response, with one in flight."""
    latencies = []
    with start_run(core) as (process, _):
        for event in events:
            start = time.perf_counter()
            os.write(process.stdin.fileno(), event)
            process.stdout.readline()
            latencies.append(time.perf_counter() - start)
    return 1e6 * np.array(latencies)


def measure_forest_rate(rows):
    model, start = forest.ARFClassifier(seed=0), time.perf_counter()
    for x, y in rows:
        model.predict_proba_one(x)
        model.learn_one(x, y)
    return len(rows) / (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=5_000_000, help="events per workload")
    parser.add_argument("--single", type=int, default=50_000, help="events sent one at a time")
    parser.add_argument("--forest-rows", type=int, default=50_000)
    args = parser.parse_args()
    core, rows = pin_client(), generate_rows(N_DISTINCT_ROWS)

    forest_rate = measure_forest_rate(rows[: args.forest_rows])
    print(f"ARFClassifier in a Python loop: {forest_rate:,.0f} rows/s")
    print(f"Targets: {TARGET_RATE:,} events/s, or {TARGET_RATIO}x the forest")
    labeled_events = encode_labeled_events(rows)
    workloads = {
        "Rows with their labels": labeled_events,
        f"Labels {LABEL_DELAY_ROWS} rows late, and a fifth never": encode_delayed_events(rows),
    }
    table = []
    for name, events in workloads.items():
        rate, *sizes = measure_throughput(events, args.lines, core)
        ratio = rate * len(rows) / len(events) / forest_rate
        table.append([name, f"{rate:,.0f}", f"{ratio:.1f}×", *(f"{mb:.0f} MB" for mb in sizes)])
    header = ["Traffic", "Lines a second", "Rows a second, against the forest"]
    print_table([*header, "Memory", "State on disk"], table)
    events = list(itertools.islice(itertools.cycle(labeled_events), args.single))
    median, p99, maximum = np.percentile(measure_latencies(events, core), [50, 99, 100])
    print(f"Latency: median {median:.0f} µs, p99 {p99:.0f} µs, max {maximum:,.0f} µs")


if __name__ == "__main__":
    main()
