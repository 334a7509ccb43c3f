"""The configuration of an experiment: when labels arrive, and what is scored."""

import dataclasses
import datetime
from collections.abc import Hashable, Mapping
from typing import Any

from streamart.core.parameters import check_count, check_number

type RowsOrDuration = int | datetime.timedelta


class ConfigError(ValueError):
    """Conflicting options. `template` has a `{}` for each name in `parameters`, in order."""

    def __init__(self, template: str, *parameters: str) -> None:
        super().__init__(template, *parameters)
        self.template, self.parameters = template, parameters

    def __str__(self) -> str:
        return self.template.format(*(f"`{name}`" for name in self.parameters))


@dataclasses.dataclass(frozen=True)
class EvaluationConfig:
    """The options of `compare` that apply to every run. See `compare` for their descriptions."""

    delay: RowsOrDuration = 0
    label_fraction: float = 1.0
    time: Hashable | None = None
    label_time: Hashable | None = None
    wait: RowsOrDuration | None = None
    otherwise: Any = None
    warm_up: int | None = None
    positive: Any = None
    metrics: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    shuffle: int | None = None
    window: int | None = None

    def __post_init__(self) -> None:
        check_number("label_fraction", self.label_fraction, 0, 1, exclusive_low=True)
        for name, low in {"delay": 0, "wait": 1, "warm_up": 0, "shuffle": 2, "window": 1}.items():
            value = getattr(self, name)
            if name in ("delay", "wait") and isinstance(value, datetime.timedelta):
                check_number(f"{name}, in seconds,", value.total_seconds(), 0)
                if self.time is None:
                    raise ConfigError(
                        "{} as a duration needs {}, the column of times", name, "time"
                    )
            elif value is not None or name == "delay":
                check_count(name, value, low=low)
        if self.label_time is not None and self.time is None:
            raise ConfigError("{} needs {}, the column of times", "label_time", "time")
        if self.label_time is not None and self.delay:
            raise ConfigError("give {} or {}, not both", "delay", "label_time")
        if self.otherwise is not None and self.wait is None:
            raise ConfigError("{} needs {}, the label timeout", "otherwise", "wait")
        has_duration = any(isinstance(v, datetime.timedelta) for v in (self.delay, self.wait))
        if self.shuffle and (has_duration or self.label_time is not None):
            template = "{} breaks the time order, so give {} and {} in rows"
            raise ConfigError(template, "shuffle", "delay", "wait")

    @property
    def has_label_delay(self) -> bool:
        """Whether a row can precede an earlier row's label. As in river, a `delay` of 1 is none."""
        return self.label_time is not None or self.delay not in (0, 1)
