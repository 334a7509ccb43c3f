"""Detection of delayed labels, from the distance between a row and the last learned row."""

import numpy as np

from streamart.jit import Array, State, array, kernel, scalar
from streamart.kernels import simd
from streamart.kernels.gradients import compute_adagrad_step, log2
from streamart.kernels.simd import LANES, broadcast_f32, load, store, where
from streamart.streamartmap.prototypes.nearest import compute_axis_distance
from streamart.streamartmap.space.axes import MAX_AXES, Axes

LAG_ROWS = 64  # enough for slowly varying features to change
LAST_ROW, RECENT_ROW, OLD_ROW = range(3)  # indexes of `past_points`
DELAY_THRESHOLD, DELAY_RAMP_WIDTH = 0.65, 0.3  # the range of scores that is mapped to 0 to 1
MIN_DISTANCE, MAX_DISTANCE = 0.01, 16  # in spreads
MEAN_LOG_DISTANCE = -2  # subtracted to center the inputs
LEARNING_RATE, INTERCEPT_RATE, DECAY, DAMPING = 0.05, 0.02, 0.999, 0.1


class LabelDelayDetector(State):
    """A logistic regression that separates the last learned row from one 1 to 2 × LAG_ROWS old.

    It uses no labels. If features vary slowly, a row that is far from the last learned row
    indicates a delay. If rows are independent, the score stays at 0.5.
    """

    past_points: Array = array(np.float32, 3, MAX_AXES)
    coefficients: Array = array(np.float32, MAX_AXES)
    squared_gradients: Array = array(np.float32, MAX_AXES)
    intercept: float = scalar(0.0)

    log_distances: Array = array(np.float32, 3, MAX_AXES, saved=False)  # to each past point
    probabilities: Array = array(np.float64, 3, saved=False)

    @kernel
    def estimate_delay_probability(self, axes: Axes) -> float:
        """Return the confidence, from 0 to 1, that the rows before the point are not learned."""
        score = self.score_past_point(axes, LAST_ROW)
        return min(max((score - DELAY_THRESHOLD) / DELAY_RAMP_WIDTH, 0), 1)

    @kernel
    def score_past_point(self, axes: Axes, index: int) -> float:
        """Store and return the probability that `past_points[index]` is not the previous row."""
        logit, scale = broadcast_f32(0), 1 / np.sqrt(max(axes.n_axes, 1))
        for a in range(0, axes.n_axes, LANES):
            x, inverse = load(axes.point, a), load(axes.inverse_spread, a)
            limit, fallback = load(axes.distance_limit, a), load(axes.fallback_distance, a)
            distance = compute_axis_distance(x, load(self.past_points, index, a), limit, fallback)
            log_distance = log2(simd.minimum(distance * inverse, MAX_DISTANCE) + MIN_DISTANCE)
            inputs = where(inverse > 0, (log_distance - MEAN_LOG_DISTANCE) * scale, 0)
            store(self.log_distances, (index, a), inputs)
            logit += inputs * load(self.coefficients, a)
        probability: float = 1 / (1 + np.exp(min(-simd.reduce_sum(logit) - self.intercept, 30)))
        self.probabilities[index] = probability
        return probability

    @kernel
    def learn(self, axes: Axes, n_rows: int) -> None:
        """After `estimate_delay_probability`, learn OLD_ROW as positive, LAST_ROW as negative."""
        if n_rows <= 2 * LAG_ROWS:
            return
        old_error = 1 - self.score_past_point(axes, OLD_ROW)
        last_error = self.probabilities[LAST_ROW]
        self.intercept += INTERCEPT_RATE * (old_error - last_error)
        for a in range(0, axes.n_axes, LANES):
            old_term = old_error * load(self.log_distances, OLD_ROW, a)
            gradient = old_term - last_error * load(self.log_distances, LAST_ROW, a)
            square = load(self.squared_gradients, a)
            square, step = compute_adagrad_step(square, gradient, DECAY, DAMPING)
            store(self.squared_gradients, a, square)
            coefficients = load(self.coefficients, a) + LEARNING_RATE * step
            store(self.coefficients, a, simd.maximum(coefficients, 0))

    @kernel
    def store_point(self, axes: Axes, n_rows: int) -> None:
        """Store the point as LAST_ROW, and shift the older points once per LAG_ROWS."""
        for a in range(0, axes.n_axes, LANES):
            if n_rows % LAG_ROWS == 0:
                store(self.past_points, (OLD_ROW, a), load(self.past_points, RECENT_ROW, a))
                store(self.past_points, (RECENT_ROW, a), load(axes.point, a))
            store(self.past_points, (LAST_ROW, a), load(axes.point, a))
