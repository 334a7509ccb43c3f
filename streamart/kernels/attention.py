"""Learned weights for the votes of the 16 nodes nearest to a row."""

import numpy as np

from streamart.jit import Array, State, array, kernel
from streamart.kernels import simd
from streamart.kernels.gradients import compute_adagrad_step, exp2, log2
from streamart.kernels.simd import LANES, Lanes, load, store

N_FEATURES = 4
SIMILARITY, SUPPORT, RECENCY, RANK = range(N_FEATURES)
INITIAL_EXPONENTS = (4.0, 0.0, 0.0, 1.0)  # Initially the few nearest nodes dominate.
MAX_EXPONENT = 20
LEARNING_RATE, ADAGRAD_DECAY, ADAGRAD_DAMPING = 0.1, 0.999, 0.1
FEATURE_SCALE = 0.3  # scales the other log features to about the range of the log similarity
MIN_SIMILARITY = 1e-4
AGE_OFFSET_ROWS = 10  # Ages well below this are equivalent.
VOTE_SMOOTHING = 0.02  # added to the true class's probability, to bound the gradient

_LOG_RANKS = np.log2(np.arange(1, LANES + 1, dtype=np.float32))


class Attention(State):
    """Node weights that are a product of powers of similarity, support, recency and rank.

    The non-negative exponents minimize the log loss of the vote. They grow if the classes are
    separable, shrink if they overlap, and favor recent nodes under drift.
    """

    exponents: Array = array(np.float32, LANES)
    squared_gradients: Array = array(np.float32, LANES)
    log_features: Array = array(np.float32, N_FEATURES, LANES, saved=False)
    weights: Array = array(np.float32, LANES, saved=False)
    gradient: Array = array(np.float32, LANES, saved=False)

    def __init__(self) -> None:
        super().__init__()
        self.exponents[:N_FEATURES] = INITIAL_EXPONENTS

    @kernel
    def compute_weights(self, similarity: Lanes, support: Lanes, age: Lanes, prior: Lanes) -> Lanes:
        """Overwrite and return the unnormalized `weights`, which are multiplied by `prior`.

        `similarity` is 1 for the nearest node, and `prior` is 0 in a lane without a node.
        """
        features, score = self.log_features, simd.broadcast_f32(0)
        store(features, (SIMILARITY, 0), log2(simd.maximum(similarity, MIN_SIMILARITY)))
        store(features, (SUPPORT, 0), FEATURE_SCALE * log2(support))
        store(features, (RECENCY, 0), -FEATURE_SCALE * log2(age + AGE_OFFSET_ROWS))
        store(features, (RANK, 0), -FEATURE_SCALE * load(_LOG_RANKS, 0))
        for i in range(N_FEATURES):
            score += self.exponents[i] * load(features, i, 0)
        weights = prior * exp2(score - simd.reduce_max(simd.where(prior > 0, score, -1e30)))
        store(self.weights, 0, weights)
        return weights

    @kernel
    def learn(self, is_correct: Lanes, weight: float) -> None:
        """Update `exponents`. `is_correct` is 1 for the nodes of the true class, else 0."""
        weights = load(self.weights, 0) / (simd.reduce_sum(load(self.weights, 0)) + 1e-20)
        probability = simd.reduce_sum(weights * is_correct)
        deviations = weights * (is_correct - probability)
        score_gradient = deviations * (weight / (probability + VOTE_SMOOTHING))
        for i in range(N_FEATURES):
            self.gradient[i] = simd.reduce_sum(score_gradient * load(self.log_features, i, 0))
        gradient = simd.where(simd.arange_f32(0) < N_FEATURES, load(self.gradient, 0), 0)
        squares, step = compute_adagrad_step(
            load(self.squared_gradients, 0), gradient, ADAGRAD_DECAY, ADAGRAD_DAMPING
        )
        store(self.squared_gradients, 0, squares)
        exponents = load(self.exponents, 0) + LEARNING_RATE * step
        store(self.exponents, 0, simd.minimum(simd.maximum(exponents, 0), MAX_EXPONENT))
