"""The encoded feature values of the pending rows, in a sparse layout."""

import numpy as np

from streamart.core.input_batch import InputBatch
from streamart.jit import Array, State, array, kernel, scalar

ENTRY_BYTES = 12
TOKEN_COLUMN = -1  # the column of an entry whose value is a token hash
BEFORE_ROW_OFFSET = 0.5  # subtracted from a row number, for the instant before that row

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 divided by the golden ratio
_HASH_SHIFT_BITS = np.uint64(32)


class PendingValueStore(State):
    """Each slot has a contiguous range of entries, one for each value and token, in slot order."""

    n_entries: int = scalar(0, upper_bound="entries")
    entry_columns: Array = array(np.int32, "entries", index_bound="columns")
    entry_values: Array = array(np.float64, "entries")
    slot_lengths: Array = array(np.int32, "slots")
    slot_offsets: Array = array(np.int64, "slots", saved=False)
    # The number of the row that assigned each column to its current feature. For a row that was
    # learned without a prediction, it is the instant before the next predicted row.
    column_allocated_at: Array = array(np.float64, "columns", fill=-np.inf)

    @kernel
    def has_capacity(self, batch: InputBatch, row: int) -> bool:
        """Return whether `store_row` can take this row."""
        return self.n_entries + compute_max_entries(batch, row) <= len(self.entry_values)

    @kernel
    def store_row(self, slot: int, batch: InputBatch, row: int) -> None:
        """Append the non-missing values and the tokens of a row, as the entries of `slot`."""
        sources, values = batch.source_indexes, batch.values
        entry_columns, entry_values = self.entry_columns, self.entry_values
        entry = self.slot_offsets[slot] = self.n_entries
        for c in range(len(sources)):
            if sources[c] >= 0 and np.isfinite(values[sources[c], row]):
                entry_columns[entry], entry_values[entry] = c, values[sources[c], row]
                entry += 1
        start, n_tokens = batch.get_token_range(row)
        for i in range(start, start + n_tokens):
            entry_columns[entry], entry_values[entry] = TOKEN_COLUMN, batch.tokens[i]
            entry += 1
        self.slot_lengths[slot], self.n_entries = entry - self.n_entries, entry

    @kernel
    def load_row(self, slot: int, as_of_row: float, batch: InputBatch, row: int) -> None:
        """Overwrite a row of `batch` from `slot`, omitting columns allocated after `as_of_row`.

        The rows of `batch` must be written in order, because their tokens are consecutive.
        """
        values, entry_columns, entry_values = batch.values, self.entry_columns, self.entry_values
        allocated_at, start = self.column_allocated_at, self.slot_offsets[slot]
        for c in range(len(values)):
            values[c, row] = np.nan
        has_tokens = len(batch.token_offsets) > 0
        token_end = batch.token_offsets[row] if has_tokens else 0
        for entry in range(start, start + self.slot_lengths[slot]):
            if entry_columns[entry] != TOKEN_COLUMN:
                if allocated_at[entry_columns[entry]] <= as_of_row:
                    values[entry_columns[entry], row] = entry_values[entry]
            elif token_end < len(batch.tokens):
                batch.tokens[token_end] = entry_values[entry]
                token_end += 1
        if has_tokens:
            batch.token_offsets[row + 1] = token_end


@kernel
def compute_max_entries(batch: InputBatch, row: int) -> int:
    """Return an upper bound on the number of entries that a row needs."""
    return len(batch.source_indexes) + batch.get_token_range(row)[1]


@kernel
def compute_fingerprint(batch: InputBatch, row: int) -> int:
    """Return a 63-bit hash of a row's non-missing values and their columns."""
    sources, values, total = batch.source_indexes, batch.values, np.uint64(0)
    for c in range(len(sources)):
        if sources[c] >= 0 and np.isfinite(values[sources[c], row]):
            bits = np.float64(values[sources[c], row] + 0.0).view(np.uint64)  # -0.0 becomes 0.0
            mixed = (bits ^ (bits >> _HASH_SHIFT_BITS)) + np.uint64(c + 1) * _HASH_MULTIPLIER
            mixed *= _HASH_MULTIPLIER
            total += (mixed ^ (mixed >> _HASH_SHIFT_BITS)) * _HASH_MULTIPLIER
    return int(np.int64(total >> np.uint64(1)))
