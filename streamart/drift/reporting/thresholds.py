"""Threshold tables, precision-recall curves and calibration curves for one class."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamart.drift.evaluation.aggregation import group_successful_runs
from streamart.drift.evaluation.result import Result
from streamart.drift.reporting import figures
from streamart.drift.reporting.figures import get_line_style, truncate_name
from streamart.drift.reporting.tables import TextTable
from streamart.jit import Array
from streamart.metrics.curves import ProbabilityHistogram

TABLE_THRESHOLDS = (0.9, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001)
"""A subset of the histogram's FIXED_THRESHOLDS, so their counts are exact."""

_MAX_CALIBRATION_BINS = 10
_POSITIVE_ROWS_PER_BIN = 25  # for a relative standard error of about 20%
_LOG_SCALE_PREVALENCE = 0.05  # A rarer class is plotted on log axes.
_LOG_AXIS_MIN_RATIO = 0.05  # the lower limit of a log axis, relative to the prevalence
_HEIGHT_INCHES = 3.8
_AXIS_MAX = 1.02  # so that the frame does not hide a line at 100%
_REFERENCE_LINE_STYLE: dict[str, Any] = {"color": "#888888", "linestyle": ":"}


def build_threshold_table(curve: ProbabilityHistogram, title: str) -> TextTable:
    """Return precision and recall by decreasing threshold, until most rows are alerts."""
    thresholds = np.array([0.0, *sorted(TABLE_THRESHOLDS)])
    cumulative_counts = curve.merge_bins(thresholds).compute_cumulative_counts()
    (n_rows, *alert_counts), (n_positive, *correct_counts) = (c.tolist() for c in cumulative_counts)
    rows = []
    for threshold in TABLE_THRESHOLDS:
        n_alerts, n_correct = alert_counts.pop(), correct_counts.pop()
        precision = f"{n_correct / n_alerts:.1%}" if n_alerts else "-"
        recall = f"{n_correct / n_positive:.1%}"
        rows.append([f"{threshold:g}", f"{n_alerts:,}", f"{n_correct:,}", precision, recall])
        if n_alerts > n_rows / 2:
            break
    return TextTable(title, ["Threshold", "Alerts", "Correct", "Precision", "Recall"], rows, 0)


def compute_calibration_curve(curve: ProbabilityHistogram) -> tuple[Array, Array]:
    """Return the mean predicted probability and the observed frequency in each bin.

    The bins are quantiles of the positive rows, so a rare class has no empty bins.
    """
    n_positive = curve.positive_counts.sum()
    n_bins = int(np.clip(n_positive // _POSITIVE_ROWS_PER_BIN, 2, _MAX_CALIBRATION_BINS))
    binned = curve.merge_bins(curve.compute_quantiles(curve.positive_counts, n_bins))
    mask = binned.positive_counts > 0
    row_counts = binned.row_counts[mask]
    return binned.probability_sums[mask] / row_counts, binned.positive_counts[mask] / row_counts


def _iter_model_histograms(
    axes: Axes, results: Sequence[Result], quantity: str
) -> Iterator[tuple[str, ProbabilityHistogram]]:
    """Yield each model's histogram for its first seed, and label the x axis with `quantity`."""
    for (_, model), runs in group_successful_runs(results).items():
        if runs and (curve := runs[0].curve):
            axes.set_xlabel(f"{quantity} of the class {truncate_name(repr(curve.label), 24)}")
            yield model, curve


@figures.apply_plot_style
def plot_precision_recall(results: Sequence[Result]) -> Figure:
    """Plot the precision-recall curve of the positive or rarest class, for the first seed."""
    figure, subplots = figures.create_stream_subplots(results, height=_HEIGHT_INCHES)
    for axes, stream_results in subplots:
        prevalence = 0.0
        for model, curve in _iter_model_histograms(axes, stream_results, "Recall"):
            n_alerts, n_correct = curve.compute_cumulative_counts()
            mask = curve.positive_counts > 0
            recall, precision = n_correct[mask] / n_correct[0], n_correct[mask] / n_alerts[mask]
            points = np.append(recall, 0.0), np.append(precision, precision[-1])
            axes.step(*points, where="post", label=model, **get_line_style(model, results))
            prevalence = n_correct[0] / n_alerts[0]
        axes.axhline(prevalence, label="Chance", **_REFERENCE_LINE_STYLE)
        axes.set(xlim=(0, 1), ylim=(0, _AXIS_MAX))
        axes.xaxis.set_major_formatter(figures.format_percent_tick)
        figures.configure_percent_axis(axes, "Precision")
    figures.add_legend(figure)
    return figure


@figures.apply_plot_style
def plot_calibration(results: Sequence[Result]) -> Figure:
    """Plot the calibration curve of the positive or rarest class, for the first seed."""
    figure, subplots = figures.create_stream_subplots(results, height=_HEIGHT_INCHES)
    for axes, stream_results in subplots:
        axis_min = 0.0
        for model, curve in _iter_model_histograms(axes, stream_results, "Predicted probability"):
            predicted, observed = compute_calibration_curve(curve)
            style = get_line_style(model, results)
            axes.plot(predicted, observed, marker="o", markersize=4, label=model, **style)
            prevalence = curve.positive_counts.sum() / curve.row_counts.sum()
            if prevalence < _LOG_SCALE_PREVALENCE:
                axis_min = prevalence * _LOG_AXIS_MIN_RATIO
        axes.plot([axis_min, 1], [axis_min, 1], label="Perfect", **_REFERENCE_LINE_STYLE)
        scale, limits = "log" if axis_min else "linear", (axis_min, _AXIS_MAX)
        axes.set(xscale=scale, yscale=scale, xlim=limits, ylim=limits, ylabel="Observed frequency")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(figures.format_percent_tick)
            axis.set_minor_formatter("")
    figures.add_legend(figure)
    return figure
