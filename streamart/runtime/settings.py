"""The options of `streamart run` and `streamart serve` that the runtime uses."""

import dataclasses
from typing import Any, NamedTuple

from streamart.core.durations import parse_rows_or_duration
from streamart.processing.wrappers import get_timeout_parameters


@dataclasses.dataclass(frozen=True)
class Settings:
    """The options that a state stores. Each field has the name of its command-line option."""

    target: str
    id: str | None = None
    key: str | None = None
    weight: str | None = None
    time: str | None = None
    model: str | None = None  # unparsed
    wait: str | None = None  # the label timeout, unparsed
    otherwise: Any = None  # the default label
    ask: float | None = None  # the fraction of labels to query
    watch: bool = True  # whether to detect drift
    max_waiting: int | None = None
    max_waiting_mb: int = 256
    max_memory_mb: int = 512

    @property
    def has_duration_timeout(self) -> bool:
        """Whether `wait` is a duration, and not a number of rows."""
        return self.wait is not None and not isinstance(parse_rows_or_duration(self.wait), int)

    def get_wrapper_parameters(self) -> dict[str, Any]:
        """Return the parameters of `LateLabels`, which takes `time` only with a duration."""
        return get_timeout_parameters(self) | ({} if self.has_duration_timeout else {"time": None})


class ResponseOptions(NamedTuple):
    """The optional fields of the response to a row. They do not affect learning."""

    max_attributions: int = 0
    include_novelty: bool = False

    def __bool__(self) -> bool:
        return bool(self.max_attributions or self.include_novelty)
