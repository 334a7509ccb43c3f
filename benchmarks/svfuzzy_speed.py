"""Time SVFuzzyClassifier against scikit-learn's SVC, retrained on the same sliding window.

    python -m benchmarks.svfuzzy_speed targets [FILE...]   a grid search, and a fixed width
    python -m benchmarks.svfuzzy_speed shapes              wide, sparse and many-class rows
    python -m benchmarks.svfuzzy_speed large               a window of 5,000

Each row is predicted and then learned. Times are CPU microseconds per row, once the window is full.
Files have their labels in the column `class`. The default is two of river's bundled streams.
"""

import argparse
import collections
import itertools
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from river import datasets
from sklearn.feature_extraction import DictVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from benchmarks.streams import Rows
from streamart import SVFuzzyClassifier
from streamart.files import TableFile

WINDOW_SIZE, REFIT_INTERVAL, C = 500, 50, 10
FIXED_WIDTH = 2**-0.5  # gamma="scale" on standardized rows
WIDTH_GRID = 2 ** (np.arange(-3, 5) / 2)
TARGETS = "Targets: 40× the grid search, and 5× at a fixed width."


class RetrainedSVC:
    """An SVC on a sliding window. With `dense`, rows of numbers bypass the vectorizer."""

    def __init__(self, window_size: int, grid_search: bool = False, dense: bool = True) -> None:
        self.rows: collections.deque[Any] = collections.deque(maxlen=window_size)
        self.grid_search, self.dense, self.n_seen = grid_search, dense, 0
        self.vectorizer = DictVectorizer(sparse=False)

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        self.rows.append((np.array(list(x.values()), float) if self.dense else x, y))
        self.n_seen += 1
        if self.n_seen % REFIT_INTERVAL or len(self.rows) != self.rows.maxlen:
            return
        rows, labels = zip(*self.rows, strict=True)
        X = np.array(rows) if self.dense else self.vectorizer.fit_transform(rows)
        varies = np.ptp(X, axis=0) > 0
        self.mean = X.mean(axis=0)
        self.scale = varies / np.where(varies, X.std(axis=0), 1) / np.sqrt(varies.sum())
        self.model = SVC(C=C, gamma=0.5 / FIXED_WIDTH**2)
        if self.grid_search:
            self.model = GridSearchCV(self.model, {"gamma": 0.5 / WIDTH_GRID**2}, cv=5)
        self.model.fit((X - self.mean) * self.scale, labels)

    def predict_one(self, x: dict[Any, Any]) -> Any:
        row = np.array([list(x.values())], float) if self.dense else self.vectorizer.transform(x)
        model = self.model.best_estimator_ if self.grid_search else self.model
        return model.predict((row - self.mean) * self.scale)[0]


class Result(NamedTuple):
    accuracy_percent: float
    us_per_row: float
    max_learn_ms: float  # including the warm-up

    def __str__(self) -> str:
        return f"{self.accuracy_percent:.1f}%, {self.us_per_row:,.1f} µs"


def evaluate_model(model: Any, rows: Rows, n_warmup_rows: int = WINDOW_SIZE) -> Result:
    n_correct, max_seconds, clock = 0, 0.0, time.perf_counter
    for i, (x, y) in enumerate(rows):
        if i == n_warmup_rows:
            start = time.process_time()
        if i >= n_warmup_rows:
            n_correct += bool(model.predict_one(x) == y)
        learn_start = clock()
        model.learn_one(x, y)
        max_seconds = max(max_seconds, clock() - learn_start)
    seconds, n_rows = time.process_time() - start, len(rows) - n_warmup_rows
    return Result(100 * n_correct / n_rows, 1e6 * seconds / n_rows, 1e3 * max_seconds)


def generate_blobs(n_rows: int, n_features: int, n_classes: int, missing_rate: float = 0) -> Rows:
    """Return overlapping Gaussian classes, about 4 standard deviations apart."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    X = 3 * rng.normal(size=(n_classes, n_features))[y] / np.sqrt(n_features)
    X += rng.normal(size=X.shape)
    names, is_present = [f"x{i}" for i in range(n_features)], rng.random(X.shape) >= missing_rate
    return [
        (dict(itertools.compress(zip(names, x, strict=True), mask)), label)
        for x, mask, label in zip(X.tolist(), is_present.tolist(), y.tolist(), strict=True)
    ]


def generate_sparse_rows(n_rows: int) -> Rows:
    """Return bags of about 30 tokens out of 5,000."""
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=n_rows).tolist()
    return [({f"w{t}": 1.0 for t in rng.zipf(1.2, 40) * (2 + y) % 5000}, y) for y in labels]


def generate_nominal_rows(n_rows: int) -> Rows:
    """Return 20 features of 20 categories. Each equals the class with a probability of 0.2."""
    rng, shape = np.random.default_rng(0), (n_rows, 20)
    labels = rng.integers(3, size=n_rows)
    codes = np.where(rng.random(shape) < 0.2, labels[:, None], rng.integers(20, size=shape))
    rows = [{f"c{i}": f"v{code}" for i, code in enumerate(row)} for row in codes]
    return list(zip(rows, labels.tolist(), strict=True))


SHAPES: dict[str, tuple[Callable[[int], Rows], bool]] = {  # a generator, and whether it is dense
    "2 features": (lambda n: generate_blobs(n, 2, 2), True),
    "128 features, 26 classes": (lambda n: generate_blobs(n, 128, 26), True),
    "5,000 features": (lambda n: generate_blobs(n, 5000, 2), True),
    "100 classes": (lambda n: generate_blobs(n, 10, 100), True),
    "500 classes": (lambda n: generate_blobs(n, 10, 500), True),
    "50 features, half missing": (lambda n: generate_blobs(n, 50, 3, missing_rate=0.5), False),
    "20 text columns": (generate_nominal_rows, False),
    "30 of 5,000 sparse keys": (generate_sparse_rows, False),
}


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print("|---|" + "--:|" * (len(cells) - 1))


def report_targets(paths: list[Path]) -> None:
    streams = {path.name.split(".")[0]: TableFile(path, "class") for path in paths}
    print_header(
        "Stream", "Grid search", "Defaults", "Ratio", "`SVC`, fixed width", "Fixed width", "Ratio"
    )
    bundled = {"bananas": datasets.Bananas(), "phishing": datasets.Phishing()}
    for name, stream in (streams or bundled).items():
        rows, cells = list(itertools.islice(stream, 5000)), []
        for width in (None, FIXED_WIDTH):
            peer = evaluate_model(RetrainedSVC(WINDOW_SIZE, grid_search=width is None), rows)
            result = evaluate_model(SVFuzzyClassifier(width=width), rows)
            cells += [peer, result, f"{peer.us_per_row / result.us_per_row:.0f}×"]
        print_row(name, *cells)
    print(f"\n{TARGETS}")


def report_shape(name: str, rows: Rows, window_size: int, dense: bool, n_peer_rows: int) -> None:
    """Compare the default SVFuzzyClassifier, which tunes its width, with a fixed-width SVC."""
    peer = evaluate_model(RetrainedSVC(window_size, dense=dense), rows[:n_peer_rows], window_size)
    result = evaluate_model(SVFuzzyClassifier(window_size), rows, window_size)
    latencies = f"{peer.max_learn_ms:,.0f} ms", f"{result.max_learn_ms:,.0f} ms"
    print_row(name, peer, result, f"{peer.us_per_row / result.us_per_row:.0f}×", *latencies)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("section", choices=["targets", "shapes", "large"], nargs="?")
    parser.add_argument("files", type=Path, nargs="*")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")  # about classes with few rows
    threadpool_limits(1)
    SVFuzzyClassifier().learn_one({"x": 0.0}, 0)  # Compile before timing.
    if args.section in (None, "targets"):
        report_targets(args.files)
    if args.section != "targets":
        print()
        print_header("Rows", "`SVC`", "Defaults", "Ratio", "Longest `learn_one`: `SVC`", "Ours")
    if args.section in (None, "shapes"):
        for name, (generate_rows, dense) in SHAPES.items():
            report_shape(name, generate_rows(2 * WINDOW_SIZE), WINDOW_SIZE, dense, 2 * WINDOW_SIZE)
    if args.section in (None, "large"):
        # 2,000 timed rows include one width search. All SVC refits cost the same, so 5 suffice.
        rows = generate_blobs(7000, 128, 26)
        report_shape("128 features, 26 classes, window 5,000", rows, 5000, True, 5250)


if __name__ == "__main__":
    main()
