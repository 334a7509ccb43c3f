"""Classification: a target is an index into a table of labels, and outputs are probabilities."""

import math
import operator
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamart.core.compiled_classifier import CompiledClassifier
from streamart.encoding.columns import ColumnValues
from streamart.encoding.limits import check_class_count
from streamart.jit import Array, apply_atomically
from streamart.tasks.base import ExplainableTask
from streamart.tasks.labels import NO_LABEL, ValueIndexer, check_label, is_missing_label

type Costs = Mapping[Any, float] | None
"""The cost of a false negative, by label. The default is 1."""

_LOSS_EPSILON = 1e-6  # added to probabilities, so that no single row dominates an importance
_LOG_ODDS_EPSILON = 1e-12  # added to probabilities, so that certainty has finite log odds


class BatchPredictions(NamedTuple):
    """The predictions of a batch, by row.

    `classes` indexes `labels`, with -1 for no prediction. `probabilities` has a column for each
    label, and holds 0 where there was no prediction or the class had not been seen yet.
    """

    labels: list[Any]
    classes: Array
    probabilities: Array


class ClassificationTask(ExplainableTask[BatchPredictions]):
    """Labels are indexed in order of registration."""

    is_categorical = True
    compiled_model: CompiledClassifier | None

    def __init__(self, model: CompiledClassifier | None = None, costs: Costs = None) -> None:
        super().__init__(model)
        self.output_names, self._costs = self.labels, dict(costs or {})
        if model is not None:
            model.has_costs = bool(costs)

    def encode_target(self, y: Any) -> float | None:
        try:
            return self.label_indexes[y]
        except KeyError, TypeError:
            check_label(y)
        return math.nan if is_missing_label(y) else None

    def encode_targets(self, targets: ColumnValues) -> tuple[list[Any], Array]:
        indexer = ValueIndexer(is_missing_label)
        try:
            indexes = indexer.encode(targets)
        except TypeError:
            for label in targets:
                check_label(label)
            raise
        return indexer.distinct_values, np.where(indexes == NO_LABEL, np.nan, indexes)

    def register_target(self, y: Hashable) -> int:
        if y not in self.label_indexes:
            index, model = len(self.labels), self.compiled_model
            check_class_count(index + 1)
            writes = [] if model is None else model.allocate_class(self._costs.get(y, 1.0))
            apply_atomically(
                [(operator.setitem, self.label_indexes, y, index), (self.labels.append, y), *writes]
            )
        return self.label_indexes[y]

    def decode_prediction(self, prediction: float) -> Any:
        return self.labels[math.floor(prediction)] if prediction >= 0 else None

    def decode_batch(self, predictions: Array, outputs: Array) -> BatchPredictions:
        classes = np.fmax(predictions, NO_LABEL).astype(np.int64)
        return BatchPredictions(list(self.labels), classes, outputs[:, : len(self.labels)])

    def restore(self, labels: Sequence[Any]) -> None:
        self.labels[:] = labels
        self.label_indexes.update({label: index for index, label in enumerate(labels)})
        if len(self.label_indexes) != len(labels):
            raise ValueError("the saved labels contain a duplicate")
        if (model := self.compiled_model) is not None:
            if not len(labels) == model.n_classes == model.n_strata:
                raise ValueError(f"there are {len(labels)} labels for {model.n_classes} classes")
            if (size := model.sizes["strata"]) < (capacity := model.sizes["classes"]):
                raise ValueError(f"there are {size} strata for a capacity of {capacity} classes")
            model.costs[: len(labels)] = [self._costs.get(label, 1.0) for label in labels]

    def check_restored_targets(self, targets: Array) -> None:
        if len(targets) and not (targets.min() >= 0 and targets.max() < len(self.labels)):
            raise ValueError(f"a saved class index is not below the {len(self.labels):,} labels")

    def compute_loss_increase(self, targets: Array, outputs: Array, perturbed: Array) -> Array:
        """Return the sum of two estimates that agree for a calibrated model.

        The increase in log loss is noisy, and the Kullback-Leibler divergence also counts changes
        that do not reduce the accuracy.
        """
        probabilities = outputs + _LOSS_EPSILON
        log_ratios = np.log(probabilities / (perturbed + _LOSS_EPSILON))
        log_loss_increase = log_ratios[np.arange(len(targets)), targets.astype(np.int64)]
        losses: Array = log_loss_increase + (probabilities * log_ratios).sum(axis=1)
        return losses

    def project_outputs(self, outputs: Array, target: float | None) -> Array:
        """Return the probabilities for and against the class, with shape (n_rows, 2)."""
        if target is None:
            target = (outputs[0] * [self._costs.get(y, 1.0) for y in self.labels]).argmax()
        is_target = np.arange(len(self.labels)) == target
        projected: Array = outputs @ np.array([is_target, ~is_target], float).T
        return projected

    def compute_attribution_score(self, projected: Array) -> Array:
        """Return the log odds."""
        logarithms = np.log(projected + _LOG_ODDS_EPSILON)
        log_odds: Array = logarithms[..., 0] - logarithms[..., 1]
        return log_odds


def select_min_cost_label(probabilities: Mapping[Any, float], costs: Costs) -> Any:
    """Return the label that minimizes the expected cost, or None.

    >>> select_min_cost_label({"fine": 0.9, "fraud": 0.1}, {"fraud": 20})
    'fraud'
    """
    weights = costs or {}
    return max(probabilities, key=lambda y: probabilities[y] * weights.get(y, 1.0), default=None)
