"""One-vs-rest SVMs on a sliding window, with the refit schedule and the kernel width search."""

import math
from typing import override

import numpy as np

from streamart.core.compiled_classifier import CompiledClassifier
from streamart.jit import Array, DeferredWrite, array, child, kernel, scalar
from streamart.svfuzzy.linear_algebra import compute_gaussian_kernel, dot
from streamart.svfuzzy.solver import SMOSolver
from streamart.svfuzzy.space import IGNORED, ScaledSpace
from streamart.svfuzzy.span import BATCH_COST_BUDGET, STREAM_COST_BUDGET, SpanEstimator
from streamart.svfuzzy.subsampling import ClassSubsampler
from streamart.svfuzzy.window import NO_ENTRY, SlidingWindow

# At width level j, σ² is 2^j times the total variance of the points.
MIN_WIDTH_LEVEL, DEFAULT_WIDTH_LEVEL, MAX_WIDTH_LEVEL = -6, -1, 4
WIDTH_LEVEL_PENALTY = 0.01  # per level from the default; the risk favors narrow kernels on streams
MIN_WIDTH_SEARCH_ROWS = 50  # with fewer, the risk is too noisy to select a width
RISK_REFRESH_FRACTION = 0.4  # of the window is replaced between two risk estimates
MAX_BOX_CONSTRAINT = 1e8  # on C × weight, so that the gradient keeps its precision
MAX_SAMPLE_WEIGHT = 1e50


class CompiledSVFuzzy(CompiledClassifier):
    """The SVMs. Class c's decision value is `betas[c] @ K(window, x) + biases[c]`, eq. (2.17)."""

    shared_dims = ("dense_columns",)

    C: float = scalar(10.0, saved=False)
    refit_every: int = scalar(50, saved=False)
    fixed_width: float = scalar(0.0, saved=False)  # 0 enables the width search
    n_batch_rows: int = scalar(0, saved=False)  # the table's size during `fit`, otherwise 0

    window: SlidingWindow = child(SlidingWindow)
    subsampler: ClassSubsampler = child(ClassSubsampler)
    space: ScaledSpace = child(ScaledSpace)
    solver: SMOSolver = child(SMOSolver)
    span_estimator: SpanEstimator = child(SpanEstimator)

    class_weight_sums: Array = array(np.float64, "classes")  # over the window
    betas: Array = array(np.float64, "classes", "slots")
    biases: Array = array(np.float64, "classes")
    width_level: int = scalar(DEFAULT_WIDTH_LEVEL)
    risk: float = scalar(0.0)
    inverse_temperature: float = scalar(1.0)
    next_refit_row: int = scalar(1)
    next_estimate_row: int = scalar(0)
    next_width_search_size: int = scalar(0)  # the `window.n_rows` that triggers a full search

    are_distances_current: bool = scalar(False, saved=False)  # `solver.distances`
    n_active: int = scalar(0, saved=False)
    active_classes: Array = array(np.int64, "classes", saved=False)  # the classes in the window
    candidate_betas: Array = array(np.float64, "classes", "slots", saved=False)
    candidate_biases: Array = array(np.float64, "classes", saved=False)
    raw_values: Array = array(np.float64, "columns", saved=False)
    present_columns: Array = array(np.uint32, "columns", saved=False)  # of `raw_values`
    squared_distances: Array = array(np.float64, "slots", saved=False)
    kernel_values: Array = array(np.float64, "slots", saved=False)
    decisions: Array = array(np.float64, "classes", saved=False)

    @kernel
    def compute_gamma(self, level: int) -> float:
        """Return 1 / 2σ² in the scaled space, for `fixed_width` or else for `level`."""
        width = self.fixed_width if self.fixed_width > 0 else math.exp2(level / 2)
        is_relative = self.space.is_scaled or self.fixed_width == 0
        return 0.5 / max(width * width * (self.space.variance if is_relative else 1.0), 1e-300)

    @kernel
    def predict_class(self) -> int:
        """Fill `decisions` for the active classes, and return their argmax."""
        n, decisions, best = self.window.n_rows, self.decisions, -1
        if not self.space.are_points_current:
            self.space.compute_points(self.window, 0, n)
        row, distances = self.row, self.squared_distances
        columns = row.present_columns[: row.n_present]
        self.space.compute_distances(distances[:n], self.window, row.values, columns)
        gamma = self.compute_gamma(self.width_level)
        compute_gaussian_kernel(self.kernel_values, distances, gamma, n)
        for c in self.active_classes[: self.n_active]:
            decisions[c] = dot(self.betas[c], self.kernel_values, n) + self.biases[c]
            if best < 0 or decisions[c] > decisions[best]:
                best = c
        return best

    @kernel
    def compute_probabilities(self) -> None:
        """Apply a softmax to `decisions`. Inactive classes split a pseudocount of half a row."""
        probabilities, decisions, total = self.probabilities, self.decisions, 0.0
        inactive_odds = 0.5 / (self.window.n_rows + 1) / max(self.n_classes - self.n_active, 1)
        for c in range(self.n_classes):
            logit = self.inverse_temperature * (decisions[c] - decisions[self.best_class])
            is_active = self.class_weight_sums[c] > 0
            probabilities[c] = math.exp(max(logit, -30.0)) if is_active else inactive_odds
            total += probabilities[c]
        for c in range(self.n_classes):
            probabilities[c] /= total

    @kernel
    def is_full(self) -> bool:
        return self.window.needs_resize(self.row)

    def ensure_capacity(self, n_rows: int = 1) -> None:
        sizes = self.window.compute_sizes(n_rows, self.row)
        self.resize(**sizes, **SpanEstimator.compute_sizes(sizes["slots"]))

    def resize(self, **sizes: int) -> None:
        if "columns" in sizes:
            sizes["dense_columns"] = self.window.compute_dense_column_count(sizes["columns"])
        super().resize(**sizes)

    @kernel
    def learn_class(self, label: int, weight: float) -> None:
        """Queue the row unless it is subsampled out. At `next_refit_row`, flush and refit."""
        window, space = self.window, self.space
        self.scaler.update(self.row)
        weight = min(max(weight, 1 / MAX_SAMPLE_WEIGHT), MAX_SAMPLE_WEIGHT)
        self.subsampler.record_label(label, weight, self.n_classes, self.n_rows)
        if window.n_rows == window.capacity and self.class_weight_sums[label] > 0:
            weight *= self.subsampler.subsample_row(label, self.n_classes)
            if weight == 0:
                return
        window.append(self.row, label, weight)
        n_seen = window.n_flushed + window.n_queued
        if not self.class_weight_sums[label] > 0:
            # Refit immediately, unless there are so many classes that they re-enter constantly.
            deadline = window.n_flushed + self.n_active**2 // 1024
            self.next_refit_row = min(self.next_refit_row, deadline)
        if n_seen < max(self.next_refit_row, self.n_batch_rows):
            return
        self.next_refit_row = n_seen + min(self.refit_every, max(1, n_seen // 4))

        n_columns, is_stream = self.row.n_columns, self.n_batch_rows == 0
        start, count = window.flush(n_columns)
        self.update_active_classes(start, count)
        variance = space.estimate_scaling(window, self.scaler, self.row, is_stream)
        space.update_scaling(variance, n_columns)
        self.update_distances(start, count)
        if self.n_active > 1 and space.variance > 0:
            self.refit()
        else:
            self.fit_class_priors()

    @kernel
    def update_active_classes(self, start: int, count: int) -> None:
        """List the window's classes, and zero `betas` in the `count` new slots from `start`."""
        window, totals, betas = self.window, self.class_weight_sums, self.betas
        for c in range(self.n_classes):
            totals[c] = 0.0
        for p in range(window.n_rows):
            totals[window.labels[p]] += window.weights[p]
        self.n_active = 0
        for c in range(self.n_classes):
            self.active_classes[self.n_active] = c
            self.n_active += totals[c] > 0
            for k in range(count if totals[c] > 0 else window.n_rows):
                betas[c, (start + k) % window.n_rows] = 0.0

    @kernel
    def update_distances(self, start: int, count: int) -> None:
        """Update the points and distances of `count` slots from `start`, or of all if stale."""
        window, space, distances = self.window, self.space, self.solver.distances
        values, columns = self.raw_values, self.present_columns
        column_types, dense_values = space.column_types, window.values
        is_stale = not (self.are_distances_current and space.are_points_current)
        space.compute_points(window, start, count)
        if is_stale:
            start, count = 0, window.n_rows
        for k in range(count):
            p = (start + k) % window.n_rows
            stop = p if is_stale else window.n_rows
            n_present = 0
            for c in range(len(dense_values)):
                if column_types[c] != IGNORED and not np.isnan(dense_values[c, p]):
                    values[c], columns[n_present] = dense_values[c, p], c
                    n_present += 1
            for e in range(window.entry_columns.shape[1]):
                c, value = window.entry_columns[p, e], window.entry_values[p, e]
                if c != NO_ENTRY and not np.isnan(value):
                    values[c], columns[n_present] = value, c
                    n_present += 1
            space.compute_distances(distances[p][:stop], window, values, columns[:n_present])
            for q in range(stop):
                distances[q, p] = distances[p, q]
            distances[p, p] = 0.0
        self.are_distances_current = True

    @kernel
    def fit_class_priors(self) -> None:
        """Fit only the biases, for a window with one class or zero variance."""
        sums = self.class_weight_sums
        total = maximum = 0.0
        for c in range(self.n_classes):
            total, maximum = total + sums[c], max(maximum, sums[c])
        for c in self.active_classes[: self.n_active]:
            self.biases[c] = 1 + math.log(sums[c] / maximum)
            for p in range(self.window.n_rows):
                self.betas[c, p] = 0.0
        self.risk, self.inverse_temperature, self.next_estimate_row = 1 - maximum / total, 1.0, 0

    @kernel
    def refit(self) -> None:
        """Solve the SVMs at `width_level` and, if scheduled, search for a level with less risk.

        The search tries wider and then narrower kernels, so ties favor the current width and then
        the wider. It takes one step each way. A full search continues while the risk is near the
        minimum.
        """
        window, solver, span = self.window, self.solver, self.span_estimator
        n, n_seen, classes = window.n_rows, window.n_flushed, self.active_classes[: self.n_active]
        has_min_rows = self.n_batch_rows > 0 or n >= min(MIN_WIDTH_SEARCH_ROWS, window.capacity)
        is_full_search = has_min_rows and n >= self.next_width_search_size
        estimates_risk = is_full_search or not has_min_rows or n_seen >= self.next_estimate_row
        searches_width = has_min_rows and estimates_risk and self.fixed_width == 0
        if is_full_search:
            self.next_width_search_size = 2 * n
        if estimates_risk:
            self.next_estimate_row = n_seen + int(RISK_REFRESH_FRACTION * n)
        n_svms = self.n_active if self.n_active > 2 else 1
        budget = BATCH_COST_BUDGET if self.n_batch_rows else STREAM_COST_BUDGET

        start = level = self.width_level
        min_score, direction, warm_start = np.inf, 1, self.betas
        while True:
            solver.reset_kernel(self.compute_gamma(level), n)
            for c in classes[:n_svms]:
                for p in range(n):
                    box = min(self.C * window.weights[p], MAX_BOX_CONSTRAINT)
                    is_positive = window.labels[p] == c
                    solver.targets[p] = 1.0 if is_positive else -1.0
                    solver.beta[p] = warm_start[c, p]
                    solver.lower[p], solver.upper[p] = (0.0, box) if is_positive else (-box, 0.0)
                solver.restore_zero_sum()
                solver.solve()
                if estimates_risk:
                    span.compute_loo_decisions(solver, c, budget / n_svms)
                self.store_candidate(c, classes[1] if n_svms == 1 else c)
            risk = span.compute_risk(window, classes) if estimates_risk else self.risk
            score = risk + WIDTH_LEVEL_PENALTY * abs(level - DEFAULT_WIDTH_LEVEL)
            if score < min_score - 1e-12 or level == start:
                min_score, self.width_level, self.risk = score, level, risk
                self.accept_candidate()
                if estimates_risk:
                    self.inverse_temperature = span.fit_inverse_temperature(window, classes)
            if not searches_width:
                return
            is_near_minimum = is_full_search and score < min_score + MIN_WIDTH_SEARCH_ROWS / n
            is_in_range = MIN_WIDTH_LEVEL <= level + direction <= MAX_WIDTH_LEVEL
            if (level == start or is_near_minimum) and is_in_range:
                level, warm_start = level + direction, self.candidate_betas
            elif direction > 0 and start > MIN_WIDTH_LEVEL:
                level, direction, warm_start = start - 1, -1, self.betas
            else:
                return

    @kernel
    def store_candidate(self, c: int, opposite: int) -> None:
        """Store the solution for class `c`, and its negation for `opposite` if that differs."""
        solver, loo = self.solver, self.span_estimator.loo_decisions
        self.candidate_biases[opposite] = -solver.bias
        self.candidate_biases[c] = solver.bias
        for p in range(solver.n_rows):
            self.candidate_betas[c, p] = solver.beta[p]
        for p in range(solver.n_rows if opposite != c else 0):
            self.candidate_betas[opposite, p], loo[opposite, p] = -solver.beta[p], -loo[c, p]

    @kernel
    def accept_candidate(self) -> None:
        betas, candidate_betas = self.betas, self.candidate_betas
        for c in self.active_classes[: self.n_active]:
            self.biases[c] = self.candidate_biases[c]
            for p in range(self.window.n_rows):
                betas[c, p] = candidate_betas[c, p]

    def find_referenced_categories(self, codes: Array) -> Array:
        return np.isin(codes, self.window.get_column_values(self.row.nominal))

    def build_clear_writes(self, dim: str, index: int | Array) -> list[DeferredWrite]:
        writes = super().build_clear_writes(dim, index)  # type: ignore[arg-type]
        if dim == "columns":
            writes += self.window.build_column_clear_writes(np.atleast_1d(index))
            if (self.space.column_types[index] != IGNORED).any():
                writes += self.space.build_writes(are_points_current=False)
                writes += self.build_writes(are_distances_current=False)
        return writes

    @override
    def validate_restored_state(self) -> None:
        super().validate_restored_state()
        classes = np.flatnonzero(self.class_weight_sums[: self.n_classes] > 0)
        self.active_classes[: len(classes)], self.n_active = classes, len(classes)
        if (self.window.n_flushed or self.window.n_queued) and not self.n_classes:
            raise ValueError("the saved window has rows, but n_classes is 0")
        if not MIN_WIDTH_LEVEL <= self.width_level <= MAX_WIDTH_LEVEL:
            raise ValueError(f"the saved width_level={self.width_level} is out of range")
