"""Weights for the expert outputs, learned by an extended Kalman filter."""

import numpy as np

from streamart.jit import Array, State, array, kernel, scalar
from streamart.kernels import simd
from streamart.kernels.gradients import softmax
from streamart.kernels.simd import LANES, arange_f32, broadcast_f32, load, store, where
from streamart.streamartmap.expert_outputs import MAX_EXPERT_OUTPUTS

PRIOR_LANE = MAX_EXPERT_OUTPUTS  # the input that is the log of the class prior
MIN_UPDATE_ERROR = 1e-4  # Smaller errors are skipped, to save time.
MIN_CURVATURE = 0.4  # per unit of error, so that a gross error does not cause a huge step
MIN_VARIANCE = 1e-9


class KalmanMixer(State):
    """A logarithmic pool: logit = log(prior) + sum of weight × log(expert probability / prior).

    The outputs are highly correlated, so gradient descent would be slow or noisy. The filter moves
    the weights in the directions that are still uncertain. An output's weight is nonnegative, or
    it could learn the order of the labels, such as that a class never occurs twice in a row.
    """

    weights: Array = array(np.float32, LANES)
    covariance: Array = array(np.float32, LANES, LANES)
    log_likelihood: float = scalar(0.0)  # discounted, in nats, relative to the best in its group

    group_weight: float = scalar(0.0, saved=False)
    prior_variances: Array = array(np.float32, LANES, saved=False)  # also the maximum variances
    likelihood_decay: float = scalar(1.0, saved=False)  # per row
    min_log_likelihood: float = scalar(0.0, saved=False)
    process_noise: float = scalar(0.0, saved=False)  # the variance added per row
    probabilities: Array = array(np.float32, 1, "classes", saved=False)
    margin: Array = array(np.float32, LANES, saved=False)
    cross_covariance: Array = array(np.float32, LANES, saved=False)

    def configure_filter(self, prior_variances: Array, process_noise: float) -> None:
        """Set the noise model. `prior_variances` has one value per output, then PRIOR_LANE's."""
        self.prior_variances[: len(prior_variances) - 1] = prior_variances[:-1]
        self.prior_variances[PRIOR_LANE], self.process_noise = prior_variances[-1], process_noise

    def initialize_state(self, weights: Array, log_likelihood: float) -> None:
        self.weights[: len(weights)], self.log_likelihood = weights, log_likelihood
        np.fill_diagonal(self.covariance, self.prior_variances)

    @kernel
    def predict(self, inputs: Array, n_classes: int) -> None:
        """Overwrite `probabilities`, from `inputs[class, lane]`."""
        weights = load(self.weights, 0) + where(arange_f32(0) == PRIOR_LANE, broadcast_f32(1), 0)
        for k in range(n_classes):
            self.probabilities[0, k] = simd.reduce_sum(weights * load(inputs, k, 0))
        softmax(self.probabilities, 0, n_classes)

    @kernel
    def learn(self, inputs: Array, n_classes: int, label: int, weight: float) -> None:
        """After `predict`, update `weights` and `covariance`, for `label` versus the rest."""
        probabilities, covariance = self.probabilities, self.covariance
        other_inputs, error = broadcast_f32(0), 0.0
        for k in range(n_classes):
            probability = probabilities[0, k] * (k != label)
            other_inputs += probability * load(inputs, k, 0)
            error += probability
        if error < MIN_UPDATE_ERROR:
            return
        margin, direction = load(inputs, label, 0) - other_inputs * (1 / error), broadcast_f32(0)
        store(self.margin, 0, margin)
        for lane in range(LANES):
            if self.prior_variances[lane]:
                direction += self.margin[lane] * load(covariance, lane, 0)
        curvature = weight * error * max(1 - error, MIN_CURVATURE)
        gain = 1 / (1 + curvature * max(simd.reduce_sum(direction * margin), 0))
        weights = load(self.weights, 0) + direction * (weight * error * gain)
        direction *= np.sqrt(curvature * gain)
        store(self.cross_covariance, 0, direction)
        noise = broadcast_f32(self.process_noise)
        for lane in range(LANES):
            if self.prior_variances[lane]:
                row = load(covariance, lane, 0) - self.cross_covariance[lane] * direction
                variance = where(row < self.prior_variances[lane], row + noise, row)
                row = where(arange_f32(0) == lane, simd.maximum(variance, MIN_VARIANCE), row)
                store(covariance, (lane, 0), row)

        # Project each negative weight to 0, and move the others to their conditional means.
        lane = simd.find_first_lane(weights < 0)
        while lane < PRIOR_LANE:
            store(self.weights, 0, weights)
            weights -= load(covariance, lane, 0) * (self.weights[lane] / covariance[lane, lane])
            lane = simd.find_first_lane((weights < 0) & (arange_f32(0) > lane))
        weights = where(arange_f32(0) == PRIOR_LANE, weights, simd.maximum(weights, 0))
        store(self.weights, 0, weights)

    @kernel
    def reset_covariance(self) -> None:
        """Set `covariance` to the diagonal matrix of `prior_variances`."""
        for lane in range(LANES):
            row = where(arange_f32(0) == lane, load(self.prior_variances, 0), 0)
            store(self.covariance, (lane, 0), row)
