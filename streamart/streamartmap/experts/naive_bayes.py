"""A Gaussian naive Bayes expert with exponential forgetting."""

import numpy as np

from streamart.jit import Array, array, kernel
from streamart.kernels.gradients import LN2, UNDERFLOW_EPSILON, log2
from streamart.kernels.simd import LANES, broadcast_f32, load, minimum, store
from streamart.streamartmap.expert_outputs import ExpertOutputs, declare_output
from streamart.streamartmap.experts.base import Expert
from streamart.streamartmap.space.axes import Axes
from streamart.streamartmap.space.normalized_features import NormalizedFeatures

AVERAGING_WINDOW_ROWS = 200.0  # per class: enough for a variance, and short enough to track drift
MAX_COUNT_AFTER_DRIFT = 4
PRIOR_ROWS = 3.0  # with variance 1, so that a class's first row does not give a variance of 0
MIN_VARIANCE = 0.02  # so that a feature that is constant in a class cannot exclude the class
MAX_SQUARED_Z_SCORE = 16  # per feature
TEMPERING_EXPONENT = 0.3  # n features count as n ** (1 - this), since they are rarely independent
PRIOR_EXPONENT = 0.3  # low, since the class counts saturate at AVERAGING_WINDOW_ROWS
PSEUDOCOUNT = 0.1


class NaiveBayesExpert(Expert):
    """One diagonal Gaussian per class, which needs few rows and persists while it is absent."""

    output_index: int = declare_output("naive Bayes", initial_weight=0.0, suspendable=True)
    means: Array = array(np.float32, "axes", "classes")
    variances: Array = array(np.float32, "axes", "classes")
    counts: Array = array(np.float32, "classes")

    @kernel(inline=True)
    def is_active(self, outputs: ExpertOutputs) -> bool:
        return outputs.is_active(self.output_index)

    @kernel
    def predict(self, features: NormalizedFeatures, axes: Axes, outputs: ExpertOutputs) -> None:
        scale = 0.5 / max(axes.n_compared, 1) ** TEMPERING_EXPONENT
        for k in range(0, outputs.n_classes, LANES):
            counts, deviance = load(self.counts, k), broadcast_f32(0)
            prior = PRIOR_ROWS / (counts + PRIOR_ROWS)
            for i in range(axes.n_compared):
                a = axes.compared_axes[i]
                if axes.is_numeric[a]:
                    delta = axes.z_scores[a] - load(self.means, a, k)
                    variance = load(self.variances, a, k) * (1 - prior) + (prior + MIN_VARIANCE)
                    squared_z_score = minimum(delta * delta / variance, MAX_SQUARED_Z_SCORE)
                    deviance += squared_z_score + LN2 * log2(variance)
            logits = PRIOR_EXPONENT * log2(counts + PSEUDOCOUNT) - scale * deviance
            store(outputs.probabilities, (self.output_index, k), logits)
        outputs.apply_softmax(self.output_index)

    @kernel
    def learn(self, features: NormalizedFeatures, axes: Axes, outputs: ExpertOutputs) -> None:
        means, variances, label, weight = self.means, self.variances, outputs.label, outputs.weight
        self.counts[label] = min(self.counts[label] + weight, AVERAGING_WINDOW_ROWS)
        rate = np.float32(min(weight / self.counts[label], 1))
        for i in range(axes.n_compared):
            a = axes.compared_axes[i]
            delta = axes.z_scores[a] - means[a, label]
            means[a, label] += rate * delta + UNDERFLOW_EPSILON
            variance = variances[a, label] + rate * delta * delta + UNDERFLOW_EPSILON
            variances[a, label] = (1 - rate) * variance

    @kernel
    def handle_drift(self) -> None:
        """Cap the counts, so that the next few rows of each class outweigh its history."""
        for k in range(len(self.counts)):
            self.counts[k] = min(self.counts[k], MAX_COUNT_AFTER_DRIFT)

    @kernel
    def clear_axis(self, a: int) -> None:
        for k in range(len(self.counts)):
            self.means[a, k], self.variances[a, k] = 0, 1
