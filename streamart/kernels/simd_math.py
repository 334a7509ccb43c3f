"""Fused multiply-add and the natural logarithm for float64 vectors."""

import math

import numpy as np

from streamart.jit import kernel, vector_instructions
from streamart.jit.vector_type import compiles_to
from streamart.kernels.simd import Lanes

_LOG_SERIES_COEFFICIENTS = tuple(2 / n for n in range(19, 0, -2))


@compiles_to(vector_instructions.MULTIPLY_ADD)
def add_product(total: Lanes, a: Lanes, b: Lanes) -> Lanes:
    """Return `total + a * b`, fused. All lanes are rounded identically, which preserves ties."""
    return total + a * b


@compiles_to(vector_instructions.EXPONENT)
def _extract_exponent(values: Lanes) -> Lanes:
    return np.frexp(values)[1] - 1.0


@compiles_to(vector_instructions.MANTISSA)
def _extract_mantissa(values: Lanes) -> Lanes:
    return 2 * np.frexp(values)[0]


@kernel
def log(values: Lanes) -> Lanes:
    """Return ln of positive `values` to about 1e-15, by the series of 2 artanh((m-1) / (m+1))."""
    mantissa = _extract_mantissa(values)
    ratio = (mantissa - math.sqrt(2)) / (mantissa + math.sqrt(2))
    square, series = ratio * ratio, 0.0
    for coefficient in _LOG_SERIES_COEFFICIENTS:
        series = add_product(coefficient, series, square)
    return (_extract_exponent(values) + 0.5) * math.log(2) + ratio * series
