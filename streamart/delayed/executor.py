"""Drives the scheduler for one event at a time. Subclasses execute its steps on a model."""

import abc
import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from streamart.core.input_batch import GRADE, LEARN, PREDICT, InputBatch, allocate_token_buffers
from streamart.delayed.pending_values import compute_max_entries
from streamart.delayed.scheduler import FLUSH, PREDICT_ONCE, UNFINISHED, LabelScheduler, StepQueue
from streamart.delayed.timeout_policy import LabelTimeoutPolicy
from streamart.encoding.limits import check_class_count
from streamart.encoding.weights import check_weight
from streamart.jit import apply_atomically, run_to_completion
from streamart.tasks.base import Task

type PredictionWithProba = tuple[Any, dict[Any, float]]
"""A prediction and its outputs by name, which for a classifier are the probabilities."""

EVENT_OPERATIONS = (PREDICT, GRADE, LEARN, GRADE | LEARN, 0)
PREDICT_EVENT, PREDICT_PROBA_EVENT, LEARN_EVENT, PREDICT_AND_LEARN_EVENT, EMPTY_EVENT = range(5)
"""The steps of `StepExecutor.events`. Each applies one of EVENT_OPERATIONS to its only row."""

MIN_QUEUED_STEPS = 7
"""The capacity of the step queue for single events. It is the stride of a row's values, and at a
power of two they would all map to the same few sets of the CPU cache."""

MAX_EXTRA_SLOTS = 512
"""Compaction leaves a free slot per stored row and up to this many more, so that it is rare."""

_OVER_CAPACITY_WARNING = (
    "the pending rows have reached max_waiting or max_waiting_mb, so the oldest are learned as "
    "`otherwise` before their timeout; raise the limit, or shorten `wait`"
)


class StepExecutor(abc.ABC):
    """`task` registers labels on arrival, which may be long before the model's own task does."""

    def __init__(self, scheduler: LabelScheduler, task: Task[Any]) -> None:
        self.scheduler, self.pending_rows, self.task = scheduler, scheduler.pending_rows, task
        scheduler.delay_estimator.is_categorical = task.is_categorical
        self.on_defaulted: Callable[[Any, dict[Any, float]], None] | None = None
        self.events = InputBatch.get_row_factory(EVENT_OPERATIONS, has_tokens=False)()
        self.step_queue = StepQueue(
            input_batch=InputBatch(prediction_cache=self.pending_rows.prediction_cache),
            event_times=np.zeros(1),
            requested_row_numbers=np.zeros(1, np.int64),
            matched_slots=np.zeros(1, np.int64),
            is_correction=np.zeros(1, np.int32),
        )
        self._target_buffer: Any = self.events.targets.data
        self.weight_buffer: Any = self.events.weights.data
        self.time_buffer: Any = self.step_queue.event_times.data
        self.row_number_buffer: Any = self.step_queue.requested_row_numbers.data
        self._schedule_steps: Any = None
        self._n_expired = scheduler.n_expired

    @abc.abstractmethod
    def process_event(self, x: Mapping[Any, Any] | None, event: int, options: int) -> int:
        """Schedule and execute an event for the row `x`. Return the final step count."""

    @abc.abstractmethod
    def execute_steps(self) -> None:
        """Execute the queued steps that are not yet completed."""

    @abc.abstractmethod
    def get_last_prediction(self, n_steps: int) -> Any:
        """Return the prediction of the last event, for which `process_event` gave `n_steps`."""

    @abc.abstractmethod
    def get_last_outputs(self, n_steps: int) -> dict[Any, float]:
        """Return the outputs that go with `get_last_prediction`."""

    @abc.abstractmethod
    def get_cached_prediction(self, slot: int) -> PredictionWithProba:
        """Return what was predicted for a stored row, or for one that the last queue learned."""

    @abc.abstractmethod
    def matches_row(self, slot: int, x: Mapping[Any, Any]) -> bool:
        """Return whether the row in `slot` has the values of `x`."""

    def check_row(self, x: Mapping[Any, Any] | None) -> None:  # noqa: B027
        """Raise if the model will reject `x`, so that its new label is not registered."""

    @property
    def nbytes(self) -> int:
        """The memory used by the stored rows."""
        return self.scheduler.nbytes

    def apply_timeout_policy(self, policy: LabelTimeoutPolicy) -> None:
        """Copy the parameters of `policy` to the scheduler."""
        scheduler = self.scheduler
        scheduler.label_timeout, scheduler.uses_event_time = policy.timeout, policy.uses_event_time
        scheduler.max_rows, scheduler.max_bytes = policy.max_rows, policy.max_bytes
        scheduler.default_target = self.register_target(policy.default_label)

    def load_label(self, x: Mapping[Any, Any] | None, y: Any, w: float) -> bool:
        """Write `y` and `w` for the next `process_event`. Return False if `y` is missing."""
        target = self.task.encode_target(y)
        if w != 1.0:
            check_weight(w)
        if target is None:
            self.check_row(x)
            target = self.register_target(y)
        self._target_buffer[0], self.weight_buffer[0] = target, w
        return target == target

    def predict_and_learn(self, x: Mapping[Any, Any]) -> PredictionWithProba:
        """Predict `x` unless it is pending, and assign it the loaded label."""
        self.process_event(x, PREDICT_AND_LEARN_EVENT, PREDICT_ONCE)
        return self.get_cached_prediction(self.step_queue.last_slot)

    def flush(self) -> None:
        """Learn all queued rows."""
        self.process_event(None, EMPTY_EVENT, FLUSH)

    def register_target(self, y: Any) -> float:
        """Return `y` encoded, after registering it and resizing the buffers if it is new."""
        if (target := self.task.encode_target(y)) is not None:
            return target
        check_class_count(len(self.task.labels) + 1)  # `run_to_completion` would raise it twice.

        def add_label() -> None:
            self.task.register_target(y)
            self.synchronize_buffers()

        run_to_completion(add_label)
        return self.task.label_indexes[y]

    def synchronize_buffers(self) -> None:
        """Adapt to new labels or to a changed model. A subclass's constructor must call it."""
        scheduler, cache = self.scheduler, self.pending_rows.prediction_cache
        n_outputs = len(self.task.output_names)
        n_strata = len(self.task.labels) if self.task.is_categorical else 1
        if n_strata > scheduler.sizes["strata"]:
            scheduler.resize(strata=_add_headroom(n_strata))
        if n_outputs > cache.sizes["output_width"]:
            scheduler.resize(output_width=_add_headroom(n_outputs))
        expert_bytes = cache.expert_outputs.itemsize * cache.sizes["cached_outputs"]
        scheduler.cache_slot_bytes = (cache.outputs.itemsize + expert_bytes) * n_outputs
        self.resize_step_queue(len(self.step_queue.row_numbers) or MIN_QUEUED_STEPS)

    def resize_step_queue(self, n_steps: int) -> None:
        """Replace the step queue's arrays by empty ones with capacity for `n_steps`."""
        queue, batch = self.step_queue, self.step_queue.input_batch
        fields = [field for field in queue.array_fields if field.dims == ("steps",)]
        arrays = {field.name: np.zeros(n_steps, field.dtype) for field in fields}
        writes = queue.build_writes(n_steps=0, **arrays)
        writes += batch.build_writes(
            values=np.zeros((len(batch.source_indexes), n_steps)),
            targets=np.zeros(n_steps),
            weights=np.ones(n_steps),
            row_indexes=np.arange(n_steps),
            operations=np.zeros(n_steps, np.uint8),
            cache_slots=np.zeros(n_steps, np.int64),
            predictions=np.zeros(n_steps),
            outputs=np.zeros((n_steps, self.pending_rows.sizes["output_width"])),
            **allocate_token_buffers(n_steps if len(self.events.tokens) else 0),
        )
        apply_atomically(writes)

    def ensure_capacity(self, events: InputBatch, row: int = 0) -> None:
        """Compact and grow the pending-row buffer if it cannot store this row of `events`."""
        rows, store = self.pending_rows, self.pending_rows.value_store
        if rows.n_slots == len(rows.row_numbers) or not store.has_capacity(events, row):
            max_entries = compute_max_entries(events, row)
            n_extra_slots = min(rows.next_row_number, MAX_EXTRA_SLOTS) + MIN_QUEUED_STEPS
            n_free_slots = rows.n_pending + rows.n_queued + n_extra_slots
            if rows.n_slots:
                entries_per_row = store.n_entries // rows.n_slots + 1
            else:
                entries_per_row = min(max_entries, n_free_slots)
            rows.compact_slots(n_free_slots, n_free_slots * entries_per_row + max_entries)
            # With a default label, `n_expired` counts only the rows that a limit has evicted.
            n_reported, self._n_expired = self._n_expired, self.scheduler.n_expired
            if self._n_expired > n_reported and not math.isnan(self.scheduler.default_target):
                warnings.warn(_OVER_CAPACITY_WARNING, RuntimeWarning, stacklevel=1)

    def schedule_and_execute(self, event: int, options: int, start: int | None = None) -> int:
        """Process `event` for the loaded row. After UNFINISHED, resume at the event `start`."""
        if not self._schedule_steps:
            self._schedule_steps = self.scheduler.bind_entry_point(self.step_queue, self.events)
        start, stop = event if start is None else start, event + 1
        try:
            while (n_steps := self._schedule_steps(start, stop, options)) == UNFINISHED:
                self.execute_steps()
                start = self.step_queue.next_event
                if self.step_queue.needs_slow_path:
                    self.ensure_capacity(self.events)
            self.execute_steps()
        except BaseException:  # The queued rows have left the buffer, and must not be lost.
            self.execute_steps()
            raise
        return int(n_steps)


def _add_headroom(size: int) -> int:
    """Return a capacity about a quarter above `size`, so that growth has amortized linear cost."""
    return size + max(size - 1, 0) // 4
