"""Encoded rows, and the sequence of operations to apply to them."""

import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from streamart.core.prediction_cache import PredictionCache
from streamart.jit import Array, State, array, child, kernel, scalar

PREDICT, GRADE, LEARN = 1, 2, 4
"""The operation bits of a step: predict the row, compute its probabilities, and then learn it."""

NOVELTY = 8
"""The operation that computes a row's novelty. It is not combined with the others."""

MAX_ROW_TOKENS = 512  # a longer text contributes the tokens with the smallest hashes
BITMASK_WORD_BITS = 64


class InputBatch(State):
    """Step i applies `operations[i]` to row `row_indexes[i]`. Python assigns whole arrays."""

    values: Array = array(np.float64, "sources", "rows")
    source_indexes: Array = array(np.int64, "columns")  # of each model column in `values`, or -1
    unmapped_columns: Array = array(np.int64, "unmapped_columns")  # sources that the model lacks
    # A bit for each filled column. Only the batch of a `RowEncoder` has it.
    column_bitmask: Array = array(np.int64, "bitmask_words")
    tokens: Array = array(np.uint32, "tokens")  # hashes of free text, sorted within each row
    token_offsets: Array = array(np.int64, "token_offsets")  # n_rows + 1, or empty without tokens
    targets: Array = array(np.float64, "rows")  # NaN for none
    # If not empty, `targets` index this table of the model's classes, with -1 for an unseen one.
    classes: Array = array(np.int64, "labels")
    weights: Array = array(np.float64, "rows")

    row_indexes: Array = array(np.int64, "steps")
    operations: Array = array(np.uint8, "steps")
    n_completed_steps: int = scalar(0)
    prediction_cache: PredictionCache = child(PredictionCache)
    cache_slots: Array = array(np.int64, "steps")  # empty unless targets are delayed

    predictions: Array = array(np.float64, "steps")
    outputs: Array = array(np.float64, "rows", "output_width")
    novelties: Array = array(np.float64, "rows", saved=False)

    @classmethod
    @functools.cache
    def get_row_factory(cls, operations: tuple[int, ...], has_tokens: bool) -> Callable[[], Self]:
        """Return a function that creates a batch of one row, with a step for each operation."""
        return cls(
            targets=np.zeros(1),
            weights=np.ones(1),
            novelties=np.ones(1),
            row_indexes=np.zeros(len(operations), np.int64),
            operations=np.array(operations, np.uint8),
            predictions=np.zeros(len(operations)),
            **allocate_token_buffers(int(has_tokens)),
        ).build_copier()

    @kernel(inline=True)
    def clear_row(self) -> None:
        """Reset the filled columns to NaN, in a single-row batch that has a `column_bitmask`."""
        bitmask, values = self.column_bitmask, self.values
        for word in range(len(bitmask)):
            if bitmask[word]:
                start = word * BITMASK_WORD_BITS
                for column in range(start, min(start + BITMASK_WORD_BITS, len(values))):
                    values.flat[np.uint64(column)] = np.nan
                bitmask[word] = 0
        if len(self.token_offsets):
            self.token_offsets[1] = 0

    @kernel(inline=True)
    def set_value(self, column: int, value: float) -> None:
        """Fill `column`, in a single-row batch that has a `column_bitmask`."""
        word, bit = divmod(np.uint32(column), np.uint32(BITMASK_WORD_BITS))
        self.column_bitmask[word] |= 1 << np.int64(bit)
        self.values[np.uint32(column), 0] = value

    @kernel(inline=True)
    def get_value(self, column: Any, row: int) -> float:
        """Return a model column's value or NaN. Unsigned indexes skip numba's wraparound check."""
        source = self.source_indexes[np.uint64(column)]
        return self.values[np.uint64(source), np.uint64(row)] if source >= 0 else np.nan

    @kernel(inline=True)
    def get_token_range(self, row: int) -> tuple[int, int]:
        """Return the offset of a row's tokens, and their count up to MAX_ROW_TOKENS."""
        if row + 1 >= len(self.token_offsets):
            return 0, 0
        start = self.token_offsets[row]
        return start, min(self.token_offsets[row + 1] - start, MAX_ROW_TOKENS)

    @kernel(inline=True)
    def is_learnable(self, row: int, requires_target: bool) -> bool:
        """Return whether a row has a positive weight and, if required, a target."""
        return bool(self.weights[row] > 0 and not (requires_target and np.isnan(self.targets[row])))

    @kernel(inline=True)
    def get_target(self, row: int) -> float:
        """Return the target of a row that has one, as the model encodes it."""
        target: float = self.targets[row]
        return float(self.classes[int(target)]) if len(self.classes) else target

    @kernel(inline=True)
    def has_unseen_class(self, row: int) -> bool:
        """Return whether the target of a row that has one is a class that the model lacks."""
        return len(self.classes) > 0 and self.get_target(row) < 0

    @kernel(inline=True)
    def has_unseen_column(self, row: int) -> bool:
        """Return whether a row has a value in a column that the model lacks."""
        is_unseen = False
        for i in range(len(self.unmapped_columns)):
            is_unseen |= np.isfinite(self.values[self.unmapped_columns[i], row])
        return is_unseen


def allocate_token_buffers(n_rows: int) -> dict[str, Array]:
    """Return the fields of an `InputBatch` with capacity for the tokens of `n_rows` rows."""
    tokens = np.empty(n_rows * MAX_ROW_TOKENS, np.uint32)
    return {"tokens": tokens, "token_offsets": np.zeros(n_rows + 1, np.int64)} if n_rows else {}
