"""Class scores for hashed features, used by the linear and the random-grid experts."""

from typing import override

import numpy as np

from streamart.jit import Array, State, array, kernel
from streamart.kernels.gradients import UNDERFLOW_EPSILON
from streamart.kernels.simd import LANES, broadcast_f32, load, reduce_sum, store
from streamart.streamartmap.expert_outputs import ExpertOutputs

LEARNING_RATE = 0.7  # large, since each bucket receives few rows
DECAY = 0.998  # of a bucket's squared gradients per update, so that its steps never vanish
DAMPING = 0.06  # keeps a bucket's first steps proportional to their errors


class ScoreTable(State):
    """Buckets of class scores, indexed by the low bits of a key."""

    scores: Array = array(np.float32, "score_buckets", "classes", tiled=True)
    squared_gradients: Array = array(np.float32, "score_buckets", tiled=True)

    def __init__(self) -> None:
        super().__init__()
        self.resize(score_buckets=1)

    def ensure_capacity(self, n_buckets: int) -> None:
        """Grow to a power of two of at least `n_buckets`. Tiling preserves each key's scores."""
        if n_buckets > self.sizes["score_buckets"]:
            self.resize(score_buckets=1 << (n_buckets - 1).bit_length())

    @override
    def validate_restored_state(self) -> None:
        if (n_buckets := self.sizes["score_buckets"]).bit_count() != 1:
            raise ValueError(f"score_buckets={n_buckets} is not a power of two")

    @kernel
    def add_scores(self, keys: Array, n_keys: int, outputs: ExpertOutputs, index: int) -> None:
        """Add the scores of `keys[:n_keys]` to the logits in `outputs.probabilities[index]`."""
        scores, logits, mask = self.scores, outputs.probabilities, len(self.squared_gradients) - 1
        for k in range(0, outputs.n_classes, LANES):
            total = load(logits, index, k)
            for i in range(n_keys):
                total += load(scores, keys[i] & mask, k)
            store(logits, (index, k), total)

    @kernel
    def learn(self, keys: Array, n_keys: int, outputs: ExpertOutputs, index: int) -> None:
        """Apply an AdaGrad step for `outputs.errors[index]` to the scores of `keys[:n_keys]`."""
        scores, squares, mask = self.scores, self.squared_gradients, len(self.squared_gradients) - 1
        errors, n_classes = outputs.errors, outputs.n_classes
        squared_errors = broadcast_f32(UNDERFLOW_EPSILON)
        for k in range(0, n_classes, LANES):
            squared_errors += load(errors, index, k) * load(errors, index, k)
        squared_norm = reduce_sum(squared_errors)
        rate = np.float32(LEARNING_RATE / np.sqrt(max(n_keys, 1)))
        for i in range(n_keys):
            bucket = keys[i] & mask
            squares[bucket] = np.float32(DECAY) * squares[bucket] + squared_norm
            step = rate / np.sqrt(squares[bucket] + np.float32(DAMPING))
            for k in range(0, n_classes, LANES):
                store(scores, (bucket, k), load(scores, bucket, k) + step * load(errors, index, k))
