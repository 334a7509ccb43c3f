"""Recompute the peers' scores, and print each next to the one saved in benchmarks/scores/.

The slowest peers take hours, so `comparison` and `tables` can read the saved ones with `--scores`.
MOA's classifiers need CapyMOA and Java, and LightGBM and CatBoost need the `peers` extra.
"""

import argparse
import csv
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import baselines, comparison, streams, tables

SCORES_DIRECTORY = Path(__file__).with_name("scores")
TABLE_METRICS = ["average_precision", "log_loss"]
TABLE_REGIMES = sorted(set(tables.EQUIVALENT_PEER_REGIMES.values()))

type Selector = Callable[[str, str], bool]  # whether to run a regime and a peer
type Key = tuple[str, ...]  # all the fields of a CSV row but the score


def score_streams(directory: Path, is_selected: Selector) -> Iterator[tuple[Key, str]]:
    factories = baselines.get_peer_factories()
    for name, rows in streams.load_streams(directory).items():
        for regime, peer in itertools.product(comparison.DELAY_BY_REGIME, factories):
            if is_selected(regime, peer):
                accuracy = comparison.compute_regime_accuracy(regime, factories[peer], rows)
                yield (name, regime, peer), f"{accuracy:.2f}"


def score_tables(directory: Path, is_selected: Selector) -> Iterator[tuple[Key, str]]:
    for name, rows in tables.load_tables(directory).items():
        for regime, peer in itertools.product(TABLE_REGIMES, tables.PEERS):
            if is_selected(regime, peer):
                scores = tables.score_model(tables.PEERS[peer](), rows, tables.REGIMES[regime])
                for metric in TABLE_METRICS:
                    yield (name, regime, peer, metric), f"{scores[metric]:.5g}"


SCORERS = {"streams": score_streams, "tables": score_tables}


def main() -> None:
    all_peers = [*baselines.DISPLAY_NAMES, *tables.PEERS]
    all_regimes = [*comparison.DELAY_BY_REGIME, *TABLE_REGIMES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SCORERS)
    parser.add_argument("directory", type=Path, help=streams.DIRECTORY_HELP)
    parser.add_argument("--peers", nargs="+", choices=all_peers, default=all_peers)
    parser.add_argument("--regimes", nargs="+", choices=all_regimes, default=all_regimes)
    parser.add_argument("--write", action="store_true", help="save the new scores")
    args = parser.parse_args()

    def is_selected(regime: str, peer: str) -> bool:
        return regime in args.regimes and peer in args.peers

    path = SCORES_DIRECTORY / f"{args.suite}.csv"
    header, *rows = csv.reader(path.read_text().splitlines())
    saved = {tuple(key): score for *key, score in rows}
    for key, score in SCORERS[args.suite](args.directory, is_selected):
        print(f"{' '.join(key):60} {score:>9}, saved {saved.get(key, 'none')}", flush=True)
        if args.write:  # after each score, so that a long run can be interrupted
            saved[key] = score
            with path.open("w", newline="") as file:
                rows = sorted([*fields, value] for fields, value in saved.items())
                csv.writer(file, lineterminator="\n").writerows([header, *rows])


if __name__ == "__main__":
    main()
