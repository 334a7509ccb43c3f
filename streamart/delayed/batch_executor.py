"""Processes a batch of rows and labels in the compiled scheduler and the model's compiled loop."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamart.base import BatchPredictions
from streamart.base.batch import Batch
from streamart.core.input_batch import GRADE
from streamart.delayed.compiled_executor import CompiledExecutor
from streamart.delayed.executor import MIN_QUEUED_STEPS
from streamart.delayed.pending_rows import NO_SLOT
from streamart.delayed.scheduler import BY_ROW_NUMBER, HAS_ID, PREDICT_ONCE, UNFINISHED
from streamart.encoding.limits import check_class_count
from streamart.jit import Array, apply_atomically

MAX_QUEUED_STEPS = 1027  # enough to amortize the Python overhead, and odd like MIN_QUEUED_STEPS
MAX_QUEUED_VALUES = 2**16  # so that the queued rows stay in the CPU cache


class Outcomes(NamedTuple):
    """The result of each line of `LateLabels.run_lines`. A line is a row, a label or both.

    Attributes
    ----------
    answers
        For each line, the prediction that its row received on arrival.
    n_classes
        The number of classes that the model had then, or 0 if it returned no probabilities.
    found
        False for a label whose id matches no stored row. Such a line changes nothing.
    corrected
        True for a label that replaced an earlier one.
    assumed
        The predictions of the rows that timed out and were learned as `otherwise`.
    assumed_at
        For each of those rows, the index of the line at which it timed out.
    """

    answers: BatchPredictions
    n_classes: Array
    found: Array
    corrected: Array
    assumed: BatchPredictions
    assumed_at: Array


class BatchExecutor:
    """Each step of `batch` is an event for the scheduler. An instance runs only once."""

    def __init__(self, executor: CompiledExecutor, batch: Batch[Any], event_times: Array) -> None:
        self._executor, self._batch, self._event_times = executor, batch, event_times
        self._model_task = executor.model_task
        n_new_labels = batch.count_new_labels()
        check_class_count(len(executor.task.labels) + n_new_labels)
        self._max_outputs = len(executor.task.output_names) + n_new_labels

    def process_rows(self) -> Any:
        """Return each row's last prediction. An event that only learns is matched by its values."""
        queue, events, task = self._executor.step_queue, self._batch.input_batch, self._model_task
        n_rows, has_outputs = self._batch.n_rows, (events.operations & GRADE).any()
        predictions = np.full(n_rows, np.nan)
        outputs = np.zeros((n_rows * has_outputs, self._max_outputs))

        def collect_results(_: slice) -> None:
            steps, queued = np.flatnonzero(queue.is_prediction[: queue.n_steps]), queue.input_batch
            rows = events.row_indexes[queue.source_events[steps]]
            predictions[rows] = queued.predictions[steps]
            if has_outputs:
                mask = (queued.operations[steps] & GRADE > 0) & ~np.isnan(queued.predictions[steps])
                width = len(task.output_names)
                outputs[rows[mask], :width] = queued.outputs[steps[mask], :width]

        self._execute_batch(0, collect_results)
        return task.decode_batch(predictions, outputs)

    def process_events(self, row_numbers: Array | None) -> Outcomes:
        """Process one event per row. The label of event i belongs to the row `row_numbers[i]`.

        Without `row_numbers`, a labeled row matches a pending row that has the same values.
        """
        queue, n_events = self._executor.step_queue, self._batch.n_rows
        slots, is_correction = np.full(n_events, NO_SLOT), np.zeros(n_events, np.int32)
        cached, defaulted, defaulted_events = [], [], []

        def collect_results(events: slice) -> None:
            cached.append(self._get_cached_predictions(slots[events]))
            steps = np.flatnonzero(queue.is_defaulted[: queue.n_steps])
            defaulted.append(self._get_cached_predictions(queue.slots[steps])[:2])
            defaulted_events.append(queue.source_events[steps])

        fields = {"matched_slots": slots, "is_correction": is_correction}
        if row_numbers is None:
            self._execute_batch(PREDICT_ONCE, collect_results, **fields)
        else:
            fields["requested_row_numbers"] = row_numbers
            self._execute_batch(HAS_ID | BY_ROW_NUMBER, collect_results, **fields)
        predictions, outputs, n_outputs = map(np.concatenate, zip(*cached, strict=True))
        return Outcomes(
            self._model_task.decode_batch(predictions, outputs),
            n_outputs,
            slots != NO_SLOT,
            is_correction > 0,
            self._model_task.decode_batch(*map(np.concatenate, zip(*defaulted, strict=True))),
            np.concatenate(defaulted_events),
        )

    def _get_cached_predictions(self, slots: Array) -> tuple[Array, Array, Array]:
        """Return the predictions, the outputs and the output counts of the rows in `slots`."""
        cache = self._executor.pending_rows.prediction_cache
        predictions = np.where(slots != NO_SLOT, cache.predictions[slots], np.nan)
        n_outputs = cache.n_stored_outputs[slots] * ~np.isnan(predictions)
        width = min(self._max_outputs, cache.sizes["output_width"])
        is_stored = np.arange(width) < n_outputs[:, None]
        outputs = np.zeros((len(slots), self._max_outputs))
        np.copyto(outputs[:, :width], cache.outputs[slots, :width], where=is_stored)
        return predictions, outputs, n_outputs

    def _execute_batch(
        self, options: int, collect_results: Callable[[slice], None], **queue_fields: Array
    ) -> None:
        """Fill and execute the step queue repeatedly, with `queue_fields` temporarily replaced.

        After each execution, `collect_results` receives the range of the completed events.
        """
        executor, events, queue = self._executor, self._batch.input_batch, self._executor.step_queue
        queue_fields["event_times"] = self._event_times
        single_row_fields = {name: getattr(queue, name) for name in queue_fields}
        schedule_steps = executor.scheduler.bind_entry_point(queue, events)
        start, n_steps = 0, UNFINISHED
        try:
            self._ensure_capacity()
            apply_atomically(queue.build_writes(**queue_fields))
            while n_steps == UNFINISHED:
                n_steps = schedule_steps(start, len(events.row_indexes), options)
                executor.execute_steps()
                collect_results(slice(start, queue.next_event))
                start = queue.next_event
                if queue.needs_slow_path:
                    self._prepare_event(start)
        except BaseException:
            executor.execute_steps()
            raise
        finally:
            apply_atomically(queue.build_writes(**single_row_fields))
            executor.resize_step_queue(MIN_QUEUED_STEPS)
            executor.vocabulary.add_categories(self._batch.categories)

    def _ensure_capacity(self) -> None:
        executor, batch, rows = self._executor, self._batch, self._executor.pending_rows
        width = max(len(batch.source_columns), len(executor.vocabulary.columns), 1)
        n_events = len(batch.input_batch.row_indexes)
        n_steps = min(MAX_QUEUED_STEPS, MAX_QUEUED_VALUES // width, 2 * n_events) | 1
        executor.resize_step_queue(max(n_steps, MIN_QUEUED_STEPS))
        # Rows without delay free their slots at each execution, so the buffer would never grow.
        if len(rows.row_numbers) < (n_slots := n_steps // 2 + 1):
            rows.compact_slots(n_slots, (n_slots + 1) * len(executor.events.source_indexes))
        batch.map_columns()

    def _prepare_event(self, event: int) -> None:
        """Register the new label and the new columns of an event, and ensure capacity for it."""
        executor, batch, events = self._executor, self._batch, self._batch.input_batch
        row = events.row_indexes[event]
        batch.register_label(event, executor.register_target)
        if new_columns := batch.find_new_columns(row):
            add_columns = functools.partial(batch.register_columns, row)
            executor.register_columns(add_columns, new_columns, events.operations[event])
        executor.ensure_capacity(events, row)
