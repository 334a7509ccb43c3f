"""AL-SLMAP: nodes are running means."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from streamart.artmap.classifier import ARTMAP, PUBLISHED_PARAMETERS, PUBLISHED_SLOW_MAP_FIELD
from streamart.artmap.geometry import MEAN, compute_box_sizes, is_in_range, update_mean
from streamart.artmap.layer import Layer, compute_weighted_rate
from streamart.core.parameters import check_choice, check_number
from streamart.encoding.bounds import Bounds
from streamart.jit import Array, kernel, scalar
from streamart.kernels.simd import Lanes, load

LOW, HIGH = 1, 2  # weight components


class AveragingLayer(Layer):
    """Nodes with a mean D for the match, and a box U for the choice."""

    n_components = 3
    learning_rate: float = scalar(1.0, saved=False)
    fast_commit: bool = scalar(False, saved=False)

    @kernel(inline=True)
    def score_block(self, block: int) -> tuple[Lanes, Lanes]:
        """Return the choices (Eq. 1) and the matches (Eq. 2)."""
        query, distance = self.query, 0.0
        for i in range(query.n_features):
            c = query.get_column(i)
            distance += query.compute_distances(c, load(self.weights, block, c, MEAN, 0))
        size, expanded_size = compute_box_sizes(query, self.weights, block, LOW)
        return query.compute_choice(expanded_size, size, self.choice), query.compute_match(distance)

    @kernel
    def update_node(self, j: int, link: int, weight: float) -> None:
        """Apply Eq. 5. The initial U of all ones is the current range with its ends swapped."""
        node, rate = self.get_node_weights(j), compute_weighted_rate(self.learning_rate, weight)
        row, scaler = self.row, self.scaler
        update_mean(node, row, scaler, weight / self.support[j], 0)
        for i in range(row.n_present):
            c = row.present_columns[i]
            x, low, high = scaler.clipped[c], node[c, LOW], node[c, HIGH]
            if not (is_in_range(scaler, c, low) and is_in_range(scaler, c, high)):
                low, high = (x, x) if self.fast_commit else (scaler.high[c], scaler.low[c])
            mean = node[c, MEAN]
            node[c, LOW] = mean if row.nominal[c] else low + rate * (min(x, mean) - low)
            node[c, HIGH] = mean if row.nominal[c] else high + rate * (max(x, mean) - high)

    def describe_node(self, j: int) -> tuple[Array, Array, Array]:
        mean, low, high = self.get_node_weights(j).T
        return mean, low.clip(max=mean), high.clip(min=mean)


@dataclass(eq=False, repr=False)
class ALSLMAP(ARTMAP[AveragingLayer]):
    """AL-SLMAP: each node is the mean of its rows, and can learn its class slowly.

    It is the second baseline of Kamio et al. Choose it for noisy features: averaging cancels noise
    that would enlarge a box. In `nodes()`, `centre` is the mean D, and the box is U.

    Parameters
    ----------
    vigilance
        ρ: the minimum match for a node to learn a row. The row's mean distance from the node's
        mean may be `1 - vigilance` of the feature ranges.
    choice
        α: larger values favor small boxes.
    learning_rate
        β: the rate at which U follows the rows.
    fast_commit
        Whether U starts at a new node's row. In the paper it starts at all ones, so a node seldom
        wins until it has learned several rows.
    epsilon, map_vigilance, map_learning_rate, tolerance, single_class_only
        Search: see `ARTMAP`.
    error_window, max_nodes, max_cells, max_misses, patience, voting, relevance, alarm
        Stream adaptation: see `ARTMAP`.
    bounds, nominal_attributes, costs
        Features and labels: see `ARTMAP`.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from streamart import ALSLMAP
    >>> model = ALSLMAP()
    >>> score = evaluate.progressive_val_score(datasets.ImageSegments(), model, metrics.Accuracy())
    >>> round(score.get(), 2)
    0.95

    References
    ----------
    Kamio et al., "Fuzzy ARTMAP with Explicit and Implicit Weights".
    """

    vigilance: float = 0.8
    choice: float = 0.01
    learning_rate: float = 0.5
    _: KW_ONLY
    epsilon: float = 1e-6
    map_vigilance: float = 0.75
    map_learning_rate: float = 1.0
    fast_commit: bool = True
    tolerance: float = 0.0
    single_class_only: bool = False
    error_window: int = 1000
    max_nodes: int | None = 1000
    max_cells: int | None = 500_000
    max_misses: int | None = 2
    patience: int | None = 10
    voting: bool | None = True
    relevance: bool | None = True
    alarm: bool | None = True
    bounds: Bounds = None
    nominal_attributes: Collection[Hashable] | None = None
    costs: Mapping[Any, float] | None = None

    @classmethod
    def as_published(cls, **overrides: Any) -> Self:
        """Return AL-SLMAP as in Kamio et al., except for `overrides`."""
        published: dict[str, Any] = {"learning_rate": 0.2, "epsilon": 1e-6, "fast_commit": False}
        return cls(**PUBLISHED_PARAMETERS | PUBLISHED_SLOW_MAP_FIELD | published | overrides)

    def _build_compiled_model(self) -> AveragingLayer:
        check_number("learning_rate", self.learning_rate, 0, 1, exclusive_low=True)
        check_choice("fast_commit", self.fast_commit, [True, False])
        return self._build_layer(
            AveragingLayer, learning_rate=self.learning_rate, fast_commit=self.fast_commit
        )
