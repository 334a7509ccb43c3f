"""Reproduce Novak's Figs 4.1-4.3: predicted and true error against the kernel width.

Run as `python examples/novak_figures.py [FILE]`. Each of many random splits trains on up to 200
rows and tests on up to 200 others. The mean curves are printed and plotted. The default is
river's phishing data.
"""

import argparse
import contextlib
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from river import datasets

from streamart import SVFuzzyClassifier
from streamart.files import FileError, TableFile

WIDTHS = 2.0 ** np.array([-5, -4, -3, *np.arange(-2, 2.5, 0.5), 3, 4, 5, 6])  # σ / s
IS_CENTRAL_WIDTH = (WIDTHS >= 1 / 4) & (WIDTHS <= 4)
SPLIT_ROWS, MIN_ROWS = 200, 20
CURVES = {
    "test": {"label": "true", "color": "black", "marker": "o", "markersize": 3},
    "span": {"label": "predicted (span)", "color": "tab:blue"},
    "literal": {"label": "literal eq. (3.10)", "color": "tab:orange", "linestyle": "--"},
}
BOUNDS = ["radius_margin", "vc_bound", "support_vectors"]


def read_headerless_table(path: Path) -> list[tuple[dict, object]]:
    """Read a table of numbers that has no header, and the labels in its last column."""
    table, last_column = TableFile(path, "1", header=False), 1
    with contextlib.suppress(FileError):  # raised for the first column that does not exist
        while table.column_named(str(last_column + 1)):
            last_column += 1
    rows = list(TableFile(path, str(last_column), header=False))
    if strings := [value for x, _ in rows for value in x.values() if isinstance(value, str)]:
        raise ValueError(f"{path.name}: {strings[0]!r} is not a number")
    return rows


def load_rows(path: Path | None, target: str | None) -> list[tuple[dict, object]]:
    if path is None:
        return list(datasets.Phishing())
    try:
        rows = TableFile(path, target) if target else read_headerless_table(path)
    except (FileError, ValueError) as error:
        hint = "" if target else " If there is a header, name the label column with --target."
        raise ValueError(f"{str(error).rstrip('.')}.{hint}") from None
    labeled = [(x, y) for x, y in rows if y not in (None, "")]
    n_classes = len({y for _, y in labeled})
    if len(labeled) < MIN_ROWS or not 2 <= n_classes <= len(labeled) / 4:
        raise ValueError(
            f"{path.name} has {len(labeled)} labeled rows and {n_classes} classes, but needs "
            f"at least {MIN_ROWS} rows, 2 classes and 4 rows per class."
        )
    return labeled


def compute_total_deviation(X: list[dict]) -> float:
    """Return s, the square root of the numeric features' total variance."""
    columns: dict[object, list[float]] = {}
    for x in X:
        for name, value in x.items():
            if isinstance(value, int | float) and np.isfinite(value):
                columns.setdefault(name, []).append(value)
    return float(np.sqrt(sum(map(np.var, columns.values())))) or 1.0


def compute_errors(train: list, test: list, raw: bool, cost: float) -> list[dict[str, float]]:
    """Return the test error and its estimates, for each of `WIDTHS`."""
    X, y = map(list, zip(*train, strict=True))
    results = []
    for width in WIDTHS * (compute_total_deviation(X) if raw else 1):
        model = SVFuzzyClassifier(C=cost, width=width, scale=not raw).fit(X, y)
        test_error = np.mean([model.predict_one(x) != label for x, label in test])
        results.append({"test": test_error} | model.risk_estimates())
    return results


def compute_mean_curves(rows: list, n_splits: int, raw: bool, cost: float, seed: int) -> dict:
    """Return the mean of each curve over the splits, in percent.

    Every second split swaps the training and test rows of the previous one. Otherwise a random
    difference in their difficulty would separate the predicted and true curves.
    """
    rng, splits, sample = np.random.default_rng(seed), [], []
    n_train = SPLIT_ROWS if len(rows) >= 1.5 * SPLIT_ROWS else len(rows) // 2
    for split in range(n_splits):
        if split % 2:
            sample.reverse()
        else:
            sample = [rows[i] for i in rng.permutation(len(rows))[: n_train + SPLIT_ROWS]]
        splits.append(compute_errors(sample[:n_train], sample[n_train:], raw, cost))
    return {
        name: 100 * np.mean([[errors[name] for errors in split] for split in splits], axis=0)
        for name in [*CURVES, *BOUNDS]
    }


def plot_curves(curves: dict[str, np.ndarray], title: str, path: Path) -> None:
    figure = Figure((4, 3), dpi=90, layout="constrained")
    axes = figure.subplots()
    for name, style in CURVES.items():
        axes.plot(WIDTHS, curves[name], **style)
    axes.axvspan(1 / 4, 4, color="0.94", zorder=0)
    axes.set_xscale("log", base=2)
    axes.set_xticks([1 / 16, 1 / 4, 1, 4, 16, 64], ["1/16", "1/4", "1", "4", "16", "64"])
    axes.set(xlabel="kernel width σ / s", ylabel="error, %", ylim=(0, None))
    axes.set_title(title, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=8, columnspacing=1)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, nargs="?", help="a table, such as a CSV")
    parser.add_argument("--target", help="the label column; omit it if there is no header")
    parser.add_argument("--raw", action="store_true", help="do not standardize the features")
    parser.add_argument("--splits", type=int, default=25)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-C", type=float, default=10, help="the cost of a margin violation")
    parser.add_argument("--out", type=Path, default=Path("novak.png"), help="the output image")
    args = parser.parse_args()
    if args.splits < 1:
        parser.error(f"--splits must be at least 1, got {args.splits}")
    try:
        rows = load_rows(args.file, args.target)
        print(f"{len(rows)} rows, with the classes {', '.join(sorted({str(y) for _, y in rows}))}")
        curves = compute_mean_curves(rows, args.splits, args.raw, args.C, args.seed)
        print(f"{'σ/s':>7}", *(f"{name:>15}" for name in curves))
        for width, *values in zip(WIDTHS, *curves.values(), strict=True):
            print(f"{width:7.3f}", *(f"{value:15.1f}" for value in values))
        for name in ("span", "literal"):
            difference = np.abs(curves[name] - curves["test"])[IS_CENTRAL_WIDTH].mean()
            print(f"Mean gap from {name} to test error for s/4 ≤ σ ≤ 4s: {difference:.2f} points")
        plot_curves(curves, args.file.stem if args.file else "phishing", args.out)
    except (FileError, OSError, ValueError) as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
