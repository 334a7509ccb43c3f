"""Compare StreamARTMAP with retrained LightGBM and CatBoost, on tables with delayed labels.

Each table has two classes, and the minority class is True. The score is the log loss divided by
that of the better peer, so below 1 is better. The peers need the `peers` extra.
"""

import argparse
import collections
import csv
import gc
import random
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

import numpy as np
from sklearn import metrics

from benchmarks.comparison import print_table
from benchmarks.streams import DIRECTORY_HELP, Rows, load_streams
from streamart import LateLabels, Retrained, StreamARTMAP

type Schedule = Callable[[int, bool], int]  # the row before which the label `y` of row `i` arrives
type Scores = dict[str, float]  # by metric

DELAY_ROWS = 1000  # also the peers' retraining interval
WARMUP_ROWS = 2 * DELAY_ROWS  # not scored, so that the peers are fitted in every regime
REGIMES: dict[str, Schedule] = {
    "prompt": lambda i, y: i + 1,
    "slow": lambda i, y: i + DELAY_ROWS,
    "uneven": lambda i, y: i + (DELAY_ROWS // 10 if y else DELAY_ROWS),
    "sorted": lambda i, y: (i // DELAY_ROWS + 1) * DELAY_ROWS,  # in batches, majority class first
}
# A peer is retrained only on rows whose labels have all arrived, so it has two distinct regimes.
EQUIVALENT_PEER_REGIMES = {"prompt": "prompt", "slow": "slow", "uneven": "slow", "sorted": "prompt"}
TARGETS = "0.92, 0.99, 1.00 and 0.99; none over 1.03 when slow; 25x less time than LightGBM"


def create_lightgbm() -> Retrained:
    """Return LightGBM, tuned by early stopping each time the number of rows has doubled."""
    from lightgbm import LGBMClassifier, early_stopping

    warnings.filterwarnings("ignore", "The argument 'eval_set'")  # LightGBM 4.6 requires it.
    tuning = {"n_rows": 0, "n_trees": 0}  # outside the estimator, which is cloned for each fit

    class EarlyStoppingLGBM(LGBMClassifier):
        def fit(self, X: Any, y: Any, **options: Any) -> Any:
            n_train = len(y) * 4 // 5
            if len(y) >= 2 * tuning["n_rows"]:
                tuning.update(n_rows=len(y), n_trees=100)
                if len(set(y[:n_train])) > 1:
                    candidate = LGBMClassifier(**self.get_params() | {"n_estimators": 1000})
                    candidate.fit(
                        X[:n_train],
                        y[:n_train],
                        eval_set=[(X[n_train:], y[n_train:])],
                        callbacks=[early_stopping(30, verbose=False)],
                        categorical_feature=options.get("categorical_feature", "auto"),
                    )
                    tuning["n_trees"] = max(candidate.best_iteration_, 20)
            self.set_params(n_estimators=tuning["n_trees"])
            return super().fit(X, y, **options)

    parameters = {"learning_rate": 0.05, "colsample_bytree": 0.8, "reg_lambda": 5}
    return Retrained(EarlyStoppingLGBM(**parameters, n_jobs=1, verbose=-1), every=DELAY_ROWS)


def create_catboost() -> Retrained:
    """Return CatBoost, which is slow and so is retrained only after 20% more rows."""
    from catboost import CatBoostClassifier

    return Retrained(CatBoostClassifier(300, thread_count=1), every=DELAY_ROWS, growth=0.2)


PEERS = {"lightgbm": create_lightgbm, "catboost": create_catboost}


def load_tables(directory: Path | None) -> dict[str, Rows]:
    """Return the binary streams that are long enough, with the minority class as True."""
    tables = {}
    for name, rows in load_streams(directory).items():
        counts = collections.Counter(y for _, y in rows)
        if len(counts) == 2 and len(rows) > 2 * WARMUP_ROWS:
            minority = min(counts, key=counts.__getitem__)
            tables[name] = [(x, y == minority) for x, y in rows]
    return tables


def schedule_labels(rows: Rows, schedule: Schedule, sort_by_class: bool) -> list[list[int]]:
    """Return, for each row, the indexes of the rows whose labels arrive just before it."""
    arrivals = collections.defaultdict(list)
    for i, (_, y) in enumerate(rows):
        arrivals[schedule(i, y)].append(i)
    return [
        sorted(arrivals[i], key=lambda j: sort_by_class and rows[j][1]) for i in range(len(rows))
    ]


def score_model(model: Any, rows: Rows, schedule: Schedule, sort_by_class: bool = True) -> Scores:
    arrivals = schedule_labels(rows, schedule, sort_by_class)
    probabilities, start = [], time.process_time()
    if isinstance(model, Retrained):
        model.expect([x for x, _ in rows])  # so that it predicts in batches, as a nightly job would
    for (x, _), labeled_indexes in zip(rows, arrivals, strict=True):
        for j in labeled_indexes:
            model.learn_one(*rows[j])
        probabilities.append(model.predict_proba_one(x).get(True, 0.0))
    seconds = time.process_time() - start
    y_true, y_score = [y for _, y in rows[WARMUP_ROWS:]], np.array(probabilities[WARMUP_ROWS:])
    return {
        "log_loss": metrics.log_loss(y_true, y_score.clip(1e-6, 1 - 1e-6)),
        "average_precision": metrics.average_precision_score(y_true, y_score),
        "us_per_row": 1e6 * seconds / len(rows),
    }


def report_peers(tables: dict[str, Rows], scores_path: Path | None) -> None:
    peer_scores: dict[tuple[str, str, str], Scores] = collections.defaultdict(dict)
    for row in csv.DictReader(scores_path.read_text().splitlines() if scores_path else ()):
        peer_scores[row["stream"], row["regime"], row["peer"]][row["measure"]] = float(row["value"])
    table = []
    for name, rows in tables.items():
        scores, ratios = {}, []
        for regime, peer_regime in EQUIVALENT_PEER_REGIMES.items():
            scores[regime] = score_model(LateLabels(StreamARTMAP()), rows, REGIMES[regime])
            for peer, factory in PEERS.items():
                if (key := (name, peer_regime, peer)) not in peer_scores:
                    peer_scores[key] = score_model(factory(), rows, REGIMES[peer_regime])
            peer_loss = min(peer_scores[name, peer_regime, peer]["log_loss"] for peer in PEERS)
            ratios.append(scores[regime]["log_loss"] / peer_loss)
        peer_precision = max(peer_scores[name, "slow", peer]["average_precision"] for peer in PEERS)
        slow = scores["slow"]
        table.append([name, *ratios, slow["average_precision"], peer_precision, slow["us_per_row"]])
    means = [geometric_mean] * len(REGIMES) + [fmean, fmean, geometric_mean]
    table.append(["mean", *(mean(row[i] for row in table) for i, mean in enumerate(means, 1))])
    print(f"Log loss relative to the better peer. Targets: {TARGETS}")
    cells = [[name, *(f"{value:.3f}" for value in values)] for name, *values in table]
    print_table(["Table", *REGIMES, "Precision, slow", "Peers'", "µs a row, slow"], cells)


def report_speed(tables: dict[str, Rows]) -> None:
    table = []
    for name, rows in tables.items():
        models = LateLabels(StreamARTMAP()), create_lightgbm()
        cost, peer_cost = (score_model(m, rows, REGIMES["slow"])["us_per_row"] for m in models)
        table.append([name, cost, peer_cost, peer_cost / cost])
    table.append(["mean", *(geometric_mean(row[i] for row in table) for i in (1, 2, 3))])
    print_table(["Table", "StreamARTMAP, µs a row", "LightGBM", "Ratio"], table)


def compute_loss_ratios(rows: Rows) -> Iterator[float]:
    """Yield a ratio of log losses for each column of `report_label_schedules`."""

    def compute_loss(schedule: Schedule, model: Any = None, sort_by_class: bool = True) -> float:
        model = LateLabels(StreamARTMAP()) if model is None else model
        return score_model(model, rows, schedule, sort_by_class)["log_loss"]

    rng, never, slow_loss = random.Random(0), len(rows), compute_loss(REGIMES["slow"])
    yield compute_loss(REGIMES["sorted"]) / compute_loss(REGIMES["sorted"], sort_by_class=False)
    yield compute_loss(REGIMES["uneven"]) / slow_loss
    exponential = [i + 1 + int(rng.expovariate(1 / DELAY_ROWS)) for i in range(len(rows))]
    one_in_five = [i + DELAY_ROWS if rng.random() < 0.2 else never for i in range(len(rows))]
    for schedule in (lambda i, y: exponential[i], lambda i, y: one_in_five[i]):
        yield compute_loss(schedule) / compute_loss(schedule, StreamARTMAP())
    with_default = LateLabels(StreamARTMAP(), wait=DELAY_ROWS, otherwise=False)
    yield compute_loss(lambda i, y: i + DELAY_ROWS // 10 if y else never, with_default) / slow_loss


def report_label_schedules(tables: dict[str, Rows]) -> None:
    header = ["Table", "Sorted / in order", "Uneven / slow", "Random / bare", "1 in 5 / bare"]
    table = [
        [name, *(f"{ratio:.3f}" for ratio in compute_loss_ratios(rows))]
        for name, rows in tables.items()
    ]
    print("Log loss ratios by label schedule. Targets: 1.02, 1.05, 1, 1 and 1.03")
    print_table([*header, "Rare only / slow"], table)


def report_wrapper_overhead(tables: dict[str, Rows]) -> None:
    def measure_overhead(rows: Rows, regime: str) -> float:
        models = LateLabels(StreamARTMAP()), StreamARTMAP()
        wrapped, unwrapped = (score_model(m, rows, REGIMES[regime])["us_per_row"] for m in models)
        return wrapped / unwrapped

    regimes = "prompt", "slow"
    table = [[name, *(measure_overhead(rows, r) for r in regimes)] for name, rows in tables.items()]
    print("Time of LateLabels relative to the unwrapped model. Targets: 1.3 and 1.6")
    print_table(["Table", *regimes], table)


def main() -> None:
    sections = ["peers", "speed", "late", "wrapper"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", nargs="?", type=Path, help=DIRECTORY_HELP)
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    parser.add_argument("--scores", type=Path, help="saved peer scores, as in scores/tables.csv")
    args = parser.parse_args()
    tables = load_tables(args.directory)
    gc.freeze()  # Exclude garbage collection of the rows from the timings.
    LateLabels(StreamARTMAP()).predict_one({})  # Compile before timing.
    if "peers" in args.only:
        report_peers(tables, args.scores)
    if "speed" in args.only:
        report_speed(tables)
    if "late" in args.only:
        report_label_schedules(tables)
    if "wrapper" in args.only:
        report_wrapper_overhead(tables)


if __name__ == "__main__":
    main()
