"""The reference models, extended with drift detection and with node replacement and removal."""

import math
from collections import Counter

import numpy as np

from tests.artmap import reference
from tests.artmap.reference import complement_code, find_first_best


class NodeUsage:
    def __init__(self, now):
        self.last_used, self.error_labels = now, []
        self.n_repeats, self.repeated_row, self.repeated_label = 0, None, None


class EvictingModel(reference.ReferenceModel):
    def __init__(self, *args):
        super().__init__(*args)
        self.now = self.cursor = self.drift_start = self.n_distances = 0
        self.usage, self.class_last_seen, self.event_counts = {}, Counter(), Counter()
        self.mean_distance, self.new_node_error_rate = 0.0, 1.0
        self.cusum, self.cusum_start, self.cooldown_end = 0.0, -1, 0

    def get_label(self, node):
        return int(node.W.argmax())

    def count_class_nodes(self, node):
        return sum(self.get_label(other) == self.get_label(node) for other in self.nodes)

    def get_error_rate(self):
        return np.mean(self.errors[-self.params.error_window :])

    def reset_node(self, node):
        node.__init__(self.M, self.K)
        self.usage[node] = NodeUsage(self.now)
        return node

    def add_node(self):
        if len(self.nodes) < (self.params.max_nodes or math.inf):
            return self.reset_node(super().add_node())
        candidates = []
        while len(candidates) < len(self.nodes) and (
            len(candidates) < 32 or max(map(self.count_class_nodes, candidates)) <= 8
        ):
            self.cursor = self.cursor % len(self.nodes) + 1
            candidates.append(self.nodes[self.cursor - 1])
        self.event_counts["evicted"] += 1
        return self.reset_node(max(candidates, key=self.compute_eviction_priority))

    def count_idle_rows(self, node):
        return self.now - self.usage[node].last_used

    def compute_eviction_priority(self, node):
        return min(self.count_class_nodes(node), 9), self.count_idle_rows(node) / math.sqrt(node.c)

    def is_replaceable(self, node):
        class_idle_rows = self.now - self.class_last_seen[self.get_label(node)]
        return self.count_idle_rows(node) > 2 * class_idle_rows and self.count_class_nodes(node) > 1

    def record_prediction(self, node, row, k):
        """Return the number of repeated errors of `node` on this `row` and label."""
        usage, is_error = self.usage[node], self.get_label(node) != k
        usage.error_labels = [*usage.error_labels, k] if set(usage.error_labels) <= {k} else [k]
        usage.error_labels *= is_error
        if self.params.patience is None or not (is_error or usage.n_repeats > 1):
            return 0
        if row != usage.repeated_row and usage.n_repeats > 1:
            usage.n_repeats -= is_error
            return 0
        is_repeat = (row, k) == (usage.repeated_row, usage.repeated_label)
        usage.n_repeats = (usage.n_repeats + 1 if is_repeat else 1) if is_error else 0
        usage.repeated_row, usage.repeated_label = row, k
        return usage.n_repeats

    def detect_drift(self):
        """Apply Page's CUSUM test for a drift that turns 40% of correct predictions into errors."""
        if self.now <= self.cusum_start:
            return
        p0 = np.clip(self.get_error_rate(), 0.02, 0.9)
        p1 = p0 + 0.4 * (1 - p0)
        self.cusum += math.log(p1 / p0 if self.errors[-1] else (1 - p1) / (1 - p0))
        if self.cusum > 15:
            self.event_counts["drift"] += 1
            self.cusum, self.drift_start = 0.0, self.cusum_start
            self.cusum_start = self.cooldown_end = self.now + 200
        elif self.cusum <= 0:
            self.cusum, self.cusum_start = 0.0, self.now

    def remove_node(self, node, reason):
        if self.count_class_nodes(node) > 1:
            self.event_counts[reason] += 1
            self.nodes[self.nodes.index(node)] = self.nodes[-1]
            self.nodes.pop()

    def learn(self, a, k):
        A, params, winner, n_repeats = complement_code(a), self.params, None, 0
        choices = {node: self.compute_choice(node, A) for node in self.nodes}
        distances = {node: 1 - self.compute_match(node, A) for node in self.nodes}
        if self.nodes:
            winner = find_first_best(choices)
            n_repeats = self.record_prediction(winner, tuple(a), k)
            self.n_distances += 1
            rate = max(1 / self.n_distances, 0.01)
            self.mean_distance += rate * (distances[winner] - self.mean_distance)
            if winner.c <= 2:
                is_error = self.get_label(winner) != k
                self.new_node_error_rate += (is_error - self.new_node_error_rate) / 50
        max_ratio = getattr(params, "reach", None)
        rho = max(params.vigilance, 1 - max_ratio * self.mean_distance - 1e-9 if max_ratio else 0)
        node = self.find_resonant_node(A, k, rho, uses_match_tracking=n_repeats < 2)
        if params.alarm:
            self.detect_drift()
        is_drifting = self.now < self.cooldown_end

        max_errors = 1 if is_drifting else params.max_misses or math.inf
        is_failing = winner and len(self.usage[winner].error_labels) >= max_errors
        if n_repeats >= (params.patience or math.inf):
            self.event_counts["repeated errors"] += 1
            node = self.reset_node(winner)
        elif is_failing and self.is_replaceable(winner):
            self.event_counts["consecutive errors"] += 1
            node = self.reset_node(winner)
        node = node or self.add_node()
        self.apply_resonance(node, A, k)
        self.usage[node].last_used = self.class_last_seen[k] = self.now

        for node in sorted(choices, key=choices.get, reverse=True)[: 16 * is_drifting]:
            is_stale = self.usage[node].last_used < self.drift_start
            if is_stale and self.get_label(node) != k and distances[node] <= 3 * self.mean_distance:
                self.remove_node(node, "contradicted")
        node = self.nodes[self.now % len(self.nodes)]
        max_idle_rows = (getattr(params, "max_idle", None) or math.inf) * len(self.nodes)
        if node.c <= 2 and self.count_idle_rows(node) > max_idle_rows:
            self.remove_node(node, "idle")
        self.now += 1


class FCSR(EvictingModel, reference.FCSR):
    pass


class ExplicitImplicit(EvictingModel, reference.ExplicitImplicit):
    def get_label(self, node):
        return int((node.W[:-1] * (node.n > 0)).argmax())

    def should_generate(self, support_since_error):
        is_in_margin = self.new_node_error_rate < self.get_error_rate() + self.params.force_margin
        self.event_counts["generated within margin"] += is_in_margin
        return is_in_margin or super().should_generate(support_since_error)

    def initialize_from_set(self, node, *args):
        super().initialize_from_set(node, *args)
        self.usage[node] = NodeUsage(self.now)
