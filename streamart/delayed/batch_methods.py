"""The batch methods of `LateLabels`."""

from collections.abc import Hashable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from streamart.base import BatchPredictions
from streamart.base.batch import Batch
from streamart.base.frame_methods import DataFrameMixin
from streamart.core.input_batch import GRADE, LEARN, PREDICT
from streamart.delayed.batch_executor import BatchExecutor, Outcomes
from streamart.delayed.compiled_executor import CompiledExecutor
from streamart.delayed.executor import StepExecutor
from streamart.delayed.row_ids import RowIdIndex
from streamart.delayed.timeout_policy import LabelTimeoutPolicy
from streamart.encoding.columns import Columns, ColumnValues
from streamart.jit import Array


class DelayedBatchMixin(DataFrameMixin):
    """These methods require the wrapped model to be a streamart model."""

    model: Any
    _executor: StepExecutor
    _id_index: RowIdIndex
    _timeout_policy: LabelTimeoutPolicy
    _lock: Any

    @property
    def _nominal_names(self) -> frozenset[Hashable]:
        return self._get_compiled_executor().encoder.nominal_features

    def run_columns(
        self,
        columns: Columns,
        n_rows: int,
        tasks: int | Array,
        y: ColumnValues | None = None,
        w: ColumnValues | None = None,
        rows: Array | None = None,
    ) -> BatchPredictions:
        """Run a batch as the models do. A step that only learns is matched to its row by values."""
        rows = np.arange(n_rows) if rows is None else np.asarray(rows)
        operations = np.broadcast_to(tasks, len(rows))
        with self._lock:
            return self._encode_events(columns, n_rows, operations, y, w, rows).process_rows()  # type: ignore[no-any-return]

    def run_lines(
        self,
        columns: Columns,
        y: ColumnValues,
        ids: Sequence[Hashable] | None = None,
        is_row: Array | bool = True,
    ) -> Outcomes:
        """Process many rows and labels in compiled code, with the same result as one at a time.

        With `ids`, a line is a new row where `is_row` is true, as for `answer_one`, and its label
        in `y` is assigned by id, as by `label`. A line that is only a label has missing values in
        `columns`. If a new row's id is in use, it raises `ValueError` and processes no line.
        Without `ids`, each line is as for `answer_and_learn_one`. `on_assumed` is not called: the
        result has those rows.
        """
        executor, n_lines = self._get_compiled_executor(), len(y)
        is_row = np.broadcast_to(is_row, n_lines) | (ids is None)
        operations, lines = np.where(is_row, GRADE | LEARN, LEARN), np.arange(n_lines)
        id_context = nullcontext() if ids is None else self._id_index.assign_ids(ids, is_row)
        with self._lock, id_context as row_numbers:
            batch_executor = self._encode_events(columns, n_lines, operations, y, None, lines)
            on_defaulted = executor.on_defaulted
            try:
                executor.on_defaulted = None
                return batch_executor.process_events(row_numbers)
            finally:
                executor.on_defaulted = on_defaulted

    def _encode_events(
        self, columns: Columns, n_rows: int, operations: Array, y: Any, w: Any, rows: Array
    ) -> BatchExecutor:
        """Validate a batch whose event i applies `operations[i]` to row `rows[i]`."""
        executor, policy = self._get_compiled_executor(), self._timeout_policy
        batch = Batch(executor.task, self.model.components.encoder, columns, n_rows, y, w)
        executor.prepare_model()  # It registers the labels that `set_steps` looks up.
        batch.set_steps(rows, operations)
        times = np.full(n_rows, np.nan)
        if policy.uses_event_time and len(predicted := rows[operations & (PREDICT | GRADE) > 0]):
            times = policy.parse_event_times(columns.get(policy.time_feature, times))
            policy.check_event_time(times[predicted[0]], executor.scheduler.last_event_time)
        return BatchExecutor(executor, batch, times)

    def _get_compiled_executor(self) -> CompiledExecutor:
        if not isinstance(self._executor, CompiledExecutor):
            raise NotImplementedError(
                f"this needs one of streamart's models inside, not a {type(self.model).__name__}"
            )
        return self._executor
