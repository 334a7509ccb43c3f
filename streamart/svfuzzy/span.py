"""Leave-one-out (LOO) decision values from one training run, for the risk and the calibration.

The paper's (3.10) assumes no bias and no bounded support vectors, but its SVM has both. This is
the span estimate of Vapnik and Chapelle (2000), the exact form for that case.
"""

import math
from typing import override

import numpy as np

from streamart.jit import Array, State, array, kernel
from streamart.kernels.simd import LANES, load, store
from streamart.kernels.simd_math import add_product
from streamart.svfuzzy.linear_algebra import add_scaled_rows
from streamart.svfuzzy.solver import SMOSolver
from streamart.svfuzzy.window import SlidingWindow

RIDGE = 1e-8  # duplicate rows make K singular
MAX_BASIS_SIZE = 1000
# Limits on n_basis³ per window row, summed over the SVMs of one width. A stream is refitted often.
# Its lower budget costs no accuracy, but can overestimate the risk by 0.01 to 0.02.
BATCH_COST_BUDGET, STREAM_COST_BUDGET = 1e6, 1e5

CALIBRATION_PRIOR_WEIGHT = 0.25  # shrinks the inverse temperature toward 1, like a few rows
MIN_INVERSE_TEMPERATURE, MAX_INVERSE_TEMPERATURE = 0.02, 50.0


@kernel
def eliminate_rows(matrix: Array, start: int, identity_column: int) -> None:
    """Eliminate the factorized `matrix[:start]` from the next four rows. This is the hot loop.

    From `identity_column` on, the factorized rows are triangular. The values written left of the
    diagonal, or past the last row or column in use, are never read.
    """
    for k in range(start - start % LANES, identity_column + start, LANES):
        a, b = load(matrix, start, k), load(matrix, start + 1, k)
        c, d = load(matrix, start + 2, k), load(matrix, start + 3, k)
        for q in range(max(k - identity_column, 0), start):
            pivot_row = load(matrix, q, k) * -1.0
            a = add_product(a, pivot_row, matrix[q, start])
            b = add_product(b, pivot_row, matrix[q, start + 1])
            c = add_product(c, pivot_row, matrix[q, start + 2])
            d = add_product(d, pivot_row, matrix[q, start + 3])
        store(matrix, (start, k), a)
        store(matrix, (start + 1, k), b)
        store(matrix, (start + 2, k), c)
        store(matrix, (start + 3, k), d)


class SpanEstimator(State):
    """Work arrays. `loo_decisions[c, p]` is class c's value at row p if trained without row p."""

    loo_decisions: Array = array(np.float64, "classes", "slots", saved=False)
    augmented_matrix: Array = array(np.float64, "basis", "augmented_columns", saved=False)
    support_order: Array = array(np.int64, "slots", saved=False)
    term_rows: Array = array(np.int64, 4, saved=False)
    term_factors: Array = array(np.float64, 4, saved=False)
    squared_norms: Array = array(np.float64, "augmented_columns", saved=False)
    dot_products: Array = array(np.float64, "augmented_columns", saved=False)

    @staticmethod
    def compute_sizes(n_slots: int) -> dict[str, int]:
        """Return the matrix sizes. A row is an odd number of cache lines, to avoid conflicts."""
        n_rows = min(n_slots + -n_slots % 4, MAX_BASIS_SIZE)  # `eliminate_rows` works on four
        return {"basis": n_rows, "augmented_columns": 8 * ((n_slots + n_rows + LANES + 8) // 8 | 1)}

    @override
    def validate_restored_state(self) -> None:
        if self.sizes["slots"]:
            self.resize(**self.compute_sizes(self.sizes["slots"]))

    @kernel
    def select_basis(self, solver: SMOSolver, budget: float) -> tuple[int, int]:
        """Fill `support_order` with a basis of free support vectors, then the bounded ones.

        Return the basis size and the total count. If `budget` does not cover all free vectors,
        the basis has those with the largest coefficients.
        """
        n, beta, order = solver.n_rows, solver.beta, self.support_order
        n_free = 0
        for p in range(n):
            order[n_free] = p
            n_free += solver.lower[p] < beta[p] < solver.upper[p]
        n_basis = min(n_free, len(self.augmented_matrix), int((budget * n) ** (1 / 3)))
        for r in range(n_basis if n_basis < n_free else 0):
            best, maximum = r, 0.0
            for k in range(r, n_free):
                if abs(beta[order[k]]) > maximum:
                    best, maximum = k, abs(beta[order[k]])
            order[r], order[best] = order[best], order[r]
        n_vectors = n_basis
        for p in range(n):
            if beta[p] != 0 and not solver.lower[p] < beta[p] < solver.upper[p]:
                order[n_vectors] = p
                n_vectors += 1
        return n_basis, n_vectors

    @kernel
    def factorize(self, gram: Array, n_basis: int, n_vectors: int) -> None:
        """Apply Cholesky elimination to [K_FF | K_FB | 1 | I], for the basis F and bounded set B.

        With K_FF = G Gᵀ and H = G⁻¹, `augmented_matrix` becomes [Gᵀ | z | u | H], where u is column
        `n_vectors`. `squared_norms` and `dot_products` (with u) are filled for each column.
        """
        matrix, order = self.augmented_matrix, self.support_order
        term_rows, factors = self.term_rows, self.term_factors
        norms, products, n_columns = self.squared_norms, self.dot_products, n_vectors + 1 + n_basis
        for k in range(n_columns):
            norms[k] = products[k] = 0.0
        for start in range(0, n_basis, 4):
            stop = min(start + 4, n_basis)
            for r in range(start, stop):
                row, p = matrix[r], order[r]
                for k in range(np.uint64(start), np.uint64(n_vectors)):
                    row[k] = gram[p, np.uint64(order[k])]
                for k in range(np.uint64(n_vectors), np.uint64(n_columns)):
                    row[k] = 0.0
                row[n_vectors] = row[n_vectors + 1 + r] = 1.0
            eliminate_rows(matrix, start, n_vectors + 1)
            for r in range(start, stop):
                row, diagonal = matrix[r], n_vectors + 1 + r
                for q in range(start, r):
                    term_rows[q - start], factors[q - start] = q, -matrix[q, r]
                add_scaled_rows(row, matrix, term_rows, factors, r - start, r, diagonal)
                inverse_pivot = 1 / math.sqrt(max(row[r], 0.0) + RIDGE)
                u = row[n_vectors] * inverse_pivot
                for k in range(np.uint64(r), np.uint64(diagonal + 1)):
                    value = row[k] = row[k] * inverse_pivot
                    norms[k] += value * value
                    products[k] += u * value

    @kernel
    def compute_loo_decisions(self, solver: SMOSolver, c: int, budget: float) -> None:
        """Fill `loo_decisions[c]` with f(x_p) - β_p S_p², in the symbols of `factorize`.

        In F, 1 / S_p² = |H_p|² - (u·H_p)² / |u|². In B, S_p² = 1 - |z_p|² + (1 - u·z_p)² / |u|².
        """
        n_basis, n_vectors = self.select_basis(solver, budget)
        self.factorize(solver.gram, n_basis, n_vectors)
        n, beta, out, order = solver.n_rows, solver.beta, self.loo_decisions[c], self.support_order
        norms, products = self.squared_norms, self.dot_products
        mean_span = 0.0  # over the basis; it is used for the other free vectors
        for k in range(n_vectors if n_basis > 1 else 0):
            if k < n_basis:
                j = n_vectors + 1 + k
                span = 1 / max(norms[j] - products[j] ** 2 / norms[n_vectors], 0.25)
                mean_span += span / n_basis
            else:
                span = max(1 - norms[k] + (1 - products[k]) ** 2 / norms[n_vectors], 0.0)
            norms[k] = span
        for p in range(n):
            out[p] = mean_span
        for k in range(n_vectors):
            out[order[k]] = norms[k]
        for p in range(n):
            if n_basis < 2 and beta[p] != 0:  # Without a span it is an error, as in (3.9).
                out[p] = -solver.targets[p]
            else:
                out[p] = solver.targets[p] - solver.gradient[p] + solver.bias - beta[p] * out[p]

    @kernel
    def compute_risk(self, window: SlidingWindow, classes: Array) -> float:
        """Return the weighted LOO error rate, eqs. (3.11-3.12). A tie is an error."""
        decisions, error_weight, total_weight = self.loo_decisions, 0.0, 0.0
        for p in range(window.n_rows):
            label_decision, rank = decisions[window.labels[p], p], -1
            for c in classes:
                rank += not decisions[c, p] < label_decision
            error_weight += window.weights[p] * (rank > 0)
            total_weight += window.weights[p]
        return error_weight / total_weight

    @kernel
    def fit_inverse_temperature(self, window: SlidingWindow, classes: Array) -> float:
        """Return the t that minimizes the log loss of softmax(t × `loo_decisions`).

        The loss is convex in t, so this is a bracketed Newton's method.
        """
        decisions, n, total_weight = self.loo_decisions, window.n_rows, 0.0
        for p in range(n):
            total_weight += window.weights[p]
        low, high, t = MIN_INVERSE_TEMPERATURE, MAX_INVERSE_TEMPERATURE, 1.0
        for _ in range(20):
            gradient, hessian = CALIBRATION_PRIOR_WEIGHT * (t - 1), CALIBRATION_PRIOR_WEIGHT
            for p in range(n):
                label_decision = decisions[window.labels[p], p]
                total = moment_1 = moment_2 = 0.0
                for c in classes:
                    margin = decisions[c, p] - label_decision
                    odds = math.exp(min(t * margin, 200.0))
                    total += odds
                    moment_1 += odds * margin
                    moment_2 += odds * margin * margin
                weight = window.weights[p] / total_weight * n
                gradient += weight * moment_1 / total
                hessian += weight * max(moment_2 / total - (moment_1 / total) ** 2, 0.0)
            low, high = (low, t) if gradient > 0 else (t, high)
            previous, t = t, t - gradient / hessian
            if not low <= t <= high:
                t = math.sqrt(low * high)
            if abs(t - previous) < 0.01 * previous:
                break
        return t
