"""Fuzzy ARTMAP: nodes are boxes."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from streamart.artmap.classifier import ARTMAP, PUBLISHED_PARAMETERS
from streamart.artmap.geometry import compute_box_sizes
from streamart.artmap.layer import Layer, compute_weighted_rate
from streamart.core.parameters import check_number
from streamart.encoding.bounds import Bounds
from streamart.jit import Array, kernel, scalar
from streamart.kernels.simd import Lanes

LOW, HIGH = 0, 1  # weight components


class HyperboxLayer(Layer):
    """Nodes that are boxes. A box that includes two categories of a feature covers all of them."""

    n_components = 2
    learning_rate: float = scalar(1.0, saved=False)

    @kernel(inline=True)
    def score_block(self, block: int) -> tuple[Lanes, Lanes]:
        """Return the choices (Eq. 1 of Kamio et al.) and the matches (Eq. 2)."""
        query = self.query
        size, expanded = compute_box_sizes(query, self.weights, block, LOW)
        return query.compute_choice(expanded, size, self.choice), query.compute_match(expanded)

    @kernel(inline=True)
    def update_node(self, j: int, link: int, weight: float) -> None:
        """Expand box `j` toward the row (Eq. 6)."""
        node, rate = self.get_node_weights(j), compute_weighted_rate(self.learning_rate, weight)
        present, scaler = self.row.present_columns, self.scaler
        values, lower_fence, upper_fence = scaler.clipped, scaler.lower_fence, scaler.upper_fence
        for i in range(self.row.n_present):
            c = present[i]
            x, low, high = values[c], node[c, LOW], node[c, HIGH]
            if not (lower_fence[c] <= low and high <= upper_fence[c]):  # See `is_in_range`.
                node[c, LOW] = node[c, HIGH] = x
            elif x < low:
                node[c, LOW] = x + (1 - rate) * (low - x)
            elif x > high:
                node[c, HIGH] = x + (1 - rate) * (high - x)

    @kernel(inline=True)
    def get_center(self, node: Array, c: int) -> float:
        return float(node[c, LOW] + node[c, HIGH]) / 2

    def describe_node(self, j: int) -> tuple[Array, Array, Array]:
        low, high = self.get_node_weights(j).T
        return (low + high) / 2, low, high


@dataclass(eq=False, repr=False)
class FuzzyARTMAP(ARTMAP[HyperboxLayer]):
    """Fuzzy ARTMAP: each node is a box that grows to cover rows of its class.

    Choose it for interpretable rules, since `nodes()` returns each box by feature name, or to
    replace artlib's: with `bounds=(0, 1), max_nodes=None` it builds the same nodes. With
    `voting=False` each prediction comes from one box. Label noise grows it to `max_nodes`.

    Parameters
    ----------
    vigilance
        ρ: the minimum match for a node to learn a row. The mean side of a box can grow to
        `1 - vigilance` of the feature ranges.
    choice
        α: near 0 the smallest box around the row wins, and when large the nearest small box.
    learning_rate
        β: the rate at which a box expands toward a row. A new box equals its row.
    match_tracking, epsilon, map_vigilance, map_learning_rate, tolerance, single_class_only
        Search: see `ARTMAP`.
    error_window, max_nodes, max_cells, max_misses, patience, voting, relevance, alarm
        Stream adaptation: see `ARTMAP`.
    bounds, nominal_attributes, costs
        Features and labels: see `ARTMAP`.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from streamart import FuzzyARTMAP
    >>> model = FuzzyARTMAP()
    >>> score = evaluate.progressive_val_score(datasets.ImageSegments(), model, metrics.Accuracy())
    >>> round(score.get(), 2)
    0.94

    References
    ----------
    Carpenter, Grossberg, Markuzon, Reynolds and Rosen (1992), "Fuzzy ARTMAP".
    Kamio et al., "Fuzzy ARTMAP with Explicit and Implicit Weights", for the slow map field.
    """

    vigilance: float = 0.78
    choice: float = 0.5
    learning_rate: float = 1.0
    _: KW_ONLY
    match_tracking: str = "MT+"
    epsilon: float = 1e-10
    map_vigilance: float = 1.0
    map_learning_rate: float = 1.0
    tolerance: float = 0.0
    single_class_only: bool = False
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

    @classmethod
    def as_published(cls, **overrides: Any) -> Self:
        """Return the FCSR baseline as in Kamio et al., except for `overrides`."""
        published: dict[str, Any] = {"learning_rate": 0.2, "epsilon": 1e-6}
        return cls(**PUBLISHED_PARAMETERS | published | overrides)

    def _build_compiled_model(self) -> HyperboxLayer:
        check_number("learning_rate", self.learning_rate, 0, 1, exclusive_low=True)
        return self._build_layer(HyperboxLayer, learning_rate=self.learning_rate)
