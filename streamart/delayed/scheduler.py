"""Converts arriving rows and labels into a queue of model steps that learns rows in their order.

It does not depend on any prediction, so one compiled scheduler serves every model.
"""

from typing import Any

import numpy as np

from streamart.core.input_batch import GRADE, LEARN, PREDICT, InputBatch
from streamart.core.prediction_cache import NO_CACHE_SLOT
from streamart.delayed.delay_estimator import DelayEstimator
from streamart.delayed.pending_rows import NO_SLOT, PENDING, QUEUED, SLOT_BYTES, PendingRowBuffer
from streamart.delayed.pending_values import BEFORE_ROW_OFFSET, ENTRY_BYTES, compute_fingerprint
from streamart.jit import Array, State, array, child, compile_and_bind, kernel, scalar

UNFINISHED = -1
NO_ROW = -1  # a row number

# The option bits of `schedule_steps`
HAS_ID = 1  # a predicted row is new, even if it repeats the previous row
BY_ROW_NUMBER = 2  # a label belongs to `StepQueue.requested_row_numbers`, whatever its values
PREDICT_ONCE = 4  # a labeled row is not predicted again if it is pending
FLUSH = 8  # learn all queued rows
HAS_FINGERPRINT = 16  # use `StepQueue.fingerprint`, because Python stores the values
HAS_WEIGHT = 32  # use the weight even of an unlabeled row, or of a label BY_ROW_NUMBER

_PREDICTION_MASK = PREDICT | GRADE


class StepQueue(State):
    """The next steps for the model, each with its own row in `input_batch`.

    An *event* is a step of the scheduler's input: a row, a label or both.
    """

    input_batch: InputBatch = child(InputBatch)
    n_steps: int = scalar(0)
    row_numbers: Array = array(np.int64, "steps")  # NO_ROW if the row was never predicted
    slots: Array = array(np.int64, "steps")
    source_events: Array = array(np.int64, "steps")  # the event that caused each step
    is_prediction: Array = array(np.int32, "steps")
    is_defaulted: Array = array(np.int32, "steps")  # whether it learns the default label

    # By row of the scheduler's input
    event_times: Array = array(np.float64, "times")  # NaN for none
    requested_row_numbers: Array = array(np.int64, "input_events")
    matched_slots: Array = array(np.int64, "input_events")  # an output; NO_SLOT for no match
    is_correction: Array = array(np.int32, "input_events")  # an output: the row had a label

    fingerprint: int = scalar(0)
    last_slot: int = scalar(NO_SLOT)  # of the row that was last predicted or labeled
    next_event: int = scalar(0)  # where scheduling resumes after UNFINISHED
    needs_slow_path: bool = scalar(False)  # that event needs capacity, a new label or a new column
    is_releasing: bool = scalar(False)  # the rows that the last label unblocked did not all fit


class LabelScheduler(State):
    """Decides when each labeled row is learned, and when each unlabeled row times out."""

    shared_dims = ("strata",)

    pending_rows: PendingRowBuffer = child(PendingRowBuffer)
    delay_estimator: DelayEstimator = child(DelayEstimator)

    label_timeout: float = scalar(np.inf, saved=False)
    uses_event_time: bool = scalar(False, saved=False)  # Otherwise `label_timeout` counts rows.
    default_target: float = scalar(np.nan, saved=False)  # learned after the timeout, unless NaN
    max_rows: int = scalar(0, saved=False)
    max_bytes: int = scalar(0, saved=False)
    cache_slot_bytes: int = scalar(0, saved=False)

    last_event_time: float = scalar(-np.inf)
    last_predicted_row: int = scalar(NO_ROW)  # reset when any row is learned
    n_expired: int = scalar(0)
    n_defaulted: int = scalar(0)

    # `predict_many` followed by `predict_proba_many`, or the reverse, must store each row once.
    last_operation: int = scalar(0)  # with which the latest rows were stored
    next_repeated_row: int = scalar(0)  # the first of those that the other method has yet to repeat

    def bind_entry_point(self, queue: StepQueue, events: InputBatch) -> Any:
        """Return `schedule_steps`, compiled and bound to its first three arguments."""
        return compile_and_bind(schedule_steps, self, queue, events)

    @kernel
    def find_repeated_row(self, fingerprint: int, operation: int) -> int:
        """Return the slot of an equal row just predicted by the other operation, or NO_SLOT."""
        rows, row_number = self.pending_rows, self.next_repeated_row
        slot = rows.n_slots - (rows.next_row_number - row_number)
        if operation == self.last_operation or not 0 <= slot < rows.n_slots:
            return NO_SLOT
        is_equal = rows.row_numbers[slot] == row_number and rows.fingerprints[slot] == fingerprint
        return slot if is_equal and rows.statuses[slot] == PENDING else NO_SLOT

    @kernel
    def is_timed_out(self, slot: int) -> bool:
        """Return whether the label timeout of a pending row has elapsed."""
        rows, now = self.pending_rows, self.last_event_time
        if not self.uses_event_time:
            return rows.get_age(slot) + 1 >= self.label_timeout
        if rows.event_times[slot] > now + self.label_timeout:
            rows.event_times[slot] = now  # An outlier in the future would block all later rows.
        return bool(now - rows.event_times[slot] >= self.label_timeout)

    @kernel
    def is_over_capacity(self) -> bool:
        """Return whether the stored rows have reached `max_rows` or exceed `max_bytes`."""
        rows = self.pending_rows
        n_bytes = (rows.n_pending + rows.n_queued) * (SLOT_BYTES + self.cache_slot_bytes)
        n_bytes += rows.n_entries * ENTRY_BYTES
        return max(rows.n_pending, rows.n_queued) >= self.max_rows or n_bytes > self.max_bytes

    @kernel
    def is_ready_to_learn(self, has_new_row: bool) -> bool:
        """Return whether the oldest queued row may be learned. Only a new row advances time."""
        rows, delays = self.pending_rows, self.delay_estimator
        slot = rows.queued_heap[0]
        if self.label_timeout < np.inf:
            return has_new_row and slot < rows.find_oldest_pending()
        if slot < rows.find_oldest_pending():
            return True
        can_advance = has_new_row or delays.max_delay == 0
        return can_advance and delays.allows_reordering(rows.get_age(slot))

    @kernel
    def release_ready_rows(self, queue: StepQueue, has_new_row: bool, is_flush: bool) -> bool:
        """Schedule the ready and the timed-out rows. Return False if `queue` fills up first."""
        rows, has_default = self.pending_rows, not np.isnan(self.default_target)
        while queue.n_steps < len(queue.row_numbers):
            if rows.n_queued and (is_flush or self.is_ready_to_learn(has_new_row)):
                self.schedule_learning_step(queue, rows.queued_heap[0], False)
                continue
            oldest = rows.find_oldest_pending()
            if not has_new_row or oldest >= rows.n_slots:
                return True
            is_timed_out = self.is_timed_out(oldest)
            if not (is_timed_out or self.is_over_capacity()):
                return True
            if not (has_default and is_timed_out):
                self.n_expired += 1
            if has_default:  # Also over capacity, or only the reported class would be learned.
                self.n_defaulted += 1
                rows.targets[oldest] = self.default_target
                self.schedule_learning_step(queue, oldest, True)
            else:
                rows.remove_row(oldest)
        return False

    @kernel
    def schedule_learning_step(self, queue: StepQueue, slot: int, is_defaulted: bool) -> None:
        """Move a labeled row from its slot to `queue`.

        If the label was not delayed, the step has no cache slot, and so it has the same effect as
        `learn_one` of the unwrapped model.
        """
        rows, batch, step = self.pending_rows, queue.input_batch, queue.n_steps
        if rows.weights[slot] != 0:
            row_number = rows.row_numbers[slot]
            has_delays = self.delay_estimator.max_delay != 0 or self.label_timeout != np.inf
            is_delayed = has_delays and row_number != self.last_predicted_row
            self.append_step(queue, LEARN, slot, float(row_number))
            batch.targets[step], batch.weights[step] = rows.targets[slot], rows.weights[slot]
            batch.cache_slots[step] = slot if is_delayed else NO_CACHE_SLOT
            queue.is_defaulted[step], self.last_predicted_row = is_defaulted, NO_ROW
        rows.remove_row(slot)

    @kernel
    def append_step(self, queue: StepQueue, operation: int, slot: int, as_of_row: float) -> None:
        """Append a step with the values of `slot`, in the columns that existed at `as_of_row`."""
        rows, batch, step = self.pending_rows, queue.input_batch, queue.n_steps
        rows.value_store.load_row(slot, as_of_row, batch, step)
        batch.operations[step], batch.cache_slots[step] = operation, slot
        queue.row_numbers[step], queue.slots[step] = rows.row_numbers[slot], slot
        queue.source_events[step] = queue.next_event
        queue.is_prediction[step], queue.is_defaulted[step] = operation != LEARN, False
        queue.n_steps += 1

    @kernel
    def schedule_prediction(
        self, queue: StepQueue, events: InputBatch, event: int, fingerprint: int, options: int
    ) -> bool:
        """Store an event's row and queue its prediction. Return False if `queue` fills up first."""
        rows, row = self.pending_rows, events.row_indexes[event]
        operation = events.operations[event] & _PREDICTION_MASK
        is_new = options & (HAS_ID | PREDICT_ONCE) != 0
        slot = NO_SLOT if is_new else self.find_repeated_row(fingerprint, operation)
        if slot == NO_SLOT:
            if self.uses_event_time and np.isfinite(queue.event_times[row]):
                self.last_event_time = queue.event_times[row]
            if not self.release_ready_rows(queue, True, False):
                return False
            if operation != self.last_operation or row == 0 or is_new:
                self.last_operation, self.next_repeated_row = operation, rows.next_row_number
            slot, self.last_predicted_row = rows.n_slots, rows.next_row_number
            rows.value_store.store_row(slot, events, row)
            weight = events.weights[row] if options & HAS_WEIGHT else 1.0
            rows.append_row(fingerprint, self.last_event_time, weight)
            self.delay_estimator.record_row()
        else:
            self.next_repeated_row += 1
        # As in the unwrapped model, the prediction ignores the columns that this row adds.
        self.append_step(queue, operation, slot, rows.row_numbers[slot] - BEFORE_ROW_OFFSET)
        queue.last_slot = slot
        return True

    @kernel
    def accept_label(self, slot: int, target: float, weight: float, is_unique: bool) -> None:
        """Queue the stored row in `slot`, and record the delay unless the label is a correction."""
        rows = self.pending_rows
        if rows.statuses[slot] != QUEUED:
            delay = rows.get_age(slot)
            self.delay_estimator.record_label(target, delay, is_unique, rows.next_row_number)
        rows.enqueue_label(slot, target, weight)

    @kernel
    def schedule_unpredicted_row(self, queue: StepQueue, events: InputBatch, row: int) -> None:
        """Queue the learning of a labeled row that matches no stored row."""
        store, batch, step = self.pending_rows.value_store, queue.input_batch, queue.n_steps
        scratch_slot = self.pending_rows.n_slots
        store.store_row(scratch_slot, events, row)
        self.append_step(queue, LEARN, scratch_slot, np.inf)
        store.n_entries -= store.slot_lengths[scratch_slot]
        batch.targets[step], batch.weights[step] = events.get_target(row), events.weights[row]
        batch.cache_slots[step] = NO_CACHE_SLOT
        queue.row_numbers[step] = self.last_predicted_row = NO_ROW

    @kernel
    def process_event(self, queue: StepQueue, events: InputBatch, event: int, options: int) -> bool:
        """Schedule one event. Return False if it needs the slow path or an empty `queue`."""
        rows, delays, row = self.pending_rows, self.delay_estimator, events.row_indexes[event]
        is_predicted = events.operations[event] & _PREDICTION_MASK != 0
        is_labeled = events.operations[event] & LEARN != 0 and not np.isnan(events.targets[row])
        if not (is_labeled or is_predicted):
            return True
        slot, is_unique, has_row_number = NO_SLOT, True, options & BY_ROW_NUMBER != 0
        if has_row_number and not is_predicted:
            slot = rows.find_by_row_number(queue.requested_row_numbers[row])
            if slot == NO_SLOT:
                return True
        if queue.n_steps >= len(queue.row_numbers) - 1:  # An event may need two steps.
            return False
        is_unseen = (is_labeled and events.has_unseen_class(row)) or events.has_unseen_column(row)
        is_full = rows.n_slots == len(rows.row_numbers)
        if is_unseen or is_full or not rows.value_store.has_capacity(events, row):
            # Executing the queued steps may free all slots.
            queue.needs_slow_path = is_unseen or queue.n_steps == 0
            return False

        target = events.get_target(row) if is_labeled else np.nan
        is_given = options & HAS_FINGERPRINT
        fingerprint = queue.fingerprint if is_given else compute_fingerprint(events, row)
        if is_labeled and not has_row_number and (options & PREDICT_ONCE or not is_predicted):
            expected_delay = delays.get_expected_delay(target)
            slot = rows.find_by_fingerprint(fingerprint, target, expected_delay, delays.max_delay)
            is_unique = rows.is_match_unique
            if is_predicted and slot != NO_SLOT and rows.statuses[slot] == QUEUED:
                slot, is_unique = NO_SLOT, True
        if is_predicted and slot == NO_SLOT:
            if not self.schedule_prediction(queue, events, event, fingerprint, options):
                return False
            slot = queue.last_slot
        if row < len(queue.matched_slots) and slot != NO_SLOT:
            queue.matched_slots[row], queue.is_correction[row] = slot, rows.statuses[slot] == QUEUED
        if is_labeled:
            queue.last_slot = slot
            if slot != NO_SLOT:
                has_weight = not has_row_number or options & HAS_WEIGHT != 0
                weight = events.weights[row] if has_weight else rows.weights[slot]
                self.accept_label(slot, target, weight, is_unique)
            elif events.weights[row] != 0:
                self.schedule_unpredicted_row(queue, events, row)
            queue.is_releasing = not self.release_ready_rows(queue, False, False)
        return True


def schedule_steps(
    scheduler: LabelScheduler,
    queue: StepQueue,
    events: InputBatch,
    start: int,
    stop: int,
    options: int,
) -> int:
    """Refill `queue` from the events `start` to `stop`. Return the number of steps, or UNFINISHED.

    After UNFINISHED, the caller executes the queue and resumes from `queue.next_event`.
    """
    scheduler.pending_rows.refresh_indexes()
    queue.n_steps = queue.input_batch.n_completed_steps = 0
    queue.needs_slow_path, queue.next_event = False, start
    if queue.is_releasing or options & FLUSH:
        queue.is_releasing = not scheduler.release_ready_rows(queue, False, options & FLUSH != 0)
    while queue.next_event < stop and not queue.is_releasing:
        if not scheduler.process_event(queue, events, queue.next_event, options):
            return UNFINISHED
        queue.next_event += 1
    return UNFINISHED if queue.is_releasing else queue.n_steps
