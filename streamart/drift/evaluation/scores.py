"""The metrics that an experiment reports, including those relative to its baselines."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamart.jit import Array
from streamart.metrics.classification import ClassCounts
from streamart.tasks.labels import find_label_index

_MAX_LISTED_LABELS = 20  # in an error message


class Scores(NamedTuple):
    """The metrics over a range of labeled rows. An undefined metric is None.

    Attributes
    ----------
    rows
        The number of labeled rows after the warm-up. One without a prediction counts as an error.
    unanswered
        The number of those rows without a prediction.
    accuracy
        The fraction of correct predictions.
    balanced_accuracy
        The mean recall of the classes.
    kappa
        Cohen's kappa: 0 is chance, 1 is perfect.
    kappa_temporal
        Kappa against predicting the last label that has arrived.
    kappa_m
        Kappa against predicting the majority class of the labels that have arrived.
    log_loss
        The mean of -ln(probability of the true label). None for a model without probabilities.
    roc_auc, average_precision
        How well the probability of the positive class ranks its rows above the others. They are
        None in a window, and for a model without probabilities.
    precision, recall, f1
        For the positive class, and 0 if the denominator is 0. Without a positive class, the last
        five metrics are means over the classes.
    """

    rows: int = 0
    unanswered: int = 0
    accuracy: float | None = None
    balanced_accuracy: float | None = None
    kappa: float | None = None
    kappa_temporal: float | None = None
    kappa_m: float | None = None
    log_loss: float | None = None
    roc_auc: float | None = None
    average_precision: float | None = None
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None


def compute_scores(
    counts: ClassCounts, last_label: ClassCounts, majority: ClassCounts, positive_class: int | None
) -> Scores:
    """Compute the metrics of a model from its counts and the baselines' counts on the same rows."""
    if not (n_rows := counts.n_labels):
        return Scores()

    def compute_kappa(baseline_n_correct: float) -> float | None:
        max_gain = n_rows - baseline_n_correct
        return (counts.n_correct - baseline_n_correct) / max_gain if max_gain else None

    (n_labels, _, n_predicted), class_metrics = counts.counts, counts.compute_class_metrics()
    mask = n_labels > 0 if positive_class is None else np.arange(len(n_labels)) == positive_class
    precision, recall, f1 = [float(m[mask].mean()) if mask.any() else None for m in class_metrics]
    return Scores(
        rows=n_rows,
        unanswered=n_rows - int(n_predicted.sum()),
        accuracy=counts.accuracy,
        balanced_accuracy=float(class_metrics[1][n_labels > 0].mean()),
        kappa=compute_kappa(float(n_labels @ (n_predicted / n_rows))),
        kappa_temporal=compute_kappa(last_label.n_correct),
        kappa_m=compute_kappa(majority.n_correct),
        log_loss=counts.log_loss,
        precision=precision,
        recall=recall,
        f1=f1,
    )


def select_positive_class(label: Any, labels: Sequence[Any], label_counts: Array) -> int | None:
    """Return the index of `label` or, if that is None, of the rarer of exactly two classes."""
    if label is not None:
        if (index := find_label_index(label, labels)) is None:
            listed = ", ".join(map(repr, labels[:_MAX_LISTED_LABELS]))
            listed += " and more" if len(labels) > _MAX_LISTED_LABELS else ""
            raise ValueError(f"the positive class {label!r} is not among the labels: {listed}")
        return index
    classes = np.flatnonzero(label_counts).tolist()
    if len(classes) != 2:
        return None
    # In a tie, 1, True and "yes" precede 0, False and "no".
    classes.sort(key=lambda index: str(labels[index]), reverse=True)
    return int(min(classes, key=label_counts.__getitem__))
