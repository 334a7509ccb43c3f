"""`LateLabels`, the river classifier that handles delayed labels for another model."""

import copy
import datetime
import threading
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from river import base

from streamart.base.insight_methods import DelegationMixin
from streamart.base.river_adapter import create_task, is_native_model
from streamart.core.snapshots import SnapshotMixin
from streamart.delayed.batch_methods import DelayedBatchMixin
from streamart.delayed.compiled_executor import CompiledExecutor
from streamart.delayed.executor import (
    LEARN_EVENT,
    PREDICT_EVENT,
    PREDICT_PROBA_EVENT,
    PredictionWithProba,
    StepExecutor,
)
from streamart.delayed.pending_rows import NO_SLOT, QUEUED
from streamart.delayed.river_executor import RiverExecutor, StoredRows
from streamart.delayed.row_ids import RowIdIndex
from streamart.delayed.scheduler import BY_ROW_NUMBER, HAS_ID, HAS_WEIGHT, LabelScheduler
from streamart.delayed.timeout_policy import LabelTimeoutPolicy
from streamart.encoding.weights import check_weight
from streamart.migrations import ModelSnapshot
from streamart.tasks.base import Task
from streamart.tasks.labels import is_missing_label

TIMEOUT_PARAMETERS = ("wait", "otherwise", "time", "max_waiting", "max_waiting_mb")
"""The parameters of `LateLabels` other than `model`. All of them are mutable."""


class Labelled(NamedTuple):
    """The prediction that a row received, and whether its label replaced an earlier one."""

    prediction: Any
    probabilities: dict[Any, float]
    corrected: bool


class DuplicateIdError(ValueError):
    """A new row has the `id` of a different row that is still pending."""

    def __init__(self, id: Hashable) -> None:
        super().__init__(id)
        self.id = id

    def __str__(self) -> str:
        return f"the id {self.id!r} is that of another row, which has no label yet"


class LateLabels(SnapshotMixin, DelayedBatchMixin, DelegationMixin, base.Classifier):
    """Trains any classifier on its rows in their original order, however their labels are delayed.

    Predicting a row stores it as pending. `learn_one` matches a label to its row by the values,
    and `label` by the id that the row was predicted with. A row that was never predicted is learned
    immediately. By default, labeled rows are queued only as long as one class is being reported
    sooner than another.

    Parameters
    ----------
    model
        A river classifier. With a streamart model, the wrapper can be saved and has the `_many`
        methods.
    wait
        The label timeout: a number of rows or, with `time`, a duration. A duration is a `timedelta`
        or text such as "30d" for timestamps, and a number in the same unit for numeric times. While
        a row is pending, no later row is learned.
    otherwise
        The default label of a row that times out. Without one, such a row expires unlearned.
    time
        The feature that holds a row's event time.
    max_waiting
        The maximum number of pending rows, and of queued rows. Past it the oldest expire. The
        default is 100,000, or no limit if `wait` is given.
    max_waiting_mb
        The same limit, on the size of their values and predictions. With `otherwise`, a row that
        either limit evicts is learned with that label early, and there is a warning.

    Examples
    --------
    >>> from streamart import LateLabels, StreamARTMAP
    >>> model = LateLabels(StreamARTMAP(), wait=3, otherwise="fine")
    >>> for number, amount in enumerate([12.0, 9500.0, 8.0]):
    ...     _ = model.predict_one({"amount": amount}, id=number)
    >>> _ = model.label(1, "fraud")
    >>> model.n_waiting, model.n_held
    (2, 1)
    >>> for amount in [10.0, 11.0]:
    ...     _ = model.predict_one({"amount": amount})
    >>> model.classes
    ['fine', 'fraud']
    """

    def __init__(
        self,
        model: Any,
        wait: int | float | str | datetime.timedelta | None = None,
        otherwise: Any = None,
        time: Hashable | None = None,
        *,
        max_waiting: int | None = None,
        max_waiting_mb: int = 256,
    ) -> None:
        self.model = model
        self.wait = wait
        self.otherwise = otherwise
        self.time = time
        self.max_waiting = max_waiting
        self.max_waiting_mb = max_waiting_mb
        self._initialize_state(LabelScheduler(), create_task(model), {}, {})

    def _initialize_state(
        self, scheduler: LabelScheduler, task: Task[Any], ids: dict[Hashable, int], rows: StoredRows
    ) -> None:
        self._timeout_policy = self._build_timeout_policy({})
        self._executor: StepExecutor
        if is_native_model(self.model):
            self._executor = CompiledExecutor(scheduler, task, self.model)
            self._lock = self.model.components.lock
        else:
            self._executor = RiverExecutor(scheduler, task, self.model, rows)
            self._lock = threading.RLock()
        self._pending_rows = scheduler.pending_rows
        self._id_index = RowIdIndex(self._pending_rows, ids)
        self._executor.apply_timeout_policy(self._timeout_policy)
        self._built = True

    def _build_timeout_policy(self, changes: Mapping[str, Any]) -> LabelTimeoutPolicy:
        values = {name: changes.get(name, getattr(self, name)) for name in TIMEOUT_PARAMETERS}
        return LabelTimeoutPolicy(**values)

    def __str__(self) -> str:
        return f"LateLabels({self.model})"

    @classmethod
    def _unit_test_params(cls) -> Any:
        from river import naive_bayes

        yield {"model": naive_bayes.GaussianNB()}

    @property
    def _multiclass(self) -> bool:
        return bool(getattr(self.model, "_multiclass", True))

    @property
    def _raw_memory_usage(self) -> int:
        n_bytes = self._executor.nbytes + self._id_index.nbytes
        return int(n_bytes + self.model._raw_memory_usage)  # noqa: SLF001

    # State

    @property
    def classes(self) -> list[Any]:
        """The labels that a streamart model has learned or, for another model, all received."""
        return list(getattr(self.model, "classes", self._executor.task.labels))

    @property
    def n_waiting(self) -> int:
        """The number of pending rows, which have no label yet."""
        return self._pending_rows.n_pending

    @property
    def n_held(self) -> int:
        """The number of labeled rows that are queued to be learned."""
        return self._pending_rows.n_queued

    @property
    def n_expired(self) -> int:
        """The number of rows that timed out without a default label, or that a limit evicted."""
        return self._executor.scheduler.n_expired

    @property
    def n_assumed(self) -> int:
        """The number of rows that were learned with the default label `otherwise`."""
        return self._executor.scheduler.n_defaulted

    @property
    def hold(self) -> int:
        """Without `wait`, the age in rows until which a labeled row waits for older ones."""
        return self._executor.scheduler.delay_estimator.reorder_delay

    @property
    def on_assumed(self) -> Callable[[Any, dict[Any, float]], None] | None:
        """A callback for the prediction and probabilities of each row learned as `otherwise`."""
        return self._executor.on_defaulted

    @on_assumed.setter
    def on_assumed(self, callback: Callable[[Any, dict[Any, float]], None] | None) -> None:
        self._executor.on_defaulted = callback

    def status(self, id: Hashable) -> Literal["waiting", "held"] | None:
        """Return "waiting" for a pending row, "held" for a queued one, and otherwise None."""
        with self._lock:
            if (slot := self._id_index.get_slot(id)) == NO_SLOT:
                return None
            return "held" if self._pending_rows.statuses[slot] == QUEUED else "waiting"

    # Rows

    def predict_one(self, x: Mapping[Any, Any], id: Hashable = None) -> Any:  # type: ignore[override]
        """Store the row and return its prediction. A stored `id` gets its first prediction."""
        if id is not None:
            return self.answer_one(x, id)[0]
        with self._lock:
            executor = self._executor
            if self._timeout_policy.uses_event_time:
                self._load_event_time(x)
            return executor.get_last_prediction(executor.process_event(x, PREDICT_EVENT, 0))

    def predict_proba_one(self, x: Mapping[Any, Any], id: Hashable = None) -> dict[Any, float]:  # type: ignore[override]
        """Return the probabilities, and store the row unless `predict_one` has just done so."""
        if id is not None:
            return self.answer_one(x, id)[1]
        with self._lock:
            executor = self._executor
            if self._timeout_policy.uses_event_time:
                self._load_event_time(x)
            return executor.get_last_outputs(executor.process_event(x, PREDICT_PROBA_EVENT, 0))

    def answer_one(
        self, x: Mapping[Any, Any], id: Hashable = None, w: float = 1.0
    ) -> PredictionWithProba:
        """Store the row, and return both its prediction and its probabilities.

        `w` is the row's weight if it is learned as `otherwise`, or if `label` gives no other.
        """
        with self._lock:
            executor = self._executor
            if id is not None and (slot := self._id_index.get_slot(id)) != NO_SLOT:
                if executor.matches_row(slot, x):
                    return executor.get_cached_prediction(slot)
                if self._pending_rows.statuses[slot] != QUEUED:
                    raise DuplicateIdError(id)
            if w != 1.0:
                check_weight(w)
            if self._timeout_policy.uses_event_time:
                self._load_event_time(x)
            executor.weight_buffer[0] = w
            options = HAS_WEIGHT if id is None else HAS_WEIGHT | HAS_ID
            n_steps = executor.process_event(x, PREDICT_PROBA_EVENT, options)
            if id is not None:
                self._id_index.assign_newest_id(id)
            return executor.get_last_prediction(n_steps), executor.get_last_outputs(n_steps)

    def explain_one(self, x: Mapping[Any, Any], y: Any = None) -> dict[Hashable, float]:
        """Return the feature attributions of the model's current prediction. `x` is not stored."""
        self._get_compiled_executor()
        return self.model.explain_one(x, y)  # type: ignore[no-any-return]

    def _load_event_time(self, x: Mapping[Any, Any]) -> None:
        policy, executor = self._timeout_policy, self._executor
        event_time = policy.parse_event_time(x.get(self.time) if isinstance(x, Mapping) else None)
        policy.check_event_time(event_time, executor.scheduler.last_event_time)
        executor.time_buffer[0] = event_time

    # Labels

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> None:
        """Label the pending row that has the values of `x`, or else learn `x` immediately.

        A different label for a row that is still queued corrects it.
        """
        with self._lock:
            if self._executor.load_label(x, y, w):
                self._executor.process_event(x, LEARN_EVENT, 0)

    def label(self, id: Hashable, y: Any, w: float | None = None) -> Labelled:
        """Set or correct the label of the stored row with this `id`, or raise `KeyError`.

        The row keeps its weight, unless `w` is given.
        """
        with self._lock:
            executor, slot = self._executor, self._id_index.get_slot(id)
            if slot == NO_SLOT:
                raise KeyError(f"no row is stored with the id {id!r}: unknown, learned or expired")
            prediction = executor.get_cached_prediction(slot)
            is_correction = self._pending_rows.statuses.item(slot) == QUEUED
            if executor.load_label(None, y, 1.0 if w is None else w):
                executor.row_number_buffer[0] = self._id_index.row_numbers[id]
                options = BY_ROW_NUMBER if w is None else BY_ROW_NUMBER | HAS_WEIGHT
                executor.process_event(None, LEARN_EVENT, options)
            return Labelled(*prediction, is_correction)

    def answer_and_learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> Labelled:
        """Predict a row and label it. A row that is already pending keeps its first prediction."""
        with self._lock:
            if isinstance(y, Hashable) and is_missing_label(y):
                return Labelled(*self.answer_one(x, None, w), False)
            if self._timeout_policy.uses_event_time:
                self._load_event_time(x)
            self._executor.load_label(x, y, w)
            return Labelled(*self._executor.predict_and_learn(x), False)

    def flush(self) -> None:
        """Learn all queued rows now, as at the end of a stream. Pending rows stay pending."""
        with self._lock:
            self._executor.flush()

    # Parameters and copies

    @property
    def _mutable_attributes(self) -> set[str]:
        return set(TIMEOUT_PARAMETERS)

    def mutate(self, new_attrs: dict[str, Any]) -> None:
        """Change parameters. Those of the model are nested: `{"model": {"costs": ...}}`."""
        changes = dict(new_attrs)
        model_changes = changes.pop("model", {})
        self._check_mutable(changes)
        with self._lock:
            policy = self._build_timeout_policy(changes)
            if model_changes:
                self.model.mutate(model_changes)
            vars(self).update(changes, _timeout_policy=policy)
            self._executor.apply_timeout_policy(policy)

    def snapshot(self) -> ModelSnapshot:
        """Return a copy of the stored rows and their ids as plain data. `model` is a parameter."""
        with self._lock:
            executor = self._executor
            self._pending_rows.compact_slots(0, 0)
            self._id_index.purge_stale_ids()
            ids = self._id_index.row_numbers
            state = executor.scheduler.dump() | {"ids": np.fromiter(ids.values(), np.int64)}
            if isinstance(executor, RiverExecutor):
                executor.purge_stale_rows()
                state |= {"stored_rows": dict(executor.stored_rows)}
            parameters, labels = self._get_parameter_values(), list(executor.task.labels)
            return ModelSnapshot("LateLabels", parameters, [], labels, [], state, ids=list(ids))

    def restore(self, stored: ModelSnapshot) -> None:
        """Replace the stored rows by those of a snapshot, or raise `ValueError`."""
        scheduler, task, state = LabelScheduler(), create_task(self.model), copy.copy(stored.state)
        row_numbers = dict(zip(stored.ids, state.pop("ids").tolist(), strict=True))
        stored_rows = {} if is_native_model(self.model) else state.pop("stored_rows", {})
        scheduler.restore(state, stored.added_fields)
        task.restore(stored.labels)
        if (rows := scheduler.pending_rows).n_slots:
            task.check_restored_targets(rows.get_queued_targets())
            if is_native_model(self.model):
                predictions = rows.prediction_cache.predictions[: rows.n_slots]
                model_task = self.model.components.task
                model_task.check_restored_targets(predictions[~np.isnan(predictions)])
        self._initialize_state(scheduler, task, row_numbers, stored_rows)

    def _init_from_snapshot(self, stored: ModelSnapshot) -> None:
        vars(self).update(stored.parameters)  # `restore` builds all other attributes.
        self.restore(stored)
