"""Executes the scheduled steps on any river classifier. The rows are stored as Python dicts."""

import contextlib
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from river import base

from streamart.base.river_adapter import RiverAdapter
from streamart.core.input_batch import GRADE, LEARN
from streamart.delayed.executor import PredictionWithProba, StepExecutor
from streamart.delayed.scheduler import HAS_FINGERPRINT, NO_ROW, LabelScheduler
from streamart.encoding.scalars import is_null
from streamart.tasks.base import Task

type StoredRows = dict[int, tuple[Any, PredictionWithProba]]
"""Each stored row and its prediction, by row number."""

_PURGE_THRESHOLD_ROWS = 1024  # that have expired but are still in `stored_rows`
# The hash table uses a fingerprint's high bits, which the hash of a small integer leaves at 0.
_HASH_MULTIPLIER, _HASH_MASK = 0x9E3779B97F4A7C15, 2**63 - 1
_MINUS_ONE_SENTINEL = "-1"  # replaces the number, because hash(-1) == hash(-2)


class RiverExecutor(StepExecutor):
    """Calls the model's single-row methods through a `RiverAdapter`."""

    def __init__(
        self, scheduler: LabelScheduler, task: Task[Any], model: Any, stored_rows: StoredRows
    ) -> None:
        super().__init__(scheduler, task)
        self.adapter, self.stored_rows = RiverAdapter(model), stored_rows
        self._current_row: Any = None
        self._last_prediction: PredictionWithProba = None, {}
        self._learned_predictions: dict[int, PredictionWithProba] = {}
        # The hash of a string differs between processes.
        rows = self.pending_rows
        for slot, number in enumerate(rows.row_numbers[: rows.n_slots].tolist()):
            rows.fingerprints[slot] = _compute_fingerprint(stored_rows[number][0])
        self.synchronize_buffers()

    @property
    def nbytes(self) -> int:
        return super().nbytes + int(_MemoryUsageWrapper(self.stored_rows)._raw_memory_usage)  # noqa: SLF001

    def process_event(self, x: Mapping[Any, Any] | None, event: int, options: int) -> int:
        if x is not None:
            if not isinstance(x, Mapping):
                raise TypeError(f"a row must be a dict of features, not {type(x).__name__}")
            self._current_row, self.step_queue.fingerprint = x, _compute_fingerprint(x)
        self._learned_predictions.clear()
        n_steps = self.schedule_and_execute(event, options | HAS_FINGERPRINT)
        if len(self.stored_rows) > 2 * self.pending_rows.n_slots + _PURGE_THRESHOLD_ROWS:
            self.purge_stale_rows()
        return n_steps

    def purge_stale_rows(self) -> None:
        """Remove the expired rows from `stored_rows`."""
        numbers = self.pending_rows.get_row_numbers().tolist()
        self.stored_rows = {number: self.stored_rows[number] for number in numbers}

    def execute_steps(self) -> None:
        """A step for which the model raises an error is not retried."""
        queue, batch = self.step_queue, self.step_queue.input_batch
        for step in range(batch.n_completed_steps, queue.n_steps):
            batch.n_completed_steps = step + 1
            operation, row_number = batch.operations.item(step), queue.row_numbers.item(step)
            if not operation & LEARN:
                self._predict_row(row_number, operation)
                continue
            unstored: tuple[Any, PredictionWithProba] = self._current_row, (None, {})
            x, prediction = unstored if row_number == NO_ROW else self.stored_rows.pop(row_number)
            self._learned_predictions[row_number] = prediction
            if x is not None:
                y = self.task.decode_prediction(batch.targets.item(step))
                self.adapter.learn_one(x, y, batch.weights.item(step))
                if self.on_defaulted and queue.is_defaulted[step]:
                    self.on_defaulted(*prediction)

    def _predict_row(self, row_number: int, operation: int) -> None:
        self.stored_rows[row_number] = None, (None, {})  # A row that raises is never learned.
        x, adapter = self._current_row, self.adapter
        if operation & GRADE:
            self._last_prediction = adapter.predict_with_proba(x)
        else:
            self._last_prediction = adapter.model.predict_one(x), {}
        self.stored_rows[row_number] = dict(x), self._last_prediction

    def get_last_prediction(self, n_steps: int) -> Any:
        return self._last_prediction[0]

    def get_last_outputs(self, n_steps: int) -> dict[Any, float]:
        return dict(self._last_prediction[1])

    def get_cached_prediction(self, slot: int) -> PredictionWithProba:
        number = self.pending_rows.row_numbers.item(slot)
        prediction, outputs = self._learned_predictions.get(number) or self.stored_rows[number][1]
        return prediction, dict(outputs)

    def matches_row(self, slot: int, x: Mapping[Any, Any]) -> bool:
        return bool(self.pending_rows.fingerprints[slot] == _compute_fingerprint(x))


class _MemoryUsageWrapper(base.Base):
    """Lets river's `_raw_memory_usage` measure arbitrary objects."""

    def __init__(self, *values: Any) -> None:
        self.values = values


def _compute_fingerprint(x: Mapping[Any, Any] | None) -> int:
    """Return a hash that ignores the order of the keys, and the keys whose value is None or NaN."""
    with contextlib.suppress(TypeError, ValueError):  # The fast path fails for nested values.
        items = [
            (name, _MINUS_ONE_SENTINEL if value == -1 else value)
            for name, value in (x or {}).items()
            if value is not None and value == value
        ]
        return hash(frozenset(items)) * _HASH_MULTIPLIER & _HASH_MASK
    return hash(_to_hashable(x)) * _HASH_MULTIPLIER & _HASH_MASK


def _to_hashable(value: Any) -> Hashable:
    if isinstance(value, Mapping):
        items = ((name, _to_hashable(item)) for name, item in value.items())
        return frozenset(item for item in items if item[1] is not None)
    if isinstance(value, list | tuple | np.ndarray):
        return tuple(map(_to_hashable, value))
    if not isinstance(value, Hashable):
        return repr(value)
    return None if is_null(value) else _MINUS_ONE_SENTINEL if value == -1 else value
