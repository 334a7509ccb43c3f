"""The compiled part of a classifier: targets are class indexes, and outputs are probabilities."""

import numpy as np

from streamart.core.compiled_model import CompiledModel
from streamart.core.input_batch import GRADE, PREDICT, InputBatch
from streamart.core.prediction_cache import PredictionCache
from streamart.jit import Array, DeferredWrite, array, compute_next_capacity, kernel, scalar

_INITIAL_CLASS_CAPACITY = 8  # enough for most streams
_TIE_FACTOR = 1 - 1e-15  # lowers a tied probability, so that the argmax is the predicted class


class CompiledClassifier(CompiledModel):
    """A subclass implements `predict_class`, `compute_probabilities` and `learn_class` as kernels.

    The dimension "classes" grows before `learn_class` sees a new class, and may exceed `n_classes`.
    Each class is a stratum.
    """

    n_classes: int = scalar(0, upper_bound="classes")
    probabilities: Array = array(np.float64, "classes", saved=False)
    costs: Array = array(np.float64, "classes", saved=False)  # of a false negative, by class
    has_costs: bool = scalar(False, saved=False)
    best_class: int = scalar(-1, saved=False)  # the last result of `predict_class`

    def predict_class(self) -> int:
        """Return the most probable class of `row`, or -1 for none, as `predict_row` specifies."""
        raise NotImplementedError

    def compute_probabilities(self) -> None:
        """After a prediction, fill `probabilities[:n_classes]`, whose argmax is `best_class`."""
        raise NotImplementedError

    def learn_class(self, label: int, weight: float) -> None:
        """Learn that `row` has the class `label`, as `learn_row` specifies."""
        raise NotImplementedError

    @kernel(inline=True)
    def learn_class_with_cache(
        self, label: int, weight: float, cache: PredictionCache, slot: int
    ) -> None:
        """Override this instead of `learn_class` to use the cached prediction of a delayed row."""
        self.learn_class(label, weight)

    @kernel(inline=True)
    def predict_row(self) -> float:
        self.best_class = self.predict_class()
        return float(self.best_class) if self.best_class >= 0 else np.nan

    @kernel(inline=True)
    def learn_row(self, target: float, weight: float, cache: PredictionCache, slot: int) -> None:
        self.learn_class_with_cache(int(target), weight, cache, slot)

    @kernel(inline=True)
    def get_stratum(self, target: float) -> int:
        return int(target)

    @kernel(inline=True)
    def count_outputs(self) -> int:
        return self.n_classes

    @kernel(inline=True)
    def write_outputs(self, batch: InputBatch, step: int) -> None:
        operation, probabilities = batch.operations[step], self.probabilities
        if operation & GRADE or (operation & PREDICT and self.has_costs):
            self.compute_probabilities()
            if self.has_costs:
                batch.predictions[step] = self.select_min_cost_class()
        if operation & GRADE:
            index, maximum = batch.row_indexes[step], probabilities[self.best_class]
            for k in range(self.n_classes):
                is_tied = k != self.best_class and probabilities[k] >= maximum
                batch.outputs[index, k] = maximum * _TIE_FACTOR if is_tied else probabilities[k]

    @kernel
    def select_min_cost_class(self) -> int:
        """Return the class that minimizes the expected cost: the argmax of probability × cost."""
        probabilities, costs, selected = self.probabilities, self.costs, self.best_class
        for k in range(self.n_classes):
            if probabilities[k] * costs[k] > probabilities[selected] * costs[selected]:
                selected = k
        return selected

    def allocate_class(self, cost: float) -> list[DeferredWrite]:
        """Reserve the index `n_classes`, and return the writes that activate it."""
        index = self.n_classes
        if index == self.sizes["classes"]:
            required = max(index + 1, _INITIAL_CLASS_CAPACITY)
            self.resize(classes=compute_next_capacity(index, required))
        self.costs[index] = cost
        return self.build_writes(
            n_classes=index + 1, n_strata=index + 1, is_prediction_current=False
        )

    def resize(self, **sizes: int) -> None:
        if "classes" in sizes:
            sizes["strata"] = sizes["classes"]
        super().resize(**sizes)
