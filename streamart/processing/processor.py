"""Applies rows and labels to one model."""

import contextlib
import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from streamart.base import GRADE, LEARN, BatchPredictions
from streamart.base.river_adapter import RiverAdapter, is_native_model
from streamart.delayed import LateLabels, Outcomes
from streamart.jit import Array
from streamart.processing.batches import EventBatch, Features, ScheduledBatch
from streamart.processing.classification import stack_predictions
from streamart.processing.field_statistics import FieldStatistics

type EventResult = tuple[bool, Any, dict[Any, float], bool]
"""Whether the event was a row, the row's prediction and outputs (a classifier's probabilities), and
whether the event corrected a label. A plain tuple is several times faster than a named one."""


class BatchResult(NamedTuple):
    """The prediction for each row of a batch, whether it had outputs, and the errors by index."""

    predictions: BatchPredictions
    has_outputs: Array
    errors: dict[int, Exception]


class UnknownIdError(ValueError):
    """A label has an `id` that no stored row has."""

    def __init__(self, id: Hashable) -> None:
        super().__init__(id)
        self.id = id

    def __str__(self) -> str:
        return f"no row is waiting with the id {self.id}: it is unknown, already learned or expired"


class NotBatchableError(ValueError):
    """The events of a batch must be processed one at a time."""


class StreamProcessor:
    """Predicts and learns the events of one model. It has no I/O, clock, keys or metrics.

    An event is a *row*, which has features and may have a target, or the *label* of an earlier row.

    Parameters
    ----------
    model
        A streamart or river model. Only inside `LateLabels` does it store rows and use ids.
    field_statistics
        The rule for an event with features, a target and an id that is not pending. It is updated
        with each row. Without it, every such event is a row.
    requires_id
        Whether labels find their rows only by id, and never by their features. An unlabeled row
        without an id is then not stored.
    preprocess
        Converts an event's features for the model, after `field_statistics` has seen them.
    recoverable_errors
        The errors that `process_batch` reports for their events, instead of raising them.
    """

    def __init__(
        self,
        model: Any,
        field_statistics: FieldStatistics | None = None,
        *,
        requires_id: bool = False,
        preprocess: Callable[[Features], Features] | None = None,
        recoverable_errors: tuple[type[Exception], ...] = (),
    ) -> None:
        self.model, self._field_statistics, self._requires_id = model, field_statistics, requires_id
        self._preprocess, self._recoverable_errors = preprocess, recoverable_errors
        self._wrapper = model if isinstance(model, LateLabels) else None
        self._inner_model = model if self._wrapper is None else model.model
        self._is_native = is_native_model(self._inner_model)
        self._initial_n_learned = self._inner_model.n_learned if self._is_native else None

    @property
    def is_modified(self) -> bool:
        """Whether the model may have changed. Predicting changes a river model or a wrapper."""
        is_stateless_predictor = self._is_native and self._wrapper is None
        return not is_stateless_predictor or self.model.n_learned != self._initial_n_learned

    @property
    def supports_columns(self) -> bool:
        """Whether the model has a compiled loop for the `columns` of a batch."""
        return self._is_native and self._preprocess is None

    @property
    def supports_outputs(self) -> bool:
        """False once the model is known to predict no probabilities."""
        return self._wrapper is not None or self._adapter.supports_probabilities

    @functools.cached_property
    def _adapter(self) -> RiverAdapter:
        """Lazy, because it takes longer to build than a small batch takes to process."""
        return RiverAdapter(self._inner_model)

    # Single events

    def is_new_row(self, x: Features, id: Hashable) -> bool:
        """Return whether an event with a target, the fields `x` and this `id` is not a label."""
        if self._wrapper is None or id is None:
            return True
        if not x or self._wrapper.status(id) == "waiting":
            return False
        return self._field_statistics is None or self._field_statistics.is_row(x)

    def process_event(
        self,
        x: Features,
        y: Any = None,
        id: Hashable = None,
        weight: float | None = None,
        is_row: bool | None = None,
        seq: int = 0,
    ) -> EventResult:
        """Predict a row and learn any target `y`, or assign the label `y` to its row.

        `is_row` is inferred if it is None. A label with an `id` returns the prediction that its row
        received, or raises `UnknownIdError`. A label without one finds its row by `x`, and returns
        no prediction. With `requires_id`, the sequence number `seq` must be unique.
        """
        if is_row is None:
            is_row = id is None or y is None or self.is_new_row(x, id)
        wrapper, is_correction = self._wrapper, False
        if not is_row and id is not None and wrapper is not None:
            return self._assign_label(wrapper, id, y, weight)
        features = x if self._preprocess is None else self._preprocess(x)
        w = 1.0 if weight is None else weight
        if not is_row:
            (self._adapter if wrapper is None else wrapper).learn_one(features, y, w)
            return False, None, {}, False

        is_predict_only = (id is None and self._requires_id) if y is None else w == 0
        if wrapper is None or is_predict_only:
            prediction, outputs = self._adapter.predict_with_proba(features)
            if y is not None and not is_predict_only:
                self._adapter.learn_one(features, y, w)
        elif y is None:
            prediction, outputs = wrapper.answer_one(features, id, w)
        elif id is None and not (self._requires_id and wrapper.n_waiting):
            prediction, outputs, _ = wrapper.answer_and_learn_one(features, y, w)
        else:
            # Without an id, the label could match a pending row with equal features.
            id = f"line {seq}" if id is None else id
            prediction, outputs = wrapper.answer_one(features, id)
            is_correction = wrapper.label(id, y, weight).corrected
        if self._field_statistics is not None:
            self._field_statistics.record_rows(x, 1, y is None and not is_predict_only)
        return True, prediction, outputs, is_correction

    def _assign_label(
        self, wrapper: LateLabels, id: Hashable, y: Any, weight: float | None
    ) -> EventResult:
        # If the row is stored, a `KeyError` can only be from a river model's `learn_one`.
        is_error_from_model = not self._is_native and wrapper.status(id)
        try:
            prediction, outputs, is_correction = wrapper.label(id, y, weight)
        except KeyError:
            if is_error_from_model:
                raise
            raise UnknownIdError(id) from None
        return False, prediction, outputs, is_correction

    # Batches

    def process_batch(self, batch: EventBatch | ScheduledBatch) -> BatchResult:
        """Do `process_event` for each of `batch.iter_events()`, in compiled code if possible."""
        if self.supports_columns and batch.columns is not None:
            with contextlib.suppress(TypeError, ValueError):  # raised before the model changes
                return self._process_columns(batch)
        n_rows, errors, process_event = len(batch.targets), {}, self.process_event
        predictions: list[Any] = [None] * n_rows
        outputs: list[dict[Any, float]] = [{}] * n_rows
        for index, event in batch.iter_events():
            try:
                _, prediction, row_outputs, _ = process_event(*event)
            except self._recoverable_errors as error:
                errors[index] = error
                continue
            if prediction is not None or row_outputs:
                # The outputs are copied, because a river model may reuse one dict.
                predictions[index], outputs[index] = prediction, dict(row_outputs)
        has_outputs = np.fromiter(map(bool, outputs), bool, n_rows)
        return BatchResult(stack_predictions(predictions, outputs), has_outputs, errors)

    def _process_columns(self, batch: EventBatch | ScheduledBatch) -> BatchResult:
        if isinstance(batch, EventBatch) and self._wrapper is not None:
            outcomes = self.process_event_columns(batch)
            unknown, ids = np.flatnonzero(~outcomes.found).tolist(), batch.ids or ()
            errors: dict[int, Exception] = {i: UnknownIdError(ids[i]) for i in unknown}
            return BatchResult(outcomes.answers, outcomes.n_classes > 0, errors)
        if batch.ids is not None or self._requires_id or self._field_statistics is not None:
            raise NotBatchableError
        run_columns = functools.partial(self.model.run_columns, batch.columns, len(batch.targets))
        if isinstance(batch, EventBatch):
            result = run_columns(GRADE | LEARN, batch.targets)
        else:
            result = run_columns(batch.operations, batch.targets, batch.weights, batch.row_indexes)
        return BatchResult(result, result.classes >= 0, {})

    def process_event_columns(self, batch: EventBatch) -> Outcomes:
        """Do the compiled path of `process_batch` for a `LateLabels`, and return all its results.

        If the batch needs `process_event`, raise `TypeError` or `ValueError` and change nothing.
        """
        wrapper, columns, ids, targets = self._wrapper, batch.columns, batch.ids, batch.targets
        if wrapper is None or columns is None or not self.supports_columns:
            raise NotBatchableError
        if ids is None and self._requires_id and (wrapper.n_waiting or None in targets):
            raise NotBatchableError
        if ids is not None and None in ids:
            raise NotBatchableError
        outcomes = wrapper.run_lines(columns, targets, ids, batch.is_row)
        n_rows = int(np.broadcast_to(batch.is_row, len(targets)).sum())
        if self._field_statistics is not None and n_rows:
            self._field_statistics.record_rows(columns, n_rows, None in targets)
        return outcomes
