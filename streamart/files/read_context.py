"""The options and the state of one pass over a file."""

import dataclasses
from collections.abc import Collection, Mapping

from streamart.encoding.scalars import normalize_text
from streamart.files.errors import ParseError, WarningLog, format_names


@dataclasses.dataclass
class ReadContext:
    """The `TableFile` options that a reader needs, and the state that it shares with its caller.

    The reader updates `warnings` and `progress`. After each block, the caller sets `numeric_types`
    to the columns whose cells `int` or `float` could parse so far.
    """

    target: str | None
    referenced_columns: Collection[str]  # named by any option
    encoding: str
    header: bool | None
    separator: str | None
    member: str | None  # a sheet or an archive member
    warnings: WarningLog = dataclasses.field(default_factory=WarningLog)
    numeric_types: Mapping[str, type] = dataclasses.field(default_factory=dict)
    progress: float = 0.0
    is_typed: bool = False  # whether the format distinguishes 1 from "1"

    @property
    def header_search_modes(self) -> tuple[bool, ...]:
        """The values of `requires_target` to try with `find_header_candidate`, in order."""
        return (False,) if self.header is False else (True, False)

    def is_referenced(self, column: str) -> bool:
        return normalize_name(column) in map(normalize_name, self.referenced_columns)

    def warn_dropped_index(self, column: str) -> None:
        self.warnings.add(f"Dropped {column!r}, a saved index, which can leak the label")


def normalize_name(name: str) -> str:
    """Return a comparison key that ignores case and surrounding whitespace."""
    return normalize_text(name).casefold()


def resolve_name(name: str, names: Collection[str], noun: str = "column") -> str:
    """Return the exact match of `name` in `names`, or else the only normalized match."""
    if name in names:
        return name
    matches = [other for other in names if normalize_name(other) == normalize_name(name)]
    if len(matches) > 1:
        raise ParseError(f"{name!r} could be any of {format_names(matches)}. Give the exact name.")
    if not matches:
        message = f"there is no {noun} {name!r}. {noun.title()}s found: {format_names(names)}."
        raise ParseError(message)
    return matches[0]
