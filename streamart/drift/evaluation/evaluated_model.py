"""Prepares a classifier for an experiment, and passes its batches to a stream processor."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from river.base.estimator import unwrap_estimator

from streamart.base import GRADE, LEARN, PREDICT
from streamart.drift.evaluation.config import EvaluationConfig
from streamart.drift.evaluation.label_queue import ScheduledLabels
from streamart.drift.evaluation.preparation import (
    accepts_raw_rows,
    infer_nominal_attributes,
    set_nominal_attributes,
    strip_nominal_prefixes,
)
from streamart.drift.evaluation.schedule import EvaluationBatch
from streamart.drift.evaluation.wrapping import (
    EVENT_TIME_FEATURE,
    find_delay_wrapper,
    wrap_for_delayed_labels,
)
from streamart.encoding.limits import check_class_count
from streamart.files.chunks import Chunk, FeatureDict
from streamart.jit import Array
from streamart.processing import ScheduledBatch, StreamProcessor
from streamart.processing.active_learning import ActiveLearningProcessor
from streamart.processing.processor import BatchResult
from streamart.processing.wrappers import is_active_learner, unwrap_model
from streamart.retrained import Retrained
from streamart.storage import can_save
from streamart.tasks.labels import NO_LABEL, ValueIndexer


class ModelPredictions(NamedTuple):
    """For each row, the predicted class index or NO_LABEL, and the probability of each class."""

    y_pred: Array
    probabilities: Array | None = None


class EvaluatedModel:
    """A model under evaluation, on a stream whose features `first_chunk` shows.

    `trained_model` has the form that the user gave, `model` adds the wrappers that `config`
    requires, and `inner_model` has no `LateLabels` or active learner.
    """

    def __init__(
        self,
        model: Any,
        classes: ValueIndexer,
        config: EvaluationConfig,
        first_chunk: Chunk,
        nominal_features: Collection[Hashable] = (),  # of a file
    ) -> None:
        self._classes, self._has_label_delay = classes, config.has_label_delay
        self._accepts_raw_rows, self._is_active = accepts_raw_rows(model), is_active_learner(model)
        self._nominal_features = nominal_features if self._accepts_raw_rows else ()
        if self._nominal_features:
            model = set_nominal_attributes(model, nominal_features)
        model = infer_nominal_attributes(model, self.get_input_rows(first_chunk))
        receives_time = self._accepts_raw_rows and any(config.time in x for x in first_chunk.rows)
        uses_own_time = receives_time or find_delay_wrapper(model) is not None
        time_feature = config.time if uses_own_time else EVENT_TIME_FEATURE
        self.model = wrap_for_delayed_labels(model, config, time_feature)
        self.trained_model = self.model if self._is_active else model
        self.inner_model = unwrap_model(self.trained_model)
        self.delay_wrapper = find_delay_wrapper(self.model)
        self._injects_event_time = getattr(self.delay_wrapper, "time", None) == EVENT_TIME_FEATURE
        processor_class = ActiveLearningProcessor if self._is_active else StreamProcessor
        self._processor = processor_class(self.model)
        self._is_compiled = self._processor.supports_columns and can_save(self.model)
        self._is_binary = not getattr(unwrap_estimator(self.inner_model), "_multiclass", True)
        self._has_probabilities = True

    @property
    def n_queries(self) -> int | None:
        """The number of labels that an active learner has queried, or None for another model."""
        return getattr(self._processor, "n_queries", None)

    def accepts_columns(self, chunk: Chunk) -> bool:
        return self._is_compiled and chunk.columns is not None

    def get_input_rows(self, chunk: Chunk) -> Sequence[FeatureDict]:
        """Return the rows of `chunk` in the form that `inner_model` accepts."""
        return chunk.rows if self._accepts_raw_rows else chunk.flat_rows

    def process_batch(self, batch: EvaluationBatch) -> ModelPredictions:
        """Predict the test rows and learn the training rows, in the order of the stream."""
        test = train = strip_nominal_prefixes(batch.train_chunk, self._nominal_features)
        n_rows = len(batch.test_chunk)
        if self._has_label_delay:
            test = strip_nominal_prefixes(batch.test_chunk, self._nominal_features)
            row_indexes = batch.compute_step_order()
            steps = np.where(row_indexes < n_rows, PREDICT | GRADE, LEARN), row_indexes
            scheduled = self._build_batch([test, train], *steps)
        else:
            scheduled = self._build_batch([train], PREDICT | GRADE | LEARN)
        if self._is_active:
            test_ids = np.arange(batch.start_row, batch.start_row + n_rows).astype(object)
            test_ids[~batch.label_will_arrive] = None
            train_ids = batch.train_row_numbers.tolist() if self._has_label_delay else []
            scheduled = scheduled._replace(ids=[*test_ids, *train_ids])
        if isinstance(self.inner_model, Retrained):
            self.inner_model.expect(self.get_input_rows(test))
        return self._encode_predictions(self._processor.process_batch(scheduled), n_rows)

    def learn_remaining_labels(self, labels: ScheduledLabels) -> None:
        """Learn labels that arrive after the last row."""
        chunk = strip_nominal_prefixes(labels.chunk, self._nominal_features)
        ids = labels.row_numbers.tolist() if self._is_active else None
        batch = self._build_batch([chunk], LEARN)._replace(columns=None, ids=ids)
        self._processor.process_batch(batch)

    def _build_batch(
        self, chunks: list[Chunk], operations: Array | int, row_indexes: Array | None = None
    ) -> ScheduledBatch:
        table = Chunk.concatenate(chunks)
        rows, columns = self._iter_rows(chunks), table.columns if self._is_compiled else None
        return ScheduledBatch(rows, table.labels, operations, row_indexes, table.weights, columns)

    def _iter_rows(self, chunks: list[Chunk]) -> Iterator[FeatureDict]:
        for chunk in chunks:
            rows = self.get_input_rows(chunk)
            if self._injects_event_time and chunk.times is not None:
                pairs = zip(rows, chunk.times.tolist(), strict=True)
                rows = [x | {EVENT_TIME_FEATURE: time} for x, time in pairs]
            yield from rows

    def _encode_predictions(self, result: BatchResult, n_rows: int) -> ModelPredictions:
        """Convert the first `n_rows` predictions to the class indexes of the stream."""
        labels, classes, probabilities = result.predictions
        last_prediction = None if classes[n_rows - 1] == NO_LABEL else labels[classes[n_rows - 1]]
        if self._is_binary and isinstance(last_prediction, bool | np.bool_):
            self._check_binary_labels()
        indexes = self._classes.encode([*labels, None])
        lacks_outputs = last_prediction is not None and not result.has_outputs.any()
        self._has_probabilities &= self._processor.supports_outputs and not lacks_outputs
        if not self._has_probabilities:
            return ModelPredictions(indexes[classes[:n_rows]])
        check_class_count(len(self._classes))
        matrix = np.zeros((n_rows, len(self._classes)))
        matrix[:, indexes[:-1]] = probabilities[:n_rows]
        return ModelPredictions(indexes[classes[:n_rows]], matrix)

    def _check_binary_labels(self) -> None:
        """river's binary models accept any number as a label, and then predict incorrectly."""
        if invalid_labels := [label for label in self._classes if label not in (False, True)]:
            raise ValueError(
                f"it takes only the labels True and False, or 1 and 0, not {invalid_labels[0]!r}; "
                "river's multiclass.OneVsRestClassifier can wrap it"
            )
