"""The learned weight of each axis in a prototype set's distance."""

import numpy as np

from streamart.jit import Array, State, array, kernel, scalar
from streamart.kernels.relevance import (
    NEAREST_CORRECT,
    NEAREST_INCORRECT,
    compute_relevance,
    learn_relevance,
)
from streamart.kernels.simd import LANES, broadcast_f32, load, reduce_sum, store, where
from streamart.streamartmap.prototypes.nearest import BLOCK_SIZE, compute_axis_distance
from streamart.streamartmap.space.axes import MAX_AXES, Axes

MAX_SAMPLE_WEIGHT = 2
SHRINKAGE_RATE = 0.0004  # per row, of the long-term set's relevances toward the other sets'


class AxisRelevance(State):
    """A relevance for each axis, learned by the rule in `kernels/relevance.py`."""

    max_log_relevance: float = scalar(0.0, saved=False)  # in absolute value

    log_relevances: Array = array(np.float32, MAX_AXES)
    weights: Array = array(np.float32, MAX_AXES, saved=False)
    axis_distances: Array = array(np.float32, 2, MAX_AXES, saved=False)

    @kernel
    def compute_weights(self, axes: Axes) -> None:
        """Set `weights` so that a distance is a mean, in spreads, over the compared axes."""
        total = broadcast_f32(1e-9)
        for a in range(0, axes.n_axes, LANES):
            inverse = load(axes.inverse_spread, a)
            relevance = where(inverse > 0, compute_relevance(load(self.log_relevances, a)), 0)
            store(self.weights, a, relevance * inverse)
            total += relevance
        scale = 1 / reduce_sum(total)
        for a in range(0, axes.n_axes, LANES):
            store(self.weights, a, load(self.weights, a) * scale)

    @kernel
    def shrink_toward(self, first: AxisRelevance, second: AxisRelevance, n_axes: int) -> None:
        """Step toward the mean of `first` and `second`, since a dense set's estimate is noisy."""
        for a in range(0, n_axes, LANES):
            current = load(self.log_relevances, a)
            target = 0.5 * (load(first.log_relevances, a) + load(second.log_relevances, a))
            store(self.log_relevances, a, current + SHRINKAGE_RATE * (target - current))

    @kernel
    def learn(self, axes: Axes, centers: Array, hit: int, miss: int, weight: float) -> None:
        """Learn from the nearest node of the row's class, `hit`, and of another class, `miss`."""
        distances = self.axis_distances
        for a in range(axes.n_axes):
            distances[NEAREST_CORRECT, a] = centers[hit // BLOCK_SIZE, a, hit % BLOCK_SIZE]
            distances[NEAREST_INCORRECT, a] = centers[miss // BLOCK_SIZE, a, miss % BLOCK_SIZE]
        for a in range(0, axes.n_axes, LANES):
            x, w = load(axes.point, a), load(self.weights, a)
            limit, fallback = load(axes.distance_limit, a), load(axes.fallback_distance, a)
            for i in (NEAREST_CORRECT, NEAREST_INCORRECT):
                distance = w * compute_axis_distance(x, load(distances, i, a), limit, fallback)
                store(distances, (i, a), where(w > 0, distance, 0))
        rate = min(weight, MAX_SAMPLE_WEIGHT)
        bounds = -self.max_log_relevance, self.max_log_relevance
        learn_relevance(self.log_relevances, distances, axes.n_axes, axes.n_compared, rate, bounds)
