"""Forcible node generation (Kamio et al., Eqs. 14 to 17)."""

import math
from typing import Any, override

import numpy as np

from streamart.artmap.eviction import UNLIMITED
from streamart.artmap.geometry import DISPERSION, MEAN
from streamart.artmap.layer import LOW_SUPPORT_ROWS
from streamart.artmap.map_field import NO_INDEX, move_element
from streamart.artmap.weight_sets import WeightSetLayer
from streamart.jit import Array, array, kernel, scalar
from streamart.kernels.simd import LANES, find_first_lane, load

_MAX_NEW_NODES_OUTSIDE_CHECK = 2  # per row: one from `on_error`, and one without resonance
_NEW_NODE_ERROR_WINDOW = 50  # in predictions


class ForcibleGenerationLayer(WeightSetLayer):
    """Weight sets that count their errors and generate nodes."""

    check_interval: int = scalar(1, saved=False)
    min_error_fraction: float = scalar(1.0, saved=False)
    check_every_error: bool = scalar(False, saved=False)
    partial_window: bool = scalar(False, saved=False)
    burst_window: int = scalar(-1, saved=False)
    max_sets: int = scalar(UNLIMITED, saved=False)
    generation_margin: float = scalar(-math.inf, saved=False)

    set_errors: Array = array(np.float64, "links")  # z
    support_at_last_error: Array = array(np.float64, "links")  # of the set's node
    node_errors: Array = array(np.float64, "nodes")  # the sum of a node's z
    total_errors: float = scalar(0.0)  # τ
    exceeded_at_last_check: Array = array(np.int64, "nodes")  # 1 if Eq. 15 held
    error_rate_history: Array = array(np.float64, "check_interval_rows")  # a ring buffer of L(t)
    is_check_pending: bool = scalar(False)
    new_node_error_rate: float = scalar(1.0)  # of winners below LOW_SUPPORT_ROWS
    n_generated: int = scalar(0)
    n_restarted: int = scalar(0)
    copy_buffer: Array = array(np.float64, "columns", 3, saved=False)  # column, mean, deviation

    def __init__(self, **values: Any) -> None:
        super().__init__(**values)
        self.resize(check_interval_rows=self.check_interval)
        self.error_rate_history[:] = self.compute_error_rate()

    @kernel
    def on_prediction_evaluated(self, label: int) -> None:
        if self.compute_support_rows(self.winner) < LOW_SUPPORT_ROWS:
            deviation = (self.winner_label != label) - self.new_node_error_rate
            self.new_node_error_rate += deviation / _NEW_NODE_ERROR_WINDOW

    @kernel
    def should_force_generation(self) -> bool:
        """Return whether new nodes are about as accurate as the layer, which rules out noise."""
        return self.new_node_error_rate < self.compute_error_rate() + self.generation_margin

    @kernel
    def on_move_node(self, old: int, new: int) -> None:
        move_element(self.single_set_link, old, new, 0)
        move_element(self.exceeded_at_last_check, old, new, 0)
        move_element(self.node_errors, old, new, 0)

    @kernel
    def on_move_link(self, j: int, old: int, new: int) -> None:
        self.coverage.copy_columns(self.get_weight_set(old), self.get_weight_set(new))
        self.coverage.clear_columns(self.get_weight_set(old))
        for values in (self.set_support, self.set_errors, self.support_at_last_error):
            move_element(values, old, new, 0)
        if self.single_set_link[j] == old:
            self.single_set_link[j] = new

    @kernel
    def on_learned(self) -> None:
        slot = self.error_window.n_rows % self.check_interval
        if slot == 0:
            self.is_check_pending = self.compute_error_rate() > self.error_rate_history[slot]
        self.error_rate_history[slot] = self.compute_error_rate()

    @kernel
    def clear_set(self, j: int, link: int) -> None:
        """Reset the set of `link` to that of an unused link. `coverage` must select node `j`."""
        self.coverage.clear_columns(self.get_weight_set(link))
        self.add_errors(j, link, -self.set_errors[link])
        self.set_support[link] = 0.0

    @kernel
    def on_clear_node(self, j: int) -> None:
        link = self.map_field.first_link[j]
        while link != NO_INDEX:
            self.clear_set(j, link)
            link = self.map_field.next_link[link]
        self.exceeded_at_last_check[j] = self.single_set_link[j] = 0

    @kernel
    def compute_error_rate(self) -> float:
        """Return L(t) (Eq. 14)."""
        is_defined = self.partial_window or self.error_window.n_rows >= self.error_window.length
        return self.error_window.get_error_rate() if is_defined else 1.0

    @kernel
    def get_or_create_set(self, j: int, label: int) -> int:
        """Return node `j`'s link to `label`. At `max_sets`, reuse the set with the lowest z."""
        map_field, errors = self.map_field, self.set_errors
        link, n_sets, evicted = map_field.first_link[j], 0, NO_INDEX
        while link != NO_INDEX:
            if map_field.link_labels[link] == label:
                return int(link)
            is_implicit = map_field.link_weights[link] < map_field.vigilance
            if is_implicit and (evicted == NO_INDEX or errors[link] <= errors[evicted]):
                evicted = link
            link, n_sets = map_field.next_link[link], n_sets + 1
        if n_sets < self.max_sets or evicted == NO_INDEX:
            return map_field.add_link(j, label)
        self.coverage.select_columns(j, False)
        self.clear_set(j, evicted)
        map_field.link_labels[evicted] = label
        return evicted

    @kernel
    def add_errors(self, j: int, link: int, weight: float) -> None:
        self.set_errors[link] += weight
        self.node_errors[j] += weight
        self.total_errors += weight

    @kernel
    def on_error(self, j: int, label: int, weight: float) -> bool:
        """Update the implicit set of `label`, and apply the generation rules.

        Eq. 15 requires a fraction of all errors, which no set reaches when many nodes fail at
        once. The `burst_window` rule, which is not in the paper, depends on node `j` alone.
        """
        link, n_before = self.get_or_create_set(j, label), self.n_generated + self.n_restarted
        mean_weight = self.calibrator.mean_weights[self.map_field.labels[j]]
        support_since = self.support[j] - self.support_at_last_error[link]
        is_burst = self.set_errors[link] > 0 and support_since <= self.burst_window * mean_weight
        self.coverage.add_row(j, self.row)
        self.update_set(link, weight)
        self.add_errors(j, link, weight)
        self.support_at_last_error[link] = self.support[j]
        if is_burst or self.should_force_generation():
            self.add_errors(j, link, -self.set_errors[link])
            self.set_support[link] = 0.0
            self.generate_node(j, link, False)
        should_check, self.is_check_pending = self.is_check_pending, False
        if self.check_every_error:
            slot = self.error_window.n_rows % self.check_interval
            should_check = self.compute_error_rate() > self.error_rate_history[slot]
        if should_check:
            self.check_nodes()
        return self.n_generated + self.n_restarted > n_before

    @kernel
    def check_nodes(self) -> None:
        """Apply Eq. 16 to each node that satisfies Eq. 15, or Eq. 17 if it also did last time."""
        map_field, exceeded = self.map_field, self.exceeded_at_last_check
        labels, errors = map_field.link_labels, self.set_errors
        n_allowed = self.get_max_new_nodes() - _MAX_NEW_NODES_OUTSIDE_CHECK
        threshold = max(self.min_error_fraction * self.total_errors * (1 - 1e-12), 1e-12)
        for start in range(0, self.n_nodes, LANES):
            mask = (load(self.node_errors, start) >= threshold) | (load(exceeded, start) > 0)
            for j in range(start + find_first_lane(mask), min(start + LANES, self.n_nodes)):
                is_restart, exceeded[j] = exceeded[j] > 0, 0
                if not map_field.is_single_class[j] or self.node_errors[j] < threshold:
                    continue
                max_error_link = explicit_link = link = map_field.first_link[j]
                while link != NO_INDEX:
                    if labels[link] == map_field.labels[j]:
                        explicit_link = link
                    margin = errors[link] - errors[max_error_link]
                    if margin > 0 or (margin == 0 and labels[link] < labels[max_error_link]):
                        max_error_link = link
                    link = map_field.next_link[link]
                if errors[max_error_link] < threshold or n_allowed == 0:
                    continue
                n_allowed -= 1
                if not is_restart:
                    self.generate_node(j, max_error_link, False)
                elif self.max_nodes == UNLIMITED or self.is_replaceable(j):
                    self.generate_node(j, explicit_link, True)
                exceeded[j] = 1

    @kernel
    def generate_node(self, parent: int, source_link: int, is_restart: bool) -> None:
        """Create a node from a set, with n = 1. A restart overwrites `parent`, with u = M."""
        self.n_generated += not is_restart
        self.n_restarted += is_restart
        coverage, source, buffer = self.coverage, self.get_weight_set(source_link), self.copy_buffer
        coverage.select_columns(parent, False)
        n_columns = coverage.n_selected
        for i in range(n_columns):  # The new node may overwrite `parent`.
            c = coverage.selected_columns[i]
            buffer[i, 0], buffer[i, 1] = c, source[c, MEAN]
            buffer[i, 2] = source[c, DISPERSION] * (not is_restart)
        j = parent if is_restart else self.allocate_node()
        label = self.map_field.link_labels[source_link]
        link = self.single_set_link[j] = self.initialize_node(j, label)
        node, weight_set = self.get_node_weights(j), self.get_weight_set(link)
        for i in range(n_columns):
            c = int(buffer[i, 0])
            node[c, MEAN] = weight_set[c, MEAN] = buffer[i, 1]
            node[c, DISPERSION] = weight_set[c, DISPERSION] = buffer[i, 2]
            coverage.seen[j, c] = not math.isnan(buffer[i, 1])
        self.set_support[link], self.support[j] = 1.0, self.calibrator.mean_weights[label]

    @kernel
    def get_max_new_nodes(self) -> int:
        max_per_check = 1 + int(min(self.n_nodes, 1 / self.min_error_fraction))  # by Eq. 15
        return _MAX_NEW_NODES_OUTSIDE_CHECK + max_per_check

    @override
    def validate_restored_state(self) -> None:
        super().validate_restored_state()
        if (size := self.sizes["check_interval_rows"]) != self.check_interval:
            raise ValueError(f"error_rate_history has {size} rows, expected {self.check_interval}")
