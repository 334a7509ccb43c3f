"""The ARTMAP estimator base class."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

from streamart.artmap.eviction import UNLIMITED, EvictionState
from streamart.artmap.layer import MATCH_TRACKING_RULES, MT_TILDE, MT_ZERO, Layer
from streamart.artmap.map_field import MapField
from streamart.base import StreamClassifier
from streamart.base.insight_methods import NoveltyMixin
from streamart.core.parameters import check_choice, check_count, check_number
from streamart.jit import Array
from streamart.kernels.error_window import ErrorWindow

PUBLISHED_PARAMETERS: dict[str, Any] = {
    "vigilance": 0.5,
    "choice": 0.1,
    "tolerance": 1e-10,
    "single_class_only": True,
    "error_window": 1000,
    "bounds": (0, 1),
    "max_nodes": None,
    "max_misses": None,
    "patience": None,
    "voting": False,
    "relevance": False,
    "alarm": False,
}
"""Shared by the three models of Kamio et al."""
PUBLISHED_SLOW_MAP_FIELD: dict[str, Any] = {"map_vigilance": 0.75, "map_learning_rate": 0.02}


class Node(NamedTuple):
    """An ARTMAP node, in the user's units and feature names.

    The dicts omit features that the node has never seen.

    Attributes
    ----------
    label
        The class that the node predicts.
    support
        The total sample weight of the rows that it has learned.
    classes
        The map weight of each explicit class that it has seen. There are several only until a slow
        map field converges.
    centre
        Its mean, or the center of its box. For a nominal feature, its category.
    low, high
        The corners of a box around the center, for numeric features. Each model defines the box.
    """

    label: Any
    support: float
    classes: dict[Any, float]
    centre: dict[Hashable, Any]
    low: dict[Hashable, float]
    high: dict[Hashable, float]


class ARTMAP[L: Layer](StreamClassifier[L], NoveltyMixin):
    """The base class of the ARTMAPs, with their shared parameters.

    A node represents a region of the feature space and a class. It has two scores for a row: its
    *choice* ranks it among the nodes, and its *match* measures how well the row fits it. The nodes
    of highest choice predict. To learn a row, the nodes whose match reaches `vigilance` are tried
    in order of choice, until one accepts the row's class. If none does, a node is added.

    A subclass stores its arguments, or is a dataclass, and calls `_build_layer` in
    `_build_compiled_model`. Parameters that it omits default to the class attributes.

    Parameters
    ----------
    match_tracking
        After an error on a node with the match M, the rest of the search needs a match of at least
        M + ε ("MT+"), at least M - ε ("MT-"), or above M ("MT0"). "MT1" adds a node immediately,
        and "MT~" leaves vigilance unchanged.
    epsilon
        ε: the step of "MT+" and "MT-". A model with no `match_tracking` parameter uses "MT+".
    map_vigilance
        ρ_ab: a node has a *map weight* for each class, which starts at 1. It accepts the classes
        whose weight is at least `map_vigilance`, which are called *explicit*.
    map_learning_rate
        β_ab: the rate at which learning a row decays the node's map weights for the other classes.
        At 1, a node keeps the class of its first row.
    tolerance
        Scores this close tie, and the earliest node wins. So rounding does not decide the many ties
        that binary features cause.
    single_class_only
        Whether to predict only from nodes with one explicit class, as Kamio et al. do. The
        prediction is None until such a node exists.
    error_window
        P_R: the window size of `error_rate`, in rows.
    max_nodes
        At this many nodes, a new node replaces one that has long been idle. Each class's last 8
        are protected while any class has more. None sets no limit, and also disables `max_cells`
        and `max_misses`.
    max_cells
        The limit on nodes × features, which bounds time and memory for wide rows. It always allows
        32 nodes, and two per class. If new features put the model at four times this limit, its
        stalest nodes are removed.
    max_misses
        The limit on consecutive errors, all on one class, at which a node is replaced if its own
        class occurs elsewhere. This adapts to drift. None sets no limit.
    patience
        The limit on repeated errors, all on an identical row and label, at which a node is
        replaced. Continuous data never reaches it. None sets no limit.
    voting
        Whether the 16 best nodes vote with learned weights, so that no noisy node decides alone.
    relevance
        Whether to learn each feature's weight in choice and match.
    alarm
        Whether to detect drift in `error_rate`, then downweight the older nodes and remove those
        that the next rows contradict. For `voting`, `relevance` and `alarm`, None means True unless
        `max_nodes` is None. So a model without a node limit learns as artlib's does.
    bounds
        The range of every feature, `(low, high)`, or a dict of ranges by name. A value outside is
        an error. Features without bounds get a running scale.
    nominal_attributes
        The names of features whose numbers are category codes. Text need not be declared.
    costs
        The cost of a false negative for each label, 1 if omitted. `predict_one` then returns the
        label of minimum expected cost. The probabilities are unchanged.
    """

    vigilance: float
    choice: float = 0.0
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
    voting: bool | None = False
    relevance: bool | None = False
    alarm: bool | None = False

    def __post_init__(self) -> None:
        super().__init__()

    def _build_layer(self, layer_class: type[L], **fields: Any) -> L:
        """Validate the shared parameters, and return a layer with them and with `fields`."""
        check_number("vigilance", self.vigilance, 0, 1)
        check_number("choice", self.choice, 0)
        check_choice("match_tracking", self.match_tracking, MATCH_TRACKING_RULES)
        check_number("epsilon", self.epsilon, 0, 1)
        check_number("map_vigilance", self.map_vigilance, 0, 1, exclusive_low=True)
        check_number("map_learning_rate", self.map_learning_rate, 0, 1, exclusive_low=True)
        check_number("tolerance", self.tolerance, 0, 1)
        check_choice("single_class_only", self.single_class_only, [True, False])
        check_count("error_window", self.error_window, high=10**7)
        rule = MATCH_TRACKING_RULES.index(self.match_tracking)
        min_match = layer_class.to_match_scale(self.vigilance)
        threshold = min_match - self.tolerance
        if rule in (MT_ZERO, MT_TILDE):  # For these, artlib requires a match above vigilance.
            threshold = math.nextafter(min_match + self.tolerance, math.inf)
        voting, relevance, alarm = map(self._resolve_flag, ["voting", "relevance", "alarm"])
        map_field = MapField(vigilance=self.map_vigilance, learning_rate=self.map_learning_rate)
        shared: dict[str, Any] = {
            "uses_voting": voting,
            "uses_relevance": relevance,
            "uses_drift_detector": alarm,
            "uses_neighbors": voting or relevance or alarm,
            "choice": self.choice,
            "baseline_threshold": threshold,
            "match_tracking": rule,
            "epsilon": self.epsilon,
            "tolerance": self.tolerance,
            "single_class_only": self.single_class_only,
            "max_nodes": self._resolve_limit("max_nodes"),
            "max_cells": self._resolve_forgetting_limit("max_cells"),
            "eviction": EvictionState(
                max_consecutive_errors=self._resolve_forgetting_limit("max_misses"),
                max_repeated_errors=self._resolve_limit("patience"),
            ),
            "map_field": map_field,
            "error_window": ErrorWindow(self.error_window),
        }
        return layer_class(**shared | fields)

    def _resolve_limit(self, name: str, minimum: int = 1) -> int:
        """Validate and return the count parameter `name`, or UNLIMITED if it is None."""
        if (value := getattr(self, name)) is None:
            return UNLIMITED
        check_count(name, value, minimum)
        return int(value)

    def _resolve_flag(self, name: str) -> bool:
        """Validate and return the flag `name`. None means True unless `max_nodes` is None."""
        value = getattr(self, name)
        check_choice(name, value, [True, False, None])
        return self.max_nodes is not None if value is None else bool(value)

    def _resolve_forgetting_limit(self, name: str) -> int:
        """Return `_resolve_limit(name)`, or UNLIMITED if `max_nodes` is None."""
        limit = self._resolve_limit(name)
        return UNLIMITED if self.max_nodes is None else limit

    @property
    def _mutable_attributes(self) -> set[str]:
        names = {"vigilance", "choice", "learning_rate", "match_tracking", "epsilon"}
        names |= {"max_misses", "patience", "max_idle"}
        names |= {"voting", "relevance", "alarm", "reach", "force_margin"}
        return super()._mutable_attributes | (names & self._get_params().keys())

    @property
    def n_nodes(self) -> int:
        """The number of nodes."""
        return self._compiled_model.n_nodes

    @property
    def error_rate(self) -> float:
        """L(t): the fraction of the last `error_window` rows on which the search had an error.

        Until the window is full, it covers the rows learned so far.
        """
        with self._lock:
            return self._compiled_model.error_window.get_error_rate()

    @property
    def n_alarms(self) -> int:
        """The number of drifts that `alarm` has detected."""
        return self._compiled_model.drift.n_drifts

    @property
    def n_let_go(self) -> int:
        """The number of removed nodes, excluding those that a new node replaced."""
        return self._compiled_model.n_removed

    def nodes(self) -> list[Node]:
        """Return all nodes, in order of creation until one is replaced or removed."""
        with self._lock:
            categories = self._vocabulary.get_category_names()
            return [self._build_node(j, categories) for j in range(self.n_nodes)]

    def _build_node(self, j: int, categories: dict[float, str]) -> Node:
        layer, labels, columns = self._compiled_model, self._task.labels, self._vocabulary.columns
        map_field = layer.map_field

        def select_numeric(values: Array) -> dict[Hashable, Any]:
            pairs = zip(columns, values.tolist(), strict=False)
            return {name: v for (name, nominal), v in pairs if not (nominal or math.isnan(v))}

        center, low, high = layer.describe_node(j)
        pairs = zip(columns, center.tolist(), strict=False)
        texts = {name: categories[v] for (name, nominal), v in pairs if nominal and v in categories}
        weights = {
            labels[map_field.link_labels[link]]: map_field.link_weights[link]
            for link in map_field.iter_links(map_field.first_link[j])
        }
        return Node(
            label=labels[map_field.labels[j]],
            support=float(layer.support[j]),
            classes={y: float(w) for y, w in weights.items() if w >= map_field.vigilance},
            centre=texts | select_numeric(center),
            low=select_numeric(low),
            high=select_numeric(high),
        )
