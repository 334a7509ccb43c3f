"""Text summaries of results."""

from collections.abc import Sequence

from streamart.drift.evaluation import aggregation
from streamart.drift.evaluation.ranks import SIGNIFICANCE_LEVEL, RankStatistics
from streamart.drift.evaluation.result import BASELINES, Result, ResultRecord


def summarize_stream(results: Sequence[Result]) -> str:
    """Return sentences that compare the best model on one stream with a baseline or chance."""
    if not (runs := aggregation.filter_scored_results(results)):
        return "No row was scored."
    metric = aggregation.select_primary_metric(results)
    rows = [row for row in aggregation.summarize_results(results) if row[metric] is not None]
    rows.sort(key=lambda row: -row[metric])
    best, *others = (row for row in rows if row["model"] not in BASELINES)
    if metric == "accuracy":
        baseline = next(row for row in rows if row["model"] in BASELINES)
        return (
            f"{best['model']} {'is the most accurate, at' if others else 'scores'} "
            f"{best[metric]:.2%}. The better baseline, {baseline['model'].lower()}, scores "
            f"{baseline[metric]:.2%}"
        ) + ("." if best[metric] > baseline[metric] else ", and no model beats it.")
    return _summarize_imbalanced(runs[0], metric, best, bool(others))


def _summarize_imbalanced(run: Result, metric: str, best: ResultRecord, has_others: bool) -> str:
    counts, n_rows = run.class_rows, run.scores.rows
    if run.positive is None:
        [(label, count)] = counts.most_common(1)
        text = f"{label!r} is {count / n_rows:.1%} of the rows, so the metrics are macro-averaged."
        chance_level = 1 / len(counts)
    else:
        chance_level = counts[run.positive] / n_rows
        text = f"The positive class, {run.positive!r}, is {100 * chance_level:.3g}% of the rows."
    name = "F1" if metric == "f1" else "average precision"
    phrase = f"the best {name}," if has_others else f"an {name} of"
    text += f" {best['model']} has {phrase} {best[metric]:.3f}"
    text += ". " if metric == "f1" else f", where chance gives {chance_level:.3f}. "
    if not best["recall"]:
        return text + "Its recall is 0, so it needs a lower threshold."
    return text + f"Its recall is {best['recall']:.1%}, and its precision {best['precision']:.1%}."


def summarize_ranking(ranks: RankStatistics) -> str:
    n_streams, best_rank = len(ranks.streams), min(ranks.mean_ranks.values())
    best = [model for model, rank in ranks.mean_ranks.items() if rank == best_rank]
    text = (
        f"{' and '.join(best)} {'share' if best[1:] else 'has'} the best mean rank, "
        f"{best_rank:.2f}, on {n_streams} stream{'s' * (n_streams > 1)}."
    )
    if ranks.friedman:
        statistic, p = ranks.friedman
        text += f" Friedman's test gives χ² = {statistic:.2f} and p = {p:.3g}."
    if ranks.pairs:
        n_significant = sum(pair.p_holm < SIGNIFICANCE_LEVEL for pair in ranks.pairs)
        text += (
            f" Pairs that differ at the {SIGNIFICANCE_LEVEL:.0%} level, by Wilcoxon's test with "
            f"Holm's correction: {n_significant or 'none'} of {len(ranks.pairs)}."
        )
    return text
