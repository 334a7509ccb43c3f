"""The processor for a classifier that chooses which labels it receives."""

from collections.abc import Hashable
from typing import Any, override

from streamart.processing.batches import Features
from streamart.processing.processor import EventResult, StreamProcessor
from streamart.processing.wrappers import unwrap_model
from streamart.tasks.classification import select_min_cost_label


class ActiveLearningProcessor(StreamProcessor):
    """Processes a `ScheduledBatch` with a model that has river's `query_one`.

    A label is dropped unless the model has queried the row with its id. A row whose label will
    never arrive needs no id.
    """

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.n_queries = 0
        self._queried_ids: set[Hashable] = set()
        self._classifier = unwrap_model(model)

    @override
    def process_event(
        self,
        x: Features,
        y: Any = None,
        id: Hashable = None,
        weight: float | None = None,
        is_row: bool | None = None,
        seq: int = 0,
    ) -> EventResult:
        if not is_row:
            if id in self._queried_ids:
                self._queried_ids.remove(id)
                super().process_event(x, y, None, weight, is_row=False)
            return False, None, {}, False
        if hasattr(self.model, "query_proba_one") and self._classifier is not self.model:
            # One call, so that `LateLabels` stores the row once. river's prediction ignores costs.
            probabilities, is_queried = self.model.query_proba_one(x)
            costs = getattr(self._classifier, "costs", None)
            prediction = select_min_cost_label(probabilities, costs)
        else:
            probabilities = self._adapter.predict_with_proba(x)[1]
            prediction, is_queried = self.model.query_one(x)
        if is_queried:
            self.n_queries += 1
            if id is not None:
                self._queried_ids.add(id)
        return True, prediction, probabilities, False
