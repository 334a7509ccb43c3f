"""The mixer of a model that was saved in format 1."""

import numpy as np

from streamart.jit import Array, State, array, kernel, scalar
from streamart.kernels.gradients import LN2, log2, softmax
from streamart.kernels.simd import LANES, load, reduce_sum

PROBABILITY_FLOOR = 0.005  # added before the logarithm, as in format 1
TRANSITION_ROWS = 1000  # enough to train the Kalman mixers, and to start the added experts


class LegacyMixer(State):
    """Fixed weights that preserve a loaded model's predictions until `mixture_weight` decays."""

    mixture_weight: float = scalar(0.0)
    linear_weights: Array = array(np.float32, LANES)  # of the experts' probabilities
    log_weights: Array = array(np.float32, LANES)  # of their logarithms
    delayed_weights: Array = array(np.float32, LANES)  # of both, when labels are delayed
    probabilities: Array = array(np.float32, 1, "classes", saved=False)

    @kernel
    def predict(self, inputs: Array, n_classes: int, delay_probability: float) -> None:
        """Overwrite `probabilities`, from the experts' probabilities `inputs[class, output]`."""
        delayed_weights = load(self.delayed_weights, 0) * delay_probability
        linear_weights = load(self.linear_weights, 0) * (1 - delay_probability) + delayed_weights
        log_weights = load(self.log_weights, 0) * (1 - delay_probability) + delayed_weights
        for k in range(n_classes):
            p = load(inputs, k, 0)
            terms = p * linear_weights + LN2 * log2(p + PROBABILITY_FLOOR) * log_weights
            self.probabilities[0, k] = reduce_sum(terms)
        softmax(self.probabilities, 0, n_classes)

    @kernel
    def decay_weight(self) -> None:
        self.mixture_weight = max(self.mixture_weight - 1 / TRANSITION_ROWS, 0.0)
