"""Accumulates the counts from which the metrics of one model are computed."""

import copy
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streamart.drift.evaluation.aggregation import compute_mean
from streamart.drift.evaluation.evaluated_model import ModelPredictions
from streamart.drift.evaluation.recovery import UNLABELED_OUTCOME
from streamart.drift.evaluation.schedule import EvaluationBatch
from streamart.jit import Array
from streamart.metrics.classification import ClassCounts
from streamart.metrics.curves import HistogramAccumulator, ProbabilityHistogram
from streamart.tasks.labels import NO_LABEL


class MetricAccumulator:
    """Counts by window, by pair of classes and by probability. The caller extends `labels`."""

    def __init__(
        self, labels: Sequence[Any], river_metrics: Mapping[str, Any], stores_outcomes: bool
    ) -> None:
        self.labels = labels
        self.window_counts: list[ClassCounts] = []
        self._confusion_matrix = np.zeros((0, 1), np.int64)  # label × prediction; NO_LABEL is first
        self._histograms = HistogramAccumulator()
        self._river_metrics = {name: copy.deepcopy(m) for name, m in river_metrics.items()}
        self._updated_metrics: set[str] = set()
        self._outcomes = [np.zeros(0, np.int8)]
        self._stores_outcomes = stores_outcomes

    def add_batch(
        self, batch: EvaluationBatch, predictions: ModelPredictions, starts_window: bool
    ) -> None:
        y_true, is_scored, (y_pred, probabilities) = batch.y_true, batch.is_scored, predictions
        if self._stores_outcomes:
            outcomes = np.where(is_scored, y_true == y_pred, UNLABELED_OUTCOME)
            self._outcomes.append(outcomes.astype(np.int8))
        if not is_scored.all():
            y_true, y_pred = y_true[is_scored], y_pred[is_scored]
            probabilities = None if probabilities is None else probabilities[is_scored]
        counts = ClassCounts.from_predictions(y_true, y_pred, probabilities)
        self.window_counts.append(counts if starts_window else self.window_counts.pop() + counts)
        if n_new_labels := len(self.labels) - len(self._confusion_matrix):
            self._confusion_matrix = np.pad(self._confusion_matrix, (0, n_new_labels))
        matrix = self._confusion_matrix
        np.add.at(matrix.reshape(-1), y_true * matrix.shape[1] + (y_pred - NO_LABEL), 1)
        if probabilities is not None and len(y_true):
            self._histograms.add_batch(y_true, probabilities)
        if self._river_metrics:
            self._update_river_metrics(y_true, y_pred, probabilities)

    def _update_river_metrics(
        self, y_true: Array, y_pred: Array, probabilities: Array | None
    ) -> None:
        """As in river, the rows without a prediction are skipped."""
        mask = y_pred != NO_LABEL
        labels = [self.labels[index] for index in y_true[mask]]
        predictions = [self.labels[index] for index in y_pred[mask]]
        rows = [] if probabilities is None else probabilities[mask].tolist()
        dicts = [dict(zip(self.labels, row, strict=False)) for row in rows]
        for name, metric in self._river_metrics.items():
            for pair in zip(labels, predictions if metric.requires_labels else dicts, strict=False):
                metric.update(*pair)
                self._updated_metrics.add(name)

    def merge_window_pairs(self) -> None:
        counts = self.window_counts
        self.window_counts = [a + b for a, b in zip(counts[::2], counts[1::2], strict=False)]

    def compute_total_counts(self) -> ClassCounts:
        return sum(self.window_counts, ClassCounts())

    def get_outcomes(self) -> Array:
        """Return 1, 0 or UNLABELED_OUTCOME for each row, or nothing without `stores_outcomes`."""
        return np.concatenate(self._outcomes)

    def get_river_metric_values(self) -> dict[str, float | None]:
        return {
            name: float(metric.get()) if name in self._updated_metrics else None
            for name, metric in self._river_metrics.items()
        }

    def get_confusion_counts(self) -> dict[tuple[Any, Any], int]:
        matrix, predictions = self._confusion_matrix, [None, *self.labels]
        return {(self.labels[i], predictions[j]): int(matrix[i, j]) for i, j in np.argwhere(matrix)}

    def compute_ranking_metrics(
        self, positive_class: int | None
    ) -> tuple[dict[str, Any], ProbabilityHistogram | None]:
        """Return ROC AUC and average precision, and the curve of the positive or rarest class."""
        curves = self._histograms.build_histograms(len(self.labels)) if self.labels else []
        curves = [curve for curve in curves if positive_class in (None, curve.label)]
        curves = [curve for curve in curves if curve.positive_counts.any()]
        if not curves:
            return {}, None
        metrics = {
            "roc_auc": compute_mean(curve.compute_roc_auc() for curve in curves),
            "average_precision": compute_mean(c.compute_average_precision() for c in curves),
        }
        rarest = min(curves, key=lambda curve: curve.positive_counts.sum()).downsample_bins()
        return metrics, dataclasses.replace(rarest, label=self.labels[rarest.label])
