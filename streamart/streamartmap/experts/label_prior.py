"""An expert that uses only the recent labels, for streams with long runs of one class."""

import numpy as np

from streamart.jit import Array, array, kernel, scalar
from streamart.kernels import simd
from streamart.kernels.gradients import UNDERFLOW_EPSILON
from streamart.kernels.simd import LANES, arange_f32, broadcast_f32, load, store, where
from streamart.streamartmap.expert_outputs import ExpertOutputs, declare_output
from streamart.streamartmap.experts.base import Expert
from streamart.streamartmap.space.axes import Axes
from streamart.streamartmap.space.normalized_features import NormalizedFeatures

SHORT_TERM, MEDIUM_TERM, LONG_TERM = range(3)
AVERAGING_RATES = (0.8, 0.02, 0.001)  # windows of about 1, 50 and 1,000 labels


class LabelPriorExpert(Expert):
    """Exponential moving averages of the one-hot labels."""

    last_output_index: int = declare_output("last label", initial_weight=0.1)
    recent_output_index: int = declare_output("recent labels", initial_weight=0.0)
    class_frequencies: Array = array(np.float32, len(AVERAGING_RATES), "classes")
    n_rows: int = scalar(0)

    @kernel
    def predict(self, features: NormalizedFeatures, axes: Axes, outputs: ExpertOutputs) -> None:
        frequencies, probabilities = self.class_frequencies, outputs.probabilities
        for k in range(0, outputs.n_classes, LANES):
            store(probabilities, (self.last_output_index, k), load(frequencies, SHORT_TERM, k))
            # Ignore changes within one standard error, which could reveal a cyclic label order.
            prior, recent = load(frequencies, LONG_TERM, k), load(frequencies, MEDIUM_TERM, k)
            noise = simd.sqrt(prior * abs(1 - prior) * (AVERAGING_RATES[MEDIUM_TERM] / 2))
            estimate = simd.minimum(simd.maximum(prior, recent - noise), recent + noise)
            store(probabilities, (self.recent_output_index, k), estimate)

    @kernel
    def learn(self, features: NormalizedFeatures, axes: Axes, outputs: ExpertOutputs) -> None:
        self.n_rows += 1
        for window in (SHORT_TERM, MEDIUM_TERM, LONG_TERM):
            rate = max(AVERAGING_RATES[window], 1 / self.n_rows)
            for k in range(0, outputs.n_classes, LANES):
                mean = load(self.class_frequencies, window, k)
                one_hot = where(arange_f32(k) == outputs.label, broadcast_f32(1), UNDERFLOW_EPSILON)
                store(self.class_frequencies, (window, k), mean + rate * (one_hot - mean))
