"""A tile-coding expert, for the conjunctions of features that a tree would find."""

import numpy as np

from streamart.jit import Array, array, child, kernel, scalar
from streamart.kernels.simd import LANES, broadcast_f32, store
from streamart.streamartmap.expert_outputs import ExpertOutputs, declare_output
from streamart.streamartmap.experts.base import CapacityHint, Expert
from streamart.streamartmap.experts.score_table import ScoreTable
from streamart.streamartmap.space.axes import Axes
from streamart.streamartmap.space.normalized_features import NormalizedFeatures

N_GRIDS = 16
BINS_PER_AXIS = 5  # few, so that a grid cell soon has enough rows
BUCKETS_PER_ROW = 4  # while the stream is short
MAX_BUCKETS = 4096  # slightly more than the cells of all grids

_rng = np.random.RandomState(0)  # Its sequence is the same in all NumPy versions.
_AXIS_SEEDS = _rng.randint(2**16, size=(N_GRIDS, 3))
_GRID_OFFSETS = _rng.random_sample((N_GRIDS, 3)).astype(np.float32)


class RandomGridExpert(Expert):
    """Coarse grids with class scores per cell. Each has three random axes and random offsets."""

    output_index: int = declare_output("random grids", initial_weight=0.5, suspendable=True)
    table: ScoreTable = child(ScoreTable)
    n_axes: int = scalar(0, saved=False)
    grid_axes: Array = array(np.uint32, N_GRIDS, 3, saved=False)
    keys: Array = array(np.int64, N_GRIDS, saved=False)

    def ensure_capacity(self, hint: CapacityHint) -> None:
        self.table.ensure_capacity(min(BUCKETS_PER_ROW * hint.horizon_rows, MAX_BUCKETS))

    @kernel(inline=True)
    def is_active(self, outputs: ExpertOutputs) -> bool:
        return outputs.is_active(self.output_index)

    @kernel
    def predict(self, features: NormalizedFeatures, axes: Axes, outputs: ExpertOutputs) -> None:
        if self.n_axes != axes.n_axes:
            self.n_axes = axes.n_axes
            for grid in range(N_GRIDS):
                for i in range(3):
                    self.grid_axes[grid, i] = _AXIS_SEEDS[grid, i] % axes.n_axes
        for grid in range(N_GRIDS):
            key = 0
            for i in range(3):
                a, bin_index = self.grid_axes[grid, i], BINS_PER_AXIS + 1  # for a missing value
                if axes.inverse_spread[a] > 0:
                    position = axes.squashed_values[a] * BINS_PER_AXIS + _GRID_OFFSETS[grid, i]
                    bin_index = int(position if axes.is_numeric[a] else axes.point[a])
                key = key * (BINS_PER_AXIS + 1) + bin_index
            self.keys[grid] = key * N_GRIDS + grid
        for k in range(0, outputs.n_classes, LANES):
            store(outputs.probabilities, (self.output_index, k), broadcast_f32(0))
        self.table.add_scores(self.keys, N_GRIDS, outputs, self.output_index)
        outputs.apply_softmax(self.output_index)

    @kernel
    def learn(self, features: NormalizedFeatures, axes: Axes, outputs: ExpertOutputs) -> None:
        self.table.learn(self.keys, N_GRIDS, outputs, self.output_index)

    @kernel
    def replay(self, features: NormalizedFeatures, axes: Axes, outputs: ExpertOutputs) -> None:
        self.predict(features, axes, outputs)
        outputs.compute_errors(self.output_index)
        self.learn(features, axes, outputs)
