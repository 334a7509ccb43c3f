"""Reproduce Fig. 5 of Kamio et al.: nodes, recognition rate and training time against noise.

python examples/kamio_figure5.py [--seeds N] [--output FILE]

Each published model is trained on 20,000 noisy letters and tested on 50,000 others. Needs pandas.
"""

import argparse
import time

import matplotlib.pyplot as plt
import pandas as pd

from streamart import ALSLMAP, ExplicitImplicitARTMAP, FuzzyARTMAP
from streamart.drift import NoisyLetters

MODELS = {"FCSR": FuzzyARTMAP, "AL-SLMAP": ALSLMAP, "Proposed method": ExplicitImplicitARTMAP}
FLIP_COUNTS = [0, 5, 8, 10, 12, 15, 20]
SCALE_BY_METRIC = {"Nodes": "log", "Recognition rate": "linear", "Training time (s)": "log"}


def generate_letters(n_flips: int, n_rows: int, seed: int) -> tuple[pd.DataFrame, pd.Series]:
    rows = list(NoisyLetters(n_flips, n_rows, seed))
    return pd.DataFrame([list(x.values()) for x, _ in rows]), pd.Series([y for _, y in rows])


def evaluate_models(n_seeds: int, n_train: int, n_test: int) -> pd.DataFrame:
    """Return the mean of each metric, by model and number of inverted pixels."""
    records = []
    for n_flips in FLIP_COUNTS:
        for seed in range(n_seeds):
            X, y = generate_letters(n_flips, n_train + n_test, seed)
            for name, model_class in MODELS.items():
                model_class.as_published().learn_many(X[:1], y[:1])  # Compile before timing.
                model, start = model_class.as_published(), time.process_time()
                model.learn_many(X[:n_train], y[:n_train])
                seconds = time.process_time() - start
                rate = (model.predict_many(X[n_train:]) == y[n_train:]).mean()
                records.append((name, n_flips, model.n_nodes, rate, seconds))
    table = pd.DataFrame(records, columns=["Model", "Flips", *SCALE_BY_METRIC])
    return table.groupby(["Model", "Flips"]).mean()


def plot_results(table: pd.DataFrame, output_path: str) -> None:
    figure, panels = plt.subplots(1, len(SCALE_BY_METRIC), figsize=(11, 3.4), layout="constrained")
    for axes, (title, scale) in zip(panels, SCALE_BY_METRIC.items(), strict=True):
        for name, marker in zip(MODELS, "s^o", strict=True):
            axes.plot(table.loc[name, title], marker=marker, label=name)
        axes.set(title=title, yscale=scale, xticks=FLIP_COUNTS, xlabel="Inverted pixels, of 49")
        axes.grid(alpha=0.3)
    panels[1].legend()
    figure.savefig(output_path, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=1, help="runs to average")
    parser.add_argument("--train", type=int, default=20_000, help="training rows")
    parser.add_argument("--test", type=int, default=50_000, help="test rows")
    parser.add_argument("--output", default="kamio_figure5.png")
    args = parser.parse_args()
    results = evaluate_models(args.seeds, args.train, args.test)
    print(results.round(3).to_string())
    plot_results(results, args.output)
    print(f"Wrote {args.output}")
