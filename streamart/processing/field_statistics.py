"""The rule that tells a new row with an id and a target from a delayed label with extra fields."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, override

_DECAY_THRESHOLD_ROWS = 1000  # Above it, all counts are halved, so that they track schema changes.
_WARMUP_ROWS = 3  # Until then every event is a row, unless a label has been delayed.


@dataclasses.dataclass(slots=True)
class FieldStatistics:
    """The frequency of each field in recent rows.

    Most streams repeat the same fields. So the last `n_latest_rows` rows, which all had
    `latest_fields`, are added to `counts` and `n_rows` only when the fields change.
    """

    counts: dict[str, int] = dataclasses.field(default_factory=dict)
    n_rows: int = 0
    latest_fields: dict[str, None] = dataclasses.field(default_factory=dict)  # an ordered set
    n_latest_rows: int = 0
    has_delayed_labels: bool = False

    @staticmethod
    def from_schema(names: Iterable[str]) -> FieldStatistics:
        """Return frozen statistics, by which a row has more than half of the fields `names`."""
        return _FrozenFieldStatistics({}, 0, dict.fromkeys(names), 1, has_delayed_labels=True)

    def record_rows(self, x: Mapping[str, Any], n_rows: int, has_unlabeled_row: bool) -> None:
        """Count `n_rows` rows that have the fields of `x`."""
        if x.keys() != self.latest_fields.keys():
            self.counts = self._compute_total_counts()
            self.n_rows += self.n_latest_rows
            self.latest_fields, self.n_latest_rows = dict.fromkeys(x), 0
            while self.n_rows > _DECAY_THRESHOLD_ROWS:
                self.counts = {name: count // 2 for name, count in self.counts.items() if count > 1}
                self.n_rows //= 2
        self.n_latest_rows += n_rows
        if has_unlabeled_row:
            self.has_delayed_labels = True

    def are_non_feature_fields(self, names: set[str]) -> bool:
        """Return whether an event with only these fields, an id and a target is never a row."""
        return self.has_delayed_labels and names.isdisjoint([*self.counts, *self.latest_fields])

    def is_row(self, x: Mapping[str, Any]) -> bool:
        """Return whether the fields of `x` overlap those of recent rows enough to be a row."""
        latest_fields, n_rows = self.latest_fields, self.n_rows + self.n_latest_rows
        if x.keys() >= latest_fields.keys() and 2 * self.n_latest_rows >= n_rows:
            return True
        if not self.has_delayed_labels and n_rows < _WARMUP_ROWS:
            return True
        count = sum(self.counts.get(name, 0) for name in x)
        count += self.n_latest_rows * len(x.keys() & latest_fields.keys())
        return bool(self.is_row_overlap(count / n_rows))

    def is_row_overlap(self, overlap: Any) -> Any:
        """Apply `is_row` to `overlap`, the sum of an event's field frequencies, or to an array."""
        counts, n_rows = self._compute_total_counts().values(), self.n_rows + self.n_latest_rows
        mean_overlap = sum(count * count for count in counts) / n_rows**2
        mean_field_count = sum(counts) / n_rows
        is_sparse = 2 * mean_overlap <= mean_field_count  # as rows of token counts are
        if not self.has_delayed_labels:
            return is_sparse | (2 * overlap >= mean_overlap)
        return overlap > 0 if is_sparse else 2 * overlap > mean_overlap

    def _compute_total_counts(self) -> dict[str, int]:
        counts = dict(self.counts)
        for name in self.latest_fields:
            counts[name] = counts.get(name, 0) + self.n_latest_rows
        return counts


class _FrozenFieldStatistics(FieldStatistics):
    @override
    def record_rows(self, x: Mapping[str, Any], n_rows: int, has_unlabeled_row: bool) -> None:
        pass
