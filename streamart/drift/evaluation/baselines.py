"""The two baseline classifiers, which use only the labels."""

import numpy as np

from streamart.drift.evaluation.evaluated_model import ModelPredictions
from streamart.drift.evaluation.schedule import EvaluationBatch, LabelArrivals
from streamart.tasks.labels import NO_LABEL, ValueIndexer


class LastLabelBaseline:
    """Predicts the last label that has arrived."""

    def __init__(self) -> None:
        self.current_class = NO_LABEL

    def process_batch(self, batch: EvaluationBatch) -> ModelPredictions:
        return self._forward_fill_classes(batch.arrivals, len(batch.test_chunk))

    def _forward_fill_classes(self, changes: LabelArrivals, n_rows: int) -> ModelPredictions:
        """Predict for each row the last of the `changes` before it."""
        classes = np.concatenate([[self.current_class], changes.class_indexes])
        self.current_class = classes[-1]
        change_counts = np.bincount(changes.next_row_indexes, minlength=n_rows).cumsum()
        return ModelPredictions(classes[change_counts[:n_rows]])


class MajorityBaseline(LastLabelBaseline):
    """Predicts the most frequent label so far. In a tie, it is the first to reach that count."""

    def __init__(self, classes: ValueIndexer) -> None:
        super().__init__()
        self.classes = classes
        self.class_counts = np.zeros(0, np.int64)

    def process_batch(self, batch: EvaluationBatch) -> ModelPredictions:
        labels, next_row_indexes = batch.arrivals
        batch_counts = np.bincount(labels, minlength=len(self.classes))
        previous_counts = np.zeros_like(batch_counts)
        previous_counts[: len(self.class_counts)] = self.class_counts
        self.class_counts = previous_counts + batch_counts
        # The running count at each label follows from its rank among the labels of its class.
        order = np.argsort(labels.astype(np.int16), kind="stable")
        offsets, counts = self.class_counts - batch_counts.cumsum(), np.empty_like(labels)
        counts[order] = np.arange(1, len(labels) + 1) + offsets[labels[order]]
        maxima = np.maximum.accumulate(np.concatenate([[previous_counts.max(initial=0)], counts]))
        is_new_maximum = counts > maxima[:-1]
        changes = LabelArrivals(labels[is_new_maximum], next_row_indexes[is_new_maximum])
        return self._forward_fill_classes(changes, len(batch.test_chunk))
