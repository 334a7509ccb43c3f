"""Validation of constructor parameters, and their protection against assignment."""

import functools
import inspect
import math
import numbers
from collections.abc import Collection, Mapping
from typing import Any


class FrozenParametersMixin:
    """A mixin that rejects assignment to a parameter once the constructor has set `_built`.

    An assignment would affect a model's copies but not its compiled state; `mutate` updates both.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _get_parameter_names(type(self).__init__) and hasattr(self, "_built"):
            raise AttributeError(
                f"{name} cannot be assigned after construction; use "
                f"model.mutate({{{name!r}: ...}}) or model.clone({{{name!r}: ...}})"
            )
        super().__setattr__(name, value)

    @property
    def _mutable_attributes(self) -> set[str]:
        """The parameters on which neither the shape nor the meaning of the state depends."""
        return set()

    def _get_parameter_values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _get_parameter_names(type(self).__init__)}

    def _check_mutable(self, changes: Mapping[str, Any]) -> None:
        if immutable := changes.keys() - self._mutable_attributes:
            raise ValueError(
                f"{min(immutable)} is not a mutable parameter of {type(self).__name__}; "
                f"those are {', '.join(sorted(self._mutable_attributes))}"
            )


@functools.cache
def _get_parameter_names(constructor: Any) -> tuple[str, ...]:
    parameters = list(inspect.signature(constructor).parameters.values())[1:]  # after self
    return tuple(p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))


def check_number(
    name: str, value: Any, low: float, high: float = math.inf, *, exclusive_low: bool = False
) -> None:
    """Raise `ValueError` unless `value` is a finite number from `low` to `high`."""
    is_finite = isinstance(value, numbers.Real) and math.isfinite(value)
    if not (is_finite and low <= value <= high and not (exclusive_low and value == low)):
        bounds = f"above {low}" if exclusive_low else f"at least {low}"
        bounds += f" and at most {high}" if high < math.inf else ""
        raise ValueError(f"{name} must be a number {bounds}, not {value!r}")


def check_count(name: str, value: Any, low: int = 1, high: int = 10**9) -> None:
    """Raise `ValueError` unless `value` is an integer from `low` to `high`."""
    if not (isinstance(value, numbers.Integral) and low <= int(value) <= high):
        raise ValueError(f"{name} must be an integer from {low:,} to {high:,}, not {value!r}")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Raise `ValueError` unless `value` is in `choices`."""
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_costs(costs: Any) -> None:
    """Raise `ValueError` unless `costs` is None or maps labels to positive numbers."""
    if not isinstance(costs, Mapping | None):
        raise ValueError(f"costs must be a dict from label to false-negative cost, not {costs!r}")
    for label, cost in (costs or {}).items():
        check_number(f"the cost of {label!r}", cost, 0, exclusive_low=True)


def check_nominal_attributes(names: Any) -> None:
    """Raise `ValueError` for a string, whose characters would each be treated as a name."""
    if isinstance(names, str):
        raise ValueError(f"nominal_attributes must be a list of names, not {names!r}")
