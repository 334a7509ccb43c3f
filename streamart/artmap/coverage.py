"""The columns that each node has seen, so that sparse nodes are cheap to update."""

import numpy as np

from streamart.core.row import Row
from streamart.jit import Array, State, array, kernel, scalar
from streamart.kernels.simd import LANES, find_first_lane, load


class ColumnCoverage(State):
    """A mask of seen columns by node, and a selection of one node's columns."""

    seen: Array = array(np.uint8, "nodes", "columns")
    n_selected: int = scalar(0, saved=False)
    selected_columns: Array = array(np.uint32, "columns", saved=False)

    @kernel
    def add_row(self, j: int, row: Row) -> None:
        seen, present = self.seen, row.present_columns
        for i in range(row.n_present):
            seen[j, present[i]] = 1

    @kernel
    def select_columns(self, j: int, clear_mask: bool) -> None:
        """Overwrite `selected_columns` with the columns that node `j` has seen."""
        seen, selected = self.seen, self.selected_columns
        n_columns, count = len(selected), 0
        for start in range(0, n_columns, LANES):
            offset = find_first_lane(load(seen, j, start) > 0) if start + LANES <= n_columns else 0
            for c in range(start + offset, min(start + LANES, n_columns)):
                if seen[j, c]:
                    selected[count], seen[j, c] = c, not clear_mask
                    count += 1
        self.n_selected = count

    @kernel
    def copy_columns(self, source: Array, target: Array) -> None:
        """Copy the selected columns between arrays of shape (columns, components)."""
        for i in range(self.n_selected):
            for k in range(source.shape[1]):
                target[self.selected_columns[i], k] = source[self.selected_columns[i], k]

    @kernel
    def clear_columns(self, weights: Array) -> None:
        """Set the selected columns of `weights`, of shape (columns, components), to NaN."""
        for i in range(self.n_selected):
            for k in range(weights.shape[1]):
                weights[self.selected_columns[i], k] = np.nan
