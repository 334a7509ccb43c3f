"""Executes the scheduled steps on a streamart model, in its compiled loop."""

import functools
import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from streamart.base import StreamEstimator
from streamart.core.compiled_model import DONE, complete_step, run_steps
from streamart.core.input_batch import GRADE, PREDICT
from streamart.delayed.executor import EVENT_OPERATIONS, PredictionWithProba, StepExecutor
from streamart.delayed.pending_values import BEFORE_ROW_OFFSET, TOKEN_COLUMN, compute_fingerprint
from streamart.delayed.scheduler import UNFINISHED, LabelScheduler
from streamart.encoding.row_encoder import UnseenFeatures
from streamart.encoding.vocabulary import ColumnKey
from streamart.jit import Array, compile_and_bind, run_to_completion
from streamart.tasks.base import Task


class CompiledExecutor(StepExecutor):
    """Rows are stored encoded, so their new columns are added to the model on arrival."""

    def __init__(self, scheduler: LabelScheduler, task: Task[Any], model: Any) -> None:
        super().__init__(scheduler, task)
        self.model: StreamEstimator[Any, Any] = model
        self._load_components()
        self.synchronize_model()

    def _load_components(self) -> None:
        components = self.model.components
        self._run_steps: Any = None
        self.vocabulary, self.encoder = components.vocabulary, components.encoder
        self.model_task, self.components = components.task, components

    def synchronize_model(self) -> None:
        """Adapt to a model that has grown, been mutated or been trained directly."""
        if self.model.components is not self.components:
            self._load_components()
        model, rows = self.components.compiled_model, self.pending_rows
        self.vocabulary.find_external_references = self._find_referenced_categories
        n_columns, n_cached = model.sizes["columns"], model.n_cached_outputs
        sizes = rows.prediction_cache.sizes["cached_outputs"], rows.value_store.sizes["columns"]
        if sizes != (n_cached, n_columns):
            rows.resize(cached_outputs=n_cached, columns=n_columns)
        events, encoded = self.events, self.encoder.input_batch
        events.values, events.source_indexes = encoded.values, np.arange(n_columns)
        events.tokens, events.token_offsets = encoded.tokens, encoded.token_offsets
        self.step_queue.input_batch.source_indexes = events.source_indexes
        for label in self.model_task.labels:
            self.register_target(label)
        self.synchronize_buffers()
        self._n_classes, self._encoder_values = len(self.model_task.labels), encoded.values

    def _synchronize_if_changed(self) -> None:
        if (
            self.model.components is not self.components
            or self.encoder.input_batch.values is not self._encoder_values
            or len(self.model_task.labels) != self._n_classes
        ):
            self.synchronize_model()

    def prepare_model(self) -> None:
        """Synchronize with the model and load its machine code, before steps are executed."""
        self._synchronize_if_changed()
        if not self._run_steps:
            model, batch = self.components.compiled_model, self.step_queue.input_batch
            self._run_steps = compile_and_bind(run_steps, model, batch)

    def synchronize_buffers(self) -> None:
        super().synchronize_buffers()
        self.step_queue.input_batch.classes = self.model_task.find_label_indexes(self.task.labels)

    def resize_step_queue(self, n_steps: int) -> None:
        super().resize_step_queue(n_steps)
        self._prediction_buffer: Any = self.step_queue.input_batch.predictions.data
        self._output_buffer = self.step_queue.input_batch.outputs

    def _find_referenced_categories(self, codes: Array) -> Array:
        store = self.pending_rows.value_store
        columns = store.entry_columns[: store.n_entries]
        is_nominal = self.components.compiled_model.row.nominal[columns] & (columns != TOKEN_COLUMN)
        return np.isin(codes, store.entry_values[: store.n_entries][is_nominal])

    def process_event(self, x: Mapping[Any, Any] | None, event: int, options: int) -> int:
        self._synchronize_if_changed()
        unseen = None if x is None else self.encoder.encode(x)
        if unseen or self.vocabulary.bounds or not (self._run_steps and self._schedule_steps):
            return self._process_event_slow_path(x, unseen, event, options)
        try:
            n_steps: int = self._schedule_steps(event, event + 1, options)
            if n_steps == UNFINISHED or self.on_defaulted or self._run_steps(0, n_steps) != DONE:
                self.execute_steps()
        except BaseException:
            self.execute_steps()
            raise
        if n_steps == UNFINISHED:
            return self.schedule_and_execute(event, options, self.step_queue.next_event)
        return n_steps

    def _process_event_slow_path(
        self, x: Any, unseen: UnseenFeatures | None, event: int, options: int
    ) -> int:
        if x is not None:
            self.encoder.check_bounds(unseen)
        self.prepare_model()
        if unseen and unseen.columns:
            add_columns = functools.partial(self.encoder.register_columns, x, unseen)
            self.register_columns(add_columns, unseen.columns, EVENT_OPERATIONS[event])
        try:
            return self.schedule_and_execute(event, options)
        finally:
            if unseen:
                self.vocabulary.add_categories(unseen.categories)

    def check_row(self, x: Mapping[Any, Any] | None) -> None:
        if x is not None:
            encoder = self.model.components.encoder
            encoder.check_bounds(encoder.encode(x))

    def register_columns(
        self, add_columns: Callable[[], None], columns: Collection[ColumnKey], operation: int
    ) -> None:
        """Call `add_columns`, which adds `columns` to the model for an event with `operation`."""

        def register() -> None:
            add_columns()
            self.encoder.synchronize_buffers()
            self.synchronize_model()
            model, rows = self.components.compiled_model, self.pending_rows
            indexes = list(map(self.vocabulary.get_column_index, columns))
            offset = 0 if operation & (PREDICT | GRADE) else BEFORE_ROW_OFFSET
            rows.value_store.column_allocated_at[indexes] = rows.next_row_number - offset
            model.last_seen_row[indexes] = model.n_rows + 1  # Otherwise they are evicted first.

        run_to_completion(register)

    def execute_steps(self) -> None:
        queue, batch = self.step_queue, self.step_queue.input_batch
        first_step = batch.n_completed_steps
        while (step := self._run_steps(batch.n_completed_steps, queue.n_steps)) != DONE:
            if batch.has_unseen_class(step):
                index = int(batch.targets[step])
                batch.classes[index] = self.model_task.register_target(self.task.labels[index])
            run_step = functools.partial(self._run_steps, step, step + 1)
            complete_step(self.components.compiled_model, run_step)
        if len(self.model_task.labels) != self._n_classes:
            self.encoder.synchronize_buffers()
            self._n_classes = len(self.model_task.labels)
        if self.on_defaulted:
            for step in first_step + np.flatnonzero(queue.is_defaulted[first_step : queue.n_steps]):
                self.on_defaulted(*self.get_cached_prediction(queue.slots[step]))

    def get_last_prediction(self, n_steps: int) -> Any:
        return self.model_task.decode_prediction(self._prediction_buffer[n_steps - 1])

    def get_last_outputs(self, n_steps: int) -> dict[Any, float]:
        if math.isnan(self._prediction_buffer[n_steps - 1]):
            return {}
        return self.model_task.decode_outputs(self._output_buffer[n_steps - 1].tolist())

    def get_cached_prediction(self, slot: int) -> PredictionWithProba:
        cache, task = self.pending_rows.prediction_cache, self.model_task
        outputs = cache.outputs[slot, : cache.n_stored_outputs.item(slot)].tolist()
        return task.decode_prediction(cache.predictions.item(slot)), task.decode_outputs(outputs)

    def matches_row(self, slot: int, x: Mapping[Any, Any]) -> bool:
        self._synchronize_if_changed()
        unseen = self.encoder.encode(x)
        with np.errstate(over="ignore"):
            is_equal = compute_fingerprint(self.events, 0) == self.pending_rows.fingerprints[slot]
        return bool(is_equal) and not (unseen and unseen.columns)
