"""ARTMAP learning: category search and node replacement."""

import math

import numpy as np

from streamart.artmap.competition import CompetitiveLayer
from streamart.artmap.eviction import UNLIMITED
from streamart.artmap.map_field import NO_INDEX
from streamart.jit import Array, array, kernel, scalar
from streamart.kernels.relevance import NEAREST_CORRECT, NEAREST_INCORRECT
from streamart.kernels.simd import LANES, load, maximum, reduce_max, store, where

MATCH_TRACKING_RULES = ("MT+", "MT-", "MT0", "MT1", "MT~")
MT_PLUS, MT_MINUS, MT_ZERO, MT_ONE, MT_TILDE = range(len(MATCH_TRACKING_RULES))

MIN_SAMPLE_WEIGHT, MAX_SAMPLE_WEIGHT = 1e-9, 1e6  # so that sums of weights keep their precision
CONTRADICTION_DISTANCE_RATIO = 3.0  # to `mean_distance`, within which a row can contradict a node
LOW_SUPPORT_ROWS = 2.5  # below this, a node may represent only the error that created it


@kernel
def compute_weighted_rate(rate: float, weight: float) -> float:
    """Return the rate at which one update equals `weight` updates at `rate`."""
    return rate if weight == 1 else 1 - math.pow(1 - rate, weight)


class Layer(CompetitiveLayer):
    """The base class of node types. Implement `score_block`, `update_node` and `describe_node`."""

    baseline_threshold: float = scalar(0.0, saved=False)  # the vigilance, on the match scale
    match_tracking: int = scalar(MT_PLUS, saved=False)
    epsilon: float = scalar(0.0, saved=False)
    uses_drift_detector: bool = scalar(False, saved=False)
    max_idle: int = scalar(UNLIMITED, saved=False)

    contradicted_nodes: Array = array(np.int64, LANES, saved=False)

    # Hooks for node types

    def update_node(self, j: int, link: int, weight: float) -> None:
        """Move node `j` toward the row. `support[j]` already includes `weight`."""
        raise NotImplementedError

    def describe_node(self, j: int) -> tuple[Array, Array, Array]:
        """Return the center and the low and high box corners of node `j`, by column."""
        raise NotImplementedError

    @staticmethod
    def to_match_scale(vigilance: float) -> float:
        """Convert `vigilance` to the scale of the matches of `score_block`."""
        return vigilance

    @kernel
    def shift_match(self, match: float, delta: float) -> float:
        """Return `match` plus `delta`, which is on the vigilance scale."""
        return match + delta

    @kernel(inline=True)
    def get_center(self, node: Array, c: int) -> float:
        """Return the center of `node` in column `c`, for relevance learning."""
        return float(node[c, 0])

    @kernel
    def compute_match_threshold(self) -> float:
        """Return the minimum match for the current row, before match tracking."""
        return self.baseline_threshold

    @kernel
    def on_error(self, j: int, label: int, weight: float) -> bool:
        """Handle the first candidate `j` that rejects `label`. Return whether a node changed."""
        return False

    @kernel
    def on_prediction_evaluated(self, label: int) -> None:
        """Run before a row that has a `winner` is learned."""

    @kernel
    def on_learned(self) -> None:
        """Run after `update_node`."""

    # Learning

    @kernel
    def find_candidate(self, threshold: float) -> int:
        """Return the node of highest choice whose match reaches `threshold`, or NO_INDEX."""
        choices, matches, maxima = self.choices, self.matches, -math.inf
        for j in range(0, self.n_nodes, LANES):
            passes = load(matches, j) >= threshold
            maxima = maximum(where(passes, load(choices, j), -math.inf), maxima)
        return self.find_first_best_node(choices, reduce_max(maxima), threshold)

    @kernel
    def apply_match_tracking(self, rule: int, j: int, label: int, threshold: float) -> float:
        """Reset node `j`, which rejected `label`, and return the new match threshold."""
        choices, match, map_field = self.choices, self.matches[j], self.map_field
        max_choice, choices[j] = choices[j] + self.tolerance, -math.inf
        if rule == MT_PLUS:
            return self.shift_match(match, self.epsilon) - self.tolerance
        if rule == MT_ZERO:
            return float(np.nextafter(match + self.tolerance, math.inf))
        if rule == MT_ONE:
            return math.inf
        for k in range(0, self.n_nodes, LANES):
            if rule == MT_MINUS:  # A lower threshold must not readmit skipped nodes.
                mask = load(choices, k) <= max_choice
            else:  # Reset in one pass all single-class nodes that would reject `label`.
                has_label = load(map_field.labels, k) == label
                mask = (load(map_field.is_single_class, k) == 0) | has_label
            store(choices, k, where(mask, load(choices, k), -math.inf))
        if rule == MT_MINUS:
            return self.shift_match(match, -self.epsilon) - self.tolerance
        return threshold

    @kernel(inline=True)
    def find_resonant_node(self, label: int, weight: float, is_repeated_error: bool) -> int:
        """Return the first candidate that accepts `label`, or NO_INDEX, and update L(t).

        A repeated error skips match tracking and `on_error`, which would add a node per repetition.
        """
        threshold, has_error = self.compute_match_threshold(), False
        rule = MT_TILDE if is_repeated_error else self.match_tracking
        j = self.winner  # usually the first candidate, which saves a scan
        if j == NO_INDEX or self.has_custom_activations or not self.matches[j] >= threshold:
            j = self.find_candidate(threshold)
        while j != NO_INDEX and not self.map_field.accepts_label(j, label):
            if not has_error:
                has_error = True
                self.error_window.record_outcome(True)
                if not is_repeated_error and self.on_error(j, label, weight):
                    self.score_nodes()
            threshold = self.apply_match_tracking(rule, j, label, threshold)
            j = self.find_candidate(threshold)
        if not has_error:
            self.error_window.record_outcome(False)
        return j

    @kernel(inline=True)
    def learn_class(self, label: int, weight: float) -> None:
        """Update the resonant node, or create one, or replace a winner that keeps failing."""
        row, query, map_field, eviction = self.row, self.query, self.map_field, self.eviction
        weight = min(max(weight, MIN_SAMPLE_WEIGHT), MAX_SAMPLE_WEIGHT)
        winner, n_repeats, now = self.winner, 0, self.n_rows
        if winner != NO_INDEX:
            is_error = self.winner_label != label
            n_repeats = eviction.record_prediction(winner, is_error, label, weight, query, row)
            self.learn_from_prediction(label)
        self.calibrator.record_label(label, weight, self.n_classes)
        if self.uses_voting:
            self.update_class_quota()
        j = self.find_resonant_node(label, weight, n_repeats > 1)
        if self.uses_drift_detector and self.drift.detect_drift(self.error_window, now):
            self.neighbors.raise_recency_exponent()

        is_drifting = self.uses_drift_detector and self.drift.is_in_cooldown()
        max_errors = 1 if is_drifting else eviction.max_consecutive_errors
        should_replace = n_repeats >= eviction.max_repeated_errors
        if winner != NO_INDEX and eviction.consecutive_errors[winner] >= max_errors:
            should_replace |= self.is_replaceable(winner)
        is_new = j == NO_INDEX or should_replace
        if is_new:
            j = winner if should_replace else self.allocate_node()
            self.initialize_node(j, label)
            query.record_new_node(row, now == 0)
        # Columns that have fixed bounds and that all nodes have seen need no bookkeeping.
        is_fast_path = query.skips_clipping and query.n_features == row.n_present
        if is_new or not is_fast_path:
            self.coverage.add_row(j, row)

        link = map_field.find_link(j, label)
        if link == NO_INDEX:
            link = map_field.add_link(j, label)
        if not map_field.is_single_class[j]:
            map_field.update_weights(j, label, weight)
        self.support[j] += weight
        eviction.last_used[j] = eviction.class_last_seen[label] = now
        if not is_fast_path:
            self.scaler.update(row)
            query.uses_feature_presence = True  # for format-1 models
        self.update_node(j, link, weight)
        self.on_learned()
        if is_drifting and winner != NO_INDEX:
            self.remove_contradicted_nodes(label)
        if self.max_idle != UNLIMITED:
            self.remove_node_if_idle(now % self.n_nodes)

    @kernel(inline=True)
    def learn_from_prediction(self, label: int) -> None:
        """Update the voting parameters, before any node changes."""
        n_rows = self.calibrator.sample_calibration_weight(label, self.n_rows, self.n_classes)
        if n_rows:
            if not self.uses_voting:
                self.count_votes()
                self.soft_voting.update_bandwidth(label, n_rows, self.n_rows, self.calibrator)
            self.calibrator.update_class_factors(label, n_rows, self.n_classes)
        if self.uses_neighbors:
            self.learn_from_neighbors(label)
        self.on_prediction_evaluated(label)

    @kernel
    def learn_from_neighbors(self, label: int) -> None:
        """Update the mean distance and, if the neighbors disagree, attention and relevance."""
        neighbors, labels = self.neighbors, self.map_field.labels
        correct = incorrect = NO_INDEX
        distance = self.compute_match_distance(self.matches[self.winner])
        neighbors.update_mean_distance(max(distance, 0.0))
        for i in range(neighbors.n_neighbors - 1, -1, -1):
            j = neighbors.node_indexes[i]
            correct, incorrect = (j, incorrect) if labels[j] == label else (correct, j)
        if correct == NO_INDEX or incorrect == NO_INDEX:
            return
        if self.uses_voting:
            neighbors.update_attention(label)
        if self.uses_relevance:
            query, distances = self.query, self.relevance.distances
            for k, j in ((NEAREST_CORRECT, correct), (NEAREST_INCORRECT, incorrect)):
                node = self.get_node_weights(j)
                for i in range(query.n_features):
                    c = query.get_column(i)
                    distances[k, i] = query.compute_scalar_distance(c, self.get_center(node, c))
            is_error = self.best_class != label
            self.relevance.learn(query, is_error, self.n_rows - self.drift.start_row)

    @kernel
    def remove_contradicted_nodes(self, label: int) -> None:
        """Remove the stale nodes near the row whose class is not `label`."""
        neighbors, contradicted, count = self.neighbors, self.contradicted_nodes, 0
        max_distance = CONTRADICTION_DISTANCE_RATIO * neighbors.mean_distance
        for i in range(neighbors.n_neighbors):
            j = neighbors.node_indexes[i]
            is_near = self.compute_match_distance(self.matches[j]) <= max_distance
            is_stale = self.drift.is_stale(self.eviction.last_used[j])
            if is_near and is_stale and self.map_field.labels[j] != label:
                contradicted[count], count = j, count + 1
        for i in range(count):
            j = contradicted[i]
            self.remove_node(j)
            for k in range(i + 1, count):  # The last node has moved to index `j`.
                contradicted[k] = j if contradicted[k] == self.n_nodes else contradicted[k]

    @kernel
    def remove_node_if_idle(self, j: int) -> None:
        """Remove node `j` if it has low support and is idle for over `max_idle * n_nodes` rows."""
        is_idle = self.n_rows - self.eviction.last_used[j] > self.max_idle * self.n_nodes
        is_removable = is_idle and self.compute_support_rows(j) < LOW_SUPPORT_ROWS
        if is_removable and not self.is_class_protected(self.map_field.labels[j]):
            self.remove_node(j)
