"""Time StreamARTMAP on each type of feature value, in dicts and in data frames."""

import datetime
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from streamart import StreamARTMAP

N_ROWS = 10_000
N_REPEATS = 3

type Row = dict[str, Any]


def generate_datasets() -> dict[str, list[Row]]:
    """Return datasets of four floats plus the features that each key describes."""
    rng = np.random.default_rng(0)
    start, letters = datetime.datetime(2026, 1, 1), list("abcdefghijklmnopqrstuvwxyz")
    tokens = ["".join(token) for token in rng.choice(letters, (5000, 5))]

    def get_timestamp(i: int) -> datetime.datetime:
        return start + datetime.timedelta(seconds=37 * i)

    def sample_categories(n_features: int, n_categories: int) -> Row:
        codes = rng.integers(n_categories, size=n_features)
        return {f"c{j}": tokens[code] for j, code in enumerate(codes)}

    generators: dict[str, Callable[[int], Row]] = {
        "nothing more": lambda i: {},
        "4 integers": lambda i: {f"n{j}": int(n) for j, n in enumerate(rng.integers(99, size=4))},
        "a datetime": lambda i: {"t": get_timestamp(i)},
        "ISO text": lambda i: {"t": get_timestamp(i).isoformat()},
        "ISO text with a zone": lambda i: {"t": get_timestamp(i).isoformat() + "+02:00"},
        "8 categories": lambda i: sample_categories(8, 10),
        "8 categories and ISO text": lambda i: (
            sample_categories(8, 10) | {"t": get_timestamp(i).isoformat()}
        ),
        "a category of 5,000": lambda i: sample_categories(1, 5000),
        "a new id in each row": lambda i: {"id": f"row-{i}"},
        "a long id of 20": lambda i: {"id": 89 * 10**17 + int(rng.integers(20))},
        "an object of 4": lambda i: {"o": dict(zip("abcd", rng.random(4).tolist(), strict=True))},
        "a list of 4": lambda i: {"v": rng.random(4).tolist()},
        "a message of 15 words": lambda i: {
            "m": " ".join(tokens[k % 5000] for k in rng.zipf(1.2, 15))
        },
    }
    floats = [dict(zip("wxyz", row, strict=True)) for row in rng.random((N_ROWS, 4)).tolist()]
    return {
        name: [x | generate(i) for i, x in enumerate(floats)]
        for name, generate in generators.items()
    }


def time_workload(workload: Callable[[StreamARTMAP], object]) -> float:
    """Return the minimum µs per row of `workload` on a new model."""
    durations = []
    for _ in range(N_REPEATS):
        model, start = StreamARTMAP(), time.process_time()
        workload(model)
        durations.append(time.process_time() - start)
    return min(durations) / N_ROWS * 1e6


def time_interfaces(rows: list[Row]) -> list[float]:
    labels = [x["x"] > x["y"] for x in rows]

    def run_rows(model: StreamARTMAP) -> None:
        for x, y in zip(rows, labels, strict=True):
            model.predict_one(x)
            model.learn_one(x, y)

    def time_frame(frame: Any) -> float:
        return time_workload(lambda model: model.predict_learn_many(frame, labels))

    return [time_workload(run_rows), time_frame(pd.DataFrame(rows)), time_frame(pl.DataFrame(rows))]


def main() -> None:
    print("| Four floats and | Dicts | pandas | polars |\n|---|--:|--:|--:|")
    for name, rows in generate_datasets().items():
        print(f"| {name} |", " | ".join(f"{cost:.1f}" for cost in time_interfaces(rows)), "|")


if __name__ == "__main__":
    main()
