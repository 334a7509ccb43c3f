"""ARTMAP prediction: scoring, winner selection and voting."""

import math

import numpy as np

from streamart.artmap.drift_state import DriftState
from streamart.artmap.map_field import NO_INDEX
from streamart.artmap.neighbors import AGE, EXCESS_DISTANCE, LABEL, SUPPORT, NearestNeighbors
from streamart.artmap.node_store import NodeStore
from streamart.artmap.query_vector import QueryVector
from streamart.artmap.relevance import ColumnRelevance, round_up_to_lanes
from streamart.artmap.soft_voting import SoftVoting
from streamart.jit import Array, array, child, kernel, scalar
from streamart.kernels import simd
from streamart.kernels.error_window import ErrorWindow
from streamart.kernels.simd import LANES, Lanes, load, store, where

MAX_PENALIZED_IDLE_ROWS = 300  # so that the nodes of a recurring region can still win
MAX_VOTE_SUPPORT_ROWS = 50  # so that large old nodes do not outvote a smaller class
MIN_RATIO_OPERAND = 1e-9  # avoids a division by 0


class CompetitiveLayer(NodeStore):
    """The prediction half of a `Layer`, which modifies no node.

    The *winner* is the node with the highest *activation*. An activation is the node's choice,
    unless `single_class_only` or a subclass sets `custom_activations`.
    """

    choice: float = scalar(0.0, saved=False)
    tolerance: float = scalar(0.0, saved=False)
    single_class_only: bool = scalar(False, saved=False)
    uses_voting: bool = scalar(False, saved=False)
    uses_relevance: bool = scalar(False, saved=False)
    uses_neighbors: bool = scalar(False, saved=False)

    query: QueryVector = child(QueryVector)
    error_window: ErrorWindow = child(ErrorWindow)
    soft_voting: SoftVoting = child(SoftVoting)
    neighbors: NearestNeighbors = child(NearestNeighbors)
    relevance: ColumnRelevance = child(ColumnRelevance)
    drift: DriftState = child(DriftState)

    choices: Array = array(np.float64, "nodes", saved=False)  # T, or -inf once reset
    matches: Array = array(np.float64, "nodes", saved=False)  # S
    custom_activations: Array = array(np.float64, "nodes", saved=False)
    has_custom_activations: bool = scalar(False, saved=False)
    winner: int = scalar(NO_INDEX, saved=False)
    winner_label: int = scalar(NO_INDEX, saved=False)

    def resize(self, **sizes: int) -> None:
        if "columns" in sizes:
            sizes["padded_columns"] = round_up_to_lanes(sizes["columns"])
        super().resize(**sizes)

    # Hooks for node types

    def score_block(self, block: int) -> tuple[Lanes, Lanes]:
        """Return the choices and the matches of the `LANES` nodes in `block`, for `query`."""
        raise NotImplementedError

    @kernel
    def compute_match_distance(self, match: Lanes) -> Lanes:
        """Convert `match` to a distance, which is 0 for a perfect match."""
        return 1 - match

    @kernel
    def compute_excess_distance(self, activation: float, best: float, match: float) -> float:
        """Convert `best - activation` to a distance. `best` and `match` are the winner's."""
        return (best - activation) * max(match, MIN_RATIO_OPERAND) / max(best, MIN_RATIO_OPERAND)

    @kernel
    def penalize_choices(self, choices: Lanes, distances: Lanes) -> Lanes:
        """Return `choices` as if the nodes were further from the row by `distances`."""
        return choices - abs(choices) * distances

    @kernel(inline=True)
    def select_winner(self, best: float) -> int:
        """Set `winner`, given the `best` activation. Return its class or NO_INDEX."""
        self.winner = self.find_first_best_node(self.get_activations(), best, -math.inf)
        return NO_INDEX if self.winner == NO_INDEX else int(self.map_field.labels[self.winner])

    # Prediction

    @kernel(inline=True)
    def predict_class(self) -> int:
        self.query.load_row(self.row, self.scaler, self.n_rows)
        if self.uses_relevance:
            self.relevance.apply_relevances(self.query)
        self.has_custom_activations = self.single_class_only
        self.winner_label = self.select_winner(self.score_nodes())
        if self.winner == NO_INDEX:
            return NO_INDEX
        if self.uses_neighbors:
            activations = self.get_activations()
            self.neighbors.find_top_nodes(activations, activations[self.winner], self.n_nodes)
        if not (self.uses_voting or self.calibrator.has_sample_weights):
            return self.winner_label
        self.count_votes()
        return self.calibrator.predict_class(self.n_classes)

    @kernel(inline=True)
    def score_nodes(self) -> float:
        """Overwrite `choices`, `matches` and the activations. Return the best activation."""
        maxima = -math.inf
        penalty = self.neighbors.compute_idle_penalty() if self.uses_voting else 0.0
        for block in range((self.n_nodes + LANES - 1) // LANES):
            j = block * LANES
            choices, matches = self.score_block(block)
            if penalty > 0:
                idle_rows = self.n_rows - load(self.eviction.last_used, j)
                factors = penalty * simd.minimum(idle_rows, MAX_PENALIZED_IDLE_ROWS)
                distances = self.compute_match_distance(matches) * factors
                choices = self.penalize_choices(choices, distances)
            if j + LANES > self.n_nodes:
                choices = where(load(self.support, j) > 0, choices, -math.inf)
            store(self.choices, j, choices)
            store(self.matches, j, matches)
            if self.single_class_only:
                choices = where(load(self.map_field.is_single_class, j) > 0, choices, -math.inf)
            if self.has_custom_activations:
                store(self.custom_activations, j, choices)
            maxima = simd.maximum(choices, maxima)
        return simd.reduce_max(maxima)

    @kernel(returns_array=True)
    def get_activations(self) -> Array:
        return self.custom_activations if self.has_custom_activations else self.choices

    @kernel(inline=True)
    def find_first_best_node(self, scores: Array, best: float, min_match: float) -> int:
        """Return the first node within `tolerance` of `best` that has `min_match`, or NO_INDEX."""
        min_score = best - self.tolerance
        for j in range(0, self.n_nodes if best > -math.inf else 0, LANES):
            is_tied = load(scores, j) >= min_score
            if simd.find_first_lane(is_tied) < LANES:
                lane = simd.find_first_lane(is_tied & (load(self.matches, j) >= min_match))
                if lane < LANES:
                    return j + lane
        return NO_INDEX

    @kernel
    def compute_novelty_distance(self) -> float:
        """Return 1 − the winner's choice. The match would treat a large node as a distant one."""
        return float(1 - self.choices[self.winner])

    @kernel
    def compute_probabilities(self) -> None:
        if not (self.uses_voting or self.calibrator.has_sample_weights):
            self.count_votes()
        self.calibrator.compute_probabilities(self.probabilities, self.n_classes, self.best_class)

    @kernel
    def compute_support_rows(self, j: int) -> float:
        """Return the support of node `j`, in units of its class's mean sample weight."""
        return float(self.support[j] / self.calibrator.mean_weights[self.map_field.labels[j]])

    @kernel
    def count_votes(self) -> None:
        """Overwrite `calibrator.votes`, from the neighbors if `uses_voting`, else all nodes."""
        activations, labels = self.get_activations(), self.map_field.labels
        best, match = activations[self.winner], self.matches[self.winner]
        if not self.uses_voting:
            support = self.support[: self.n_nodes]
            self.soft_voting.count_votes(activations, best, labels, support, self.calibrator)
            return
        neighbors, attributes = self.neighbors, self.neighbors.attributes
        last_used, last_seen = self.eviction.last_used, self.eviction.class_last_seen
        for i in range(neighbors.n_neighbors):
            j = neighbors.node_indexes[i]
            attributes[LABEL, i] = labels[j]
            attributes[SUPPORT, i] = min(self.compute_support_rows(j), MAX_VOTE_SUPPORT_ROWS)
            attributes[AGE, i] = self.drift.compute_node_age(last_used[j], last_seen[labels[j]])
            excess = self.compute_excess_distance(activations[j], best, match)
            attributes[EXCESS_DISTANCE, i] = excess
        neighbors.count_votes(max(self.compute_match_distance(match), 0.0), self.calibrator)
