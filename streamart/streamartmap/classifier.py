"""StreamARTMAP as a river classifier."""

import functools
import math
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamart.base import StreamClassifier
from streamart.base.insight_methods import NoveltyMixin
from streamart.core.parameters import check_count
from streamart.streamartmap.compiled_model import CompiledStreamARTMAP
from streamart.streamartmap.prototypes.nearest import BLOCK_SIZE, MAX_NODES
from streamart.streamartmap.space.normalized_features import CODE_MASK

_MIN_DISPLAYED_WEIGHT = 0.05  # the attention weight from which `debug_one` lists a node


class StreamNode(NamedTuple):
    """A node (prototype) of a `StreamARTMAP`, in the input's units and feature names.

    Attributes
    ----------
    label
        The node's class.
    support
        The number of rows that the node has learned.
    centre
        The running mean of those rows, or the latest category of a nominal feature. A feature is
        omitted if the node has no value for it, or if it has always been constant.
    field
        The node's prototype set: "long", "medium" or "short".
    age
        The number of rows learned since the node's last update. In the medium set, detected drift
        adds 5,000.
    """

    label: Any
    support: float
    centre: dict[Hashable, Any]
    field: str
    age: int


@functools.lru_cache(maxsize=8)
def _get_model_factory(max_nodes: int) -> Callable[[], CompiledStreamARTMAP]:
    """Return a copier of an untrained model. A run needs one per key, and a copy is 10× faster."""
    return CompiledStreamARTMAP(max_nodes).build_copier()


class StreamARTMAP(StreamClassifier[CompiledStreamARTMAP], NoveltyMixin):
    """An ensemble derived from ARTMAP: the most accurate model here, and the one to start with.

    Its nodes are means of similar rows, in long-, medium- and short-term prototype sets. Their
    class probabilities are mixed with those of boosted trees and a few small models, using weights
    that are learned online. It accepts raw rows: numbers in any units, text, timestamps, missing
    values and sparse features.

    Parameters
    ----------
    max_nodes
        The maximum total number of nodes, from 16 to 65,536. Memory and time per row grow with
        it, and so does accuracy on long streams with complex class boundaries.
    nominal_attributes
        The names of numeric features to treat as categories, such as postcodes.
    costs
        The cost of a false negative for each label, 1 by default. `predict_one` then returns the
        label with the minimum expected cost. The probabilities are unchanged.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from streamart import StreamARTMAP
    >>> model = StreamARTMAP()
    >>> score = evaluate.progressive_val_score(datasets.ImageSegments(), model, metrics.Accuracy())
    >>> score.get() > 0.93
    True

    References
    ----------
    Kamio et al., "Fuzzy ARTMAP with Explicit and Implicit Weights", Lecture Notes in Computer
    Science.
    """

    def __init__(
        self,
        max_nodes: int = 5000,
        nominal_attributes: Collection[Hashable] | None = None,
        costs: Mapping[Any, float] | None = None,
    ) -> None:
        self.max_nodes = max_nodes
        self.nominal_attributes = nominal_attributes
        self.costs = costs
        super().__init__()

    def _build_compiled_model(self) -> CompiledStreamARTMAP:
        check_count("max_nodes", self.max_nodes, 16, MAX_NODES)
        return _get_model_factory(self.max_nodes)()

    @property
    def n_nodes(self) -> int:
        """The total number of nodes in the three prototype sets."""
        return sum(s.n_nodes for s in self._compiled_model.prototypes.sets_by_name.values())

    @property
    def error_rate(self) -> float:
        """L(t): the fraction of the last 1,000 learned rows that were misclassified beforehand."""
        return self._compiled_model.error_window.get_error_rate()

    def nodes(self) -> list[StreamNode]:
        """Return the nodes of the three prototype sets."""
        with self._lock:
            sets = self._compiled_model.prototypes.sets_by_name.items()
            groups = (self._describe_nodes(name, range(s.n_nodes)) for name, s in sets)
            return [node for group in groups for node in group]

    def debug_one(self, x: Mapping[Any, Any]) -> str:
        """Explain the prediction for `x`: each expert's weight and class, and the nearest nodes."""
        with self._lock:
            probabilities = self.predict_proba_one(x)
            if not probabilities:
                return "No prediction: no row has been learned yet"
            label = self._task.labels[self._compiled_model.best_class]
            summary = f"Class {label!r}, with probability {probabilities[label]:.3f}"
            return "\n".join([summary, "", *self._format_experts(), "", *self._format_neighbors()])

    def _format_experts(self) -> Iterator[str]:
        model, labels = self._compiled_model, self._task.labels
        outputs = model.expert_outputs
        weights = np.zeros_like(outputs.scheduler.output_weights)
        model.mixer.compute_output_weights(weights)
        weights = (weights * (outputs.scheduler.suspended_periods == 0))[: outputs.n_outputs]
        yield f"{'Expert':<18}{'Weight':>6}{'Probability':>13}  Class"
        for state, field in model.output_fields:
            index = getattr(state, field.name)
            weight, probabilities = weights[index], outputs.probabilities[index]
            fraction, k = weight / max(weights.sum(), 1e-30), probabilities[: len(labels)].argmax()
            yield f"{field.title:<18}{fraction:>6.0%}{probabilities[k]:>13.3f}  {labels[k]!r}"

    def _format_neighbors(self) -> Iterator[str]:
        yield f"{'Node in':<18}{'Weight':>6}{'Distance':>13}{'Age':>9}  Class"
        for name, prototypes in self._compiled_model.prototypes.sets_by_name.items():
            nearest, weights = prototypes.nearest, prototypes.attention.weights
            fractions = weights / weights.sum()
            ranks = np.flatnonzero(fractions >= _MIN_DISPLAYED_WEIGHT)
            nodes = self._describe_nodes(name, nearest.nodes[ranks])
            for rank, node in zip(ranks, nodes, strict=True):
                numbers = f"{fractions[rank]:>6.0%}{nearest.distances[rank]:>13.3f}{node.age:>9,}"
                yield f"{name + '-term':<18}{numbers}  {node.label!r}"

    def _describe_nodes(self, set_name: str, indexes: Iterable[int]) -> Iterator[StreamNode]:
        model, vocabulary = self._compiled_model, self._vocabulary
        prototypes, axes = model.prototypes.sets_by_name[set_name], model.axes
        categories = {int(code) & CODE_MASK: x for x, code in vocabulary.category_codes.items()}
        pairs = zip(axes.column_to_axis.tolist(), vocabulary.columns, strict=False)
        axis_features = {a: column for a, column in pairs if a >= 0}
        for j in indexes:
            point = prototypes.centers[j // BLOCK_SIZE, :, j % BLOCK_SIZE]
            codes, values = point.tolist(), (axes.origin + axes.unit * point).tolist()
            center = {
                feature: categories.get(codes[a]) if is_nominal else values[a]
                for a, (feature, is_nominal) in axis_features.items()
                if not math.isnan(codes[a])
            }
            label = self._task.labels[prototypes.labels[j]]
            age = int(prototypes.step_count - prototypes.last_used_step[j])
            yield StreamNode(label, float(prototypes.support[j]), center, set_name, age)
