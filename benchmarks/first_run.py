"""Time each command with an empty compilation cache, and with a full one.

Each `--python` adds another installation, such as an earlier release, which is timed in alternation
with this one.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

from benchmarks.comparison import print_table

CLI = ["-m", "streamart.cli"]
PREDICT_SCRIPT = "import streamart; streamart.{}().predict_one({{}})"
COMMANDS = {
    "streamart evaluate": [*CLI, "evaluate"],
    "streamart run, with no input": [*CLI, "run", "--state", "model.state", "--target", "y"],
    **{
        f"{name}, first prediction": ["-c", PREDICT_SCRIPT.format(name)]
        for name in ("StreamARTMAP", "FuzzyARTMAP", "SVFuzzyClassifier")
    },
}


def time_cold_and_warm(command: list[str]) -> list[float]:
    """Return the seconds of two runs of `command`, which share a new cache directory."""
    seconds = []
    with tempfile.TemporaryDirectory() as directory:
        environment = os.environ | {"NUMBA_CACHE_DIR": directory}
        for _ in range(2):
            start_time = time.perf_counter()
            subprocess.run(
                command, cwd=directory, env=environment, input=b"", capture_output=True, check=True
            )
            seconds.append(time.perf_counter() - start_time)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", action="append", default=[], type=os.path.abspath)
    interpreters = [sys.executable, *parser.parse_args().python]
    table = []
    for name, arguments in COMMANDS.items():
        times = [time_cold_and_warm([python, *arguments]) for python in interpreters]
        cold, warm = (" / ".join(f"{s:.1f}" for s in column) for column in zip(*times, strict=True))
        table.append([name, cold, warm])
    print_table(["Command", "Empty cache, s", "Full cache, s"], table)


if __name__ == "__main__":
    main()
