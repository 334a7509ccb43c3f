"""The display name and number format of each metric."""

from collections.abc import Callable
from typing import NamedTuple


class MetricFormat(NamedTuple):
    """A metric's short column `heading`, full `title` and value formatter."""

    heading: str
    title: str
    format_value: Callable[[float], str]


def _format_compact(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def _format_decimal(value: float) -> str:
    return f"{value:.3f}" if abs(value) < 10 else f"{value:.1f}"


def _format_loss(value: float) -> str:
    return f"{value:.4f}" if value < 0.1 else f"{value:.3f}"  # Imbalanced data has small losses.


_METRIC_FORMATS = {
    "accuracy": MetricFormat("Accuracy", "Accuracy", "{:.2%}".format),
    "balanced_accuracy": MetricFormat("Balanced", "Balanced accuracy", "{:.2%}".format),
    "kappa": MetricFormat("Kappa", "Kappa", _format_decimal),
    "kappa_temporal": MetricFormat("Kappa-T", "Temporal kappa", _format_decimal),
    "kappa_m": MetricFormat("Kappa-M", "Kappa-M", _format_decimal),
    "log_loss": MetricFormat("Log loss", "Log loss", _format_loss),
    "roc_auc": MetricFormat("ROC AUC", "ROC AUC", _format_decimal),
    "average_precision": MetricFormat("Average precision", "Average precision", _format_decimal),
    "precision": MetricFormat("Precision", "Precision", "{:.1%}".format),
    "recall": MetricFormat("Recall", "Recall", "{:.1%}".format),
    "f1": MetricFormat("F1", "F1", _format_decimal),
    "microseconds_per_row": MetricFormat("µs/row", "Microseconds per row", _format_compact),
    "memory_bytes": MetricFormat("kB", "Kilobytes", lambda size: _format_compact(size / 1000)),
}


def get_metric_format(metric: str) -> MetricFormat:
    """Return the format of `metric`. A river metric is displayed under its own name."""
    return _METRIC_FORMATS.get(metric) or MetricFormat(metric, metric, _format_decimal)


def format_mean_and_std(metric: str, mean: float | None, std: float | None = None) -> str:
    """Format `mean`, followed by ± `std` unless that rounds to zero."""
    if mean is None:
        return "-"
    format_value = get_metric_format(metric).format_value
    if std and format_value(std) != format_value(0.0):
        return f"{format_value(mean)} ± {format_value(std).removesuffix('%')}"
    return format_value(mean)
