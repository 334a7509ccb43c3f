"""Decides when each label reaches the models: immediately, after a delay or never."""

import dataclasses
import datetime
from typing import NamedTuple, cast

import numpy as np

from streamart.drift.evaluation.config import EvaluationConfig, RowsOrDuration
from streamart.drift.evaluation.label_queue import LabelQueue, ScheduledLabels
from streamart.encoding.limits import check_class_count
from streamart.files.chunks import Chunk
from streamart.jit import Array
from streamart.tasks.labels import NO_LABEL, ValueIndexer, is_missing_label

MAX_UNIX_SECONDS = 1e11  # the year 5138 in seconds, but 1973 in milliseconds


class LabelArrivals(NamedTuple):
    """Class indexes in order of arrival, each with the index of the test row that it precedes."""

    class_indexes: Array
    next_row_indexes: Array


class EvaluationBatch(NamedTuple):
    """Test rows to predict in order, and the training rows whose labels arrive between them."""

    start_row: int  # the number in the stream of the first test row
    test_chunk: Chunk
    y_true: Array  # by test row, the class index or NO_LABEL
    is_scored: Array  # by test row, whether the metrics include it
    label_will_arrive: Array  # by test row, whether the models ever receive its label
    train_chunk: Chunk  # the test rows, if there is no label delay
    train_row_numbers: Array  # their numbers in the stream
    next_row_indexes: Array  # by training row, the index of the test row that it precedes
    arrivals: LabelArrivals  # the training labels and any default labels, for the baselines

    def compute_step_order(self) -> Array:
        """Return indexes into the test rows followed by the training rows, in order of arrival."""
        test_positions = 2 * np.arange(len(self.test_chunk)) + 1
        positions = np.concatenate([test_positions, 2 * self.next_row_indexes])
        return np.argsort(positions, kind="stable")


class LabelSchedule:
    """Indexes the classes of a stream, drops a fraction of its labels and delays the others."""

    def __init__(self, config: EvaluationConfig, seed: int) -> None:
        self.config = config
        self.classes = ValueIndexer(is_missing_label)
        self.n_rows = self.warm_up_rows = 0  # The metrics exclude the warm-up rows.
        # By class index, the number of the row that the first label of the class preceded.
        self.first_arrival_rows: dict[int, int] = {}
        self.label_queue, self._default_label_queue = LabelQueue(), LabelQueue()
        self._rng = np.random.default_rng(seed)
        self._current_time = -np.inf
        self._first_arrival_times: dict[LabelQueue, float] = {}

    def build_next_batch(self, chunk: Chunk) -> EvaluationBatch:
        """Return the batch that has the next rows of the stream, `chunk`, as its test rows."""
        config, start_row, n_rows = self.config, self.n_rows, len(chunk)
        row_numbers = np.arange(start_row, start_row + n_rows)
        y_true = self.classes.encode(chunk.labels)
        will_arrive, is_warm_up = y_true != NO_LABEL, np.zeros(n_rows, bool)
        if config.label_fraction < 1:
            will_arrive &= self._rng.random(n_rows) < config.label_fraction
        if config.has_label_delay:
            delay = config.delay if config.label_time is None else None
            row_times, arrival_times = self._compute_times(chunk, delay)
            is_warm_up |= self._compute_warm_up_mask(self.label_queue, row_times, arrival_times)
            will_arrive &= ~np.isnan(arrival_times)
            arrival_times = np.where(will_arrive, arrival_times, np.nan)
            labels = ScheduledLabels(chunk, row_numbers, arrival_times)
            labels, next_rows = self.label_queue.push_and_pop_arrived(labels, row_times)
            train = labels.chunk, labels.row_numbers, next_rows
            arrivals = LabelArrivals(self.classes.encode(labels.chunk.labels), next_rows)
        else:
            train_chunk, next_rows = chunk, np.arange(1, n_rows + 1)
            if config.label_fraction < 1:
                pairs = zip(chunk.labels, will_arrive.tolist(), strict=True)
                train_labels = [y if arrives else None for y, arrives in pairs]
                train_chunk = dataclasses.replace(chunk, labels=train_labels)
            train = train_chunk, row_numbers, next_rows
            arrivals = LabelArrivals(y_true[will_arrive], next_rows[will_arrive])
        if config.otherwise is not None and config.wait is not None:
            queue, default_class = self._default_label_queue, self.classes[config.otherwise]
            row_times, deadlines = self._compute_times(chunk, config.wait)
            is_warm_up |= self._compute_warm_up_mask(queue, row_times, deadlines)
            deadlines = np.where(will_arrive, np.nan, deadlines)
            defaults = ScheduledLabels(Chunk([None] * n_rows), row_numbers, deadlines)
            next_rows = queue.push_and_pop_arrived(defaults, row_times)[1]
            arrivals = _merge_default_labels(arrivals, default_class, next_rows)
            y_true = np.where(y_true == NO_LABEL, default_class, y_true)
        check_class_count(len(self.classes))
        if len(self.first_arrival_rows) < len(self.classes):
            classes, indexes = np.unique(arrivals.class_indexes, return_index=True)
            first_rows = (start_row + arrivals.next_row_indexes[indexes]).tolist()
            for class_index, row_number in zip(classes.tolist(), first_rows, strict=True):
                self.first_arrival_rows.setdefault(class_index, row_number)
        if config.warm_up is not None:
            is_warm_up = row_numbers < config.warm_up
        self.warm_up_rows += int(is_warm_up.sum())
        self.n_rows += n_rows
        if chunk.times is not None:
            self._current_time = max(self._current_time, _to_numeric_times(chunk.times).max())
        is_scored = (y_true != NO_LABEL) & ~is_warm_up
        return EvaluationBatch(start_row, chunk, y_true, is_scored, will_arrive, *train, arrivals)

    def _compute_times(self, chunk: Chunk, delay: RowsOrDuration | None) -> tuple[Array, Array]:
        """Return the current time at each row, and its time plus `delay` or else its label time.

        For a `delay` in rows, a time is a row number, and the first array includes the next row.
        """
        if not isinstance(delay, datetime.timedelta | None):
            row_times = np.arange(self.n_rows, self.n_rows + len(chunk) + 1.0)
            return row_times, row_times[:-1] + delay
        raw_times, label_times = cast(Array, chunk.times), cast(Array, chunk.label_times)
        times = _to_numeric_times(raw_times)
        if delay is not None:
            arrival_times = times + _convert_duration(raw_times, delay)
        elif label_times.dtype.kind == raw_times.dtype.kind or np.isnan(label_times).all():
            arrival_times = _to_numeric_times(label_times)
        else:
            raise ValueError("the times and the label times must both be dates, or both numbers")
        row_times = np.maximum.accumulate(np.maximum(times, self._current_time))
        for index in np.flatnonzero((times < row_times) & (arrival_times < row_times))[:1]:
            raise ValueError(
                f"row {self.n_rows + index:,}, counting from 0, goes back in time to "
                f"{raw_times[index]}, so far that its label would be known before it is predicted; "
                f"sort the rows by {self.config.time!r}"
            )
        return row_times, arrival_times

    def _compute_warm_up_mask(self, queue: LabelQueue, row_times: Array, arrivals: Array) -> Array:
        """Return whether each row precedes the `arrivals` times of all earlier rows of `queue`."""
        previous_minimum = self._first_arrival_times.get(queue, np.inf)
        minima = np.fmin.accumulate(np.concatenate([[previous_minimum], arrivals]))
        self._first_arrival_times[queue] = minima[-1]
        is_warm_up: Array = row_times[: len(arrivals)] < minima[:-1]
        return is_warm_up


def _merge_default_labels(
    arrivals: LabelArrivals, default_class: int, next_row_indexes: Array
) -> LabelArrivals:
    classes = np.append(arrivals.class_indexes, np.full(len(next_row_indexes), default_class))
    next_row_indexes = np.append(arrivals.next_row_indexes, next_row_indexes)
    order = np.argsort(next_row_indexes, kind="stable")
    return LabelArrivals(classes[order], next_row_indexes[order])


def _to_numeric_times(times: Array) -> Array:
    """Convert dates to microseconds, which a float represents exactly until the year 2255."""
    if times.dtype.kind != "M":
        return times
    return np.where(np.isnat(times), np.nan, times.astype("M8[us]").astype(np.int64))


def _convert_duration(times: Array, duration: datetime.timedelta) -> float:
    """Return `duration` in the unit of `_to_numeric_times(times)`."""
    if times.dtype.kind == "M":
        return duration / datetime.timedelta(microseconds=1)
    if times.max() > MAX_UNIX_SECONDS:
        raise ValueError(
            f"times that are numbers are taken as seconds, but {times.max():.0f} is too large; "
            "write them as seconds or as dates"
        )
    return duration.total_seconds()
