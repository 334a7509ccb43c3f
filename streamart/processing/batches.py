"""The inputs of `StreamProcessor.process_batch`. Their `iter_events` defines what they mean.

A batch has its features in two forms. `columns` is for the compiled loop, and is None if the batch
must be processed event by event. `rows` is consumed only in that case, so it can be a generator.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamart.base import GRADE, LEARN
from streamart.encoding.columns import ColumnValues
from streamart.jit import Array
from streamart.tasks.labels import is_missing_label

type Features = dict[Any, Any]

type Event = tuple[Features, Any, Hashable, float | None, bool | None, int]
"""The arguments of `StreamProcessor.process_event`."""


class EventBatch(NamedTuple):
    """Events in order of arrival, each with an element of `rows`, `targets` and `ids`.

    With `columns` and `ids`, `is_row` must be False exactly for the delayed labels, whose values in
    `columns` must be missing.
    """

    rows: Iterable[Features]
    targets: ColumnValues
    columns: Mapping[Any, ColumnValues] | None = None
    ids: Sequence[Any] | None = None
    is_row: Array | bool = True
    first_seq: int = 0

    def iter_events(self) -> Iterator[tuple[int, Event]]:
        """Yield each event with its index."""
        ids = self.ids or [None] * len(self.targets)
        for index, (x, y, id) in enumerate(zip(self.rows, self.targets, ids, strict=True)):
            target = None if is_missing_label(y) else y
            yield index, (x, target, id, None, None, self.first_seq + index)


class ScheduledBatch(NamedTuple):
    """Rows that are predicted and learned at given steps, as in prequential evaluation.

    Step i applies `operations[i]`, or `operations` if it is one number, to row `row_indexes[i]`, by
    default row i. `GRADE` is a row event without its target, and `LEARN` is the row's label event.
    """

    rows: Iterable[Features]
    targets: Sequence[Any]
    operations: Array | int
    row_indexes: Array | None = None
    weights: Sequence[float] | None = None
    columns: Mapping[Any, ColumnValues] | None = None
    ids: Sequence[Hashable] | None = None

    def iter_events(self) -> Iterator[tuple[int, Event]]:
        """Yield each event with the index of its row."""
        rows, targets = list(self.rows), self.targets
        ids, weights = self.ids or [None] * len(rows), self.weights or [1.0] * len(rows)
        indexes = range(len(rows)) if self.row_indexes is None else self.row_indexes.tolist()
        operations = np.broadcast_to(self.operations, len(indexes)).tolist()
        for i, operation in zip(indexes, operations, strict=True):
            if operation & GRADE:
                yield i, (rows[i], None, ids[i], None, True, 0)
            if operation & LEARN and not is_missing_label(targets[i]):
                yield i, (rows[i], targets[i], ids[i], weights[i], False, 0)
