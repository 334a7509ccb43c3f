"""One interface for predicting and learning with any river classifier."""

import inspect
from typing import Any

from river import base
from river.base.estimator import unwrap_estimator

from streamart.base.classifier import StreamClassifier
from streamart.base.estimator import StreamEstimator
from streamart.tasks.base import Task
from streamart.tasks.classification import ClassificationTask


def check_classifier(model: Any) -> Any:
    """Return `model`, or raise `TypeError` if it is not an instance of a river classifier."""
    if isinstance(model, type) or not isinstance(unwrap_estimator(model), base.Classifier):
        raise TypeError(f"model must be an instance of a river classifier, not {model!r}")
    return model


def is_native_model(model: Any) -> bool:
    """Return whether `model` is a streamart model with no override of its single-row methods."""
    native_class = StreamClassifier if isinstance(model, StreamClassifier) else StreamEstimator
    return isinstance(model, StreamEstimator) and all(
        getattr(type(model), name, None) is getattr(native_class, name, None)
        for name in ("learn_one", "predict_one", "predict_proba_one")
    )


def create_task(model: Any) -> Task[Any]:
    """Return a new task of the type that `model` solves, or raise `TypeError`."""
    if isinstance(model, StreamEstimator):
        return type(model.components.task)()
    check_classifier(model)
    return ClassificationTask()


class RiverAdapter:
    """Hides whether a classifier has probabilities, takes weights or has its own decision rule."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.supports_probabilities = hasattr(model, "predict_proba_one")
        final: Any = unwrap_estimator(model)
        self._uses_river_argmax = type(final).predict_one is base.Classifier.predict_one
        self._is_native = is_native_model(final)
        self._final_estimator = final  # Its `costs` are mutable.
        parameters = inspect.signature(model.learn_one).parameters.values()
        self._supports_weights = any(p.name == "w" or p.kind is p.VAR_KEYWORD for p in parameters)

    def predict_with_proba(self, x: Any) -> tuple[Any, dict[Any, float]]:
        """Return the prediction and the probabilities, from one call if it is their argmax."""
        probabilities: dict[Any, float] = {}
        if self.supports_probabilities:
            try:
                probabilities = self.model.predict_proba_one(x) or {}
            except NotImplementedError:
                self.supports_probabilities = False
        is_argmax = self._uses_river_argmax or (self._is_native and not self._final_estimator.costs)
        if is_argmax and self.supports_probabilities:
            return max(probabilities, key=probabilities.__getitem__, default=None), probabilities
        return self.model.predict_one(x), probabilities

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:
        """Learn a row. A model without weights learns it once, unless `w` is 0."""
        if w != 1.0 and self._supports_weights:
            self.model.learn_one(x, y, w=w)
        elif w:
            self.model.learn_one(x, y)
