"""The dual problem (2.15-2.16) of a binary SVM, and sequential minimal optimization (SMO)."""

from typing import Any

import numpy as np

from streamart.jit import Array, State, array, kernel, scalar
from streamart.svfuzzy.linear_algebra import add_scaled_rows, compute_gaussian_kernel

TOLERANCE = 1e-3
MAX_STEPS = 200_000
MIN_CURVATURE = 1e-12  # it is 0 between duplicate rows
INDEX_MASK = 2**20 - 1
MIN_SORT_KEY = -(2**63) + 1  # below every result of `pack_sort_key`


@kernel
def pack_sort_key(value: float, index: int) -> Any:
    """Return an integer that sorts like `value`, to 2e-10, with `index` in its `INDEX_MASK` bits.

    A maximum over these keys is an argmax that vectorizes, unlike one over floats.
    """
    bits = np.float64(value).view(np.int64)
    return (bits ^ ((bits >> 63) & (2**63 - 1))) & ~INDEX_MASK | index


class SMOSolver(State):
    """A maximizer of `targets @ beta - beta @ K @ beta / 2` in a box, at constant `sum(beta)`.

    `beta` is the paper's y α. Rows of the Gram matrix K are computed lazily, so most rows that
    are not support vectors never have one.
    """

    tolerance: float = scalar(TOLERANCE, saved=False)
    n_rows: int = scalar(0, saved=False)
    gamma: float = scalar(1.0, saved=False)
    distances: Array = array(np.float64, "slots", "slots", saved=False)  # squared
    gram: Array = array(np.float64, "slots", "slots", saved=False)
    is_cached: Array = array(np.bool_, "slots", saved=False)  # which rows of `gram` are valid

    targets: Array = array(np.float64, "slots", saved=False)
    lower: Array = array(np.float64, "slots", saved=False)
    upper: Array = array(np.float64, "slots", saved=False)
    beta: Array = array(np.float64, "slots", saved=False)
    gradient: Array = array(np.float64, "slots", saved=False)  # targets - K @ beta
    bias: float = scalar(0.0, saved=False)

    term_rows: Array = array(np.int64, "slots", saved=False)
    term_factors: Array = array(np.float64, "slots", saved=False)

    @kernel
    def reset_kernel(self, gamma: float, n: int) -> None:
        """Use the kernel exp(-gamma d²) on `distances[:n, :n]`, and invalidate `gram`."""
        self.gamma, self.n_rows = gamma, n
        for i in range(n):
            self.is_cached[i] = False

    @kernel
    def cache_gram_row(self, i: int) -> None:
        if not self.is_cached[i]:
            compute_gaussian_kernel(self.gram[i], self.distances[i], self.gamma, self.n_rows)
            self.is_cached[i] = True

    @kernel
    def restore_zero_sum(self) -> None:
        """Restore sum(beta) = 0 after evictions, shrinking free coefficients first."""
        beta, lower, upper = self.beta, self.lower, self.upper
        excess = norm = 0.0
        for i in range(self.n_rows):
            excess += beta[i]
            norm += abs(beta[i])
        for sweep in range(2):
            for i in range(self.n_rows):
                if abs(excess) <= 1e-13 * norm:
                    return
                if beta[i] * excess > 0 and (sweep or lower[i] < beta[i] < upper[i]):
                    delta = beta[i] if abs(beta[i]) < abs(excess) else excess
                    beta[i] -= delta
                    excess -= delta

    @kernel
    def solve(self) -> None:
        """Optimize a feasible `beta` in place, and set `gradient` and `bias`.

        It uses second-order working set selection (Fan, Chen and Lin, 2005). Afterward, the Gram
        rows of all support vectors are cached.
        """
        n, gram, beta, g = self.n_rows, self.gram, self.beta, self.gradient
        lower, upper, rows, factors = self.lower, self.upper, self.term_rows, self.term_factors
        count = 0
        for k in range(n):
            g[k] = self.targets[k]
            if beta[k] != 0:
                self.cache_gram_row(k)
                rows[count], factors[count] = k, -beta[k]
                count += 1
        add_scaled_rows(g, gram, rows, factors, count, 0, n)

        i = j = j_min = 0
        step = 0.0
        for _ in range(MAX_STEPS):
            up_key = low_key = MIN_SORT_KEY
            for k in range(n):
                gradient = g[k] = g[k] - step * (gram[i, k] - gram[j, k])
                key = pack_sort_key(gradient, k)
                up_key = max(up_key, key if beta[k] < upper[k] else MIN_SORT_KEY)
                low_key = max(low_key, ~key if beta[k] > lower[k] else MIN_SORT_KEY)
            if up_key == MIN_SORT_KEY or low_key == MIN_SORT_KEY:
                break
            i, j_min = up_key & INDEX_MASK, ~low_key & INDEX_MASK
            g_max = g[i]
            if not g_max - g[j_min] >= self.tolerance:
                break
            self.cache_gram_row(i)
            best_key = j_min
            for k in range(n):
                violation = g_max - g[k]
                gain = violation * violation / max(2 - 2 * gram[i, k], MIN_CURVATURE)
                is_eligible = (beta[k] > lower[k]) & (violation > 0)
                best_key = max(best_key, pack_sort_key(gain, k) if is_eligible else 0)
            j = best_key & INDEX_MASK
            self.cache_gram_row(j)
            slack_i, slack_j = upper[i] - beta[i], beta[j] - lower[j]
            step = min((g_max - g[j]) / max(2 - 2 * gram[i, j], MIN_CURVATURE), slack_i, slack_j)
            beta[i] = upper[i] if step == slack_i else beta[i] + step
            beta[j] = lower[j] if step == slack_j else beta[j] - step

        total, count = 0.0, 0
        for k in range(n):
            if lower[k] < beta[k] < upper[k]:
                total += g[k]
                count += 1
        self.bias = total / count if count else (g[i] + g[j_min]) / 2
