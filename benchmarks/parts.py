"""An ablation study of StreamARTMAP, which disables each group of expert outputs in turn."""

import argparse
from pathlib import Path
from statistics import fmean, geometric_mean

import numpy as np

from benchmarks.comparison import compute_accuracy, print_table
from benchmarks.streams import DIRECTORY_HELP, load_streams
from benchmarks.tables import REGIMES, load_tables, score_model
from streamart import LateLabels, StreamARTMAP

OUTPUT_TITLES_BY_GROUP = {
    "all nodes": ["long-term", "long-term, flat", "medium-term", "short-term"],
    "medium- and short-term nodes": ["medium-term", "short-term"],
    "trees": ["trees", "trees, adapted"],
    "linear models": ["linear", "linear, binned"],
    "MLP": ["MLP"],
    "random grids": ["random grids"],
    "naive Bayes": ["naive Bayes"],
    "recent labels": ["last label", "recent labels"],
}


def create_ablated_model(titles: list[str]) -> StreamARTMAP:
    """Return a model whose mixers give the outputs `titles` zero weight and zero variance."""
    model = StreamARTMAP()
    compiled = model.components.compiled_model
    by_title = {field.title: getattr(state, field.name) for state, field in compiled.output_fields}
    indexes = [by_title[title] for title in titles]
    for group in (compiled.mixer.immediate, compiled.mixer.delayed):
        for mixer in group.child_structs:
            total_weight = mixer.weights.sum()
            mixer.weights[indexes] = mixer.prior_variances[indexes] = 0
            mixer.weights[:] *= total_weight / (mixer.weights.sum() or 1)
            np.fill_diagonal(mixer.covariance, mixer.prior_variances)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=Path, help=DIRECTORY_HELP)
    parser.add_argument("--tables", type=Path, help=f"{DIRECTORY_HELP} of two classes")
    args = parser.parse_args()
    streams, tables = load_streams(args.streams).values(), load_tables(args.tables).values()

    def score_ablation(titles: list[str]) -> tuple[float, float]:
        accuracies = [compute_accuracy(create_ablated_model(titles), rows, 1) for rows in streams]
        losses = [
            score_model(LateLabels(create_ablated_model(titles)), rows, REGIMES["slow"])["log_loss"]
            for rows in tables
        ]
        return fmean(accuracies), geometric_mean(losses)

    (base_accuracy, base_loss), table = score_ablation([]), []
    for name, titles in OUTPUT_TITLES_BY_GROUP.items():
        accuracy, loss = score_ablation(titles)
        table.append([name, f"{accuracy - base_accuracy:+.2f}", f"{loss / base_loss - 1:+.1%}"])
    print_table(["Left out", "Accuracy on the streams", "Log loss on the tables"], table)


if __name__ == "__main__":
    main()
