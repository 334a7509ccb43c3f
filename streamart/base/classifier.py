"""The river classifier interface of the streamart models."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

from river import base

from streamart.base.frame_methods import DataFrameMixin
from streamart.base.insight_methods import ExplainableEstimator
from streamart.core.compiled_classifier import CompiledClassifier
from streamart.core.parameters import check_costs
from streamart.encoding.row_encoder import PREDICT_PROBA_STEP, PREDICT_STEP
from streamart.tasks.classification import BatchPredictions, ClassificationTask, Costs


class StreamClassifier[M: CompiledClassifier](
    ExplainableEstimator[M, BatchPredictions], DataFrameMixin, base.Classifier
):
    """The methods that all streamart classifiers have. Threads may share a model."""

    costs: Costs = None

    def _build_task(self) -> ClassificationTask:
        check_costs(self.costs)
        return ClassificationTask(self._compiled_model, self.costs)

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"costs"}

    @property
    def _nominal_names(self) -> frozenset[Hashable]:
        return self._nominal_features

    @property
    def classes(self) -> list[Any]:
        """The labels learned so far, in order of first appearance."""
        return list(self._task.labels)

    def predict_one(self, x: Mapping[Any, Any]) -> Any:  # type: ignore[override]
        """Return the most probable label or, with `costs`, the one of least expected cost.

        It is None if the model cannot predict yet.
        """
        with self._lock:
            index = self._row_runner.run_step(x, PREDICT_STEP)
            return self._task.labels[math.floor(index)] if index >= 0 else None

    def predict_proba_one(self, x: Mapping[Any, Any]) -> dict[Any, float]:  # type: ignore[override]
        """Return the probability of each label seen, or `{}` if the model cannot predict yet."""
        with self._lock:
            if self._row_runner.run_step(x, PREDICT_PROBA_STEP) >= 0:
                return dict(zip(self._task.labels, self._encoder.get_outputs()))  # noqa: B905
            return {}
