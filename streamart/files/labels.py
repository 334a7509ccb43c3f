"""Conversion of the target column to labels."""

import contextlib
from collections.abc import Collection, Sequence
from typing import Any

from streamart.encoding.limits import check_class_count
from streamart.encoding.scalars import normalize_text
from streamart.files.errors import ErrorHint, ParseError
from streamart.tasks.labels import is_missing_label, normalize_label, parse_label


class LabelParser:
    """A parser of the target column, which rejects two spellings of one class.

    With `infers_types`, the texts 1, 1.0 and true become the values that river's binary models
    expect. With `is_verbatim`, each distinct nonempty text is a class.
    """

    def __init__(
        self, name: str, infers_types: bool, is_verbatim: bool, missing_tokens: Collection[str]
    ) -> None:
        self.name, self.infers_types, self.is_verbatim = name, infers_types, is_verbatim
        self.labels_by_cell: dict[Any, Any] = dict.fromkeys([None, *missing_tokens])
        self.first_occurrences: dict[str, tuple[Any, int]] = {}  # label and line by normalized form

    def parse_cells(self, cells: Sequence[Any], line_numbers: Sequence[int]) -> list[Any]:
        """Return the label of each cell, or None if it is missing."""
        with contextlib.suppress(KeyError, TypeError):
            return list(map(self.labels_by_cell.__getitem__, cells))
        with contextlib.suppress(KeyError, TypeError):  # Parse each distinct cell once.
            first_lines = dict(zip(reversed(cells), reversed(line_numbers), strict=True))
            for cell in sorted(first_lines, key=first_lines.__getitem__):
                self._parse_cell(cell, first_lines[cell])
            return list(map(self.labels_by_cell.__getitem__, cells))
        return list(map(self._parse_cell, cells, line_numbers, strict=True))

    def _parse_cell(self, cell: Any, line_number: int) -> Any:
        if isinstance(cell, list | dict):
            message = f"the target {self.name!r} holds a {type(cell).__name__}, not one label."
            if isinstance(cell, dict):
                message += " From pandas, save JSON with orient='records'."
            raise ParseError(message, line_number)
        if cell != cell:
            return None
        if cell not in self.labels_by_cell:
            label = self._parse_text(cell, line_number) if isinstance(cell, str) else cell
            if not (is_missing := is_missing_label(label)):
                self._register_label(label, line_number)
            self.labels_by_cell[cell] = None if is_missing else label
        return self.labels_by_cell[cell]

    def _parse_text(self, text: str, line_number: int) -> Any:
        text = normalize_text(text)
        if self.is_verbatim:
            return text
        if text == "NA":
            raise ParseError(
                "the label 'NA' may be a class or a missing label.",
                line_number,
                ErrorHint("To read every label verbatim", "nominal", [self.name]),
                ErrorHint("If it is missing", "missing", [text]),
            )
        return parse_label(text, infer_type=self.infers_types)

    def _register_label(self, label: Any, line_number: int) -> None:
        key = repr(label) if self.is_verbatim else normalize_label(label)
        first_label, first_line = self.first_occurrences.setdefault(key, (label, line_number))
        if first_label != label:
            raise ParseError(
                f"the label {label!r} looks like {first_label!r} of line {first_line:,}. "
                "Use one spelling.",
                line_number,
                ErrorHint("If they are two classes", "nominal", [self.name]),
            )
        try:
            check_class_count(len(self.first_occurrences))
        except ValueError as error:
            raise ParseError(f"in {self.name!r}, {error}", line_number) from None
