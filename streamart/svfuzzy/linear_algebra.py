"""Inner loops that LLVM vectorizes.

Ranges that do not start at 0 are unsigned, since numba's negative-index check prevents that.
"""

import math

import numpy as np

from streamart.jit import Array, kernel

MIN_EXPONENT = -100.0

_TAYLOR_COEFFICIENTS = tuple(math.log(2) ** k / math.factorial(k) for k in range(13))  # of 2 ** x


@kernel
def add_scaled_rows(
    out: Array, matrix: Array, rows: Array, factors: Array, count: int, start: int, stop: int
) -> None:
    """Add `factors[:count] @ matrix[rows[:count], start:stop]` to `out[start:stop]`.

    Terms are added in order, so omitting a zero term cannot change the result.
    """
    columns = range(np.uint64(start), np.uint64(stop))
    n_unrolled = count - count % 4
    for k in range(0, n_unrolled, 4):
        p, q, r, s = rows[k], rows[k + 1], rows[k + 2], rows[k + 3]
        a, b, c, d = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
        for i in columns:
            partial_sum = out[i] + a * matrix[p, i] + b * matrix[q, i]
            out[i] = partial_sum + c * matrix[r, i] + d * matrix[s, i]
    for k in range(n_unrolled, count):
        p, a = rows[k], factors[k]
        for i in columns:
            out[i] += a * matrix[p, i]


@kernel(fastmath=True)
def dot(left: Array, right: Array, n: int) -> float:
    """Return `left[:n] @ right[:n]`."""
    total = 0.0
    for i in range(n):
        total += left[i] * right[i]
    return total


@kernel(fastmath=True)
def compute_gaussian_kernel(out: Array, distances: Array, gamma: float, n: int) -> None:
    """Set `out[:n] = exp(-gamma * distances[:n])`, eq. (2.12), to 1e-14. libm's `exp` is scalar."""
    c = _TAYLOR_COEFFICIENTS
    for i in range(n):
        power = max(-gamma * distances[i], MIN_EXPONENT) * (1 / math.log(2))
        exponent = np.floor(power + 0.5)
        x = power - exponent
        tail = c[6] + x * (c[7] + x * (c[8] + x * (c[9] + x * (c[10] + x * (c[11] + x * c[12])))))
        mantissa = c[0] + x * (c[1] + x * (c[2] + x * (c[3] + x * (c[4] + x * (c[5] + x * tail)))))
        out[i] = mantissa * np.int64(np.int64(np.int32(exponent) + 1023) << 52).view(np.float64)
