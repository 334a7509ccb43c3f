"""The row that a compiled model is processing."""

import numpy as np

from streamart.core.input_batch import BITMASK_WORD_BITS, MAX_ROW_TOKENS, InputBatch
from streamart.jit import Array, State, array, kernel, scalar
from streamart.jit.bits import clear_lowest_bit, find_lowest_bit

MAX_COLUMNS = 10_000
MAX_ABS_VALUE = 1e100  # values are clipped to this, so that differences and squares stay finite
_ALL_BITS_SET = -1


class Row(State):
    """One row by model column: unscaled numbers, category codes, and NaN for missing values."""

    n_columns: int = scalar(0, upper_bound="columns")
    nominal: Array = array(np.bool_, "columns")
    parse_modes: Array = array(np.int8, "columns")  # saved for the encoder; no kernel reads it
    # A column that `CalendarFeatureGate` has disabled is moved from `values` to `masked_values`.
    masked: Array = array(np.int32, "columns")
    masked_values: Array = array(np.float64, "columns", fill=np.nan, saved=False)
    values: Array = array(np.float64, "columns", fill=np.nan, saved=False)
    n_loaded_columns: int = scalar(0, saved=False)  # `n_columns` when the row was loaded
    n_present: int = scalar(0, saved=False)
    present_columns: Array = array(np.uint32, "columns", saved=False)  # the non-missing ones
    # A bit for each column that may hold a value
    column_bitmask: Array = array(np.int64, MAX_COLUMNS // BITMASK_WORD_BITS + 1, saved=False)
    n_tokens: int = scalar(0, saved=False)
    tokens: Array = array(np.uint32, MAX_ROW_TOKENS, saved=False)

    @kernel(inline=True)
    def load(self, batch: InputBatch, row: int) -> bool:
        """Copy a row of `batch`. Return whether it differs from the previous row.

        Columns that were added since the previous row are not compared: no prediction uses them.
        """
        is_loaded = has_changed = False
        if self.n_present == self.n_loaded_columns == self.n_columns:
            is_loaded, has_changed = self.load_dense_row(batch, row)
        if not is_loaded:
            has_changed |= self.load_sparse_row(batch, row)
        start, n_tokens = batch.get_token_range(row)
        has_changed |= n_tokens != self.n_tokens
        self.n_tokens = n_tokens
        for i in range(n_tokens):
            has_changed |= self.tokens[i] != batch.tokens[start + i]
            self.tokens[i] = batch.tokens[start + i]
        return has_changed

    @kernel(inline=True)
    def load_dense_row(self, batch: InputBatch, row: int) -> tuple[bool, bool]:
        """Try the fast path after a complete row. Return (is complete too, has changed)."""
        values, present, masked = self.values, self.present_columns, self.masked
        batch_values, is_complete, has_changed = batch.values, True, False
        if len(batch.column_bitmask):  # The values are contiguous, so this loop is vectorized.
            for c in range(self.n_columns):
                value = batch_values.flat[c]
                is_complete &= (abs(value) <= MAX_ABS_VALUE) & (masked[c] == 0)
                has_changed |= value != values[c]
                values[c], present[c] = value + 0.0, c  # -0.0 becomes 0.0
            return is_complete, has_changed
        for c in range(self.n_columns):
            value = batch.get_value(c, row)
            if not abs(value) <= MAX_ABS_VALUE or masked[c]:
                return False, has_changed
            has_changed |= value != values[c]
            values[c], present[c] = value + 0.0, c
        return True, has_changed

    @kernel(inline=True)
    def load_sparse_row(self, batch: InputBatch, row: int) -> bool:
        """Load any row, and return whether it has changed.

        If `batch` has a bitmask, only the columns of this row and of the previous one are visited.
        """
        values, present, masked, has_changed = self.values, self.present_columns, self.masked, False
        n_columns, n_old_columns = self.n_columns, self.n_loaded_columns
        self.n_loaded_columns = n_columns
        n_present = n_new = 0
        for word in range((n_columns + BITMASK_WORD_BITS - 1) // BITMASK_WORD_BITS):
            filled = batch.column_bitmask[word] if len(batch.column_bitmask) else _ALL_BITS_SET
            bits, self.column_bitmask[word] = filled | self.column_bitmask[word], filled
            while bits:
                c = np.uint32(word * BITMASK_WORD_BITS + find_lowest_bit(bits))
                bits = clear_lowest_bit(bits)
                if c >= n_columns:
                    break
                value = batch.get_value(np.int64(c), row)
                if not abs(value) <= MAX_ABS_VALUE:
                    value = np.copysign(MAX_ABS_VALUE, value) if abs(value) < np.inf else np.nan
                if masked[c]:
                    self.masked_values[c], value = value, np.nan
                if not np.isnan(value):
                    has_changed |= (value != values[c]) & (c < n_old_columns)
                    n_new += c >= n_old_columns  # type: ignore[assignment]
                    present[np.uint64(n_present)] = c
                    n_present += 1
                values[c] = value + 0.0
        has_changed |= n_present - n_new != self.n_present
        self.n_present = n_present
        return has_changed

    @kernel(inline=True)
    def get_unmasked_value(self, column: int) -> float:
        """Return the value of `column`, even if it is masked."""
        value: float = self.masked_values[column] if self.masked[column] else self.values[column]
        return value
