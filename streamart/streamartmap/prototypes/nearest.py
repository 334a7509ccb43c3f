"""The search for a point's 16 nearest nodes, which takes most of the time per row."""

import numpy as np

from streamart.jit import Array, State, array, kernel, scalar
from streamart.kernels import simd, top_k
from streamart.kernels.simd import LANES, Lanes, arange_f32, broadcast_f32, load, store, where
from streamart.kernels.top_k import merge_smallest, pack_indexes
from streamart.streamartmap.space.axes import Axes

BLOCK_SIZE = 4 * LANES
MAX_NODES = 2**16

_SENTINEL_DISTANCE = 1e30


class NearestNodeSearch(State):
    """A linear scan by weighted L1 distance, or L2 if `uses_l2`, times `1 + age * age_penalty`.

    Each distance has its node's index in its low bits, so selection needs only min and max. Among
    the nodes at the same offset in their blocks, only the nearest two are candidates. So the first
    two neighbors are exact, and a later one is occasionally missed.
    """

    uses_l2: bool = scalar(False, saved=False)
    age_penalty: float = scalar(0.0, saved=False)

    n_neighbors: int = scalar(0, saved=False)
    nodes: Array = array(np.int32, LANES, saved=False)  # nearest first
    distances: Array = array(np.float32, LANES, saved=False)
    index_buffer: Array = array(np.float32, LANES, saved=False)

    @kernel
    def find_neighbors(
        self, axes: Axes, weights: Array, centers: Array, last_used: Array, n_nodes: int, step: int
    ) -> None:
        """Overwrite `nodes` and `distances`. The age of node j is `step - last_used[j]`.

        The layout `centers[block, axis, offset]` makes the reads sequential.
        """
        point, compared = axes.point, axes.compared_axes
        limits, fallbacks = axes.distance_limit, axes.fallback_distance
        uses_l2, age_penalty = self.uses_l2, self.age_penalty
        n_compared, n_dense = axes.n_compared, axes.n_dense_axes
        n_indexes = BLOCK_SIZE
        while n_indexes < n_nodes:
            n_indexes *= 2
        # A block is four vectors. At each offset, d is the distance and g its term for one axis,
        # and e and f are the smallest and the second smallest distance so far.
        e0 = e1 = e2 = e3 = f0 = f1 = f2 = f3 = broadcast_f32(_SENTINEL_DISTANCE)
        for b in range((n_nodes + BLOCK_SIZE - 1) // BLOCK_SIZE):
            d0 = d1 = d2 = d3 = broadcast_f32(1e-24 if uses_l2 else 1e-12)
            for i in range(n_dense):
                a = compared[i]
                x, w = broadcast_f32(point[a]), broadcast_f32(weights[a])
                g0, g1 = x - load(centers, b, a, 0), x - load(centers, b, a, LANES)
                g2, g3 = x - load(centers, b, a, 2 * LANES), x - load(centers, b, a, 3 * LANES)
                if uses_l2:
                    g0, g1, g2, g3 = w * g0, w * g1, w * g2, w * g3
                    d0, d1, d2, d3 = d0 + g0 * g0, d1 + g1 * g1, d2 + g2 * g2, d3 + g3 * g3
                else:
                    d0, d1 = d0 + w * abs(g0), d1 + w * abs(g1)
                    d2, d3 = d2 + w * abs(g2), d3 + w * abs(g3)
            for i in range(n_dense, n_compared):
                a = compared[i]
                x, w, limit, fallback = broadcast_f32(point[a]), weights[a], limits[a], fallbacks[a]
                g0 = w * compute_axis_distance(x, load(centers, b, a, 0), limit, fallback)
                g1 = w * compute_axis_distance(x, load(centers, b, a, LANES), limit, fallback)
                g2 = w * compute_axis_distance(x, load(centers, b, a, 2 * LANES), limit, fallback)
                g3 = w * compute_axis_distance(x, load(centers, b, a, 3 * LANES), limit, fallback)
                if uses_l2:
                    d0, d1, d2, d3 = d0 + g0 * g0, d1 + g1 * g1, d2 + g2 * g2, d3 + g3 * g3
                else:
                    d0, d1, d2, d3 = d0 + g0, d1 + g1, d2 + g2, d3 + g3
            start = b * BLOCK_SIZE
            if uses_l2 or age_penalty or start + BLOCK_SIZE > n_nodes:
                for j in range(start, start + BLOCK_SIZE, LANES):
                    d = d0
                    if uses_l2:
                        d = simd.sqrt(simd.minimum(d0 * n_compared, _SENTINEL_DISTANCE)) + 1e-12
                    d *= 1 + (step - load(last_used, j)) * age_penalty
                    d = where(arange_f32(j) < n_nodes, d, _SENTINEL_DISTANCE)
                    d0, d1, d2, d3 = d1, d2, d3, d
            e0, f0 = select_two_smallest(e0, f0, pack_indexes(d0, start, n_indexes))
            e1, f1 = select_two_smallest(e1, f1, pack_indexes(d1, start + LANES, n_indexes))
            e2, f2 = select_two_smallest(e2, f2, pack_indexes(d2, start + 2 * LANES, n_indexes))
            e3, f3 = select_two_smallest(e3, f3, pack_indexes(d3, start + 3 * LANES, n_indexes))

        nearest = merge_smallest(sort_smallest(e0, e1), sort_smallest(e2, e3))
        if n_nodes > BLOCK_SIZE:
            second_nearest = merge_smallest(sort_smallest(f0, f1), sort_smallest(f2, f3))
            nearest = merge_smallest(nearest, second_nearest)
        store(self.index_buffer, 0, top_k.unpack_indexes(nearest, n_indexes - 1))
        store(self.distances, 0, top_k.unpack_values(nearest, -n_indexes))
        self.n_neighbors = min(n_nodes, LANES)
        for rank in range(LANES):
            self.nodes[rank] = self.index_buffer[rank]


@kernel(inline=True)
def sort_smallest(a: Lanes, b: Lanes) -> Lanes:
    """Return the LANES smallest values of `a` and `b`, in ascending order."""
    return merge_smallest(top_k.sort_lanes(a), top_k.sort_lanes(b))


@kernel
def select_two_smallest(smallest: Lanes, second: Lanes, new: Lanes) -> tuple[Lanes, Lanes]:
    return simd.minimum(smallest, new), simd.minimum(simd.maximum(smallest, new), second)


@kernel
def compute_axis_distance(x: Lanes, center: Lanes, limit: Lanes, fallback: Lanes) -> Lanes:
    """Return `abs(x - center)`, or `fallback` where that is NaN or at least `limit`."""
    distance = abs(x - center)
    return where(distance < limit, distance, fallback)
