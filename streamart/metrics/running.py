"""Classification metrics that are updated as labels arrive, with no dependence on batching."""

import math
from collections import Counter
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from streamart.base import BatchPredictions
from streamart.encoding.limits import MAX_CLASSES
from streamart.jit import Array
from streamart.metrics import classification
from streamart.metrics.classification import MIN_PROBABILITY, ClassCounts, ClassificationTotals

ERROR_WINDOW_LABELS = 1000
"""The window of the error rate L(t)."""

_HISTORY_INTERVAL_LABELS = 100  # must divide ERROR_WINDOW_LABELS
_MAX_HISTORY_POINTS = 200
_PER_CLASS_FIELDS = ("label_counts", "false_negatives", "false_positives")
_DECAY_WINDOW_LABELS = 100


class ClassMetrics(NamedTuple):
    """The metrics of one class. `precision` is None if it was never predicted."""

    label: Any
    n_labels: int
    precision: float | None
    recall: float


class HistoryPoint(NamedTuple):
    """The metrics after `n_labels` labels."""

    n_labels: int = 0
    error_rate: float = 0.0
    n_loss_samples: int = 0
    total_loss: float = 0.0


@dataclass(slots=True)
class DecayedErrorRate:
    """The error rate over about the last 100 labels, in little enough space to keep one per key."""

    n_labels: int = 0
    error_rate: float = 0.0

    def update(self, label: Any, prediction: Any) -> None:
        self.n_labels = n_labels = self.n_labels + 1
        window = min(n_labels, _DECAY_WINDOW_LABELS)
        self.error_rate += ((prediction != label) - self.error_rate) / window


@dataclass(slots=True)
class RunningMetrics(ClassificationTotals):
    """The metrics of a run. The log loss omits the predictions that had no probabilities."""

    # `recent_errors` is a ring buffer with a flag for each label.
    recent_errors: bytearray = field(default_factory=lambda: bytearray(ERROR_WINDOW_LABELS))
    label_counts: Counter[Any] = field(default_factory=Counter)
    false_negatives: Counter[Any] = field(default_factory=Counter)
    false_positives: Counter[Any] = field(default_factory=Counter)
    history: list[HistoryPoint] = field(default_factory=list)

    def update(self, label: Any, prediction: Any, probabilities: dict[Any, float]) -> None:
        """Score one label against the prediction that its row received."""
        index = self.n_labels
        self.n_labels = index + 1
        self.label_counts[label] += 1
        is_error = self.recent_errors[index % ERROR_WINDOW_LABELS] = prediction != label
        if is_error:
            self.n_errors += 1
            self.false_negatives[label] += 1
            self.false_positives[prediction] += 1
        if probabilities:
            p = probabilities.get(label, 0.0)
            self.n_loss_samples += 1
            self.total_loss -= math.log(p if p > MIN_PROBABILITY else MIN_PROBABILITY)
        if index % _HISTORY_INTERVAL_LABELS == _HISTORY_INTERVAL_LABELS - 1:
            self._append_history_point()

    def update_many(self, y_true: Array, predictions: BatchPredictions) -> None:
        """Do `update` for each row, bit for bit. `y_true` indexes `predictions.labels`."""
        labels, y_pred = np.array([*predictions.labels, None], object), predictions.classes
        is_error, has_probabilities = y_true != y_pred, y_pred >= 0
        self.n_errors += int(is_error.sum())
        self.label_counts.update(labels[y_true].tolist())
        self.false_negatives.update(labels[y_true[is_error]].tolist())
        self.false_positives.update(labels[y_pred[is_error]].tolist())
        p = classification.get_label_probabilities(y_true, predictions.probabilities)
        p[~has_probabilities] = 1.0
        # `np.log` and `np.sum` round differently from `update`.
        logarithms = np.fromiter(map(math.log, p.tolist()), np.float64, len(p))
        total_losses = np.append(self.total_loss, -logarithms).cumsum()
        loss_sample_counts, stop = np.append(self.n_loss_samples, has_probabilities).cumsum(), 0
        interval = _HISTORY_INTERVAL_LABELS
        while n_rows := min(len(y_true) - stop, interval - self.n_labels % interval):
            offset, stop = self.n_labels % ERROR_WINDOW_LABELS, stop + n_rows
            self.recent_errors[offset : offset + n_rows] = is_error[stop - n_rows : stop].tobytes()
            self.n_labels += n_rows
            self.total_loss = total_losses.item(stop)
            self.n_loss_samples = loss_sample_counts.item(stop)
            if self.n_labels % interval == 0:
                self._append_history_point()

    def _append_history_point(self) -> None:
        error_rate = self.error_rate or 0.0
        point = HistoryPoint(self.n_labels, error_rate, self.n_loss_samples, self.total_loss)
        self.history.append(point)
        del self.history[:-_MAX_HISTORY_POINTS]
        if len(self.label_counts) > 2 * MAX_CLASSES:  # Each key may have different classes.
            common_labels = [label for label, _ in self.label_counts.most_common(MAX_CLASSES)]
            for name in _PER_CLASS_FIELDS:
                counts = getattr(self, name)
                setattr(self, name, Counter({label: counts[label] for label in common_labels}))

    @property
    def error_rate(self) -> float | None:
        """L(t), the fraction of errors among the last ERROR_WINDOW_LABELS labels."""
        n_errors = self.recent_errors.count(1)
        return n_errors / min(self.n_labels, ERROR_WINDOW_LABELS) if self.n_labels else None

    @property
    def recent_log_loss(self) -> float | None:
        """The mean log loss over about the last ERROR_WINDOW_LABELS labels."""
        older_points = self.history[: -ERROR_WINDOW_LABELS // _HISTORY_INTERVAL_LABELS]
        start = older_points[-1] if older_points else HistoryPoint()
        n_samples = self.n_loss_samples - start.n_loss_samples
        return (self.total_loss - start.total_loss) / n_samples if n_samples else None

    def compute_class_metrics(self) -> list[ClassMetrics]:
        """Return the metrics of each class, rarest first."""
        labels = [label for label, _ in reversed(self.label_counts.most_common())]
        rows = [[getattr(self, name)[label] for label in labels] for name in _PER_CLASS_FIELDS]
        n_labels, false_negatives, false_positives = np.array(rows, int)
        true_positives = n_labels - false_negatives
        n_predicted = true_positives + false_positives
        counts = ClassCounts(counts=np.array([n_labels, true_positives, n_predicted]))
        precisions, recalls, _ = counts.compute_class_metrics().astype(object)
        precisions[n_predicted == 0] = None
        return list(map(ClassMetrics, labels, n_labels.tolist(), precisions, recalls, strict=True))

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON values. A label is not a key, so that it keeps its type."""
        values = {spec.name: getattr(self, spec.name) for spec in fields(self)}
        values["recent_errors"] = np.flatnonzero(self.recent_errors).tolist()
        return values | {name: list(values[name].items()) for name in _PER_CLASS_FIELDS}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> RunningMetrics:
        """Invert `to_dict`."""
        error_indexes = set(values["recent_errors"])
        values = values | {name: Counter(dict(values[name])) for name in _PER_CLASS_FIELDS}
        values["recent_errors"] = bytearray(i in error_indexes for i in range(ERROR_WINDOW_LABELS))
        values["history"] = [HistoryPoint(*point) for point in values["history"]]
        return cls(**values)
