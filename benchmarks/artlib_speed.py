"""Time the ARTMAPs against artlib's C++ backend: python -m benchmarks.artlib_speed [VARIANT...]

Both models start empty, have the same parameters, and must end with the same number of nodes. The
data has 10 features and 8 Gaussian classes. artlib receives preprocessed (complement-coded) arrays,
and streamart receives dicts and data frames. Each time is the minimum of several runs.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import artlib
import numpy as np
import pandas as pd

import streamart

N_FEATURES, N_CLASSES, N_SINGLE_ROWS = 10, 8, 1500
TARGETS = """Targets: 80x row by row, and 100x for fuzzy where classes overlap. In a batch 3x, but
for fuzzy 6x where classes are apart and 30x where they overlap."""
AS_IN_ARTLIB = {"bounds": (0, 1), "max_nodes": None, "epsilon": 1e-10}


class Case(NamedTuple):
    name: str
    n_rows: int
    noise: float


class Variant(NamedTuple):
    """Two model factories, and a vigilance per case, which gives about 30 and 2,000 nodes."""

    create_streamart: Callable[[float], Any]
    create_artlib: Callable[[float], Any]
    vigilances: tuple[float, float]


CASES = Case("apart", 50_000, 0.04), Case("overlapping", 8_000, 0.165)
VARIANTS = {
    "fuzzy": Variant(
        lambda rho: streamart.FuzzyARTMAP(rho, 0.001, 1.0, **AS_IN_ARTLIB),
        lambda rho: artlib.FuzzyARTMAP(rho, 0.001, 1.0, backend="c++"),
        vigilances=(0.75, 0.75),
    ),
    "gaussian": Variant(
        lambda rho: streamart.GaussianARTMAP(rho, 1e-10, 0.1, **AS_IN_ARTLIB),
        lambda rho: artlib.GaussianARTMAP(rho, 1e-10, np.full(N_FEATURES, 0.1), backend="c++"),
        vigilances=(4e-7, 3e-6),
    ),
    "hypersphere": Variant(
        lambda rho: streamart.HypersphereARTMAP(rho, 0.001, 1.0, 1.0, **AS_IN_ARTLIB),
        lambda rho: artlib.HypersphereARTMAP(rho, 0.001, 1.0, 1.0, backend="c++"),
        vigilances=(0.775, 0.57),
    ),
}


def generate_data(case: Case) -> tuple[np.ndarray, np.ndarray]:
    """Return Gaussian points clipped to [0, 1], and their classes."""
    rng = np.random.default_rng(0)
    y = rng.integers(N_CLASSES, size=case.n_rows)
    centers = rng.uniform(0.2, 0.8, (N_CLASSES, N_FEATURES))
    X = centers[y] + case.noise * rng.normal(size=(case.n_rows, N_FEATURES))
    return X.clip(0, 1), y


def time_training(factory: Callable[[], Any], train: Callable[[Any], Any]) -> tuple[float, Any]:
    """Return the minimum seconds of up to 7 runs or about 1 s of `train`, and the last model."""
    durations: list[float] = []
    while len(durations) < 7 and sum(durations) < 1:
        model, start = factory(), time.perf_counter()
        train(model)
        durations.append(time.perf_counter() - start)
    return min(durations), model


def train_streamart_by_row(rows: list[tuple[dict[str, float], int]], model: Any) -> None:
    for x, y in rows:
        model.predict_one(x)
        model.learn_one(x, y)


def train_artlib_by_row(X: np.ndarray, y: np.ndarray, model: Any) -> None:
    for i in range(N_SINGLE_ROWS):
        if i:
            model.predict(X[i : i + 1])
        model.partial_fit(X[i : i + 1], y[i : i + 1])


def report_case(name: str, case: Case, vigilance: float) -> None:
    X, y = generate_data(case)
    artlib_X = np.hstack([X, 1 - X]) if name == "fuzzy" else X
    frame, labels = pd.DataFrame(X).add_prefix("x"), pd.Series(y)
    rows = list(zip(frame[:N_SINGLE_ROWS].to_dict("records"), y.tolist(), strict=False))
    create_model = partial(VARIANTS[name].create_streamart, vigilance)
    create_peer = partial(VARIANTS[name].create_artlib, vigilance)
    create_model().learn_many(frame[:10], labels[:10])  # Compile before timing.
    by_row = partial(train_streamart_by_row, rows), partial(train_artlib_by_row, artlib_X, y)
    by_batch = lambda model: model.learn_many(frame, labels), lambda peer: peer.fit(artlib_X, y)
    for mode, n_rows, (train_model, train_peer) in [
        ("row by row", N_SINGLE_ROWS, by_row),
        ("batch", case.n_rows, by_batch),
    ]:
        seconds, model = time_training(create_model, train_model)
        peer_seconds, peer = time_training(create_peer, train_peer)
        if model.n_nodes != peer.n_clusters:
            sys.exit(f"{name}: streamart has {model.n_nodes} nodes, artlib has {peer.n_clusters}")
        cells = [name, case.name, mode, f"{model.n_nodes:,}"]
        cells += [f"{1e6 * seconds / n_rows:.2f}", f"{1e6 * peer_seconds / n_rows:,.2f}"]
        print("|", " | ".join(cells), f"| {peer_seconds / seconds:,.1f}x |", flush=True)


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(VARIANTS):
        sys.exit(f"unknown variant {min(unknown)!r}; choose from {', '.join(VARIANTS)}")
    print("| Kind | Classes | Mode | Nodes | µs a row | artlib | Ratio |")
    print("|---|---|---|--:|--:|--:|--:|")
    for name in sys.argv[1:] or VARIANTS:
        for case, vigilance in zip(CASES, VARIANTS[name].vigilances, strict=True):
            report_case(name, case, vigilance)
    print(f"\n{TARGETS}")
