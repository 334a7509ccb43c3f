"""The learning rule for the weight of each feature in a distance, as in generalized relevance LVQ.

It is gradient descent on (d+ - d-) / (d+ + d-), where d+ and d- are the distances from the row to
the nearest node of the correct class and of an incorrect class.
"""

from streamart.jit import Array, kernel
from streamart.kernels import simd
from streamart.kernels.gradients import LN2, UNDERFLOW_EPSILON, exp2
from streamart.kernels.simd import LANES, Lanes, load, store

NEAREST_CORRECT, NEAREST_INCORRECT = 0, 1  # the rows of `distances`

LEARNING_RATE = 0.1
FEATURE_COUNT_EXPONENT = 0.7  # With more features, each contributes less, so the rate grows.
RELEVANCE_DECAY = 0.9996  # toward equal relevance, so that noise does not accumulate


@kernel(inline=True)
def compute_relevance(log_relevances: Lanes) -> Lanes:
    return exp2(log_relevances * (1 / LN2))


@kernel(inline=True)
def learn_relevance(
    log_relevances: Array,
    distances: Array,
    n_features: int,
    n_compared: int,
    rate_factor: float,
    bounds: tuple[float, float],
) -> None:
    """Update `log_relevances[:n_features]`, clipped to `bounds` so that a feature can recover.

    `distances[node, feature]` is a feature's term of the distance to one of the two nodes, or 0 if
    the feature is not compared. Both arrays are float32, padded to a multiple of LANES.
    """
    correct_sum = incorrect_sum = simd.broadcast_f32(1e-12)
    for i in range(0, n_features, LANES):
        correct_sum += load(distances, NEAREST_CORRECT, i)
        incorrect_sum += load(distances, NEAREST_INCORRECT, i)
    d_plus, d_minus = float(simd.reduce_sum(correct_sum)), float(simd.reduce_sum(incorrect_sum))
    scale = (d_plus + d_minus) ** 2.0
    rate = LEARNING_RATE * rate_factor * n_compared**FEATURE_COUNT_EXPONENT / scale
    for i in range(0, n_features, LANES):
        increase = rate * d_plus * load(distances, NEAREST_INCORRECT, i)
        step = increase - rate * d_minus * load(distances, NEAREST_CORRECT, i)
        updated = load(log_relevances, i) * RELEVANCE_DECAY + step + UNDERFLOW_EPSILON
        store(log_relevances, i, simd.minimum(simd.maximum(updated, bounds[0]), bounds[1]))
