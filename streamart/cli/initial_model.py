"""Loads the model of `--start-from`, with the settings that a new state inherits from it."""

import datetime
from pathlib import Path
from typing import Any

import numpy as np

from streamart.base import StreamClassifier
from streamart.cli import UserError
from streamart.core.durations import parse_rows_or_duration
from streamart.delayed import LateLabels
from streamart.loading import is_state_file, load
from streamart.processing.wrappers import get_timeout_parameters, is_active_learner
from streamart.runtime import open_state
from streamart.runtime.event_parser import format_label
from streamart.tasks.labels import is_missing_label

_DAY_SECONDS = 86_400


def load_initial_model(path: Path) -> tuple[StreamClassifier[Any] | LateLabels, dict[str, Any]]:
    """Return the model in `path`, and the fields of `Settings` that apply unless overridden.

    `path` is another state, or a saved model, which may be inside `LateLabels` and `AskForLabels`.
    """
    if is_state_file(path):
        with open_state(path) as processor:
            settings = get_timeout_parameters(processor.settings) | {"ask": processor.settings.ask}
            return processor.get_key_model().wrapper.model, settings
    model, settings = load(path), {}
    if is_active_learner(model):
        model, settings["ask"] = model.model, model.budget
    if isinstance(model, LateLabels) and isinstance(model.model, StreamClassifier):
        return model, settings | _get_timeout_settings(model)
    if not isinstance(model, StreamClassifier):
        raise UserError(f"--start-from {path}: a run cannot use a {type(model).__name__}")
    return model, settings


def _get_timeout_settings(wrapper: LateLabels) -> dict[str, Any]:
    """Return the parameters of `wrapper` as the JSON values that `Settings` stores."""
    settings = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in get_timeout_parameters(wrapper).items()
    }
    if is_missing_label(settings["otherwise"]):
        settings["otherwise"] = None
    else:
        format_label(settings["otherwise"])  # raises if JSON cannot represent the label
    if not isinstance(wrapper.time, str | None):
        raise ValueError(f"the model has time={wrapper.time!r}, which is not a JSON field name")
    return settings | {"wait": _format_label_timeout(wrapper.wait, wrapper.time is not None)}


def _format_label_timeout(timeout: Any, is_duration: bool) -> str | None:
    """Format `timeout` as a value of `--wait`. Numeric event times count as seconds."""
    timeout = parse_rows_or_duration(timeout) if isinstance(timeout, str) else timeout
    if timeout is None or not is_duration:
        return timeout and str(timeout)
    if isinstance(timeout, datetime.timedelta | np.timedelta64):
        timeout = timeout / np.timedelta64(1, "s")
    value, unit = (timeout, "s") if timeout % _DAY_SECONDS else (timeout / _DAY_SECONDS, "d")
    return np.format_float_positional(float(value), trim="-") + unit
