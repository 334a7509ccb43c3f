"""Compare every model and river's forest on each type of drift.

Run as `python examples/drift_study.py`. It prints Markdown tables and writes three plots.
"""

import argparse
import math
import statistics
from collections.abc import Callable
from pathlib import Path

from river import forest

import streamart
from streamart import ExplicitImplicitARTMAP, drift

MODELS = {
    "Stream": streamart.StreamARTMAP(),
    "Forest": forest.ARFClassifier(seed=0),
    "Explicit-implicit": ExplicitImplicitARTMAP(),
    "Fuzzy": streamart.FuzzyARTMAP(),
    "AL-SLMAP": streamart.ALSLMAP(),
    "Gaussian": streamart.GaussianARTMAP(),
    "Hypersphere": streamart.HypersphereARTMAP(),
    "SV-fuzzy": streamart.SVFuzzyClassifier(),
}
NO_ERROR_CHECKS = {"check_every_error": False, "check_interval": 10**7, "burst_window": None}
NO_ERROR_RATE = NO_ERROR_CHECKS | {"alarm": False, "force_margin": None}
FORCING_POLICIES = {"never": {}, "on a burst": {"burst_window": 3}, "always": {"force_margin": 1}}
FIXED_MODELS = {  # models in which the error rate L(t) has no effect
    f"force {policy}, replace after {max_misses}": ExplicitImplicitARTMAP(
        **NO_ERROR_RATE | forcing, max_misses=max_misses
    )
    for policy, forcing in FORCING_POLICIES.items()
    for max_misses in (1, 2, 3, None)
}
PUBLISHED_MODELS = {
    "As published": ExplicitImplicitARTMAP.as_published(),
    "As published, no forcing": ExplicitImplicitARTMAP.as_published(**NO_ERROR_CHECKS),
}
RELABELED = ["circle-flipped", "letters-swapped", "letters-permuted"]
DRIFTING = ["abrupt", "gradual", "incremental", "recurring", "late-class", *RELABELED]
SCENARIOS = [*DRIFTING, "rare-class", "label-noise"]
RARE_CLASS = 0
N_WINDOWS = 80

type Formatter = Callable[[drift.Results], str]  # formats one model's runs as a table cell


def create_mean_formatter(metric: Callable[[drift.Result], float], digits: int = 1) -> Formatter:
    return lambda runs: f"{statistics.fmean(map(metric, runs)):.{digits}f}"


def format_recovery(runs: drift.Results) -> str:
    """Format the mean accuracy drop and the median rows to recover, for the last drift."""
    recoveries = [run.recoveries[-1] for run in runs]
    drop = statistics.fmean(recovery.drop for recovery in recoveries)
    n_rows = statistics.median(math.inf if r.rows is None else r.rows for r in recoveries)
    return f"{100 * drop:.0f} / " + ("never" if n_rows == math.inf else f"{n_rows:,.0f}")


def print_table(
    title: str,
    results: drift.Results,
    models: list[str],
    rows: list[tuple[str, str | None, Formatter]],
) -> None:
    print(f"\n| {title} | {' | '.join(models)} |\n|---|{'--:|' * len(models)}")
    for name, stream, formatter in rows:
        print(f"| {name} | {' | '.join(formatter(results.select(m, stream)) for m in models)} |")


def print_comparison(results: drift.Results) -> None:
    format_accuracy = create_mean_formatter(lambda run: 100 * run.scores.accuracy)
    format_recall = create_mean_formatter(lambda run: 100 * run.recall[RARE_CLASS])
    rows = [
        *((stream, stream, format_accuracy) for stream in SCENARIOS),
        ("**Mean**", None, format_accuracy),
        ("Recall of the rare class", "rare-class", format_recall),
        ("Mean log loss", None, create_mean_formatter(lambda run: run.scores.log_loss, digits=2)),
    ]
    print_table("Accuracy, %", results, list(MODELS), rows)
    spreads = [100 * (r["accuracy_std"] or 0) for r in results.summary() if r["model"] in MODELS]
    print(f"\nOver seeds: median ±{statistics.median(spreads):.2f}, max ±{max(spreads):.2f}")
    print_table("Drop / rows", results, list(MODELS), [(s, s, format_recovery) for s in DRIFTING])


def print_error_rate_ablation(defaults: drift.Results, fixed: drift.Results) -> None:
    """Compare the defaults with the best fixed setting, both on average and per scenario."""

    def compute_accuracy(runs: drift.Results) -> float:
        return statistics.fmean(100 * run.scores.accuracy for run in runs)

    best = max(FIXED_MODELS, key=lambda name: compute_accuracy(fixed.select(name, None)))
    print(
        f"\n| Accuracy, % | Defaults | Best fixed: {best} | Gain | Best for the scenario | Gain |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    table = {}
    for stream in SCENARIOS:
        by_setting = {name: compute_accuracy(fixed.select(name, stream)) for name in FIXED_MODELS}
        default = compute_accuracy(defaults.select("Explicit-implicit", stream))
        table[stream] = [default, by_setting[best], max(by_setting.values())]
    table["**Mean**"] = [statistics.fmean(column) for column in zip(*table.values(), strict=True)]
    for name, (default, *others) in table.items():
        cells = " | ".join(f"{other:.1f} | {default - other:+z.1f}" for other in others)
        print(f"| {name} | {default:.1f} | {cells} |")


def print_forcing(results: drift.Results) -> None:
    def format_runs(runs: drift.Results) -> str:
        last_tenth = [w.scores.accuracy for r in runs for w in r.windows[-N_WINDOWS // 10 :]]
        n_forced = statistics.fmean(run.windows[-1].n_generated for run in runs)
        return f"{100 * statistics.fmean(last_tenth):.1f} / {n_forced:.0f}"

    rows = [(stream, stream, format_runs) for stream in RELABELED]
    print_table("Final accuracy, % / nodes forced", results, list(PUBLISHED_MODELS), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path(), help="output directory for the plots")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    options = {
        "seeds": range(args.seeds),
        "n_samples": args.rows,
        "window": args.rows // N_WINDOWS,
        "n_jobs": args.jobs,
    }

    results = drift.compare(MODELS, SCENARIOS, **options)
    print_comparison(results)
    runs = [run for run in results if run.stream in DRIFTING and run.model in MODELS]
    drift.plot_accuracy(drift.Results(runs)).savefig(args.out / "drift-accuracy.png", dpi=90)

    print_error_rate_ablation(results, drift.compare(FIXED_MODELS, SCENARIOS, **options))
    print_forcing(drift.compare(PUBLISHED_MODELS, RELABELED, **options))

    # After the drift, L(t) rises, old nodes are removed, new ones are forced and accuracy recovers.
    options["seeds"] = [0]
    run = drift.compare(ExplicitImplicitARTMAP(), "circle-flipped", keep_models=True, **options)[0]
    drift.plot_internals(run).savefig(args.out / "drift-internals.png", dpi=90)
    recent = list(drift.scenario(run.stream, run.seed, args.rows))[-600:]
    drift.plot_regions(run.classifier, recent).savefig(args.out / "drift-regions.png", dpi=90)


if __name__ == "__main__":
    main()
