"""A set of nodes: nearest-neighbor voting, then resonance or a new node."""

from typing import override

import numpy as np

from streamart.jit import Array, State, array, child, kernel, scalar
from streamart.kernels import simd
from streamart.kernels.attention import SIMILARITY, SUPPORT, Attention
from streamart.kernels.gradients import exp2
from streamart.kernels.simd import LANES, Lanes, arange_f32, broadcast_f32, load, store, where
from streamart.streamartmap.expert_outputs import ExpertOutputs
from streamart.streamartmap.prototypes.nearest import BLOCK_SIZE, NearestNodeSearch
from streamart.streamartmap.prototypes.relevance import AxisRelevance
from streamart.streamartmap.space.axes import MAX_COORDINATE, Axes

N_EVICTION_CANDIDATES = 16
MAX_EVICTION_SUPPORT = 1000  # so that a stale node with a large support is eventually evicted
CLASS_QUOTA_DIVISOR, MAX_CLASS_QUOTA = 4, 64  # Each class retains 1/4 of the mean class size.
DRIFT_AGE_PENALTY_ROWS = 5000.0
DISTANCE_SMOOTHING = 0.05  # in mean distances; added, so that an exact match does not dominate
UNIFORM_SMOOTHING = 0.1  # a vote divided among all classes, where the top node's vote is 1
MAX_DISTANCE_RATIO = 30.0  # in mean distances, at which a short-term output is uniform
FLAT_SUPPORT_EXPONENT = 0.5  # in `predict_flat`, where similarity has the exponent 1
MEAN_DISTANCE_RATE = 0.01  # a window of about 100 rows
MEAN_DISTANCE_CLIP = 4  # in spreads, for outliers
FAST_SCAN_MAX_AXES = 24.0  # With more axes, a long-term set merges earlier, to shorten the search.
FULL_ALLOCATION_ROWS = 20_000  # A paused set then allocates its capacity, so memory is constant.
DISTANCE_EPSILON = 1e-9
_STEP_COUNT_WRAP = 2**23  # A float32 holds integers exactly up to twice this.


class PrototypeSet(State):
    """Nodes that are each the running mean of some rows of one class.

    The nearest node resonates if it has the row's class and is within `vigilance` times the mean
    distance to the nearest node. Otherwise the row becomes a new node, which is the paper's
    forcible generation without its delay. A full set evicts a stale node.
    """

    capacity: int = scalar(1, saved=False)
    vigilance: float = scalar(1.0, saved=False)
    min_learning_rate: float = scalar(0.1, saved=False)  # of a node's center
    is_long_term: bool = scalar(False, saved=False)  # if so, it ignores age and has class quotas

    nearest: NearestNodeSearch = child(NearestNodeSearch)
    relevance: AxisRelevance = child(AxisRelevance)
    attention: Attention = child(Attention)

    is_growth_paused: bool = scalar(False)  # if so, it evicts as if it were full
    n_nodes: int = scalar(0, upper_bound="nodes")
    eviction_cursor: int = scalar(0, upper_bound="n_nodes")
    step_count: int = scalar(0)
    mean_distance: float = scalar(0.0)
    centers: Array = array(np.float32, "blocks", "axes", BLOCK_SIZE)
    labels: Array = array(np.int32, "nodes", index_bound="n_classes")
    support: Array = array(np.float32, "nodes")
    weights: Array = array(np.float32, "nodes")  # the mean weight of a node's rows
    last_used_step: Array = array(np.float32, "nodes")
    class_sizes: Array = array(np.int32, "classes")

    neighbor_labels: Array = array(np.float32, LANES, saved=False)
    neighbor_support: Array = array(np.float32, LANES, saved=False)
    neighbor_weights: Array = array(np.float32, LANES, saved=False)
    neighbor_ages: Array = array(np.float32, LANES, saved=False)
    neighbor_votes: Array = array(np.float32, LANES, saved=False)

    @kernel
    def needs_resize(self) -> bool:
        """Return whether `grow_capacity` must run before the next `learn`."""
        can_grow = len(self.labels) < self.capacity
        if self.is_growth_paused:
            return can_grow and self.step_count >= FULL_ALLOCATION_ROWS
        return can_grow and self.n_nodes == len(self.labels)

    def grow_capacity(self) -> None:
        """Double the number of allocated blocks, up to `capacity` nodes."""
        n_blocks = min(max(2 * self.sizes["blocks"], 1), -(-self.capacity // BLOCK_SIZE))
        self.resize(blocks=n_blocks, nodes=n_blocks * BLOCK_SIZE)

    @override
    def validate_restored_state(self) -> None:
        if self.sizes["nodes"] != BLOCK_SIZE * self.sizes["blocks"]:
            raise ValueError(f"a prototype set's dimensions are inconsistent: {self.sizes}")
        if self.n_nodes > self.capacity or (self.is_growth_paused and not self.n_nodes):
            raise ValueError(f"a prototype set's n_nodes={self.n_nodes} is out of range")

    @kernel
    def predict(self, axes: Axes, outputs: ExpertOutputs, output_index: int) -> None:
        """Find the nearest nodes, and write their attention-weighted vote to `output_index`."""
        nearest, weights, step = self.nearest, self.relevance.weights, self.step_count
        self.relevance.compute_weights(axes)
        nearest.find_neighbors(axes, weights, self.centers, self.last_used_step, self.n_nodes, step)
        for i in range(LANES):
            j = nearest.nodes[min(i, nearest.n_neighbors - 1)]
            self.neighbor_labels[i], self.neighbor_support[i] = self.labels[j], self.support[j]
            self.neighbor_weights[i] = self.weights[j] if i < nearest.n_neighbors else 0
            self.neighbor_ages[i] = 0 if self.is_long_term else step - self.last_used_step[j]
        min_distance = nearest.distances[0]
        offset = DISTANCE_SMOOTHING * self.mean_distance + DISTANCE_EPSILON
        similarity = (min_distance + offset) / (load(nearest.distances, 0) + offset)
        support, ages = load(self.neighbor_support, 0), load(self.neighbor_ages, 0)
        node_weights = load(self.neighbor_weights, 0)
        votes = self.attention.compute_weights(similarity, support, ages, node_weights)
        smoothing = UNIFORM_SMOOTHING
        if not self.is_long_term:  # Recent nodes are uninformative about distant rows.
            distance_ratio = min_distance / (self.mean_distance + DISTANCE_EPSILON)
            smoothing += min(distance_ratio, MAX_DISTANCE_RATIO) ** 2.0
        self.aggregate_votes(votes, smoothing, outputs, output_index)

    @kernel
    def predict_flat(self, outputs: ExpertOutputs, output_index: int) -> None:
        """After `predict`, write a vote with low, fixed exponents, which is robust to noise."""
        log_features = self.attention.log_features
        log_support = FLAT_SUPPORT_EXPONENT * load(log_features, SUPPORT, 0)
        scores = exp2(load(log_features, SIMILARITY, 0) + log_support)
        votes = load(self.neighbor_weights, 0) * scores
        self.aggregate_votes(votes, UNIFORM_SMOOTHING, outputs, output_index)

    @kernel
    def aggregate_votes(
        self, votes: Lanes, smoothing: float, outputs: ExpertOutputs, output_index: int
    ) -> None:
        """Sum the neighbors' `votes` by class, add a uniform vote of `smoothing`, and normalize."""
        labels, normalized_votes = self.neighbor_labels, self.neighbor_votes
        scale = 1 / (simd.reduce_sum(votes) + smoothing)
        store(normalized_votes, 0, votes * scale)
        for k in range(0, outputs.n_classes, LANES):
            classes, total = arange_f32(k), broadcast_f32(smoothing * scale / outputs.n_classes)
            for i in range(LANES):
                total += where(classes == labels[i], broadcast_f32(normalized_votes[i]), 0)
            store(outputs.probabilities, (output_index, k), total)

    @kernel
    def learn(self, axes: Axes, outputs: ExpertOutputs, force_new_node: bool) -> None:
        """After `predict`, move the resonating node toward the point, or create a node there."""
        nearest, centers, point = self.nearest, self.centers, axes.point
        label, weight = outputs.label, outputs.weight
        hit = miss = -1  # the ranks of the nearest node of the row's class, and of another class
        for i in range(nearest.n_neighbors - 1, -1, -1):
            if self.neighbor_labels[i] == label:
                hit = i
            else:
                miss = i
        can_resonate = hit >= 0 and not force_new_node
        if can_resonate and miss >= 0:
            is_correct = load(self.neighbor_labels, 0) == label
            self.attention.learn(where(is_correct, broadcast_f32(1), 0), weight)
            self.relevance.learn(axes, centers, nearest.nodes[hit], nearest.nodes[miss], weight)

        self.step_count += 1
        if self.step_count >= 2 * _STEP_COUNT_WRAP:
            self.step_count -= _STEP_COUNT_WRAP
            for j in range(self.n_nodes):
                self.last_used_step[j] -= _STEP_COUNT_WRAP
        if nearest.n_neighbors:
            deviation = min(nearest.distances[0], MEAN_DISTANCE_CLIP) - self.mean_distance
            self.mean_distance += max(1 / self.step_count, MEAN_DISTANCE_RATE) * deviation
        radius = self.vigilance * self.mean_distance
        if self.is_long_term and not self.is_growth_paused:  # Merge less while the search is cheap.
            axis_factor = max(axes.n_axes / FAST_SCAN_MAX_AXES, 1)
            radius *= min(self.n_nodes / self.capacity * axis_factor, 1)
        if can_resonate and nearest.distances[hit] <= radius * (hit == 0) + DISTANCE_EPSILON:
            j = nearest.nodes[hit]
        else:
            j = self.allocate_node(outputs.n_classes)
            self.labels[j], self.support[j], self.weights[j] = label, 0, 0
            self.class_sizes[label] += 1

        self.support[j] += 1
        self.last_used_step[j] = self.step_count
        rate = np.float32(max(1 / self.support[j], self.min_learning_rate))
        self.weights[j] += rate * (weight - self.weights[j])
        block, offset = j // BLOCK_SIZE, j % BLOCK_SIZE
        if self.support[j] == 1:
            for a in range(axes.n_axes):
                centers[block, a, offset] = point[a]
            return
        for i in range(axes.n_compared):
            a = axes.compared_axes[i]
            delta = point[a] - centers[block, a, offset]
            can_average = abs(delta) < axes.distance_limit[a]  # false for NaN or another category
            centers[block, a, offset] = point[a] - (1 - rate) * delta if can_average else point[a]

    @kernel
    def age_stale_nodes(self, n_rows: int) -> None:
        """Add DRIFT_AGE_PENALTY_ROWS to the age of each node that is older than `n_rows`."""
        for j in range(self.n_nodes):
            if self.step_count - self.last_used_step[j] > n_rows:
                self.last_used_step[j] -= DRIFT_AGE_PENALTY_ROWS

    @kernel
    def allocate_node(self, n_classes: int) -> int:
        """Return an unused node index, or evict the candidate with the highest age² / support."""
        n_nodes = self.n_nodes
        if n_nodes < self.capacity and not self.is_growth_paused:
            self.n_nodes += 1
            return n_nodes
        max_quota = MAX_CLASS_QUOTA if self.is_long_term else 0
        quota = min(n_nodes // (CLASS_QUOTA_DIVISOR * n_classes) + 1, max_quota)
        j = stalest = self.eviction_cursor % n_nodes
        max_staleness = -1.0
        for n_examined in range(n_nodes):
            if n_examined >= N_EVICTION_CANDIDATES and max_staleness >= 0:
                break
            j = j + 1 if j + 1 < n_nodes else 0
            age = self.step_count - self.last_used_step[j]
            staleness = age**2.0 / min(self.support[j], MAX_EVICTION_SUPPORT)
            if staleness > max_staleness and self.class_sizes[self.labels[j]] > quota:
                stalest, max_staleness = j, staleness
        self.eviction_cursor = j
        self.class_sizes[self.labels[stalest]] -= 1
        return stalest

    @kernel
    def transform_axis(self, a: int, scale: float, offset: float) -> None:
        """Map each coordinate x on axis `a` to `x * scale + offset`. A `scale` of 0 resets it."""
        centers = self.centers
        if scale == 0:
            self.relevance.log_relevances[a] = 0
        for j in range(self.n_nodes):
            index = j // BLOCK_SIZE, a, j % BLOCK_SIZE
            x = centers[index] * scale + offset if scale else offset
            centers[index] = np.sign(x) * MAX_COORDINATE if abs(x) > MAX_COORDINATE else x
