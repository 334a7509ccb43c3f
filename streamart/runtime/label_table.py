"""The class labels of one key, which must be distinct as keys of a JSON object."""

from collections.abc import Hashable, Iterable
from typing import Any

from streamart.encoding.limits import check_class_count
from streamart.runtime.event_parser import format_label
from streamart.tasks.labels import parse_label


class LabelTable:
    """Validates the targets of events. `labels` includes those that are not yet learned."""

    def __init__(self, labels: Iterable[Any]) -> None:
        self.labels: list[Any] = []
        self.normalized_labels: dict[Any, Any] = {}  # those that `parse_label` leaves unchanged
        self._labels_by_text: dict[str, Any] = {}
        for label in labels:
            self.register_label(label)

    def parse_target(self, value: Any) -> Any:
        """Return the label in a target field, None if it is missing, or raise `ValueError`."""
        try:
            return self.normalized_labels[value]
        except KeyError, TypeError:
            label = parse_label(value)
        if label is None or (isinstance(label, Hashable) and label in self.normalized_labels):
            return label
        if type(value) is str and self._labels_by_text.get(value) == value:
            return value  # The initial model had this unnormalized label.
        self._check_new_label(label)
        return label

    def are_registered(self, targets: Iterable[Any]) -> bool:
        """Return whether `targets` has only None and normalized, registered labels of one type."""
        types = set(map(type, targets)) - {type(None)}
        registered = {(type(label), label) for label in self.labels}
        return len(types) <= 1 and all(
            (type(y), y) in registered and self.parse_target(y) == y for y in set(targets) - {None}
        )

    def register_label(self, label: Any) -> None:
        """Add `label` unless it is registered, or raise `ValueError`."""
        text = format_label(label)
        if text in self._labels_by_text and self._labels_by_text[text] == label:
            return
        self._check_new_label(label)
        self._labels_by_text[text] = label
        self.labels.append(label)
        if parse_label(label) == label:
            self.normalized_labels[label] = label

    def _check_new_label(self, label: Any) -> None:
        text = format_label(label)
        if text in self._labels_by_text:
            raise ValueError(
                f"the label {label!r} would be a second class that is written {text}, beside "
                f"{self._labels_by_text[text]!r}; send each label with one JSON type"
            )
        check_class_count(len(self._labels_by_text) + 1)
