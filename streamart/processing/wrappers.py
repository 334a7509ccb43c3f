"""The wrappers that decide only which labels a model learns, and when."""

from typing import Any

from streamart.delayed import LateLabels
from streamart.delayed.wrapper import TIMEOUT_PARAMETERS


def is_active_learner(model: Any) -> bool:
    """Return whether `model` queries labels. river's base class for that is slow to import."""
    return hasattr(model, "query_one")


def list_nested_models(model: Any) -> list[Any]:
    """Return the `LateLabels` and active learners around a model, outermost first, and then it."""
    if isinstance(model, LateLabels):
        return [model, *list_nested_models(model.model)]
    if is_active_learner(model) and (inner := getattr(model, "_wrapped_model", None)) is not None:
        return [model, *list_nested_models(inner)]
    return [model]


def unwrap_model(model: Any) -> Any:
    """Return the model inside any `LateLabels` and active learners."""
    return list_nested_models(model)[-1]


def get_timeout_parameters(source: Any) -> dict[str, Any]:
    """Return the attributes of `source` that are parameters of `LateLabels`, except `model`."""
    return {name: getattr(source, name) for name in TIMEOUT_PARAMETERS}


def set_timeout_parameters(wrapper: LateLabels, parameters: dict[str, Any]) -> None:
    """Mutate `wrapper`, unless it already has these `parameters`."""
    if get_timeout_parameters(wrapper) != parameters:
        wrapper.mutate(parameters)
