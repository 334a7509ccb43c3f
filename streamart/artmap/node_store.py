"""Node allocation, eviction and removal. The papers never remove a node."""

import math
from typing import Any, ClassVar, override

import numpy as np

from streamart.artmap.calibration import Calibrator
from streamart.artmap.coverage import ColumnCoverage
from streamart.artmap.eviction import UNLIMITED, EvictionState
from streamart.artmap.map_field import NO_INDEX, MapField, move_element
from streamart.core.compiled_classifier import CompiledClassifier
from streamart.jit import Array, array, child, compile_and_bind, kernel, scalar
from streamart.kernels.simd import LANES

_MIN_NODE_LIMIT = 2 * LANES  # regardless of `max_cells`
_MIN_NODES_PER_CLASS = 2  # so that one of them can be replaced
_MAX_OVER_LIMIT_RATIO = 4  # of the capacity to the node limit, which falls as columns are added
_PROTECTED_NODES_PER_CLASS = 8  # not evicted while another class has more
_EVICTION_CANDIDATES = 32
_MAX_IDLE_RATIO = 2  # of a node's idle time to its class's, above which the class has moved
_RARE_CLASS_QUOTA_FRACTION = 1 / 3  # of the node limit per class


class NodeStore(CompiledClassifier):
    """Nodes with `n_components` weights per column, in the user's units.

    The weights are NaN until the node sees the column. Component 0 of a nominal column is a
    category code. Blocks of `LANES` nodes are contiguous, so that a search reads memory in order.
    """

    n_components: ClassVar[int]

    max_nodes: int = scalar(UNLIMITED, saved=False)
    max_cells: int = scalar(UNLIMITED, saved=False)

    coverage: ColumnCoverage = child(ColumnCoverage)
    map_field: MapField = child(MapField)
    eviction: EvictionState = child(EvictionState)
    calibrator: Calibrator = child(Calibrator)

    n_nodes: int = scalar(0, upper_bound="nodes")
    n_removed: int = scalar(0)
    rare_class_quota: float = scalar(0.0, saved=False)  # in nodes
    weights: Array = array(np.float64, "blocks", "columns", "weight_components", LANES, fill=np.nan)
    support: Array = array(np.float64, "nodes")  # the sum of sample weights; 0 if unused

    def __init__(self, **values: Any) -> None:
        super().__init__(**values)
        self.resize(weight_components=self.n_components)

    @kernel
    def on_clear_node(self, j: int) -> None:
        """Run before node `j` is removed or replaced, while `coverage` selects its columns."""

    @kernel
    def on_move_node(self, old: int, new: int) -> None:
        """Move a subclass's per-node values."""

    @kernel
    def on_move_link(self, j: int, old: int, new: int) -> None:
        """Move a subclass's per-link values, while `coverage` selects node `j`'s columns."""

    @kernel(returns_array=True)
    def get_node_weights(self, j: int) -> Array:
        """Return a view of the weights of node `j`, of shape (columns, components)."""
        return self.weights[j // LANES, :, :, j % LANES]

    @kernel
    def get_node_limit(self) -> int:
        return self.compute_node_limit(self.row.n_columns)

    @kernel(inline=True)
    def compute_node_limit(self, n_columns: int) -> int:
        min_limit = max(_MIN_NODES_PER_CLASS * self.n_classes, _MIN_NODE_LIMIT)
        return min(self.max_nodes, max(self.max_cells // max(n_columns, 1), min_limit))

    @kernel
    def allocate_node(self) -> int:
        """Return an unused node index or, at the node limit, that of the node to evict."""
        if self.n_nodes >= min(self.get_node_limit(), len(self.support)):
            return self.find_stalest_node()
        self.n_nodes += 1
        return self.n_nodes - 1

    @kernel
    def find_stalest_node(self) -> int:
        """Advance the cursor. Return the candidate with the highest idle time / sqrt(support)."""
        eviction, map_field, n_nodes = self.eviction, self.map_field, self.n_nodes
        stalest, max_class_size, max_staleness = 0, 0, 0.0
        for i in range(n_nodes):
            if i >= _EVICTION_CANDIDATES and max_class_size > _PROTECTED_NODES_PER_CLASS:
                break
            j = eviction.cursor if eviction.cursor < n_nodes else 0
            eviction.cursor, label = j + 1, map_field.labels[j]
            size_limit = _PROTECTED_NODES_PER_CLASS + (not self.is_class_protected(label))
            class_size = min(map_field.class_node_counts[label], size_limit)
            staleness = (self.n_rows - eviction.last_used[j]) / math.sqrt(self.support[j])
            is_staler = class_size == max_class_size and staleness > max_staleness
            if class_size > max_class_size or is_staler:
                stalest, max_class_size, max_staleness = j, class_size, staleness
        return stalest

    @kernel
    def update_class_quota(self) -> None:
        """Reserve nodes for rare classes. Most are idle or mispredict, but voting needs them."""
        self.rare_class_quota = _RARE_CLASS_QUOTA_FRACTION * self.get_node_limit() / self.n_classes

    @kernel
    def is_class_protected(self, label: int) -> bool:
        n_nodes = self.map_field.class_node_counts[label]
        return bool(n_nodes <= self.rare_class_quota and self.calibrator.is_rare(label))

    @kernel
    def is_replaceable(self, j: int) -> bool:
        """Return whether the class of node `j` was seen much more recently than `j` was used.

        So an absent class keeps its nodes, however often they mispredict.
        """
        eviction, label, now = self.eviction, self.map_field.labels[j], self.n_rows
        if _MAX_IDLE_RATIO * (now - eviction.class_last_seen[label]) >= now - eviction.last_used[j]:
            return False
        return self.map_field.class_node_counts[label] > 1 and not self.is_class_protected(label)

    @kernel
    def clear_node(self, j: int) -> None:
        self.coverage.select_columns(j, True)
        self.coverage.clear_columns(self.get_node_weights(j))
        self.on_clear_node(j)
        self.support[j] = self.eviction.consecutive_errors[j] = self.eviction.repeated_errors[j] = 0

    @kernel
    def initialize_node(self, j: int, label: int) -> int:
        """Clear node `j`, so that it accepts every class, and return its link to `label`."""
        self.clear_node(j)
        self.eviction.last_used[j] = self.n_rows
        return self.map_field.initialize_node(j, label)

    @kernel
    def remove_node(self, j: int) -> None:
        """Remove node `j` unless it is its class's only node. The last node moves to index `j`."""
        if self.map_field.class_node_counts[self.map_field.labels[j]] == 1:
            return
        self.clear_node(j)
        self.map_field.release_node(j)
        self.n_removed += 1
        last = self.n_nodes = self.n_nodes - 1
        if j == last:
            return
        coverage, node = self.coverage, self.get_node_weights(last)
        coverage.select_columns(last, True)
        for i in range(coverage.n_selected):
            coverage.seen[j, coverage.selected_columns[i]] = 1
        coverage.copy_columns(node, self.get_node_weights(j))
        coverage.clear_columns(node)
        move_element(self.support, last, j, 0)
        self.map_field.move_node(last, j)
        self.eviction.move_node(last, j)
        self.on_move_node(last, j)

    @kernel
    def get_max_new_nodes(self) -> int:
        """Return the maximum number of nodes that one row can add."""
        return 1

    @kernel(inline=True)
    def is_full(self) -> bool:
        n_new, map_field, capacity = self.get_max_new_nodes(), self.map_field, len(self.support)
        if map_field.n_links - map_field.n_free_links + n_new + 1 > len(map_field.next_link):
            return True
        return self.n_nodes + n_new > capacity and capacity < self.get_node_limit()

    def ensure_capacity(self) -> None:
        n_new, sizes = self.get_max_new_nodes(), self.sizes
        n_blocks, n_links = sizes["blocks"], self.map_field.sizes["links"]
        if self.n_nodes + n_new > sizes["nodes"]:
            n_nodes = min(2 * self.n_nodes + n_new, self.get_node_limit())
            n_blocks = max(n_blocks, math.ceil(n_nodes / LANES))
        min_links = self.map_field.n_links - self.map_field.n_free_links + n_new + 1
        if min_links > n_links:
            n_links = max(2 * n_links, min_links)
        n_links = max(n_links, (n_blocks + 1) * LANES)
        self.resize(**_compute_dimension_sizes(n_blocks * LANES, n_links))

    def resize(self, **sizes: int) -> None:
        if "columns" in sizes:
            max_capacity = _MAX_OVER_LIMIT_RATIO * self.compute_node_limit(sizes["columns"])
            if len(self.support) > max_capacity:  # Halve it, so that this is seldom needed.
                compile_and_bind(evict_nodes, self)(max_capacity // 2)
                sizes |= _compute_dimension_sizes(self.n_nodes, self.map_field.n_links)
        super().resize(**sizes)

    def find_referenced_categories(self, codes: Array) -> Array:
        return np.isin(codes, self.weights[:, self.row.nominal, 0])

    @override
    def validate_restored_state(self) -> None:
        capacity, shape, map_field = self.sizes["nodes"], self.weights.shape, self.map_field
        if capacity != shape[0] * LANES or shape[2] != self.n_components:
            raise ValueError(f"the weights of {capacity} nodes have the invalid shape {shape}")
        is_used = np.arange(capacity) < self.n_nodes
        masks = self.support > 0, map_field.labels != NO_INDEX, map_field.first_link != NO_INDEX
        if any((mask != is_used).any() for mask in masks) or (self.n_nodes and not self.n_classes):
            raise ValueError(f"n_nodes={self.n_nodes} does not match the nodes in use")


def _compute_dimension_sizes(n_nodes: int, n_links: int) -> dict[str, int]:
    """Round the sizes up to full blocks. "link_blocks" is for layers with weights per link."""
    blocks, link_blocks = math.ceil(n_nodes / LANES), math.ceil(n_links / LANES)
    nodes, links = blocks * LANES, link_blocks * LANES
    return {"blocks": blocks, "nodes": nodes, "link_blocks": link_blocks, "links": links}


def evict_nodes(store: NodeStore, n_retained: int) -> None:
    """Remove the stalest nodes until `n_retained` remain, and compact the links."""
    for _ in range(store.n_nodes - n_retained):
        store.remove_node(store.find_stalest_node())
    store.eviction.cursor, store.is_prediction_current = 0, False
    map_field = store.map_field
    n_used = map_field.n_links - map_field.n_free_links
    for j in range(store.n_nodes):
        store.coverage.select_columns(j, False)
        previous, link = NO_INDEX, map_field.first_link[j]
        while link != NO_INDEX:
            if link >= n_used:
                old, link = link, map_field.move_link(j, previous, link, n_used)
                store.on_move_link(j, old, link)
            previous, link = link, map_field.next_link[link]
    map_field.n_links, map_field.n_free_links, map_field.first_free_link = n_used, 0, NO_INDEX
    for link in range(n_used, len(map_field.next_link)):
        map_field.next_link[link] = NO_INDEX
