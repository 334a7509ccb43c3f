"""The proposed method of Kamio et al."""

import math
from collections.abc import Collection, Hashable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from streamart.artmap.classifier import ARTMAP, PUBLISHED_PARAMETERS, PUBLISHED_SLOW_MAP_FIELD
from streamart.artmap.generation import ForcibleGenerationLayer
from streamart.artmap.layer import MT_TILDE
from streamart.core.parameters import check_choice, check_count, check_number
from streamart.encoding.bounds import Bounds


@dataclass(eq=False, repr=False)
class ExplicitImplicitARTMAP(ARTMAP[ForcibleGenerationLayer]):
    """Fuzzy ARTMAP with explicit and implicit weights: few nodes, even under heavy noise.

    An error does not raise vigilance, so noise does not add nodes. Instead each node keeps an
    *implicit* mean per class of the rows that it misclassified, from which a node is *forcibly
    generated* once the errors accumulate. The error rate L(t) controls when each error generates a
    node, and when old nodes are removed. Choose it to model a noisy, drifting stream with few
    nodes. In `nodes()`, `centre` is the mean, and the box is ± one mean absolute deviation.

    Parameters
    ----------
    vigilance
        ρ: the minimum match for a node to learn a row. The row's mean distance from the node's
        mean may be `1 - vigilance` of the feature ranges.
    choice
        α: near 0 nodes of high deviation are favored, and when large the nearest mean wins.
    check_interval
        P_L: nodes are checked when L(t) is higher than it was this many rows earlier.
    error_share
        χ: the minimum fraction of all errors for a node's implicit class to generate a node. A
        node that still has this fraction at the next check is restarted.
    check_every_error
        Whether to check at each error while L(t) rises. The paper checks once per `check_interval`.
    partial_window
        Whether L(t) uses the rows so far until the window is full. The paper sets it to 1.
    max_support
        A mean weights each row by at least `1 / max_support`, so it forgets. None sets no limit.
    burst_window
        Also generate a node when a node misclassifies one class twice, and learns at most this
        many rows in between. None disables this.
    force_margin
        The generation margin: also generate a node at each error while the error rate of new nodes
        is within this margin of L(t), which shows that they do not fit noise. None disables this.
    reach
        The maximum distance at which a node learns a row, as a multiple of the mean distance from
        a row to its best node. It tightens `vigilance` on dense data. None sets no limit.
    max_idle
        Remove a node that has learned at most two rows, and none in the last `max_idle * n_nodes`
        rows. None disables this.
    max_sets
        The maximum number of class means per node, or None for no limit. Explicit ones are kept.
    map_vigilance, map_learning_rate, tolerance, single_class_only
        Search: see `ARTMAP`.
    error_window, max_nodes, max_cells, max_misses, patience, voting, relevance, alarm
        Stream adaptation: see `ARTMAP`.
    bounds, nominal_attributes, costs
        Features and labels: see `ARTMAP`.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from streamart import ExplicitImplicitARTMAP
    >>> model = ExplicitImplicitARTMAP()
    >>> score = evaluate.progressive_val_score(datasets.ImageSegments(), model, metrics.Accuracy())
    >>> round(score.get(), 2)
    0.94

    References
    ----------
    Kamio et al., "Fuzzy ARTMAP with Explicit and Implicit Weights".
    """

    vigilance: float = 0.75
    choice: float = 50.0
    _: KW_ONLY
    map_vigilance: float = 0.75
    map_learning_rate: float = 1.0
    check_interval: int = 800
    error_share: float = 0.2
    check_every_error: bool = True
    partial_window: bool = True
    max_support: int | None = 100
    burst_window: int | None = 3
    force_margin: float | None = 0.1
    reach: float | None = 2.5
    max_idle: int | None = 5
    max_sets: int | None = 8
    tolerance: float = 0.0
    single_class_only: bool = False
    error_window: int = 1000
    max_nodes: int | None = 500
    max_cells: int | None = 500_000
    max_misses: int | None = 3
    patience: int | None = 10
    voting: bool | None = True
    relevance: bool | None = True
    alarm: bool | None = True
    bounds: Bounds = None
    nominal_attributes: Collection[Hashable] | None = None
    costs: Mapping[Any, float] | None = None

    @classmethod
    def as_published(cls, **overrides: Any) -> Self:
        """Return the method as in Kamio et al., except for `overrides`."""
        disabled = ["max_support", "burst_window", "force_margin", "reach", "max_idle", "max_sets"]
        published: dict[str, Any] = dict.fromkeys(disabled) | PUBLISHED_SLOW_MAP_FIELD
        published |= {"check_interval": 800, "error_share": 0.08}
        published |= {"check_every_error": False, "partial_window": False}
        return cls(**PUBLISHED_PARAMETERS | published | overrides)

    def _build_compiled_model(self) -> ForcibleGenerationLayer:
        check_count("check_interval", self.check_interval, high=10**7)
        check_number("error_share", self.error_share, 0, 1, exclusive_low=True)
        check_choice("check_every_error", self.check_every_error, [True, False])
        check_choice("partial_window", self.partial_window, [True, False])
        if self.force_margin is not None:
            check_number("force_margin", self.force_margin, 0, 1)
        if self.reach is not None:
            check_number("reach", self.reach, 0, exclusive_low=True)
        burst_window = -1 if self.burst_window is None else self._resolve_limit("burst_window", 0)
        layer = self._build_layer(
            ForcibleGenerationLayer,
            check_interval=self.check_interval,
            min_error_fraction=self.error_share,
            check_every_error=self.check_every_error,
            partial_window=self.partial_window,
            max_support=self._resolve_limit("max_support"),
            burst_window=burst_window,
            max_sets=self._resolve_limit("max_sets", 2),
            generation_margin=-math.inf if self.force_margin is None else self.force_margin,
            max_distance_ratio=self.reach or 0.0,
            max_idle=self._resolve_limit("max_idle"),
            match_tracking=MT_TILDE,  # the paper's MT_fix
        )
        layer.uses_neighbors |= self.reach is not None
        return layer

    @property
    def n_generated(self) -> int:
        """The number of forcibly generated nodes (Eq. 16)."""
        return self._compiled_model.n_generated

    @property
    def n_restarted(self) -> int:
        """The number of node restarts (Eq. 17)."""
        return self._compiled_model.n_restarted
