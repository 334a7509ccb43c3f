"""Compare streamart's models with river's and, if CapyMOA is installed, MOA's.

Accuracy is test-then-train, in percent, and an abstention is an error. There are three regimes:
`plain`, `late` (labels are delayed by 97 rows) and `mixed` (rows are shuffled in blocks of 100).
Speed is measured through river's `progressive_val_score`. In the `late` regime, streamart's models
are wrapped in `LateLabels`. The labels arrive in order, so wrapping would not affect a peer.
"""

import argparse
import csv
import gc
import itertools
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter
from rich import box
from rich.console import Console
from rich.table import Table
from river import evaluate, metrics

import streamart
from benchmarks.baselines import DISPLAY_NAMES, RIVER_FOREST_NAME, ModelFactory, get_peer_factories
from benchmarks.streams import DIRECTORY_HELP, Rows, load_streams, shuffle_in_blocks
from streamart.base import StreamClassifier

MAIN_MODEL = "StreamARTMAP"
MAIN_PAIR = MAIN_MODEL, RIVER_FOREST_NAME
MODEL_NAMES = [name for name in streamart.__all__ if name.endswith(("MAP", "Classifier"))]
DELAY_BY_REGIME = {"plain": 1, "late": 97, "mixed": 1}
SECTIONS = ["accuracy", "loss", "speed"]
SPEED_TARGETS = "15x as a geometric mean, 7x on each; the aim is 25x"

type Factories = dict[str, ModelFactory]
type Scores = dict[tuple[str, str], dict[str, float]]  # by (regime, model), then by stream


def print_table(header: list[str], rows: list[list[Any]]) -> None:
    """Print a Markdown table, with two decimals for floats and display names for peers."""
    table = Table(*header, box=box.MARKDOWN)
    for row in rows:
        table.add_row(
            *(f"{v:.2f}" if isinstance(v, float) else DISPLAY_NAMES.get(v, v) for v in row)
        )
    Console(width=200, markup=False).print(table)


def compute_accuracy(model: Any, rows: Rows, delay: int) -> float:
    n_correct = 0
    for i, (x, y) in enumerate(rows):
        if i >= delay:
            model.learn_one(*rows[i - delay])
        n_correct += model.predict_one(x) == y
    return 100 * n_correct / len(rows)


def compute_regime_accuracy(regime: str, factory: ModelFactory, rows: Rows) -> float:
    rows = shuffle_in_blocks(rows) if regime == "mixed" else rows
    model, delay = factory(rows), DELAY_BY_REGIME[regime]
    if isinstance(model, StreamClassifier) and delay > 1:
        model = streamart.LateLabels(model)
    return compute_accuracy(model, rows, delay)


def compute_log_loss(model: Any, rows: Rows) -> float:
    """Return the mean log loss. As in river's `CrossEntropy`, an unlisted class adds no loss."""
    loss = 0.0
    for x, y in rows:
        loss -= math.log(max(model.predict_proba_one(x).get(y, 1), 1e-15))
        model.learn_one(x, y)
    return loss / len(rows)


def time_model(model: Any, rows: Rows, max_seconds: float) -> float:
    """Return the µs per row. `max_seconds` favors a slow model, since later rows cost more."""
    start, n_rows = time.perf_counter(), 0

    def iterate_chunks() -> Iterator[Rows]:
        nonlocal n_rows
        while n_rows < len(rows) and time.perf_counter() - start < max_seconds:
            yield (chunk := rows[n_rows : n_rows + 250])
            n_rows += len(chunk)

    stream = itertools.chain.from_iterable(iterate_chunks())
    evaluate.progressive_val_score(stream, model, metrics.Accuracy())
    return 1e6 * (time.perf_counter() - start) / n_rows


def report_accuracy(scores: Scores, streams: list[str]) -> None:
    models, regimes = list(dict.fromkeys(model for _, model in scores)), list(DELAY_BY_REGIME)
    peers = [model for model in models if model not in MODEL_NAMES]
    best = {r: {s: max(scores[r, peer][s] for peer in peers) for s in streams} for r in regimes}

    def format_margin(regime: str, stream: str) -> str:
        accuracy = scores[regime, MAIN_MODEL][stream]
        return f"{accuracy:.2f} ({accuracy - best[regime][stream]:+.2f})"

    def compute_error_ratio(model: str) -> float:
        errors = [
            [max(100 - scores["plain", m][s], 0.01) for m in (MAIN_MODEL, model)] for s in streams
        ]
        return geometric_mean(main_error / error for main_error, error in errors)

    print(f"\n{MAIN_MODEL}'s accuracy, and its margin over the best peer of each stream")
    table: list[list[Any]] = [[s, *(format_margin(r, s) for r in regimes)] for s in streams]
    print_table(["Stream", *regimes], table)

    means = {m: [fmean(scores[r, m][s] for s in streams) for r in regimes] for m in models}
    models.sort(key=lambda model: -means[model][0])
    table = [[model, *means[model], compute_error_ratio(model)] for model in models]
    table.append(["best peer of each stream", *(fmean(best[r].values()) for r in regimes), ""])
    print(f"Mean accuracy, and {MAIN_MODEL}'s error relative to each (plain, geometric mean)")
    print_table(["Model", *regimes, "Error ratio"], table)


def report_log_loss(factories: Factories, streams: dict[str, Rows]) -> None:
    losses = {
        stream: [compute_log_loss(factories[model](rows), rows) for model in MAIN_PAIR]
        for stream, rows in streams.items()
    }
    print(f"Log loss: lower on {sum(a < b for a, b in losses.values())} of {len(streams)} streams")
    table = [[stream, f"{a:.3f}", f"{b:.3f}"] for stream, (a, b) in losses.items()]
    print_table(["Stream", MAIN_MODEL, DISPLAY_NAMES[RIVER_FOREST_NAME]], table)


def report_speed(
    factories: Factories, streams: dict[str, Rows], max_seconds: float
) -> dict[str, float]:
    """Print the timings, and return the geometric mean of each model's µs per row."""
    costs: dict[str, dict[str, float]] = defaultdict(dict)
    for stream, rows in streams.items():
        for model, factory in factories.items():
            time_model(factory(rows), rows[:50], max_seconds)  # Compile, and warm the caches.
            costs[stream][model] = time_model(factory(rows), rows, max_seconds)
    means = {model: geometric_mean(costs[s][model] for s in streams) for model in factories}
    table = []
    for name, cost_by_model in (costs | {"geometric mean": means}).items():
        cost, forest_cost = (cost_by_model[model] for model in MAIN_PAIR)
        table.append([name, cost, forest_cost, forest_cost / cost])
    print(f"Microseconds per row. Targets against river's forest: {SPEED_TARGETS}")
    print_table(["Stream", MAIN_MODEL, DISPLAY_NAMES[RIVER_FOREST_NAME], "Ratio"], table)
    fastest_first = sorted(means, key=means.__getitem__)
    print_table(["Model", "µs a row"], [[model, means[model]] for model in fastest_first])
    return means


def plot_tradeoff(points: dict[str, tuple[float, float]], n_streams: int, path: Path) -> None:
    """Plot accuracy against speed. `points` maps a model to its µs per row and its accuracy."""
    figure = Figure(figsize=(8, 5.2), layout="constrained")
    axes = figure.subplots()
    accuracies = [accuracy for _, accuracy in points.values()]
    label_spacing, previous_y = (max(accuracies) - min(accuracies)) / 30, math.inf
    for model, (cost, accuracy) in sorted(points.items(), key=lambda point: -point[1][1]):
        is_peer, is_main = model in DISPLAY_NAMES, model == MAIN_MODEL
        color = "tab:gray" if is_peer else "tab:blue"
        axes.plot(1e6 / cost, accuracy, "o", color=color, markersize=10 if is_main else 6)
        y = accuracy if is_peer else (previous_y := min(accuracy, previous_y - label_spacing))
        label, weight = DISPLAY_NAMES.get(model, model), "bold" if is_main else None
        axes.text(1.2e6 / cost, y, label, weight=weight, va="center", fontsize=8.5)
    axes.set(xscale="log", xlabel="Rows a second, predicting and learning")
    axes.set(ylabel=f"Mean accuracy on {n_streams} streams (%)")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.set_xlim(right=5 * axes.get_xlim()[1])  # a margin for the labels
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", nargs="?", type=Path, help=DIRECTORY_HELP)
    parser.add_argument("--all", action="store_true", help="include every streamart model")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--seconds", type=float, default=5, help="time limit per model and stream")
    parser.add_argument("--plot", type=Path, help="output file for a plot of accuracy and speed")
    parser.add_argument("--scores", type=Path, help="saved peer scores, as in scores/streams.csv")
    args = parser.parse_args()
    streams = load_streams(args.directory)
    gc.freeze()  # Exclude garbage collection of the rows from the timings.
    names = MODEL_NAMES if args.all else [MAIN_MODEL]
    factories: Factories = {name: lambda _, name=name: getattr(streamart, name)() for name in names}
    factories |= get_peer_factories()

    scores: Scores = defaultdict(dict)
    if "accuracy" in args.only:
        if args.scores:
            for row in csv.DictReader(args.scores.read_text().splitlines()):
                scores[row["regime"], row["peer"]][row["stream"]] = float(row["accuracy"])
        for regime, stream, model in itertools.product(DELAY_BY_REGIME, streams, factories):
            if stream not in scores[regime, model]:
                accuracy = compute_regime_accuracy(regime, factories[model], streams[stream])
                scores[regime, model][stream] = accuracy
        report_accuracy(scores, list(streams))
    if "loss" in args.only:
        report_log_loss(factories, streams)
    if "speed" in args.only:
        del factories["no_change"]
        costs = report_speed(factories, streams, args.seconds)
        if args.plot and scores:
            points = {m: (costs[m], fmean(scores["plain", m][s] for s in streams)) for m in costs}
            plot_tradeoff(points, len(streams), args.plot)


if __name__ == "__main__":
    main()
