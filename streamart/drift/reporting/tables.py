"""Tables of results, with cells formatted as text."""

import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streamart.drift.evaluation import aggregation
from streamart.drift.evaluation.ranks import RankStatistics
from streamart.drift.evaluation.recovery import Recovery
from streamart.drift.evaluation.result import RESOURCE_METRICS, Result
from streamart.drift.reporting.metric_formats import format_mean_and_std, get_metric_format

_KAPPAS = ("kappa", "kappa_temporal", "kappa_m")
_POSITIVE_CLASS_METRICS = ("average_precision", "roc_auc", "precision", "recall", "f1")


class TextTable(NamedTuple):
    """A table whose first `n_name_columns` columns hold names, and the others numbers.

    `highlighted_cells` holds the `(row, column)` indexes of the cells to show in bold.
    """

    title: str
    header: list[str]
    rows: list[list[str]]
    n_name_columns: int = 1
    highlighted_cells: frozenset[tuple[int, int]] = frozenset()


def iter_result_tables(results: Sequence[Result]) -> Iterator[TextTable]:
    for stream_results in aggregation.group_by_stream(results).values():
        yield build_score_table(stream_results)
        if (drifts := build_drift_table(stream_results)).rows:
            yield drifts


def build_score_table(results: Sequence[Result], secondary_metrics: bool = False) -> TextTable:
    """Return a table of one stream's main metrics, or with `secondary_metrics`, the others."""
    primary = aggregation.select_primary_metric(results)
    main = ["accuracy", "balanced_accuracy", *_KAPPAS, "log_loss"]
    others = [*_POSITIVE_CLASS_METRICS, "log_loss", "accuracy"]
    if primary != "accuracy":
        main, others = others, main
    if secondary_metrics:
        names = [name for name in others if name not in main]
    else:
        river_names = aggregation.get_river_metric_names(results)
        names = list(dict.fromkeys([primary, *main, *river_names, *RESOURCE_METRICS]))
    rows = []
    for summary in aggregation.summarize_results(results):
        stds = {primary: summary[f"{primary}_std"]}
        cells = [format_mean_and_std(name, summary[name], stds.get(name)) for name in names]
        rows.append([summary["model"], cells[0] if summary["seeds"] else "failed", *cells[1:]])
    header = ["Model", *(get_metric_format(name).heading for name in names)]
    return TextTable(_format_score_title(results), header, rows)


def _format_score_title(results: Sequence[Result]) -> str:
    longest_run = max(results, key=lambda result: result.scores.rows)
    title = f"{longest_run.stream}: {longest_run.scores.rows:,} labeled rows"
    if longest_run.warm_up:
        title += f" after a warm-up of {longest_run.warm_up:,}"
    if (n_seeds := len({result.seed for result in results})) > 1:
        runs = {(result.model, result.scores) for result in results}
        if len(runs) > len({result.model for result in results}):
            return f"{title}, mean of {n_seeds} seeds"
        return f"{title}, the same for all {n_seeds} seeds (shuffling would vary them)"
    return title


def build_drift_table(results: Sequence[Result]) -> TextTable:
    recoveries: dict[tuple[int, str, str], list[Recovery]] = {}
    for result in aggregation.filter_scored_results(results):
        for recovery in result.recoveries:
            key = recovery.drift.row, recovery.drift.kind, result.model
            recoveries.setdefault(key, []).append(recovery)
    rows = []
    for (row, kind, model), runs in sorted(recoveries.items(), key=lambda item: item[0][0]):
        before = f"{statistics.fmean(run.before for run in runs):.1%}"
        drop = f"{100 * statistics.fmean(run.drop for run in runs):.1f}"
        rows.append([f"{kind}, row {row:,}", model, before, drop, format_recovery_rows(runs)])
    header = ["Drift", "Model", "Before", "Drop, points", "Rows to recover"]
    return TextTable("Drifts", header, rows, n_name_columns=2)


def format_recovery_rows(runs: list[Recovery]) -> str:
    """Format the median rows to recover, which unlike the mean tolerates unrecovered runs."""
    rows = statistics.median(float("inf") if run.rows is None else run.rows for run in runs)
    return "never" if rows == float("inf") else f"{rows:,.0f}"


def build_rank_table(ranks: RankStatistics) -> TextTable:
    """Return a table with a row per stream, a column per model and a last row of mean ranks."""
    rows, best_cells = [], set()
    for i, (stream, row_ranks) in enumerate(zip(ranks.streams, ranks.ranks, strict=True)):
        keys = [(stream, model) for model in ranks.models]
        moments = [(ranks.values.get(key), ranks.spreads.get(key)) for key in keys]
        rows.append([stream, *(format_mean_and_std(ranks.measure, *pair) for pair in moments)])
        best_cells |= {(i, j) for j, rank in enumerate(row_ranks, 1) if rank == row_ranks.min()}
    means = ranks.mean_ranks.values()
    best_cells |= {(len(rows), j) for j, mean in enumerate(means, 1) if mean == min(means)}
    rows.append(["Mean rank", *(f"{mean:.2f}" for mean in means)])
    title = f"{get_metric_format(ranks.measure).title} by stream"
    header = ["Stream", *ranks.models]
    return TextTable(title, header, rows, highlighted_cells=frozenset(best_cells))


def build_pairwise_table(ranks: RankStatistics) -> TextTable:
    header = ["Model", "Against", "Wins", "Ties", "Losses", "p", "Holm's p"]
    rows = [
        [a, b, str(wins), str(ties), str(losses), f"{p:.3g}", f"{holm:.3g}"]
        for a, b, wins, ties, losses, p, holm in ranks.pairs
    ]
    return TextTable("Pairs, by Wilcoxon's signed-rank test", header, rows, n_name_columns=2)


def format_failures(results: Sequence[Result]) -> list[str]:
    lines = (f"{r.model} failed on {r.stream}: {r.error}" for r in results if r.error)
    return list(dict.fromkeys(lines))
