"""The errors and warnings of the file readers."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

_MAX_LISTED_NAMES = 30


class FileError(ValueError):
    """An unreadable file. The message gives the location, the cause and a fix."""


class ErrorHint(NamedTuple):
    """An argument of `TableFile` that resolves an error under `condition`."""

    condition: str
    option: str
    value: Any


class ParseError(Exception):
    """An internal error, which `TableFile` converts to a `FileError` with the path."""

    def __init__(self, message: str, line_number: int | None = None, *hints: ErrorHint) -> None:
        self.message, self.line_number, self.hints = message, line_number, hints


class WarningLog:
    """Distinct warnings, each with its first line number and its count."""

    def __init__(self) -> None:
        self.location_unit = "line"
        self._occurrences: dict[str, tuple[int, int] | None] = {}

    def add(self, message: str, line_number: int | None = None, count: int = 1) -> None:
        if line_number is None:
            self._occurrences[message] = None
        else:
            first_line, previous_count = self._occurrences.get(message) or (line_number, 0)
            self._occurrences[message] = (first_line, previous_count + count)

    def format_messages(self) -> list[str]:
        return [
            f"{message}{self._format_location(*occurrences) if occurrences else ''}."
            for message, occurrences in self._occurrences.items()
        ]

    def _format_location(self, first_line: int, count: int) -> str:
        suffix = f" and {count - 1:,} more" if count > 1 else ""
        return f" ({self.location_unit} {first_line:,}{suffix})"


def format_names(names: Iterable[str]) -> str:
    """Join `names` for a message, quoted so that spaces and control characters are visible."""
    quoted = [repr(name[:60]) for name in itertools.islice(names, _MAX_LISTED_NAMES + 1)]
    return ", ".join(quoted[:_MAX_LISTED_NAMES]) + (", ..." if quoted[_MAX_LISTED_NAMES:] else "")
