"""The sliding window of unscaled rows."""

import operator
from typing import override

import numpy as np

from streamart.core.row import Row
from streamart.jit import Array, DeferredWrite, State, array, compute_next_capacity, kernel, scalar

NO_ENTRY = -1
SLOT, ENTRY = 0, 1  # the two components of a link
INITIAL_CAPACITY_ROWS = 16
VALUES_PER_CACHE_LINE = 8
MIN_DENSE_COLUMNS = 64  # even if the rows are sparse
MIN_DENSITY = 0.25  # the fraction of non-missing values at which new columns are dense too


class SlidingWindow(State):
    """A ring buffer of the rows of the last refit, and a queue of the rows learned since.

    `flush` moves row t to slot `t % capacity`. Until then, coefficients can refer to the slots.

    The first columns are *dense*, with a value for every row. In a sparse stream, each row stores
    its other columns as *entries*, sorted by column and terminated by NO_ENTRY.
    """

    capacity: int = scalar(1, saved=False)
    n_flushed: int = scalar(0)
    n_rows: int = scalar(0, upper_bound="slots")  # slots in use
    values: Array = array(np.float64, "dense_columns", "slots", fill=np.nan)
    entry_columns: Array = array(np.int32, "slots", "entries", fill=NO_ENTRY, index_bound="columns")
    entry_values: Array = array(np.float64, "slots", "entries")
    labels: Array = array(np.int64, "slots", index_bound="n_classes")
    weights: Array = array(np.float64, "slots")

    n_queued: int = scalar(0)  # the queue wraps around at `capacity`
    queued_values: Array = array(np.float64, "queue", "dense_columns", fill=np.nan)
    queued_entry_columns: Array = array(
        np.int32, "queue", "entries", fill=NO_ENTRY, index_bound="columns"
    )
    queued_entry_values: Array = array(np.float64, "queue", "entries")
    queued_labels: Array = array(np.int64, "queue", index_bound="n_classes")
    queued_weights: Array = array(np.float64, "queue")

    # A linked list of each sparse column's entries in the ring buffer
    first_link: Array = array(np.int32, "columns", 2, fill=NO_ENTRY, saved=False)
    next_link: Array = array(np.int32, "slots", "entries", 2, saved=False)

    @kernel
    def count_sparse_entries(self, row: Row) -> int:
        """Return the number of values of `row` that are not in dense columns."""
        n = 0
        while n < row.n_present and row.present_columns[row.n_present - 1 - n] >= len(self.values):
            n += 1
        return n

    @kernel
    def needs_resize(self, row: Row) -> bool:
        """Return whether an array must grow before `row` is appended and flushed."""
        n_queued = self.n_queued + 1
        return bool(
            min(self.n_rows + n_queued, self.capacity) > len(self.labels)
            or self.count_sparse_entries(row) > self.entry_columns.shape[1]
            or min(n_queued, self.capacity) > len(self.queued_labels)
        )

    def compute_sizes(self, n_new_rows: int, row: Row) -> dict[str, int]:
        """Return the sizes that fit `n_new_rows` more rows like `row`. Slots fill cache lines."""

        def compute_size(dim: str, n_rows: int) -> int:
            required = max(n_rows, INITIAL_CAPACITY_ROWS)
            return min(compute_next_capacity(self.sizes[dim], required), self.capacity)

        n_queued = self.n_queued + n_new_rows
        n_slots = compute_size("slots", self.n_rows + n_queued)
        return {
            "slots": n_slots + -n_slots % VALUES_PER_CACHE_LINE,
            "queue": compute_size("queue", n_queued),
            "entries": compute_next_capacity(self.sizes["entries"], self.count_sparse_entries(row)),
        }

    def compute_dense_column_count(self, n_columns: int) -> int:
        """Return how many of `n_columns` are dense. All columns after a sparse one are sparse."""
        n_dense = self.sizes["dense_columns"]
        if n_dense < self.sizes["columns"]:
            return n_dense
        arrays = self.values[:, : self.n_rows], self.queued_values[: self.n_queued]
        n_present = sum(np.count_nonzero(values == values) for values in arrays)
        is_dense = n_present >= MIN_DENSITY * sum(values.size for values in arrays)
        return n_columns if is_dense else max(n_dense, min(n_columns, MIN_DENSE_COLUMNS))

    @kernel
    def append(self, row: Row, label: int, weight: float) -> None:
        """Add a row to the queue."""
        index, queue, values = self.n_queued % self.capacity, self.queued_values, row.values
        for c in range(min(row.n_columns, queue.shape[1])):
            queue[index, c] = values[c]
        n_entries, columns = self.count_sparse_entries(row), self.queued_entry_columns
        offset = row.n_present - n_entries
        for e in range(columns.shape[1]):
            c = int(row.present_columns[offset + e]) if e < n_entries else NO_ENTRY
            columns[index, e] = c
            self.queued_entry_values[index, e] = 0 if c == NO_ENTRY else values[c]
        self.queued_labels[index], self.queued_weights[index] = label, weight
        self.n_queued += 1

    @kernel
    def flush(self, n_columns: int) -> tuple[int, int]:
        """Move the queue into the ring buffer. Return the first slot written and the row count."""
        values, queue, capacity = self.values, self.queued_values, self.capacity
        count = min(self.n_queued, capacity)
        n_skipped = self.n_queued - count
        start = (self.n_flushed + n_skipped) % capacity
        for k in range(count):
            slot, index = (start + k) % capacity, (n_skipped + k) % capacity
            self.labels[slot] = self.queued_labels[index]
            self.weights[slot] = self.queued_weights[index]
            for c in range(min(n_columns, len(values))):
                values[c, slot] = queue[index, c]
            for e in range(self.entry_columns.shape[1]):
                self.entry_columns[slot, e] = self.queued_entry_columns[index, e]
                self.entry_values[slot, e] = self.queued_entry_values[index, e]
        self.n_flushed += self.n_queued
        self.n_rows, self.n_queued = min(self.n_flushed, capacity), 0
        self.rebuild_links()
        return start, count

    @kernel
    def rebuild_links(self) -> None:
        """Overwrite `first_link` and `next_link` from `entry_columns`."""
        heads, links, columns = self.first_link, self.next_link, self.entry_columns
        for c in range(len(self.values), len(heads)):
            heads[c, SLOT] = NO_ENTRY
        for slot in range(self.n_rows):
            for e in range(columns.shape[1]):
                c = columns[slot, e]
                if c == NO_ENTRY:
                    break
                links[slot, e, SLOT], links[slot, e, ENTRY] = heads[c, SLOT], heads[c, ENTRY]
                heads[c, SLOT], heads[c, ENTRY] = slot, e

    @kernel
    def gather_column(self, c: int, values: Array, slots: Array) -> int:
        """Write the entries of sparse column `c` to `values` and `slots`. Return their count."""
        slot, e, count = self.first_link[c, SLOT], self.first_link[c, ENTRY], 0
        while slot != NO_ENTRY:
            values[count], slots[count] = self.entry_values[slot, e], slot
            slot, e = self.next_link[slot, e, SLOT], self.next_link[slot, e, ENTRY]
            count += 1
        return count

    def get_column(self, c: int) -> Array:
        """Return the value of column `c` in each slot."""
        if c < len(self.values):
            return self.values[c]  # type: ignore[no-any-return]
        values = np.full(len(self.labels), np.nan)
        slots, entries = np.nonzero(self.entry_columns == c)
        values[slots] = self.entry_values[slots, entries]
        return values

    def get_column_values(self, mask: Array) -> Array:
        """Return the flushed and queued values of the columns in `mask`, as one vector."""
        dense_mask, queued = mask[: len(self.values)], self.queued_values[: self.n_queued]
        chunks = [self.values[dense_mask].ravel(), queued[:, dense_mask].ravel()]
        for columns, values in self._get_entry_arrays():
            chunks.append(values[mask[columns] & (columns != NO_ENTRY)])
        return np.concatenate(chunks)

    def build_column_clear_writes(self, column_indexes: Array) -> list[DeferredWrite]:
        """Return the writes that make these columns missing in every row."""
        writes: list[DeferredWrite] = []
        for c in column_indexes.tolist():
            if c < len(self.values):
                writes += self.build_clear_writes("dense_columns", c)
            else:
                for columns, values in self._get_entry_arrays():
                    writes.append((operator.setitem, values, columns == c, np.nan))
        return writes

    def _get_entry_arrays(self) -> list[tuple[Array, Array]]:
        n_queued = self.n_queued
        queued = self.queued_entry_columns[:n_queued], self.queued_entry_values[:n_queued]
        return [(self.entry_columns, self.entry_values), queued]

    @override
    def validate_restored_state(self) -> None:
        sizes, capacity, n_rows = self.sizes, self.capacity, self.n_rows
        n_queued, n_dense = min(self.n_queued, capacity), sizes["dense_columns"]
        if not (
            n_rows == min(self.n_flushed, capacity)
            and 0 <= n_queued <= sizes["queue"]
            and min(n_rows + n_queued, capacity) <= sizes["slots"]
            and sizes["slots"] < capacity + VALUES_PER_CACHE_LINE
        ):
            raise ValueError(f"the saved rows do not fit window_size={capacity}")
        labels = np.concatenate([self.labels[:n_rows], self.queued_labels[:n_queued]])
        weights = np.concatenate([self.weights[:n_rows], self.queued_weights[:n_queued]])
        if not ((labels >= 0) & (weights > 0) & np.isfinite(weights)).all():
            raise ValueError("a saved row has an invalid label or weight")
        for columns, _ in self._get_entry_arrays():
            left, right = columns[:, :-1], columns[:, 1:]
            is_sorted = (right == NO_ENTRY) | ((left != NO_ENTRY) & (left < right))
            if not (is_sorted.all() and (columns[columns != NO_ENTRY] >= n_dense).all()):
                raise ValueError("a saved row has its columns out of order")
        if n_dense > sizes["columns"]:
            raise ValueError(f"the saved dense_columns={n_dense} exceeds the column count")
