"""The definitions of accuracy, log loss, precision, recall and F1."""

import dataclasses
import math

import numpy as np

from streamart.jit import Array
from streamart.tasks.labels import NO_LABEL

MIN_PROBABILITY = 1e-15
"""The lower limit of a probability in the log loss, as in river. It makes the maximum loss 34.5."""


@dataclasses.dataclass(slots=True)
class ClassificationTotals:
    """Sums over the scored labels. A missing prediction counts as an error."""

    n_labels: int = 0
    n_errors: int = 0
    n_loss_samples: int = 0  # the labels that `total_loss` includes
    total_loss: float = 0.0  # NaN if the model predicts no probabilities

    @property
    def n_correct(self) -> int:
        return self.n_labels - self.n_errors

    @property
    def accuracy(self) -> float | None:
        return self.n_correct / self.n_labels if self.n_labels else None

    @property
    def log_loss(self) -> float | None:
        if not self.n_loss_samples or math.isnan(self.total_loss):
            return None
        return self.total_loss / self.n_loss_samples + 0.0  # The addition turns -0.0 into 0.0.


@dataclasses.dataclass(slots=True)
class ClassCounts(ClassificationTotals):
    """The totals, and the counts by class index. `+` merges two instances.

    The rows of `counts` are the labels, the true positives and the predictions of each class. A
    per-class metric whose denominator is 0 has the value 0.
    """

    counts: Array = dataclasses.field(default_factory=lambda: np.zeros((3, 0), np.int64))

    @staticmethod
    def from_predictions(y_true: Array, y_pred: Array, probabilities: Array | None) -> ClassCounts:
        """Count class indexes. `probabilities` has a column for each class."""
        groups = (y_true, y_true[y_true == y_pred], y_pred[y_pred != NO_LABEL])
        n_labels, n_classes = len(y_true), 1 + max(y_true.max(initial=-1), y_pred.max(initial=-1))
        counts = np.array([np.bincount(group, minlength=n_classes) for group in groups])
        total_loss = math.nan
        if probabilities is not None:
            total_loss = -float(np.log(get_label_probabilities(y_true, probabilities)).sum())
        return ClassCounts(n_labels, n_labels - len(groups[1]), n_labels, total_loss, counts)

    def __add__(self, other: ClassCounts) -> ClassCounts:
        narrow, wide = sorted((self.counts, other.counts), key=np.size)
        counts = wide.copy()
        counts[:, : narrow.shape[1]] += narrow
        return ClassCounts(
            self.n_labels + other.n_labels,
            self.n_errors + other.n_errors,
            self.n_loss_samples + other.n_loss_samples,
            self.total_loss + other.total_loss,
            counts,
        )

    def compute_class_metrics(self) -> Array:
        """Return the precision, the recall and the F1 of each class, with shape (3, n_classes)."""
        n_labels, true_positives, n_predicted = self.counts
        numerators = np.array([true_positives, true_positives, 2 * true_positives])
        metrics: Array = numerators / np.maximum([n_predicted, n_labels, n_labels + n_predicted], 1)
        return metrics


def get_label_probabilities(y_true: Array, probabilities: Array) -> Array:
    """Return each row's probability of its true class, with a lower limit of MIN_PROBABILITY."""
    clipped: Array = np.fmax(probabilities[np.arange(len(y_true)), y_true], MIN_PROBABILITY)
    return clipped
