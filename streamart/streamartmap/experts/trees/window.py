"""The binned rows that the trees are fitted to."""

from typing import override

import numpy as np

from streamart.jit import Array, State, apply_atomically, array, kernel, scalar
from streamart.kernels.simd import LANES

_PER_ROW_FIELDS = ("bins", "labels", "weights", "scores")


class RowWindow(State):
    """A ring buffer of rows and the forest's current scores for them. Unused rows have weight 0."""

    n_rows: int = scalar(0, upper_bound="rows")
    oldest_index: int = scalar(0, upper_bound="n_rows")
    bins: Array = array(np.uint8, "inputs", "rows")
    labels: Array = array(np.float32, "rows", index_bound="classes")
    weights: Array = array(np.float32, "rows")
    scores: Array = array(np.float32, "tree_outputs", "rows")

    @kernel(inline=True)
    def get_padded_row_count(self) -> int:
        """Return `n_rows`, rounded up to a multiple of LANES."""
        return self.n_rows + -self.n_rows % LANES

    @kernel
    def append(self, bins: Array, label: int, weight: float, scores: Array) -> None:
        """Add a row, which overwrites the oldest row if the buffer is full."""
        i = self.n_rows
        if i < len(self.labels):
            self.n_rows += 1
        else:
            i = self.oldest_index % self.n_rows
            self.oldest_index = i + 1
        self.labels[i], self.weights[i] = label, weight
        columns = self.bins
        for f in range(len(columns)):
            columns[f, i] = bins[f]
        for k in range(len(self.scores)):
            self.scores[k, i] = scores[k]

    def retain_newest_rows(self, count: int) -> None:
        """Move the newest `count` rows to the start, oldest first, before a resize."""
        if self.oldest_index or self.n_rows > count:
            indexes = np.roll(np.arange(self.n_rows), -self.oldest_index)[-count:]
            arrays = {name: np.zeros_like(getattr(self, name)) for name in _PER_ROW_FIELDS}
            for name, values in arrays.items():
                values[..., : len(indexes)] = getattr(self, name)[..., indexes]
            apply_atomically(self.build_writes(n_rows=len(indexes), oldest_index=0, **arrays))

    @override
    def validate_restored_state(self) -> None:
        if self.sizes["rows"] % LANES or not (self.labels[: self.n_rows] >= 0).all():
            raise ValueError("the trees' window has an invalid size or label")
