"""Plots of results. Each function returns a matplotlib figure without displaying it."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from streamart.core.parameters import check_choice
from streamart.drift.evaluation import aggregation
from streamart.drift.evaluation.result import BUILTIN_METRICS, Result
from streamart.drift.evaluation.scores import Scores
from streamart.drift.reporting import figures
from streamart.drift.reporting.figures import COLORS, configure_percent_axis, configure_time_axis

_CURVE_METRICS = ("roc_auc", "average_precision")  # which are not computed per window
_WINDOW_METRICS = [m for m in BUILTIN_METRICS if m in Scores._fields and m not in _CURVE_METRICS]


@figures.apply_plot_style
def plot_accuracy(results: Sequence[Result], measure: str = "accuracy") -> Figure:
    """Plot `measure` per window, averaged over seeds, in a subplot per stream. Drifts are red."""
    check_choice("measure", measure, _WINDOW_METRICS)
    figure, subplots = figures.create_stream_subplots(results, height=3.4)
    for axes, stream_results in subplots:
        for (_, model), runs in aggregation.group_successful_runs(stream_results).items():
            if not runs:
                continue
            n_windows = min(len(run.windows) for run in runs)
            series = [[getattr(w.scores, measure) for w in run.windows[:n_windows]] for run in runs]
            means = np.ma.masked_invalid(np.array(series, float)).mean(axis=0)
            if means.count():
                ends = figures.get_window_ends(runs[0])[:n_windows]
                axes.plot(ends, means, label=model, **figures.get_line_style(model, results))
        if measure == "log_loss":
            _set_loss_axis_limit(axes)
        configure_time_axis(axes, max(stream_results, key=lambda run: len(run.windows)))
        figures.configure_metric_axis(axes, measure)
    figures.add_legend(figure)
    return figure


def _set_loss_axis_limit(axes: Axes) -> None:
    """Fit the y axis to the last 95% of windows, since a class's first row has a loss of 34.5."""
    series = [np.ma.compressed(line.get_ydata()) for line in axes.lines]
    if max_loss := max((losses[len(losses) // 20 :].max() for losses in series), default=0.0):
        axes.set_ylim(0, 1.1 * max_loss)


@figures.apply_plot_style
def plot_internals(result: Result) -> Figure:
    """Plot an ARTMAP's accuracy, error rate L(t), node count and forced nodes over time."""
    windows = result.windows
    if not windows or windows[0].n_nodes is None:
        raise ValueError(f"{result.model} has no nodes to plot")
    has_forced_nodes = windows[0].n_generated is not None
    figure = figures.NotebookFigure(figsize=(9, 5.6 if has_forced_nodes else 4.4))
    subplots = figure.subplots(3 + has_forced_nodes, sharex=True)
    ends = figures.get_window_ends(result)
    subplots[0].set_title(f"{result.model} on {result.stream}")
    subplots[0].plot(ends, np.array([w.scores.accuracy for w in windows], float), COLORS[0])
    configure_percent_axis(subplots[0], "Accuracy")
    subplots[1].plot(ends, np.array([w.error_rate for w in windows], float), COLORS[1])
    configure_percent_axis(subplots[1], "L(t)")
    subplots[2].plot(ends, [window.n_nodes for window in windows], COLORS[2])
    subplots[2].set_ylabel("Nodes")
    if has_forced_nodes:
        edge_rows = [0, *(window.end for window in windows)]
        edges = [figures.compute_x_coordinate(row, result) for row in edge_rows]
        for name, color in (("generated", COLORS[6]), ("restarted", COLORS[4])):
            counts = np.diff([0, *(getattr(window, f"n_{name}") for window in windows)])
            subplots[3].stairs(counts, edges, fill=name == "generated", color=color, label=name)
        subplots[3].set_ylabel("Forced per window")
        subplots[3].legend(loc="upper right", ncols=2)
    for axes in subplots[2:]:
        axes.set_ylim(0, max(1, 1.2 * axes.get_ylim()[1]))
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    for axes in subplots:
        configure_time_axis(axes, result, show_label=axes is subplots[-1])
    figure.align_ylabels()
    return figure


@figures.apply_plot_style
def plot_speed(results: Sequence[Result], measure: str = "accuracy") -> Figure:
    """Plot the metric `measure` against rows per second, with a subplot per stream."""
    river_names = aggregation.get_river_metric_names(results)
    check_choice("measure", measure, [*BUILTIN_METRICS, *river_names])
    figure, subplots = figures.create_stream_subplots(results, height=3.4)
    for axes, stream_results in subplots:
        for row in aggregation.summarize_results(stream_results):
            if (value := row[measure]) is None:
                continue
            style = {"label": row["model"], **figures.get_line_style(row["model"], results)}
            if microseconds := row["microseconds_per_row"]:
                speed, style["linestyle"] = 1e6 / microseconds, ""
                axes.plot([speed], [value], marker="o", **style)
                axes.errorbar(speed, value, row[f"{measure}_std"], color=style["color"])
            else:  # A baseline has no speed.
                axes.axhline(value, **style)
            axes.update_datalim([(1, value)], updatex=False)
        axes.margins(0.1)
        if measure in ("average_precision", "f1"):  # Start at 0, not to exaggerate differences.
            axes.update_datalim([(1, 0)], updatex=False)
            axes.autoscale_view()
            axes.set_ylim(bottom=0)
        axes.set(xscale="log", xlabel="Rows per second, predicting and learning")
        low, high = np.log10(axes.get_xlim())
        axes.set_xlim(10.0 ** math.floor(low), 10.0 ** math.ceil(high))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.xaxis.set_minor_formatter("")
        figures.configure_metric_axis(axes, measure)
    figures.add_legend(figure)
    return figure
