"""`AskForLabels`. It is imported lazily, because `river.active` is slow to import."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from river.active.base import ActiveLearningClassifier

from streamart.base.insight_methods import DelegationMixin
from streamart.base.river_adapter import RiverAdapter, check_classifier
from streamart.core.snapshots import SnapshotMixin
from streamart.insight.budget import LabelBudget
from streamart.migrations import ModelSnapshot


class AskForLabels(SnapshotMixin, DelegationMixin, ActiveLearningClassifier):
    """An active learner that selects the rows to label, within a budget.

    It queries the rows whose two most probable classes are closest, novel rows, and a few random
    ones. After n rows it has queried at most `1 + budget * n` labels, and never many fewer. river's
    `progressive_val_score` trains it on those rows only. `explain_one`, `feature_importances`, the
    novelty methods, `label` and `flush` are delegated to the model.

    Parameters
    ----------
    model
        A river classifier, or a `LateLabels`. With a streamart model, the wrapper can be saved.
    budget
        The fraction of rows to query, above 0 and at most 1.
    seed
        The seed for random queries and for breaking ties.

    Examples
    --------
    >>> from river import datasets
    >>> from streamart import AskForLabels, StreamARTMAP
    >>> model = AskForLabels(StreamARTMAP(), budget=0.05)
    >>> for x, y in datasets.ImageSegments():
    ...     prediction, is_queried = model.query_one(x)
    ...     if is_queried:
    ...         model.learn_one(x, y)
    >>> round(model.n_asked / model.n_rows, 2), len(model.classes)
    (0.05, 7)
    """

    def __init__(self, model: Any, budget: float = 0.05, seed: int = 0) -> None:
        self.model = self.classifier = check_classifier(model)
        self.budget = budget
        self.seed = seed
        self._budget = LabelBudget(budget, seed)
        self._adapter = RiverAdapter(model)
        self._has_novelty = hasattr(model, "novelty_one")
        self._built = True

    @classmethod
    def _unit_test_params(cls) -> Any:
        from river import naive_bayes

        yield {"model": naive_bayes.GaussianNB()}

    @property
    def _raw_memory_usage(self) -> int:
        return int(self.model._raw_memory_usage + self._budget._raw_memory_usage)  # noqa: SLF001

    @property
    def n_rows(self) -> int:
        """The number of rows that were considered for a query."""
        return self._budget.n_rows

    @property
    def n_asked(self) -> int:
        """The number of labels queried."""
        return self._budget.n_asked

    # These are properties, so that `hasattr` is true only if the model has them.

    @property
    def classes(self) -> Any:
        """The labels that the model has learned."""
        return self.model.classes

    @property
    def explain_one(self) -> Any:
        """The model's `explain_one` method."""
        return self.model.explain_one

    @property
    def label(self) -> Any:
        """The method of a wrapped `LateLabels` that labels a row by its id."""
        return self.model.label

    @property
    def flush(self) -> Any:
        """The method of a wrapped `LateLabels` that learns all queued rows."""
        return self.model.flush

    def predict_one(self, x: Mapping[Any, Any], **kwargs: Any) -> Any:
        """Return the model's prediction. Unlike `query_one`, this does not affect the budget."""
        return self.model.predict_one(x, **kwargs)

    def query_one(self, x: Mapping[Any, Any], **kwargs: Any) -> tuple[Any, bool]:
        """Return the prediction, and whether to query the label. A `LateLabels` accepts `id=`."""
        if kwargs or hasattr(self.model, "answer_one"):
            prediction, probabilities = self.model.answer_one(x, **kwargs)
        else:
            prediction, probabilities = self._adapter.predict_with_proba(x)
        return prediction, self._ask_for_label(x, probabilities)

    def _ask_for_label(self, x: Mapping[Any, Any], y_pred: Mapping[Any, float]) -> bool:
        return self._budget.ask(y_pred, self.model.novelty_one(x) if self._has_novelty else None)

    def snapshot(self) -> ModelSnapshot:
        """Return a copy of the budget's state as plain data. `model` is a parameter."""
        snapshot, parameters = self._budget.snapshot(), self._get_parameter_values()
        return dataclasses.replace(snapshot, class_name="AskForLabels", parameters=parameters)

    def restore(self, stored: ModelSnapshot) -> None:
        """Load the state of a snapshot into this new wrapper, or raise `ValueError`."""
        self._budget.restore(stored)
