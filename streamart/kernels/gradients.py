"""Gradient descent on the log loss in float32: softmax, residuals and AdaGrad."""

import math

import numpy as np

from streamart.jit import Array, kernel, vector_instructions
from streamart.jit.vector_type import compiles_to
from streamart.kernels import simd
from streamart.kernels.simd import LANES, Lanes, load, store

LN2 = math.log(2)
UNDERFLOW_EPSILON = 1e-12  # added to decaying values, since subnormal arithmetic is very slow


@compiles_to(vector_instructions.TO_BITS)
def _to_bits(values: Lanes) -> Lanes:
    return np.asarray(values, np.float32).view(np.int32).astype(np.float32)


@compiles_to(vector_instructions.FROM_BITS)
def _from_bits(values: Lanes) -> Lanes:
    return values.astype(np.int32).view(np.float32)


@kernel
def log2(values: Lanes) -> Lanes:
    """Return log2 of positive `values` within 0.001: their bits, plus a cubic correction."""
    linear = _to_bits(values) * 2.0**-23 - 127
    fraction = linear - simd.floor(linear)
    return linear + fraction * (1 - fraction) * (0.4228 - 0.1592 * fraction)


@kernel
def exp2(values: Lanes) -> Lanes:
    """Return 2 ** `values` within 0.02%. `values` are clipped to ±30, to prevent underflow."""
    exponent = simd.minimum(simd.maximum(values, -30), 30)
    fraction = exponent - simd.floor(exponent)
    correction = fraction * (1 - fraction) * (0.3046 + 0.0782 * fraction)
    return _from_bits((exponent + 127 - correction) * 2.0**23)


@kernel
def softmax(scores: Array, row: int, n_classes: int) -> None:
    """Overwrite `scores[row]` with probabilities, and its padding to LANES with 0."""
    maxima = simd.broadcast_f32(-np.inf)
    for k in range(0, n_classes, LANES):
        is_class = simd.arange_f32(k) < n_classes
        maxima = simd.where(is_class, simd.maximum(maxima, load(scores, row, k)), maxima)
    max_score, total = simd.reduce_max(maxima), simd.broadcast_f32(0)
    for k in range(0, n_classes, LANES):
        exponentials = exp2((load(scores, row, k) - max_score) * (1 / LN2))
        exponentials = simd.where(simd.arange_f32(k) < n_classes, exponentials, 0)
        store(scores, (row, k), exponentials)
        total += exponentials
    scale = 1 / simd.reduce_sum(total)
    for k in range(0, n_classes, LANES):
        store(scores, (row, k), load(scores, row, k) * scale)


@kernel
def compute_residuals(
    probabilities: Array, row: int, label: int, weight: float, n_classes: int, out: Array
) -> None:
    """Set `out[row]` to `weight` times the one-hot `label` minus `probabilities[row]`.

    That is the gradient of the log-likelihood with respect to the logits.
    """
    for k in range(0, n_classes, LANES):
        one_hot = simd.where(simd.arange_f32(k) == label, simd.broadcast_f32(1), 0)
        store(out, (row, k), (one_hot - load(probabilities, row, k)) * weight)


@kernel
def compute_adagrad_step(
    squares: Lanes, gradient: Lanes, decay: float, damping: float
) -> tuple[Lanes, Lanes]:
    """Return the updated sum of squared gradients, and `gradient` divided by its damped root."""
    squares = squares * decay + gradient * gradient + UNDERFLOW_EPSILON
    return squares, gradient / simd.sqrt(squares + damping)
