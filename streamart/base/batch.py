"""Runs a model over many rows, in the same compiled loop as for one row."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from streamart.core.compiled_model import DONE, complete_step, run_steps
from streamart.core.input_batch import GRADE, LEARN, PREDICT
from streamart.encoding.batch_encoder import BatchEncoder, check_length
from streamart.encoding.columns import Columns
from streamart.encoding.limits import MAX_CLASSES, check_class_count
from streamart.encoding.row_encoder import RowEncoder
from streamart.encoding.weights import encode_weights
from streamart.jit import Array, compile_and_bind, run_to_completion
from streamart.tasks.base import Task

_STEPS_PER_CALL = 4096  # between returns to Python, which is when it can handle Ctrl-C


class Batch[B](BatchEncoder):
    """Encoded features and targets. The constructor raises every error in the user's data."""

    def __init__(
        self, task: Task[B], encoder: RowEncoder, columns: Columns, n_rows: int, y: Any, w: Any
    ) -> None:
        super().__init__(encoder, columns, n_rows)
        self._task, self._y, batch = task, y, self.input_batch
        self._labels, batch.targets, batch.weights = encode_labels(task, y, w, n_rows)

    def set_steps(self, row_indexes: Array, operations: Array) -> None:
        """Make step i apply `operations[i]` to row `row_indexes[i]`, and look up the labels."""
        batch = self.input_batch
        batch.row_indexes = rows = np.asarray(row_indexes, np.int64)
        batch.operations = np.array(operations, np.uint8)
        if len(operations) != len(rows) or (rows.view(np.uint64) >= self.n_rows).any():
            raise ValueError(f"each step needs a task and a row index below {self.n_rows:,}")
        batch.classes = self._task.find_label_indexes(self._labels)

    def count_new_labels(self) -> int:
        """Return the number of unregistered labels among the rows of the LEARN steps."""
        batch = self.input_batch
        if (batch.classes >= 0).all():
            return 0
        targets = batch.targets[batch.row_indexes[batch.operations & LEARN > 0]]
        label_indexes = targets[~np.isnan(targets)].astype(np.int64)
        is_learned = np.bincount(label_indexes, minlength=len(batch.classes)) > 0
        return int((batch.classes[is_learned] < 0).sum())

    def register_label(self, step: int, register_target: Callable[[Any], float]) -> None:
        """If `step` learns a new label, store the result of `register_target` as its class."""
        batch, y = self.input_batch, self._y
        row = batch.row_indexes[step]
        has_target = batch.operations[step] & LEARN and not np.isnan(batch.targets[row])
        if has_target and batch.has_unseen_class(row):
            label = y.item(row) if isinstance(y, np.ndarray) else y[row]
            batch.classes[int(batch.targets[row])] = register_target(label)

    def run_steps(self, row_indexes: Array, operations: Array) -> B:
        """Execute the steps, and return the last prediction of each row."""
        batch, task, model = self.input_batch, self._task, self.vocabulary.compiled_model
        batch.targets[batch.weights == 0] = np.nan  # so that they add no class
        self.set_steps(row_indexes, operations)
        n_steps, n_new_labels = len(batch.row_indexes), int((batch.classes < 0).sum())
        has_outputs = (batch.operations & GRADE).any()
        if has_outputs or len(task.labels) + n_new_labels > MAX_CLASSES:
            n_new_labels = self.count_new_labels()
            check_class_count(len(task.labels) + n_new_labels)
        batch.outputs = np.zeros((self.n_rows * has_outputs, len(task.output_names) + n_new_labels))
        batch.predictions = np.empty(n_steps)
        predicting_steps = np.flatnonzero(batch.operations & (PREDICT | GRADE) > 0)
        self.map_columns()
        self._run_compiled = compile_and_bind(run_steps, model, batch)
        start, initial_n_rows = 0, model.n_rows

        def record_categories() -> None:
            if model.n_rows > initial_n_rows:
                self.vocabulary.add_categories(self.categories)

        try:
            while start < n_steps:
                stop = min(start + _STEPS_PER_CALL, n_steps)
                if (step := self._run_compiled(start, stop)) != DONE:
                    prediction, stop = batch.predictions[step], step + 1
                    run_to_completion(functools.partial(self._resize_and_learn, step, model.n_rows))
                    batch.predictions[step] = prediction
                start = stop
            record_categories()
        except BaseException:  # Not `finally`: an interrupt of the first call must repeat it.
            record_categories()
            raise
        predictions = np.full(self.n_rows, np.nan)
        predictions[batch.row_indexes[predicting_steps]] = batch.predictions[predicting_steps]
        return task.decode_batch(predictions, batch.outputs)

    def _resize_and_learn(self, step: int, n_learned: int) -> None:
        """Complete a blocked step, unless the model has already learned more than `n_learned`."""
        batch, model = self.input_batch, self.vocabulary.compiled_model
        if model.n_rows == n_learned:
            batch.operations[step] = LEARN
            self.register_label(step, self._task.register_target)
            self.register_columns(batch.row_indexes[step])
            complete_step(model, functools.partial(self._run_compiled, step, step + 1))


def encode_labels(task: Task[Any], y: Any, w: Any, n_rows: int) -> tuple[list[Any], Array, Array]:
    """Validate `y` and `w`. Return the distinct labels, the encoded targets and the weights."""
    if y is None:
        labels, targets = list[Any](), np.full(n_rows, np.nan)
    else:
        check_length("y", y, n_rows)
        labels, targets = task.encode_targets(y)
    if hasattr(w, "__len__"):
        check_length("w", w, n_rows)
    return labels, targets, encode_weights(w, n_rows)
