"""Wraps a model in `LateLabels` for an experiment, as `streamart run` does."""

import datetime
from collections.abc import Hashable
from typing import Any

from river.base.estimator import unwrap_estimator

from streamart.delayed import LateLabels
from streamart.drift.evaluation.config import EvaluationConfig
from streamart.processing.wrappers import is_active_learner, list_nested_models

# The feature that passes the event time to `LateLabels`, if the inner model does not get it.
EVENT_TIME_FEATURE = "streamart: the time of the row"


def find_delay_wrapper(model: Any) -> LateLabels | None:
    """Return the `LateLabels` that `model` is, wraps or has as its last pipeline step."""
    estimators = map(unwrap_estimator, list_nested_models(model))
    return next((estimator for estimator in estimators if isinstance(estimator, LateLabels)), None)


def wrap_for_delayed_labels(model: Any, config: EvaluationConfig, time_feature: Hashable) -> Any:
    """Return `model` with exactly one `LateLabels`, unless labels have no delay and no timeout."""
    parameters = {"wait": config.wait, "otherwise": config.otherwise}
    parameters["time"] = time_feature if isinstance(config.wait, datetime.timedelta) else None
    if (wrapper := find_delay_wrapper(model)) is not None:
        if config.wait is not None:
            wrapper.mutate({k: v for k, v in parameters.items() if v is not None or k == "time"})
        return model
    if not config.has_label_delay and config.wait is None:
        return model
    if not is_active_learner(model):
        if parameters["time"] == EVENT_TIME_FEATURE:
            from river import compose  # slow to import

            model = compose.Discard(EVENT_TIME_FEATURE) | model
        return LateLabels(model, **parameters)
    # An active learner stays outermost, so that its `query_one` can be called.
    for inner in list_nested_models(model)[1:2]:
        for name in model._get_params():
            if getattr(model, name) is inner:
                return model.clone({name: wrap_for_delayed_labels(inner, config, time_feature)})
    return model
