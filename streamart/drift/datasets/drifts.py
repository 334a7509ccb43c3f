"""The position and type of a known drift."""

from typing import NamedTuple


class Drift(NamedTuple):
    """A drift that starts at the zero-based index `row` and is complete `width` rows later."""

    row: int
    width: int = 0
    kind: str = "drift"
