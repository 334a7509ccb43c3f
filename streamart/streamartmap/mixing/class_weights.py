"""Sample weights that have their full effect on predictions without destabilizing learning."""

import numpy as np

from streamart.jit import Array, State, array, kernel, scalar
from streamart.streamartmap.expert_outputs import MIXED_OUTPUT_INDEX, ExpertOutputs

AVERAGING_WINDOW_ROWS = 1000  # per class
MIN_WEIGHT, MAX_WEIGHT = 1e-30, 1e30  # within the range of float32
MAX_RELATIVE_WEIGHT = 1000.0  # so that one outlier cannot bias predictions for long
MIN_RELATIVE_WEIGHT = 1e-3  # so that every node has a positive vote


class ClassWeights(State):
    """The mean sample weight of each class, which divides weights and multiplies probabilities.

    The odds equal those of learning with the raw weights, but a rare class with weights of 300 is
    learned with the normal step size.
    """

    means: Array = array(np.float64, "classes", fill=1)
    counts: Array = array(np.int32, "classes")
    is_enabled: bool = scalar(False)

    @kernel
    def update_and_normalize(self, label: int, weight: float) -> float:
        """Update the mean weight of class `label`, and return `weight` divided by it."""
        self.counts[label] = min(self.counts[label] + 1, AVERAGING_WINDOW_ROWS)
        self.is_enabled |= weight != 1
        if not self.is_enabled:
            return 1.0
        weight = min(max(weight, MIN_WEIGHT), MAX_WEIGHT)
        if self.counts[label] > 1:
            weight = min(weight, MAX_RELATIVE_WEIGHT * self.means[label])
        rate = 1 / self.counts[label]
        self.means[label] = (1 - rate) * self.means[label] + rate * weight
        return max(weight / float(self.means[label]), MIN_RELATIVE_WEIGHT)

    @kernel
    def apply_class_weights(self, outputs: ExpertOutputs) -> None:
        """Scale the mixed output in proportion to `means`, without normalizing it."""
        if not self.is_enabled:
            return
        max_mean = 0.0
        for k in range(outputs.n_classes):
            max_mean = max(max_mean, self.means[k])
        for k in range(outputs.n_classes):
            outputs.probabilities[MIXED_OUTPUT_INDEX, k] *= max(self.means[k] / max_mean, 1e-20)
