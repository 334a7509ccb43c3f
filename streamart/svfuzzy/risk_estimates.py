"""The paper's other risk estimates, for comparison. The model does not use them."""

import math

import numpy as np

from streamart.jit import Array, compile_and_bind
from streamart.svfuzzy.compiled_model import CompiledSVFuzzy
from streamart.svfuzzy.span import RIDGE

CONFIDENCE = 0.95  # the VC bound's 1 - η


def compute_squared_radius(model: CompiledSVFuzzy) -> float:
    """Fill the Gram matrix, and return the minimum enclosing sphere's squared radius, D² in (3.5).

    That is 1 - min λᵀKλ over weights λ that sum to 1: the solver's problem with zero targets.
    """
    solver, n = model.solver, model.window.n_rows
    model.update_distances(0, 0)
    solver.reset_kernel(model.compute_gamma(model.width_level), n)
    for p in range(n):
        solver.cache_gram_row(p)
        solver.targets[p] = solver.lower[p] = 0.0
        solver.beta[p], solver.upper[p] = 1 / n, 2.0
    solver.solve()
    squared_radius = 1.0
    for p in range(n):
        squared_radius += solver.beta[p] * solver.gradient[p]
    return max(squared_radius, 0.0)


def _compute_literal_loo_shifts(gram: Array, beta: Array) -> Array:
    """Return the drop in each row's decision value if that row is left out, by eq. (3.10)."""
    support = np.flatnonzero(beta)
    inverse = np.linalg.inv(gram[np.ix_(support, support)] + RIDGE * np.eye(len(support)))
    shifts = np.zeros(len(beta))
    shifts[support] = beta[support] / inverse.diagonal()
    return shifts


def estimate_risks(model: CompiledSVFuzzy) -> dict[str, float]:
    """Return each estimate for a trained `model`. The ‖w‖² of several SVMs are summed."""
    n, classes = model.window.n_rows, model.active_classes[: model.n_active]
    squared_radius = compile_and_bind(compute_squared_radius, model)()
    gram, betas = model.solver.gram[:n, :n], model.betas[classes, :n]
    weights, one_hot = model.window.weights[:n], model.window.labels[:n] == classes[:, None]

    def compute_error_rate(decisions: Array) -> float:
        is_error = (decisions >= decisions.T[one_hot.T]).sum(axis=0) > 1
        return float(np.average(is_error, weights=weights))

    sums, is_binary = betas @ gram, len(classes) == 2
    decisions = sums + model.biases[classes, None]
    if is_binary:
        shifts = np.outer([1, -1], _compute_literal_loo_shifts(gram, betas[0]))
    else:
        shifts = np.array([_compute_literal_loo_shifts(gram, beta) for beta in betas])
    vc_dimension = squared_radius * float((sums * betas).sum()) / (2 if is_binary else 1)  # (3.5)
    h = min(max(vc_dimension, 1), n)
    confidence = math.sqrt((h * (math.log(2 * n / h) + 1) - math.log((1 - CONFIDENCE) / 4)) / n)
    return {
        "span": model.risk,
        "literal": compute_error_rate(decisions - shifts),
        "radius_margin": vc_dimension / n,  # (3.7)
        "vc_bound": compute_error_rate(decisions) + confidence,  # (2.3-2.4)
        "support_vectors": float(betas.any(axis=0).mean()),  # (3.9)
    }
