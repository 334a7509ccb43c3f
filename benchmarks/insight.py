"""Evaluate attributions, importances, novelty, FeatureWatch and AskForLabels.

The directory contains CSV files with a `class` column, either directly or in the subdirectories
`streams` and `tables`. Without it, river's bundled and synthetic streams are used for both.
"""

import argparse
import functools
import itertools
import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from river import anomaly
from river.drift import ADWIN
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor

import streamart
from benchmarks.comparison import print_table
from benchmarks.streams import Rows, load_streams, shuffle_in_blocks
from streamart.drift import FeatureWatch

N_FEATURES = 20
MIN_CLASSES, MIN_FEATURES = 5, 3  # of a stream from which a class is held out
LABEL_BUDGET = 0.05
RULES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    # By row, whether each of the first three features is a cause of the positive class.
    "any of three": lambda X: X[:, :3] > 1.2,
    "both of two": lambda X: (X[:, :2] > 0).all(axis=1, keepdims=True) & [True, True, False],
    "sum of three": lambda X: (X[:, :3].sum(axis=1, keepdims=True) > 1) & (X[:, :3] > 0),
    "exclusive or": lambda X: (X[:, :1] * X[:, 1:2] > 0) & [True, True, False],
}


@functools.cache
def load_datasets(root: Path | None, subdirectory: str) -> dict[str, Rows]:
    return load_streams(root / subdirectory if root and (root / subdirectory).is_dir() else root)


def to_frame(rows: Rows) -> tuple[pd.DataFrame, np.ndarray]:
    return pd.DataFrame([x for x, _ in rows]).rename(columns=str), np.array([y for _, y in rows])


def fit_model(model_class: type, X: pd.DataFrame, y: np.ndarray) -> Any:
    model = model_class()
    model.learn_many(X, y)
    return model


def print_with_mean(header: list[str], table: list[list[Any]], digits: int) -> None:
    table = [*table, ["mean", *np.mean([row[1:] for row in table], axis=0)]]
    print_table(header, [[name, *(f"{v:.{digits}f}" for v in row)] for name, *row in table])


def report_attributions(model_class: type, directory: Path | None) -> None:
    """Report how often the largest attribution of a true positive is a causal feature."""
    X, table = np.random.default_rng(0).normal(size=(6000, N_FEATURES)), []
    for name, rule in RULES.items():
        causes, matches = rule(X), []
        model = fit_model(model_class, pd.DataFrame(X[:5000]), causes[:5000].any(axis=1))
        for values, is_cause in zip(X[5000:], causes[5000:], strict=True):
            if is_cause.any() and model.predict_one(x := dict(enumerate(values))):
                matches.append(next(iter(model.explain_one(x))) in np.flatnonzero(is_cause))
        table.append([name, 100 * np.mean(matches)])
    print_with_mean(["Rule", "Largest attribution correct, %"], table, 1)


def permute_features(model: Any, X: pd.DataFrame, y: np.ndarray, seed: int) -> list[float]:
    """Return the permutation importance of each feature, as an increase in log loss."""
    rng, one_hot = np.random.default_rng(seed), np.equal.outer(y, model.classes)

    def compute_loss(X: pd.DataFrame) -> float:
        return -np.log((model.predict_proba_many(X).to_numpy() * one_hot).sum(axis=1) + 1e-9).mean()

    base_loss = compute_loss(X)
    frames = (X.assign(**{name: X[name].array[rng.permutation(len(X))]}) for name in X)
    return [compute_loss(frame) - base_loss for frame in frames]


def report_importances(model_class: type, directory: Path | None) -> None:
    """Correlate the importances with permutation importance on two halves of a test set."""
    table = []
    for name, rows in load_datasets(directory, "tables").items():
        X, y = to_frame(rows[:30_000])
        recent = np.arange(len(X))[-12_000:]
        test = np.random.default_rng(0).permutation(recent)[: len(recent) // 3]
        model = fit_model(model_class, X.drop(test), np.delete(y, test))
        halves = [
            np.mean([permute_features(model, X.loc[half], y[half], s) for s in range(3)], axis=0)
            for half in np.array_split(test, 2)
        ]
        by_feature = model.feature_importances
        importances = [by_feature.get(feature, 0) for feature in X]
        table.append([name, spearmanr(importances, sum(halves))[0], spearmanr(*halves)[0]])
    print_with_mean(["Table", "Rank correlation", "Between two halves"], table, 2)


def score_outlier_factor(train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    mean, deviation = train.mean(), train.std().replace(0, 1)
    peer = LocalOutlierFactor(novelty=True).fit(((train - mean) / deviation).to_numpy())
    return -peer.score_samples(((test - mean) / deviation).to_numpy())


def score_half_space_trees(train: pd.DataFrame, test: pd.DataFrame) -> list[float]:
    low, value_range = train.min(), (train.max() - train.min()).replace(0, 1)
    peer = anomaly.HalfSpaceTrees(seed=0)
    # The trees retain two windows of 250 rows, so earlier rows only determine the scale.
    for x in ((train[-1000:] - low) / value_range).to_dict("records"):
        peer.learn_one(x)
    return [peer.score_one(x) for x in ((test - low) / value_range).to_dict("records")]


def report_novelty(model_class: type, directory: Path | None) -> None:
    """Hold out each of the first 4 classes in turn, and train on 75% of 8,000 shuffled rows."""
    table = []
    for name, rows in load_datasets(directory, "streams").items():
        X, y = to_frame(rows[:8000])
        if len(set(y)) < MIN_CLASSES or X.shape[1] < MIN_FEATURES:
            continue
        order, runs = np.random.default_rng(0).permutation(len(X)), []
        candidates, test = np.split(order, [len(X) * 3 // 4])
        for label in pd.unique(y)[:4]:
            train, is_novel = candidates[y[candidates] != label], y[test] == label
            frames = X.loc[train], X.loc[test]
            novelty = fit_model(model_class, frames[0], y[train]).novelty_many(frames[1]).to_numpy()
            all_scores = novelty, score_outlier_factor(*frames), score_half_space_trees(*frames)
            aucs = [roc_auc_score(is_novel, scores) for scores in all_scores]
            runs.append([*aucs, 100 * (novelty[~is_novel] >= 0.99).mean()])
        table.append([name, *np.mean(runs, axis=0)])
    header = ["ROC AUC", "LocalOutlierFactor", "HalfSpaceTrees", "False alarms at 0.99, %"]
    print_with_mean(["Stream", *header], table, 3)


def detect_shift(X: pd.DataFrame, names: list[str], rng: np.random.Generator) -> tuple[float, bool]:
    """Shift two of `names`. Return the detection delay, and whether one alarm names just these."""
    start, pair = rng.integers(400, min(len(X) - 600, 3000)), rng.choice(names, 2, replace=False)
    rows = X.sample(start + 600, random_state=rng)
    for name in pair:
        shift = rng.choice([-1, 1]) * X[name].std()
        rows[name] = rows[name] + shift * (np.arange(len(rows)) >= start)
    alarms = FeatureWatch().update_many(rows)
    if not alarms or alarms[0].row < start:
        return np.inf, False
    return alarms[0].row - start + 1, len(alarms) == 1 and set(alarms[0].moved) == set(pair)


def report_feature_drift(model_class: type, directory: Path | None) -> None:
    """Count false alarms on shuffled rows, and detect 20 shifts of two features by 1 σ."""
    rng, table = np.random.default_rng(0), []
    datasets = load_datasets(directory, "streams") | load_datasets(directory, "tables")
    for name, rows in datasets.items():
        X = to_frame(rows)[0]
        shuffles = [X.sample(frac=1, random_state=rng) for _ in range(-(-200_000 // len(X)))]
        n_false_alarms = sum(len(FeatureWatch().update_many(frame)) for frame in shuffles)
        cells = [name, f"{n_false_alarms} in {len(X) * len(shuffles):,}"]
        cells.append(f"{len(FeatureWatch().update_many(X))} in {len(X):,}")
        if len(numeric := [c for c in X.select_dtypes("number") if X[c].std() > 0]) > 1:
            delays, matches = zip(*(detect_shift(X, numeric, rng) for _ in range(20)), strict=True)
            cells += [f"{np.median(delays):.0f}", f"{max(delays):.0f}", str(sum(matches))]
        table.append(cells)
    header = ["Alarms, shuffled", "In file order", "Median delay", "Max delay", "Identified, of 20"]
    print_table(["Data", *header], table)


def compute_accuracy(model: Any, query: Callable[[Any], tuple[Any, bool]], rows: Rows) -> float:
    n_correct = 0
    for x, y in rows:
        prediction, is_queried = query(x)
        n_correct += prediction == y
        if is_queried:
            model.learn_one(x, y)
    return 100 * n_correct / len(rows)


def query_at_random(model: Any, rng: random.Random, x: Any) -> tuple[Any, bool]:
    return model.predict_one(x), rng.random() < LABEL_BUDGET


def report_active_learning(model_class: type, directory: Path | None) -> None:
    """Report the accuracy with 5% of the labels of 20,000 rows, shuffled in blocks."""
    table = []
    for name, rows in load_datasets(directory, "streams").items():
        rows, runs = shuffle_in_blocks(rows[:20_000]), []
        for seed in range(max(3, 40_000 // len(rows))):
            stream = rows[seed:]  # so that the runs start from different labels
            model, baseline = (
                streamart.AskForLabels(model_class(), LABEL_BUDGET, seed),
                model_class(),
            )
            query = functools.partial(query_at_random, baseline, random.Random(seed))
            active = compute_accuracy(model, model.query_one, stream)
            passive = compute_accuracy(baseline, query, stream)
            runs.append([active, passive, active - passive, 100 * model.n_asked / model.n_rows])
        table.append([name, *np.mean(runs, axis=0)])
    print_with_mean(["Stream", "AskForLabels", "At random", "Gain", "Queried, %"], table, 1)


def report_timings(model_class: type, directory: Path | None) -> None:
    """Report the µs per row of 20 features, as the minimum of 5 runs, after 20,000 rows."""
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(22_000, N_FEATURES))).add_prefix("x")
    model = fit_model(model_class, X[:20_000], (X.x0 + X.x1 * X.x2 > 0)[:20_000].to_numpy())
    rows, detectors = X[20_000:].to_dict("records"), {name: ADWIN() for name in X}

    def update_detectors(x: Any) -> None:
        for name, value in x.items():
            detectors[name].update(value)

    def predict_with_novelty(x: Any) -> None:
        model.predict_one(x)
        model.novelty_one(x)

    calls = {
        "predict_one": model.predict_one,
        "novelty_one": model.novelty_one,
        "predict_one, then novelty_one": predict_with_novelty,
        "explain_one": model.explain_one,
        "AskForLabels.query_one": streamart.AskForLabels(model).query_one,
        "FeatureWatch.update": FeatureWatch().update,
        "An ADWIN for each feature": update_detectors,
    }
    costs = dict.fromkeys(calls, np.inf)
    for _, (name, call) in itertools.product(range(5), calls.items()):
        sample, start = rows[:200] if name == "explain_one" else rows, time.perf_counter()
        for x in sample:
            call(x)
        costs[name] = min(costs[name], 1e6 * (time.perf_counter() - start) / len(sample))
    start = time.perf_counter()
    assert model.feature_importances
    costs["feature_importances"] = 1e6 * (time.perf_counter() - start)
    print_table(["Call", "µs"], [list(pair) for pair in costs.items()])


REPORTS = {
    "reasons": report_attributions,
    "importances": report_importances,
    "novelty": report_novelty,
    "watch": report_feature_drift,
    "asking": report_active_learning,
    "times": report_timings,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", nargs="?", type=Path)
    parser.add_argument("--only", nargs="+", choices=REPORTS, default=list(REPORTS))
    parser.add_argument("--model", default="StreamARTMAP", help="class name of an ARTMAP")
    args = parser.parse_args()
    for name in args.only:
        print(REPORTS[name].__doc__)
        REPORTS[name](getattr(streamart, args.model), args.directory)


if __name__ == "__main__":
    main()
