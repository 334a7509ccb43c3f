"""The index from the caller's row ids to pending rows."""

import contextlib
import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from streamart.delayed.pending_rows import NO_SLOT, PendingRowBuffer, find_slot
from streamart.jit import Array, compile_and_bind, run_to_completion

_ID_BYTES = 130  # a short string, an int and their dict entry
_PURGE_THRESHOLD = 1024  # stale ids


class RowIdIndex:
    """`row_numbers` maps each id to its row's number. Ids of deleted rows are purged lazily."""

    def __init__(self, pending_rows: PendingRowBuffer, row_numbers: dict[Hashable, int]) -> None:
        self._pending_rows, self.row_numbers = pending_rows, row_numbers
        self._find_slot: Any = None

    @property
    def nbytes(self) -> int:
        """An estimate of the memory used."""
        return _ID_BYTES * len(self.row_numbers)

    def get_slot(self, id: Hashable) -> int:
        """Return the slot of the row with this id, or NO_SLOT."""
        if (row_number := self.row_numbers.get(id)) is None:
            return NO_SLOT
        if not self._find_slot:
            self._find_slot = compile_and_bind(find_slot, self._pending_rows)
        return self._find_slot(row_number)  # type: ignore[no-any-return]

    def assign_newest_id(self, id: Hashable) -> None:
        """Assign `id` to the last predicted row."""
        self.row_numbers[id] = self._pending_rows.next_row_number - 1
        self._purge_if_needed()

    @contextlib.contextmanager
    def assign_ids(self, ids: Sequence[Hashable], is_row: Array) -> Iterator[Array]:
        """Yield each id's row number or -1, and then index the rows that the context predicted.

        The ids at which `is_row` is true belong to new rows, in order.
        """
        if len(ids) != len(is_row):
            raise ValueError(f"there are {len(ids):,} ids for {len(is_row):,} lines")
        rows, known = self._pending_rows, self.row_numbers
        first_number = rows.next_row_number
        new = dict(zip(itertools.compress(ids, is_row.tolist()), itertools.count(first_number)))
        reused_ids = filter(known.__contains__, new)
        if len(new) < is_row.sum() or any(self.get_slot(id) != NO_SLOT for id in reused_ids):
            raise ValueError("each row needs an id that no other row has, in the batch or pending")
        numbers = map(new.get, ids, map(known.get, ids, itertools.repeat(-1)), strict=True)

        def index_predicted_rows() -> None:  # After an interrupt, that is only some of them.
            known.update(itertools.islice(new.items(), rows.next_row_number - first_number))

        try:
            yield np.fromiter(numbers, np.int64, len(ids))
        finally:
            run_to_completion(index_predicted_rows)
        self._purge_if_needed()

    def purge_stale_ids(self) -> None:
        """Remove the ids of the rows that were learned or have expired."""
        if not self.row_numbers:
            return
        numbers = np.fromiter(self.row_numbers.values(), np.int64, len(self.row_numbers))
        is_stored = np.isin(numbers, self._pending_rows.get_row_numbers())
        self.row_numbers = dict(itertools.compress(self.row_numbers.items(), is_stored.tolist()))

    def _purge_if_needed(self) -> None:
        if len(self.row_numbers) > 2 * self._pending_rows.n_slots + _PURGE_THRESHOLD:
            self.purge_stale_ids()
