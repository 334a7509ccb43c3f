"""Runs a model on one row at a time."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from streamart.core.compiled_model import DONE, complete_step, run_steps
from streamart.encoding.limits import check_class_count
from streamart.encoding.row_encoder import LEARN_STEP, RowEncoder, UnseenFeatures
from streamart.encoding.weights import check_weight
from streamart.jit import compile_and_bind, run_to_completion
from streamart.tasks.base import Task


class RowRunner:
    """The hot path of the single-row methods. The caller holds the model's lock.

    It is a separate, small object, since CPython optimizes attribute lookups only up to about 30
    attributes. It also inlines `RowEncoder.encode`.
    """

    def __init__(self, task: Task[Any], encoder: RowEncoder) -> None:
        self._task, self._encoder, batch = task, encoder, encoder.input_batch
        self._target_buffer: Any = batch.targets.data
        self._weight_buffer: Any = batch.weights.data
        self._prediction_buffer: Any = batch.predictions.data
        self._step_functions: list[Callable[[], int]] = []  # until `_compile_steps`

    def run_step(self, x: Mapping[Any, Any], step: int) -> float:
        """Encode `x`, execute a step that does not learn, and return its encoded prediction."""
        step_functions = self._step_functions or self._compile_steps()
        status = self._read_dict(x)
        unseen = self._encoder.encode_unread_values(x, status) if status else None
        if step_functions[step]() != DONE or unseen:
            self._encoder.check_bounds(unseen)
        return self._prediction_buffer[step]  # type: ignore[no-any-return]

    def learn_row(self, x: Mapping[Any, Any], y: Any, w: float) -> None:
        """Validate the row, and learn it unless `w` is 0 or a required target is missing."""
        step_functions = self._step_functions or self._compile_steps()
        status = self._read_dict(x)
        unseen = self._encoder.encode_unread_values(x, status) if status else None
        target = self._task.encode_target(y)
        if w != 1.0:
            check_weight(w)
            if w == 0:
                return
        if target != target and self._task.requires_target:
            return
        self._weight_buffer[0] = w
        if target is not None and not (unseen and unseen.columns):
            self._target_buffer[0] = target
            if unseen:  # Before learning, so that an interrupt leaves no code without a name.
                self._encoder.vocabulary.category_codes.update(unseen.categories)
            if step_functions[LEARN_STEP]() == DONE:
                if unseen:
                    self._encoder.vocabulary.add_categories(unseen.categories)
                return
        self._encoder.check_bounds(unseen)
        if target is None:  # Inside `run_to_completion`, the error would be raised twice.
            check_class_count(len(self._task.labels) + 1)
        n_learned = self._encoder.vocabulary.compiled_model.n_rows
        run_to_completion(functools.partial(self._resize_and_learn, x, y, unseen, n_learned))

    def _compile_steps(self) -> list[Callable[[], int]]:
        """Set and return `_step_functions`, which execute one step of the encoder's batch each."""
        encoder, steps = self._encoder, range(len(self._prediction_buffer))
        self._read_dict = encoder.compile_reader()
        run = compile_and_bind(run_steps, encoder.vocabulary.compiled_model, encoder.input_batch)
        self._step_functions = [functools.partial(run, step, step + 1) for step in steps]
        return self._step_functions

    def _resize_and_learn(
        self, x: Mapping[Any, Any], y: Any, unseen: UnseenFeatures | None, n_learned: int
    ) -> None:
        """Learn the encoded row, which needs a new class, new columns or more capacity.

        The row is skipped if the model has already learned more than `n_learned` rows.
        """
        vocabulary = self._encoder.vocabulary
        if vocabulary.compiled_model.n_rows == n_learned:
            self._target_buffer[0] = self._task.register_target(y)
            self._encoder.register_columns(x, unseen)
            complete_step(vocabulary.compiled_model, self._step_functions[LEARN_STEP])
        if unseen and unseen.categories:
            vocabulary.add_categories(unseen.categories)
