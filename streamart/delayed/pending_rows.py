"""The rows that have been predicted and not yet learned, in order of arrival."""

from typing import override

import numpy as np

from streamart.core.prediction_cache import PredictionCache
from streamart.delayed.delay_estimator import UNKNOWN_DELAY
from streamart.delayed.pending_values import PendingValueStore
from streamart.jit import Array, State, apply_atomically, array, child, kernel, scalar

NO_SLOT = -1

# The statuses of a slot
DELETED = 0
PENDING = 1  # it has no label yet
SKIPPED = 2  # pending, but long overdue, so a newer row with equal values receives their labels
QUEUED = 3  # labeled, and not yet learned

SKIP_DELAY_FACTOR = 2  # times the maximum delay
SLOT_BYTES = 80  # approximate, without the row's values and cached outputs
_BUCKET_SHIFT = 24  # The low bits of a fingerprint are the least mixed.


class PendingRowBuffer(State):
    """Rows are appended to slots, and `compact_slots` preserves their order."""

    shared_dims = ("output_width",)

    value_store: PendingValueStore = child(PendingValueStore)
    prediction_cache: PredictionCache = child(PredictionCache)

    next_row_number: int = scalar(0)  # the number of rows predicted
    n_slots: int = scalar(0, upper_bound="slots")  # in use, including deleted ones
    row_numbers: Array = array(np.int64, "slots")
    statuses: Array = array(np.int32, "slots")
    fingerprints: Array = array(np.int64, "slots")
    event_times: Array = array(np.float64, "slots")
    targets: Array = array(np.float64, "slots")
    weights: Array = array(np.float64, "slots")

    n_pending: int = scalar(0, saved=False)  # including the skipped rows
    n_queued: int = scalar(0, saved=False)
    n_entries: int = scalar(0, saved=False)  # in `value_store`, without those of deleted rows

    is_indexed: bool = scalar(False, saved=False)  # whether the fields below are valid
    oldest_pending_slot: int = scalar(0, saved=False)  # a lower bound
    queued_heap: Array = array(np.int32, "slots", saved=False)  # a min-heap of the queued slots
    # A hash table by fingerprint. Each bucket is a linked list of slots, oldest first.
    bucket_heads: Array = array(np.int32, "slots", saved=False)
    bucket_tails: Array = array(np.int32, "slots", saved=False)
    next_in_bucket: Array = array(np.int32, "slots", saved=False)
    is_match_unique: bool = scalar(False, saved=False)  # in the last `find_by_fingerprint`

    @kernel
    def refresh_indexes(self) -> None:
        """Reset the buffer if all slots are deleted, and rebuild invalid indexes. Call it first."""
        if self.n_pending + self.n_queued == 0 and self.is_indexed:
            for slot in range(self.n_slots):
                self.bucket_heads[self.compute_bucket(self.fingerprints[slot])] = NO_SLOT
            self.n_slots = self.oldest_pending_slot = self.value_store.n_entries = 0
        if self.is_indexed:
            return
        for bucket in range(len(self.bucket_heads)):
            self.bucket_heads[bucket] = NO_SLOT
        n_queued = offset = 0
        for slot in range(self.n_slots):
            self.value_store.slot_offsets[slot] = offset
            offset += self.value_store.slot_lengths[slot]
            self.append_to_bucket(slot)
            if self.statuses[slot] == QUEUED:
                self.queued_heap[n_queued] = slot
                n_queued += 1
        self.oldest_pending_slot, self.is_indexed = 0, True

    @kernel
    def compute_bucket(self, fingerprint: int) -> int:
        """Return the index of the hash bucket of `fingerprint`."""
        return (fingerprint >> _BUCKET_SHIFT) % len(self.bucket_heads)

    @kernel
    def append_to_bucket(self, slot: int) -> None:
        """Link `slot` to the tail of its hash bucket."""
        bucket = self.compute_bucket(self.fingerprints[slot])
        if self.bucket_heads[bucket] == NO_SLOT:
            self.bucket_heads[bucket] = slot
        else:
            self.next_in_bucket[self.bucket_tails[bucket]] = slot
        self.bucket_tails[bucket], self.next_in_bucket[slot] = slot, NO_SLOT

    @kernel
    def get_age(self, slot: int) -> int:
        """Return the number of rows that were predicted after the row in `slot`."""
        return int(self.next_row_number - 1 - self.row_numbers[slot])

    @kernel
    def append_row(self, fingerprint: int, event_time: float, weight: float) -> None:
        """Make slot `n_slots`, whose values are already in `value_store`, a pending row."""
        slot = self.n_slots
        self.row_numbers[slot], self.statuses[slot] = self.next_row_number, PENDING
        self.fingerprints[slot], self.event_times[slot] = fingerprint, event_time
        self.weights[slot] = weight
        self.append_to_bucket(slot)
        self.n_entries += self.value_store.slot_lengths[slot]
        self.n_pending += 1
        self.n_slots += 1
        self.next_row_number += 1

    @kernel
    def find_by_fingerprint(
        self, fingerprint: int, target: float, expected_delay: int, max_delay: int
    ) -> int:
        """Return the slot for a label: a pending row, a queued row that it corrects, or NO_SLOT.

        Among several matching pending rows, the first is chosen if it is the oldest pending row,
        and otherwise the one whose age is closest to `expected_delay`. The search unlinks deleted
        and skipped slots, and sets `is_match_unique`.
        """
        bucket, statuses = self.compute_bucket(fingerprint), self.statuses
        matched = corrected = previous = NO_SLOT
        slot, self.is_match_unique = self.bucket_heads[bucket], True
        while slot != NO_SLOT:
            if statuses[slot] in (DELETED, SKIPPED):
                if previous == NO_SLOT:
                    self.bucket_heads[bucket] = self.next_in_bucket[slot]
                else:
                    self.next_in_bucket[previous] = self.next_in_bucket[slot]
                if self.bucket_tails[bucket] == slot:
                    self.bucket_tails[bucket] = previous
                slot = self.next_in_bucket[slot]
                continue
            if self.fingerprints[slot] == fingerprint:
                if statuses[slot] == QUEUED:
                    corrected = slot if self.targets[slot] != target else corrected
                elif matched == NO_SLOT:
                    matched = slot
                else:
                    self.is_match_unique, age = False, self.get_age(matched)
                    is_in_order = age <= max_delay and matched == self.find_oldest_pending()
                    is_closer = abs(self.get_age(slot) - expected_delay) < abs(age - expected_delay)
                    if expected_delay == UNKNOWN_DELAY or is_in_order or not is_closer:
                        break
                    if age > SKIP_DELAY_FACTOR * max_delay:
                        statuses[matched] = SKIPPED
                    matched = slot
            previous, slot = slot, self.next_in_bucket[slot]
        return corrected if matched == NO_SLOT else matched

    @kernel
    def find_oldest_pending(self) -> int:
        """Return the slot of the oldest pending row, or `n_slots` if there is none."""
        slot = self.oldest_pending_slot
        while slot < self.n_slots and self.statuses[slot] in (DELETED, QUEUED):
            slot += 1
        self.oldest_pending_slot = slot
        return slot

    @kernel
    def find_by_row_number(self, row_number: int) -> int:
        """Return the slot of a row by binary search, or NO_SLOT."""
        low, high, numbers = 0, self.n_slots, self.row_numbers
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if numbers[middle] < row_number else (low, middle)
        is_found = low < self.n_slots and numbers[low] == row_number
        return low if is_found and self.statuses[low] != DELETED else NO_SLOT

    @kernel
    def enqueue_label(self, slot: int, target: float, weight: float) -> None:
        """Set or correct the target of `slot`, and push the slot onto `queued_heap` once."""
        self.targets[slot], self.weights[slot] = target, weight
        if self.statuses[slot] == QUEUED:
            return
        heap, index = self.queued_heap, self.n_queued
        while index > 0 and heap[(index - 1) // 2] > slot:
            heap[index], index = heap[(index - 1) // 2], (index - 1) // 2
        heap[index], self.statuses[slot] = slot, QUEUED
        self.n_queued += 1
        self.n_pending -= 1

    @kernel
    def remove_row(self, slot: int) -> None:
        """Delete a pending row, or the queued row at the top of `queued_heap`."""
        self.n_entries -= self.value_store.slot_lengths[slot]
        was_queued, self.statuses[slot] = self.statuses[slot] == QUEUED, DELETED
        if not was_queued:
            self.n_pending -= 1
            return
        self.n_queued -= 1
        heap, size, index = self.queued_heap, self.n_queued, 0
        while 2 * index + 1 < size:
            smaller = 2 * index + 1
            smaller += smaller + 1 < size and heap[smaller + 1] < heap[smaller]
            if heap[smaller] >= heap[size]:
                break
            heap[index], index = heap[smaller], smaller
        heap[index] = heap[size]

    def get_row_numbers(self) -> Array:
        """Return the numbers of the pending and queued rows."""
        return self.row_numbers[: self.n_slots].compress(self.statuses[: self.n_slots] != DELETED)

    def get_queued_targets(self) -> Array:
        """Return the targets of the queued rows."""
        return self.targets[: self.n_slots].compress(self.statuses[: self.n_slots] == QUEUED)

    def compact_slots(self, n_free_slots: int, n_free_entries: int) -> None:
        """Drop the deleted slots, and reallocate with this much free capacity."""
        is_retained = self.statuses[: self.n_slots] != DELETED
        slots = np.flatnonzero(is_retained)
        entries = np.flatnonzero(is_retained.repeat(self.value_store.slot_lengths[: self.n_slots]))
        writes = self.build_compaction_writes("slots", slots, len(slots) + n_free_slots)
        writes += self.build_compaction_writes("entries", entries, len(entries) + n_free_entries)
        writes += self.build_writes(n_slots=len(slots), is_indexed=False)
        apply_atomically(writes + self.value_store.build_writes(n_entries=len(entries)))

    @override
    def validate_restored_state(self) -> None:
        n_slots, store = self.n_slots, self.value_store
        if not (n_slots or store.n_entries) and self.next_row_number >= 0:
            return  # Most keys of a run have no rows, and the checks would slow each load.
        statuses, lengths = self.statuses[:n_slots], store.slot_lengths[:n_slots]
        if (lengths < 0).any() or lengths.sum() != store.n_entries:
            raise ValueError("the lengths of the pending rows do not match their values")
        if not np.isin(statuses, (PENDING, SKIPPED, QUEUED)).all():
            raise ValueError("a stored row is neither pending nor queued")
        numbers = self.row_numbers[:n_slots]
        if (np.diff(numbers, prepend=-1, append=self.next_row_number) <= 0).any():
            raise ValueError("the pending rows are out of order")
        self.n_queued, self.n_entries = int((statuses == QUEUED).sum()), store.n_entries
        self.n_pending = n_slots - self.n_queued


def find_slot(pending_rows: PendingRowBuffer, row_number: int) -> int:
    """The entry point for `PendingRowBuffer.find_by_row_number`."""
    return pending_rows.find_by_row_number(row_number)
