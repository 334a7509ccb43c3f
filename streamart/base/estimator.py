"""The methods that a streamart model has for any task."""

import abc
import sys
import threading
from collections.abc import Collection, Hashable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from river import base

from streamart.base.batch import Batch
from streamart.base.row_runner import RowRunner
from streamart.core.compiled_model import CompiledModel
from streamart.core.parameters import FrozenParametersMixin, check_nominal_attributes
from streamart.core.snapshots import migrate_pickled
from streamart.encoding.bounds import Bounds, check_bounds
from streamart.encoding.columns import Columns, ColumnValues
from streamart.encoding.row_encoder import PREDICT_STEP, RowEncoder
from streamart.encoding.vocabulary import Vocabulary
from streamart.jit import Array
from streamart.migrations import FORMAT_VERSION, ModelSnapshot
from streamart.tasks.base import Task

# The attributes that `__init__` builds, and that a pickle therefore omits
_DERIVED_ATTRIBUTES = {
    *("_compiled_model", "_task", "_nominal_features", "_vocabulary", "_encoder", "_lock"),
    *("_row_runner", "components", "_built"),
}


class EstimatorComponents(NamedTuple):
    """The internal objects of a model, for the wrappers that run its compiled loop."""

    compiled_model: Any
    task: Task[Any]
    vocabulary: Vocabulary
    encoder: RowEncoder
    lock: Any


class StreamEstimator[M: CompiledModel, B](FrozenParametersMixin, base.Estimator):
    """A river estimator with a compiled model of type `M`, whose batches return a `B`.

    A subclass stores its arguments under their own names and then calls this constructor. Each
    model has one lock, so threads may share it.
    """

    bounds: Bounds = None
    nominal_attributes: Collection[Hashable] | None = None

    def __init__(self) -> None:
        check_bounds(self.bounds)
        check_nominal_attributes(self.nominal_attributes)
        self._compiled_model = self._build_compiled_model()
        self._task = self._build_task()
        self._nominal_features = frozenset(self.nominal_attributes or ())
        self._vocabulary = Vocabulary(self._compiled_model, self.bounds)
        self._encoder = RowEncoder(self._vocabulary, self._nominal_features)
        self._lock = threading.RLock()
        self._row_runner = RowRunner(self._task, self._encoder)
        self.components = EstimatorComponents(
            self._compiled_model, self._task, self._vocabulary, self._encoder, self._lock
        )
        self._built = True

    @abc.abstractmethod
    def _build_compiled_model(self) -> M:
        """Validate the parameters, and return an untrained compiled model that has them."""

    @abc.abstractmethod
    def _build_task(self) -> Task[B]:
        """Return the task of `_compiled_model`."""

    @property
    def features(self) -> list[Hashable]:
        """The names of the features learned so far."""
        return list(dict.fromkeys(name for name, _ in self._vocabulary.columns))

    @property
    def n_learned(self) -> int:
        """The number of rows learned."""
        return self._compiled_model.n_rows

    @property
    def _raw_memory_usage(self) -> int:
        """river's own traversal would count each array twice, and numba's compiler state too."""
        with self._lock:
            labels = self._task.labels
            n_bytes = sum(map(sys.getsizeof, [labels, self._task.label_indexes, *labels]))
            n_bytes += self._vocabulary.nbytes + self._encoder.input_batch.nbytes
            return n_bytes + self._compiled_model.nbytes

    # One row

    def predict_one(self, x: Mapping[Any, Any]) -> Any:
        """Return the prediction for `x`, or None if the model cannot predict yet."""
        with self._lock:
            return self._task.decode_prediction(self._row_runner.run_step(x, PREDICT_STEP))

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learn one row with weight `w`. A row without a label (None, NaN or "") is skipped."""
        with self._lock:
            self._row_runner.learn_row(x, y, w)

    # Many rows

    def run_columns(
        self,
        columns: Columns,
        n_rows: int,
        tasks: int | Array,
        y: ColumnValues | None = None,
        w: ColumnValues | None = None,
        rows: Array | None = None,
    ) -> B:
        """Run the batch loop of the `_many` methods on arrays or lists, keyed by feature name.

        `tasks` combines the bits `PREDICT`, `GRADE` (probabilities too) and `LEARN` of
        `streamart.base`, for all steps or for each. Step i processes row `rows[i]`, by default row
        i, so a row can be predicted at one step and learned at a later one.
        """
        rows = np.arange(n_rows) if rows is None else rows
        with self._lock:
            batch = Batch(self._task, self._encoder, columns, n_rows, y, w)
            try:
                result = batch.run_steps(rows, np.broadcast_to(tasks, len(rows)))
                self._encoder.synchronize_buffers()
            except BaseException:  # Not `finally`: an interrupt of the first call must repeat it.
                self._encoder.synchronize_buffers()
                raise
            return result

    # Parameters and copies

    def mutate(self, new_attrs: dict[str, Any]) -> None:
        """Change parameters and keep the learned state. An immutable one raises `ValueError`."""
        self._check_mutable(new_attrs)
        with self._lock:
            self._replace_state(self.clone(new_attrs, include_attributes=True))

    def _replace_state(self, other: Self) -> None:
        """Atomically adopt the attributes of `other`, except for the lock that callers hold."""
        components = other.components._replace(lock=self._lock)
        vars(self).update(vars(other), _lock=self._lock, components=components)

    def clone(self, new_params: Any = None, include_attributes: bool = False) -> Self:
        """Return an untrained copy or, with `include_attributes`, a trained one."""
        clone = super().clone(new_params)
        if include_attributes:
            clone.restore(self.snapshot())
        return clone

    def snapshot(self) -> ModelSnapshot:
        """Return a copy of the parameters and of the learned state, as plain data."""
        with self._lock:
            return ModelSnapshot(
                type(self).__name__,
                self._get_parameter_values(),
                list(self._vocabulary.columns),
                list(self._task.labels),
                sorted(self._vocabulary.get_referenced_categories()),
                self._compiled_model.dump(),
            )

    def restore(self, stored: ModelSnapshot) -> None:
        """Load the state of a snapshot into this untrained model, or raise `ValueError`."""
        self._compiled_model.restore(stored.state, stored.added_fields)
        self._vocabulary.restore(stored.columns, stored.categories)
        self._task.restore(stored.labels)
        sample = self._compiled_model.row_sample
        self._task.check_restored_targets(sample.targets[sample.sample_weights > 0])
        self._encoder.synchronize_buffers()

    def __getstate__(self) -> dict[str, Any]:
        attributes = {k: v for k, v in vars(self).items() if k not in _DERIVED_ATTRIBUTES}
        fields = vars(self.snapshot())
        learned = {name: fields[name] for name in ("columns", "labels", "categories", "state")}
        return {"format": FORMAT_VERSION, "attributes": attributes, "learned": learned}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A user's subclass is migrated as the streamart model that it derives from.
        native_class = next(c for c in type(self).__mro__ if c.__module__.startswith("streamart."))
        snapshot = ModelSnapshot(native_class.__name__, state["attributes"], **state["learned"])
        vars(self).update(migrate_pickled(snapshot, state["format"]).parameters)
        StreamEstimator.__init__(self)
        self.restore(snapshot)
