"""The interface through which task-independent code handles targets and predictions."""

import abc
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from streamart.core.compiled_model import CompiledModel
from streamart.encoding.columns import ColumnValues
from streamart.jit import Array


class Task[B](abc.ABC):
    """Converts the user's targets to floats, and a compiled model's floats to predictions.

    The defaults suit a numeric prediction with one stratum. `B` is the result type of a batch.
    Each model has its own instance, and so does each `LateLabels`, without a `compiled_model`.

    Attributes
    ----------
    labels
        The distinct targets of a categorical task, whose index encodes them. Otherwise empty.
    label_indexes
        The inverse of `labels`.
    output_names
        The name of each element of the compiled model's output vector.
    """

    requires_target: ClassVar[bool] = True
    is_categorical: ClassVar[bool] = False
    output_names: Sequence[Any] = ()

    def __init__(self, compiled_model: CompiledModel | None = None) -> None:
        self.compiled_model = compiled_model
        self.labels: list[Any] = []
        self.label_indexes: dict[Any, int] = {}
        self._configure_model()

    @abc.abstractmethod
    def encode_target(self, y: Any) -> float | None:
        """Return `y` as a float, NaN if it is missing, or None if it needs `register_target`.

        An invalid `y` raises `TypeError` or `ValueError`.
        """

    @abc.abstractmethod
    def decode_batch(self, predictions: Array, outputs: Array) -> B:
        """Return the user's form of `predictions`, (n_rows,), and `outputs`, (n_rows, width)."""

    def encode_targets(self, targets: ColumnValues) -> tuple[list[Any], Array]:
        """Return the distinct labels of a batch, and each row's target as a float.

        For a categorical task, the floats index the returned labels and not `self.labels`.
        """
        return [], np.fromiter(map(self.encode_target, targets), np.float64, len(targets))

    def find_label_indexes(self, labels: Sequence[Any]) -> Array:
        """Return the index in `self.labels` of each of `labels`, or -1."""
        return np.array([self.label_indexes.get(label, -1) for label in labels], np.int64)

    def register_target(self, y: Any) -> float:
        """Return `y` as a float, after adding it to `labels` if it is a new class."""
        target = self.encode_target(y)
        assert target is not None  # Only a categorical task has unregistered targets.
        return target

    def decode_prediction(self, prediction: float) -> Any:
        """Return the user's form of `prediction`, which is None for NaN."""
        return None if math.isnan(prediction) else prediction

    def decode_outputs(self, outputs: Sequence[float]) -> dict[Any, float]:
        """Return `outputs` by name. Unnamed elements are dropped."""
        return dict(zip(self.output_names, outputs))  # noqa: B905

    def restore(self, labels: Sequence[Any]) -> None:
        """Load the saved `labels` after the compiled model's state, or raise `ValueError`."""
        if labels:
            raise ValueError(f"a model without classes has {len(labels):,} saved labels")
        self._configure_model()

    def check_restored_targets(self, targets: Array) -> None:  # noqa: B027
        """Raise `ValueError` unless kernels can safely use each of the encoded `targets`."""

    def _configure_model(self) -> None:
        if (model := self.compiled_model) is not None:
            model.requires_target = self.requires_target
            if not self.is_categorical:
                model.resize(strata=1)
                model.n_strata = 1


class ExplainableTask[B](Task[B]):
    """A task that defines feature attributions and importances in terms of its outputs.

    Each `outputs` argument has the shape (n_rows, len(output_names)).
    """

    @abc.abstractmethod
    def compute_loss_increase(self, targets: Array, outputs: Array, perturbed: Array) -> Array:
        """Return each row's increase in loss when its `outputs` change to `perturbed`."""

    @abc.abstractmethod
    def project_outputs(self, outputs: Array, target: float | None) -> Array:
        """Reduce each row's outputs linearly, to what is needed to explain `target`.

        For None, the prediction of the first row is explained.
        """

    @abc.abstractmethod
    def compute_attribution_score(self, projected: Array) -> Array:
        """Reduce the last axis of `project_outputs`. An attribution is a difference of scores."""
