"""Hypersphere ARTMAP: nodes have a center and a radius."""

import math
from collections.abc import Collection, Hashable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from streamart.artmap.classifier import ARTMAP
from streamart.artmap.geometry import MEAN, update_mean
from streamart.artmap.layer import Layer, compute_weighted_rate
from streamart.artmap.map_field import move_element
from streamart.artmap.query_vector import compute_extents
from streamart.core.parameters import check_number
from streamart.encoding.bounds import Bounds
from streamart.jit import Array, array, kernel, scalar
from streamart.kernels.simd import LANES, Lanes, load, maximum, sqrt, store
from streamart.kernels.simd_math import add_product


class HypersphereLayer(Layer):
    """Nodes whose radii and distances are fractions of `compute_max_radius`."""

    n_components = 1
    learning_rate: float = scalar(1.0, saved=False)
    max_radius: float = scalar(0.0, saved=False)  # 0 for the diagonal of the unit cube
    radii: Array = array(np.float64, "nodes")
    distances: Array = array(np.float64, "nodes", saved=False)

    @kernel
    def compute_max_radius(self, n_features: int) -> float:
        return self.max_radius if self.max_radius > 0 else math.sqrt(max(n_features, 1))

    @kernel(inline=True)
    def score_block(self, block: int) -> tuple[Lanes, Lanes]:
        """Return the choices and the matches, and store the Euclidean `distances`."""
        query, squared_distance = self.query, 0.0
        for i in range(query.n_features):
            c = query.get_column(i)
            difference = query.compute_distances(c, load(self.weights, block, c, MEAN, 0))
            squared_distance = add_product(squared_distance, difference, difference)
        scale = 1 / self.compute_max_radius(query.n_features)
        radius, distance = load(self.radii, block * LANES), sqrt(squared_distance) * scale
        store(self.distances, block * LANES, distance)
        match = 1 - maximum(radius, distance)
        return match / (1 - radius + max(self.choice * scale, 1e-300)), match

    @kernel(inline=True)
    def update_node(self, j: int, link: int, weight: float) -> None:
        """Grow node `j`. As in artlib, `choice` pads the distance, so a row inside moves it too."""
        if self.support[j] == weight:
            self.radii[j] = self.distances[j] = 0.0
        radius, distance = self.radii[j], self.distances[j]
        rate = compute_weighted_rate(self.learning_rate, weight) / 2
        self.radii[j] += rate * max(distance - radius, 0.0)
        padding = self.choice / self.compute_max_radius(self.query.n_features)
        rate *= 1 - min(radius, distance) / max(distance + padding, 1e-300)
        update_mean(self.get_node_weights(j), self.row, self.scaler, rate, 0)

    @kernel
    def on_move_node(self, old: int, new: int) -> None:
        move_element(self.radii, old, new, 0)

    def describe_node(self, j: int) -> tuple[Array, Array, Array]:
        center = self.get_node_weights(j)[:, MEAN]
        is_active = (self.scaler.spread > 0) | (self.scaler.repeat_rate > 0)
        radius = self.radii[j] * self.compute_max_radius(int(is_active.sum()))
        radii = radius * compute_extents(self.scaler)
        if self.uses_relevance and is_active.any():
            relevances = np.exp(self.relevance.log_relevances)
            radii *= relevances[is_active].mean() / relevances
        return center, center - radii, center + radii


@dataclass(eq=False, repr=False)
class HypersphereARTMAP(ARTMAP[HypersphereLayer]):
    """Hypersphere ARTMAP: each node is a hypersphere that grows to cover rows of its class.

    Choose it where Euclidean distance suits the data, or to replace artlib's: with a `max_radius`
    and `bounds=(0, 1), max_nodes=None` it builds the same nodes. `nodes()` returns bounding boxes.

    Parameters
    ----------
    vigilance
        ρ: the minimum match for a node to learn a row. A radius can grow to `1 - vigilance` of
        `max_radius`.
    choice
        α: near 0 the smallest node around the row wins, and when large the nearest center.
    learning_rate
        β: the rate at which a node grows toward a row outside it.
    max_radius
        R: the distance at which the match is 0, with each feature's range scaled to 1. None uses
        the square root of the number of compared features.
    match_tracking, epsilon
        Search: see `ARTMAP`.
    error_window, max_nodes, max_cells, max_misses, patience, voting, relevance, alarm
        Stream adaptation: see `ARTMAP`.
    bounds, nominal_attributes, costs
        Features and labels: see `ARTMAP`.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from streamart import HypersphereARTMAP
    >>> model = HypersphereARTMAP()
    >>> score = evaluate.progressive_val_score(datasets.ImageSegments(), model, metrics.Accuracy())
    >>> round(score.get(), 2)
    0.95

    References
    ----------
    Anagnostopoulos and Georgiopoulos (2000), "Hypersphere ART and ARTMAP for unsupervised and
    supervised, incremental learning".
    """

    vigilance: float = 0.85
    choice: float = 10.0
    learning_rate: float = 0.5
    max_radius: float | None = None
    _: KW_ONLY
    match_tracking: str = "MT+"
    epsilon: float = 1e-10
    error_window: int = 1000
    max_nodes: int | None = 1000
    max_cells: int | None = 500_000
    max_misses: int | None = 2
    patience: int | None = 10
    voting: bool | None = None
    relevance: bool | None = None
    alarm: bool | None = None
    bounds: Bounds = None
    nominal_attributes: Collection[Hashable] | None = None
    costs: Mapping[Any, float] | None = None

    def _build_compiled_model(self) -> HypersphereLayer:
        check_number("learning_rate", self.learning_rate, 0, 1)
        if self.max_radius is not None:
            check_number("max_radius", self.max_radius, 1e-100)
        return self._build_layer(
            HypersphereLayer, learning_rate=self.learning_rate, max_radius=self.max_radius or 0.0
        )
