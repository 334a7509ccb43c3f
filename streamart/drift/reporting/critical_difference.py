"""The critical difference diagram for Nemenyi's test."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from streamart.drift.evaluation.ranks import RankStatistics
from streamart.drift.evaluation.result import Result
from streamart.drift.reporting.figures import COLORS, NotebookFigure, apply_plot_style, wrap_name
from streamart.drift.reporting.metric_formats import get_metric_format


def find_rank_cliques(ranks: Sequence[float], difference: float) -> list[tuple[float, float]]:
    """Return the maximal intervals of the sorted `ranks` that are at most `difference` wide.

    >>> find_rank_cliques([1.0, 1.5, 2.2, 4.0], 1.0)
    [(1.0, 1.5), (1.5, 2.2)]
    """
    cliques: list[tuple[float, float]] = []
    for i, low in enumerate(ranks):
        close_ranks = [rank for rank in ranks[i + 1 :] if rank - low <= difference]
        if close_ranks and not (cliques and close_ranks[-1] <= cliques[-1][1]):
            cliques.append((low, close_ranks[-1]))
    return cliques


@apply_plot_style
def plot_critical_difference(
    results: Sequence[Result] | RankStatistics, measure: str | None = None
) -> Figure:
    """Plot each model's mean rank, with bars that join models that do not differ significantly.

    `results` is a `Ranking`, or results to rank by the metric `measure` as in `Results.ranking`.
    """
    ranks = results if isinstance(results, RankStatistics) else RankStatistics(results, measure)
    if (difference := ranks.critical_difference) is None:
        raise ValueError("a critical difference needs at least two models and two streams")
    models = sorted(ranks.models, key=ranks.mean_ranks.__getitem__)
    means = [ranks.mean_ranks[model] for model in models]
    cliques = find_rank_cliques(means, difference)
    y_top = -0.4 * len(cliques) - 0.7
    figure = NotebookFigure(figsize=(9, 1.2 + 0.4 * (len(models) - y_top)))
    axes = figure.subplots()
    for i, mean in enumerate(means):
        axes.plot([0.5, mean, mean], [i, i, y_top], color="#888888", linewidth=0.8)
        axes.plot(mean, i, "o", color=COLORS[0])
        axes.annotate(f"{mean:.2f}", (mean, i), (7, -3), textcoords="offset points")
    for i, (low, high) in enumerate(cliques):
        axes.plot([low - 0.02, high + 0.02], [y_top + 0.4 * (i + 1)] * 2, "k", linewidth=3)
    axes.set_yticks(range(len(models)), [wrap_name(m, 40) for m in models], parse_math=False)
    axes.set(xlim=(0.8, len(models) + 0.3), ylim=(len(models) - 0.5, y_top))
    axes.set_xticks(range(1, len(models) + 1))
    axes.tick_params(left=False, bottom=False, top=True, labelbottom=False, labeltop=True)
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set_visible(True)
    axes.grid(False)
    title = f"{get_metric_format(ranks.measure).title}: mean rank on {len(ranks.streams)} streams"
    figure.suptitle(f"{title}\nCritical difference: {difference:.2f}", fontsize=10)
    return figure
