"""The compiled part of a model of any task, and the loop that runs it over rows."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from streamart.core.calendar_gate import CalendarFeatureGate
from streamart.core.input_batch import GRADE, LEARN, NOVELTY, PREDICT, InputBatch
from streamart.core.prediction_cache import NO_CACHE_SLOT, PredictionCache
from streamart.core.row import Row
from streamart.core.row_sample import StratifiedRowSample, compute_sample_capacity
from streamart.core.scaler import RunningScaler
from streamart.jit import Array, State, array, child, kernel, scalar

DONE = -1
"""The result of `run_steps` when no step is blocked."""


class CompiledModel(State):
    """A model's learned state and kernels. They see column indexes and floats, never names.

    A target and a prediction are each one float, NaN for none. A prediction may come with a vector
    of *outputs*, such as class probabilities. Statistics that depend on the target are counted by
    *stratum*, a group of targets such as a class.

    A subclass implements `predict_row` and `learn_row` as kernels. The dimension "columns" grows
    before `learn_row` sees a new column, and may exceed `row.n_columns`. A new or reused column
    holds each array's fill value.
    """

    shared_dims = ("strata",)
    uses_tokens: ClassVar[bool] = False  # whether the encoder must fill `row.tokens`

    row: Row = child(Row)
    scaler: RunningScaler = child(RunningScaler)
    calendar_gate: CalendarFeatureGate = child(CalendarFeatureGate)
    row_sample: StratifiedRowSample = child(StratifiedRowSample)
    n_rows: int = scalar(0)  # rows learned before the current one
    n_strata: int = scalar(0, upper_bound="strata")
    last_complete_row: int = scalar(0)  # the last learned row without missing values
    last_seen_row: Array = array(np.int64, "columns")  # the last incomplete row with each column

    requires_target: bool = scalar(True, saved=False)
    predicts_before_learning: bool = scalar(True, saved=False)  # `learn_row` needs the prediction
    n_cached_outputs: int = scalar(0, saved=False)  # values per output in `cache_expert_outputs`
    prediction: float = scalar(np.nan, saved=False)  # the last result of `predict_row`
    # Whether `prediction` and the scratch arrays belong to `row` and to the current state
    is_prediction_current: bool = scalar(False, saved=False)

    def predict_row(self) -> float:
        """Return the prediction for `row`, or NaN for none. It must write no saved field.

        A column that has never been learned must not affect the result, unless it has bounds.
        """
        raise NotImplementedError

    def learn_row(self, target: float, weight: float, cache: PredictionCache, slot: int) -> None:
        """Learn `row` with a positive `weight`, and call `scaler.update`.

        Unless `slot` is NO_CACHE_SLOT, the target was delayed, and `cache` holds the prediction
        that the row received on arrival.
        """
        raise NotImplementedError

    def find_referenced_categories(self, codes: Array) -> Array:
        """Return a mask of the category `codes` that the state refers to, whose names are saved."""
        raise NotImplementedError

    def ensure_capacity(self) -> None:
        """Grow arrays until `is_full` is false."""
        raise NotImplementedError

    @kernel
    def is_full(self) -> bool:
        """Return whether `ensure_capacity` must run before the next `learn_row`."""
        return False

    @kernel(inline=True)
    def get_stratum(self, target: float) -> int:
        """Return the stratum of a target or a prediction, below `n_strata`."""
        return 0

    @kernel(inline=True)
    def count_outputs(self) -> int:
        """Return the length of the output vector."""
        return 0

    @kernel(inline=True)
    def write_outputs(self, batch: InputBatch, step: int) -> None:
        """After a prediction, fill the row's `batch.outputs` if the step's operation has GRADE.

        It may also replace `batch.predictions[step]` by a decision that depends on the outputs.
        """

    @kernel
    def compute_novelty_distance(self) -> float:
        """After a prediction, return the row's distance from the nodes, or NaN without nodes."""
        return np.nan

    @kernel
    def cache_expert_outputs(self, cache: PredictionCache, slot: int) -> None:
        """After a prediction, store what an ensemble needs to score its experts later."""

    @kernel(inline=True)
    def cache_prediction(self, batch: InputBatch, step: int, slot: int) -> None:
        """Store the result of `step` in `batch.prediction_cache`, for a delayed target."""
        cache = batch.prediction_cache
        cache.store_prediction(slot, batch.predictions[step], self.count_outputs())
        if not np.isnan(self.prediction):
            cache.predicted_stratum[slot] = self.get_stratum(self.prediction)
            cache.novelty_distance[slot] = self.compute_novelty_distance()
            self.cache_expert_outputs(cache, slot)
            if batch.operations[step] & GRADE:
                cache.store_outputs(slot, batch.outputs, batch.row_indexes[step])

    @kernel(inline=True)
    def update_row_sample(self, target: float, cache: PredictionCache, slot: int) -> None:
        """Sample the row before it is learned. A delayed row counts its distance on arrival."""
        if not np.isnan(self.prediction):
            is_cached = slot != NO_CACHE_SLOT and cache.predicted_stratum[slot] >= 0
            distance = (
                cache.novelty_distance[slot] if is_cached else self.compute_novelty_distance()
            )
            self.row_sample.record_distance(distance, self.row, self.scaler)
        stratum = self.get_stratum(target)
        self.row_sample.record_row(self.row, target, stratum, self.n_strata, self.n_rows)

    @kernel(inline=True)
    def needs_allocation(self) -> bool:
        """Return whether Python must call `allocate_buffers` before the next `learn_row`."""
        return self.is_full() or self.row_sample.needs_resize()

    def allocate_buffers(self) -> None:
        """Grow the row sample or the model's own arrays, since kernels cannot allocate."""
        self.is_prediction_current = False
        if self.row_sample.needs_resize():
            self.row_sample.grow_buffers()
        else:
            self.ensure_capacity()

    def resize(self, **sizes: int) -> None:
        if "columns" in sizes:
            capacity = compute_sample_capacity(sizes["columns"])
            sizes["sampled_rows"] = min(len(self.row_sample.targets), capacity)
        super().resize(**sizes)


def run_steps(model: CompiledModel, batch: InputBatch, start: int, stop: int) -> int:
    """Execute the steps of `batch` from `start` to `stop`. Return DONE or the blocked step.

    A step is blocked by a value outside the user's bounds or, after its prediction and before it
    learns anything, by a new class, a new column or a full array.
    """
    row = model.row
    for step in range(start, stop):
        index, operation = batch.row_indexes[step], batch.operations[step]
        is_learning = (operation & LEARN) != 0 and batch.is_learnable(index, model.requires_target)
        slot = batch.cache_slots[step] if len(batch.cache_slots) else NO_CACHE_SLOT
        has_new_columns = row.n_loaded_columns != row.n_columns
        if row.load(batch, index):
            model.is_prediction_current = False
        needs_scaling = has_new_columns or not model.is_prediction_current
        if needs_scaling and not model.scaler.prepare_row(row):
            model.is_prediction_current = False
            return step

        is_predicting = operation & (PREDICT | GRADE | NOVELTY)
        if not model.is_prediction_current and (is_predicting or model.predicts_before_learning):
            model.prediction = model.predict_row()
            model.is_prediction_current = True
        batch.predictions[step] = model.prediction
        has_prediction = not np.isnan(model.prediction)
        if has_prediction:
            model.write_outputs(batch, step)
        if operation & NOVELTY:
            distance = model.compute_novelty_distance() if has_prediction else np.inf
            batch.novelties[index] = model.row_sample.compute_novelty(distance, row, model.scaler)
        if slot != NO_CACHE_SLOT and not is_learning:
            model.cache_prediction(batch, step, slot)

        if is_learning:
            is_unseen = batch.has_unseen_class(index) or batch.has_unseen_column(index)
            if is_unseen or model.needs_allocation():
                return step
            target = batch.get_target(index)
            model.update_row_sample(target, batch.prediction_cache, slot)
            model.learn_row(target, batch.weights[index], batch.prediction_cache, slot)
            model.calendar_gate.learn(row, model.scaler, model.get_stratum(target), model.n_strata)
            model.is_prediction_current = False
            model.n_rows += 1
            if row.n_present == row.n_columns:
                model.last_complete_row = model.n_rows
            else:
                for i in range(row.n_present):
                    model.last_seen_row[row.present_columns[i]] = model.n_rows
        batch.n_completed_steps = step + 1
    return DONE


def complete_step(model: CompiledModel, run_step: Callable[[], int]) -> None:
    """Retry a blocked step, whose class and columns are registered, and grow `model` as needed."""
    while run_step() != DONE:
        model.allocate_buffers()
