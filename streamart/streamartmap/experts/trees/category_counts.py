"""Counts for target encoding: the rows of each category, and those with one given class."""

from typing import override

import numpy as np

from streamart.jit import Array, State, array, kernel, scalar

ENTRIES_PER_BUCKET = 4
KEY, ROW_COUNT, POSITIVE_COUNT = range(3)
MAX_ROW_COUNT = 4000  # at which an entry's counts are halved, to track drift
MAX_BUCKETS = 2**16  # 3 MB


class CategoryCountTable(State):
    """A set-associative table of 31-bit keys. A new key evicts the rarest key of its bucket."""

    entries: Array = array(np.int32, "buckets", ENTRIES_PER_BUCKET, 3, tiled=True)
    n_keys: int = scalar(0)  # including evicted keys
    n_repeated_keys: int = scalar(0)  # those that occurred a second time

    def ensure_capacity(self, n_keys: int) -> None:
        """Grow until `n_keys` fill at most half. A tiled copy in another bucket counts as free."""
        n_buckets = min(1 << (2 * n_keys // ENTRIES_PER_BUCKET).bit_length(), MAX_BUCKETS)
        if n_buckets > self.sizes["buckets"]:
            self.resize(buckets=n_buckets)

    @kernel(inline=True)
    def get_counts(self, key: int) -> tuple[int, int]:
        """Return the number of rows with `key`, and the number of positive rows among them."""
        entries, bucket = self.entries, np.uint32(key & (len(self.entries) - 1))
        n_rows = n_positive = 0
        for i in range(ENTRIES_PER_BUCKET):
            is_match = entries[bucket, i, KEY] == key
            n_rows += is_match * entries[bucket, i, ROW_COUNT]
            n_positive += is_match * entries[bucket, i, POSITIVE_COUNT]
        return n_rows, n_positive

    @kernel(inline=True)
    def increment_counts(self, key: int, is_positive: bool) -> None:
        """Count a row for `key`, which is inserted if necessary."""
        entries, mask = self.entries, len(self.entries) - 1
        bucket, selected, min_count = np.uint32(key & mask), 0, MAX_ROW_COUNT + 1
        for i in range(ENTRIES_PER_BUCKET):
            entry_key = entries[bucket, i, KEY]
            is_valid = entry_key & mask == bucket
            count = -1 if entry_key == key else entries[bucket, i, ROW_COUNT] * is_valid
            selected, min_count = (i, count) if count < min_count else (selected, min_count)
        entry = entries[bucket, np.uint32(selected)]
        if min_count >= 0:
            entry[KEY], entry[ROW_COUNT], entry[POSITIVE_COUNT] = key, 0, 0
            self.n_keys += 1
        elif entry[ROW_COUNT] >= MAX_ROW_COUNT:
            entry[ROW_COUNT] //= 2
            entry[POSITIVE_COUNT] = (entry[POSITIVE_COUNT] + self.n_keys % 2) // 2
        entry[ROW_COUNT] += 1
        entry[POSITIVE_COUNT] += is_positive
        self.n_repeated_keys += entry[ROW_COUNT] == 2

    @override
    def validate_restored_state(self) -> None:
        if self.sizes["buckets"].bit_count() > 1 or (self.entries < 0).any():
            raise ValueError("the category count table has an invalid size or a negative entry")
