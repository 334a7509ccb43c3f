"""The rows whose labels have not arrived yet."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from streamart.drift.evaluation.batching import select_rows
from streamart.files.chunks import CHUNK_ROWS, Chunk
from streamart.jit import Array


@dataclasses.dataclass
class ScheduledLabels:
    """Labeled rows, with each one's number in the stream and the arrival time of its label."""

    chunk: Chunk
    row_numbers: Array
    arrival_times: Array  # NaN for never

    def __len__(self) -> int:
        return len(self.arrival_times)

    def __getitem__(self, rows: slice) -> ScheduledLabels:
        return ScheduledLabels(self.chunk[rows], self.row_numbers[rows], self.arrival_times[rows])

    def select_rows(self, indexes: Array) -> ScheduledLabels:
        if np.array_equal(indexes, np.arange(len(self))):
            return self
        chunk = select_rows(self.chunk, indexes)
        return ScheduledLabels(chunk, self.row_numbers[indexes], self.arrival_times[indexes])


def _merge_by_arrival(groups: Sequence[ScheduledLabels]) -> ScheduledLabels:
    """Concatenate `groups`, and sort the rows stably by arrival time."""
    merged = ScheduledLabels(
        Chunk.concatenate([group.chunk for group in groups]),
        np.concatenate([group.row_numbers for group in groups]),
        np.concatenate([group.arrival_times for group in groups]),
    )
    return merged.select_rows(np.argsort(merged.arrival_times, kind="stable"))


@dataclasses.dataclass
class _SortedRun:
    """Rows in order of arrival. Those before `start_index` have arrived."""

    rows: ScheduledLabels
    start_index: int = 0

    def __len__(self) -> int:
        return len(self.rows) - self.start_index

    def get_remaining_rows(self) -> ScheduledLabels:
        return self.rows[self.start_index :]


class LabelQueue:
    """A priority queue by arrival time, which operates on whole chunks.

    It merges sorted runs of similar size, so that a batch visits few runs however long the queue.
    """

    def __init__(self) -> None:
        self._runs: list[_SortedRun] = []

    def push_and_pop_arrived(
        self, new_rows: ScheduledLabels, row_times: Array
    ) -> tuple[ScheduledLabels, Array]:
        """Queue `new_rows`, and remove all rows whose labels arrive by `row_times[-1]`.

        `row_times` has a nondecreasing time for each new row, and optionally for the next row.
        Return the removed rows, and for each the index in `row_times` that its label precedes.
        """
        arriving = new_rows.select_rows(np.flatnonzero(~np.isnan(new_rows.arrival_times)))
        self._runs.append(_SortedRun(_merge_by_arrival([arriving])))
        groups = []
        for run in self._runs:
            stop = int(np.searchsorted(run.rows.arrival_times, row_times[-1], side="right"))
            if stop > run.start_index:
                groups.append(run.rows[run.start_index : stop])
                run.start_index = stop
        self._merge_runs()
        arrived = _merge_by_arrival(groups or [new_rows[:0]])
        min_indexes = arrived.row_numbers - new_rows.row_numbers[0] + 1  # A label follows its row.
        indexes = np.maximum(np.searchsorted(row_times, arrived.arrival_times), min_indexes)
        order = np.argsort(indexes, kind="stable")
        return arrived.select_rows(order), indexes[order]

    def drain_labels(self) -> Iterator[ScheduledLabels]:
        """Remove all rows, and yield them in order of arrival, CHUNK_ROWS at a time."""
        runs, self._runs = self._runs, []
        if runs:
            rows = _merge_by_arrival([run.get_remaining_rows() for run in runs])
            yield from (rows[i : i + CHUNK_ROWS] for i in range(0, len(rows), CHUNK_ROWS))

    def _merge_runs(self) -> None:
        runs = [run for run in self._runs if len(run)]
        for run in runs:
            if run.start_index >= len(run):  # Release the half that has arrived.
                run.rows, run.start_index = run.get_remaining_rows(), 0
        while len(runs) > 1 and len(runs[-2]) <= 2 * len(runs[-1]):
            merged = _merge_by_arrival([run.get_remaining_rows() for run in runs[-2:]])
            runs[-2:] = [_SortedRun(merged)]
        self._runs = runs
