"""Nodes with explicit and implicit weights (Kamio et al., Eqs. 8 to 13)."""

import math
from typing import override

import numpy as np

from streamart.artmap.eviction import UNLIMITED
from streamart.artmap.geometry import DISPERSION, MEAN, update_mean
from streamart.artmap.layer import Layer
from streamart.artmap.map_field import NO_INDEX
from streamart.jit import Array, array, kernel, scalar
from streamart.kernels import simd
from streamart.kernels.simd import LANES, Lanes, load, store

_MAX_DEVIATION = 0.75  # × the extent, to keep U positive after the scale has shrunk


class WeightSetLayer(Layer):
    """A weight set per map-field link. A node's weights merge its explicit sets.

    The paper's scalar u is M minus a mean L1 deviation. Here the deviation is stored per feature,
    so that it stays valid when the scale changes or a feature is missing.
    """

    n_components = 2
    max_support: int = scalar(UNLIMITED, saved=False)
    max_distance_ratio: float = scalar(0.0, saved=False)  # 0 for no limit

    set_weights: Array = array(
        np.float64, "link_blocks", "columns", "weight_components", LANES, fill=np.nan
    )
    set_support: Array = array(np.float64, "links")  # the paper's n
    single_set_link: Array = array(np.int64, "nodes")  # the explicit set; NO_INDEX for several

    set_activations: Array = array(np.float64, "links", saved=False)
    is_block_scored: Array = array(np.bool_, "link_blocks", saved=False)  # in `set_activations`
    best_set_labels: Array = array(np.int64, "nodes", saved=False)
    column_support: Array = array(np.float64, "columns", saved=False)

    @kernel(returns_array=True)
    def get_weight_set(self, link: int) -> Array:
        return self.set_weights[link // LANES, :, :, link % LANES]

    @kernel(inline=True)
    def score_weights(self, weights: Array, block: int) -> tuple[Lanes, Lanes]:
        """Return the choices (Eq. 8) and the matches (Eq. 2) of a block of nodes or sets."""
        query, distance, size = self.query, 0.0, 0.0
        for i in range(query.n_features):
            c = query.get_column(i)
            distance += query.compute_distances(c, load(weights, block, c, MEAN, 0))
            deviation = load(weights, block, c, DISPERSION, 0)
            deviation = simd.minimum(simd.maximum(deviation, 0), _MAX_DEVIATION * query.extents[c])
            size += deviation * query.scale_factors[c]
        return query.compute_choice(distance, size, self.choice), query.compute_match(distance)

    @kernel(inline=True)
    def score_block(self, block: int) -> tuple[Lanes, Lanes]:
        return self.score_weights(self.weights, block)

    @kernel
    def compute_match_threshold(self) -> float:
        if self.max_distance_ratio == 0:
            return self.baseline_threshold
        threshold = 1 - self.max_distance_ratio * self.neighbors.mean_distance - 1e-9
        return max(self.baseline_threshold, threshold)

    @kernel
    def select_winner(self, best: float) -> int:
        """Select the winner. A node with several explicit sets competes with the best of them."""
        has_merged_sets = False
        for start in range(0, 0 if self.single_class_only else self.n_nodes, LANES):
            is_merged = load(self.single_set_link, start) == NO_INDEX
            has_merged_sets |= simd.find_first_lane(is_merged) < LANES
        if has_merged_sets:
            for block in range(len(self.is_block_scored)):
                self.is_block_scored[block] = False
            self.has_custom_activations, maxima = True, -math.inf
            for start in range(0, self.n_nodes, LANES):
                store(self.custom_activations, start, load(self.choices, start))
                offset = simd.find_first_lane(load(self.single_set_link, start) == NO_INDEX)
                for j in range(start + offset, min(start + LANES, self.n_nodes)):
                    if self.single_set_link[j] == NO_INDEX:
                        self.score_explicit_sets(j)
                maxima = simd.maximum(load(self.custom_activations, start), maxima)
            best = simd.reduce_max(maxima)
        j = self.winner = self.find_first_best_node(self.get_activations(), best, -math.inf)
        if j == NO_INDEX:
            return NO_INDEX
        uses_best_set = has_merged_sets and self.single_set_link[j] == NO_INDEX
        return int(self.best_set_labels[j] if uses_best_set else self.map_field.labels[j])

    @kernel
    def score_explicit_sets(self, j: int) -> None:
        """Overwrite `custom_activations[j]` and `best_set_labels[j]` from the best explicit set."""
        map_field, activations = self.map_field, self.set_activations
        best, label, link = -math.inf, map_field.labels[j], map_field.first_link[j]
        while link != NO_INDEX:
            if map_field.link_weights[link] >= map_field.vigilance:
                block = link // LANES
                if not self.is_block_scored[block]:
                    choices = self.score_weights(self.set_weights, block)[0]
                    store(activations, block * LANES, choices)
                    self.is_block_scored[block] = True
                margin, k = activations[link] - best, map_field.link_labels[link]
                if margin > self.tolerance or (margin >= -self.tolerance and k < label):
                    best, label = activations[link], k
            link = map_field.next_link[link]
        self.custom_activations[j], self.best_set_labels[j] = best, label

    @kernel
    def update_set(self, link: int, weight: float) -> None:
        """Apply Eqs. 12 and 13. A set has one class, so `weight` is relative to its mean weight."""
        weight /= self.calibrator.mean_weights[self.map_field.link_labels[link]]
        if self.set_support[link] == 0:
            self.query.record_new_node(self.row, False)
        n = self.set_support[link] = min(self.set_support[link] + weight, self.max_support)
        update_mean(self.get_weight_set(link), self.row, self.scaler, min(weight / n, 1.0), 1)

    @kernel
    def update_node(self, j: int, link: int, weight: float) -> None:
        self.update_set(link, weight)
        if self.map_field.is_single_class[j] and self.single_set_link[j] == link:
            node, source, row = self.get_node_weights(j), self.get_weight_set(link), self.row
            for i in range(row.n_present):
                c = row.present_columns[i]
                node[c, MEAN], node[c, DISPERSION] = source[c, MEAN], source[c, DISPERSION]
        else:
            self.merge_explicit_sets(j)

    @kernel
    def merge_explicit_sets(self, j: int) -> None:
        """Overwrite node `j` by Eqs. 9 and 10, in each column over the sets that have seen it."""
        node, map_field, coverage = self.get_node_weights(j), self.map_field, self.coverage
        totals, nominal = self.column_support, self.row.nominal
        coverage.select_columns(j, False)
        coverage.clear_columns(node)
        link, is_first = map_field.first_link[j], True
        while link != NO_INDEX:
            if map_field.link_weights[link] >= map_field.vigilance:
                self.single_set_link[j], is_first = link if is_first else NO_INDEX, False
                source, n = self.get_weight_set(link), self.set_support[link]
                for i in range(coverage.n_selected):
                    c = coverage.selected_columns[i]
                    if math.isnan(source[c, MEAN]):
                        continue
                    if math.isnan(node[c, MEAN]):
                        totals[c] = 0.0
                    if totals[c] == 0 or (nominal[c] and n > totals[c]):
                        node[c, MEAN], node[c, DISPERSION] = source[c, MEAN], source[c, DISPERSION]
                    elif not nominal[c]:
                        for k in range(2):
                            node[c, k] += n / (totals[c] + n) * (source[c, k] - node[c, k])
                    totals[c] += n
            link = map_field.next_link[link]

    def describe_node(self, j: int) -> tuple[Array, Array, Array]:
        mean, deviation = self.get_node_weights(j).T
        return mean, mean - deviation, mean + deviation

    def find_referenced_categories(self, codes: Array) -> Array:
        return np.isin(codes, self.set_weights[:, self.row.nominal, MEAN])

    @override
    def validate_restored_state(self) -> None:
        super().validate_restored_state()
        n_sets, n_links = self.sizes["link_blocks"] * LANES, self.sizes["links"]
        if n_sets != n_links:
            raise ValueError(f"set_weights has {n_sets} sets for {n_links} links")
