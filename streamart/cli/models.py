"""Construction of a classifier from the value of `--model`."""

import importlib
from typing import Any, cast

from river import base
from river.base.estimator import unwrap_estimator

import streamart
from streamart.base import StreamClassifier
from streamart.cli import UserError
from streamart.cli.expressions import evaluate_expression, find_public_class, format_suggestion

# Suggestions for an unknown name. Any other river classifier is accepted too.
RIVER_EXAMPLES = (
    "forest.ARFClassifier",
    "forest.AMFClassifier",
    "tree.HoeffdingTreeClassifier",
    "tree.HoeffdingAdaptiveTreeClassifier",
    "ensemble.SRPClassifier",
    "neighbors.KNNClassifier",
    "naive_bayes.GaussianNB",
    "linear_model.LogisticRegression",
)

ESTIMATOR_PACKAGES = ("sklearn", "lightgbm", "xgboost", "catboost")
"""The libraries whose batch estimators are accepted."""

ESTIMATOR_EXAMPLES = (
    "lightgbm.LGBMClassifier",
    "xgboost.XGBClassifier",
    "catboost.CatBoostClassifier",
    "sklearn.ensemble.HistGradientBoostingClassifier",
    "sklearn.ensemble.RandomForestClassifier",
)


def build_model(spec: str) -> base.Classifier:
    """Return the classifier that `spec` describes, or raise `UserError`. It never calls `eval`.

    Examples
    --------
    >>> build_model("forest.ARFClassifier(n_models=3, seed=1)").n_models
    3
    >>> str(build_model("preprocessing.StandardScaler | linear_model.LogisticRegression"))
    'StandardScaler | LogisticRegression'
    """
    try:
        model = evaluate_expression(spec, _find_model_class)
    except Exception as error:  # A constructor can raise any type for an invalid parameter.
        raise UserError(f"--model {spec}: {error}") from None
    if hasattr(model, "fit") and not hasattr(model, "learn_one"):
        raise UserError(f"--model {spec}: this is a batch estimator; write Retrained({spec})")
    if not isinstance(unwrap_estimator(model), base.Classifier):
        raise UserError(f"--model {spec}: this is not a classifier")
    return cast(base.Classifier, model)


def build_native_model(spec: str, hint: str) -> StreamClassifier[Any]:
    """Return the unwrapped streamart model of `spec`, or raise `UserError` with `hint`."""
    model = build_model(spec)
    if not isinstance(model, StreamClassifier):
        raise UserError(f"--model {spec}: {hint}")
    return model


def _find_model_class(name: str) -> type:
    if name.partition(".")[0] in ESTIMATOR_PACKAGES:
        return _find_estimator_class(name)
    cls = find_public_class(name.removeprefix("streamart."), base.Classifier, "streamart")
    cls = cls or find_public_class(name.removeprefix("river."), base.Base)
    if cls is None:
        exports = streamart.__all__
        native_names = [n for n in exports if find_public_class(n, base.Classifier, "streamart")]
        suggestion = format_suggestion(name, [*native_names, *RIVER_EXAMPLES, *ESTIMATOR_EXAMPLES])
        raise ValueError(
            f"there is no model {name}.{suggestion} Choose from {', '.join(native_names)}, "
            f"or a river classifier such as {RIVER_EXAMPLES[0]}."
        )
    return cls


def _find_estimator_class(name: str) -> type:
    """Return the batch estimator class `name`, following only attributes listed in `__all__`."""
    package, *attributes = name.split(".")
    try:
        value: object = importlib.import_module(package)
    except ImportError:
        pypi_name = "scikit-learn" if package == "sklearn" else package
        raise ValueError(f"{package} is not installed; run pip install {pypi_name}") from None
    for attribute in attributes:
        is_public = attribute in getattr(value, "__all__", ())
        value = getattr(value, attribute, None) if is_public else None
    if not (isinstance(value, type) and hasattr(value, "fit") and hasattr(value, "get_params")):
        suggestion = format_suggestion(name, ESTIMATOR_EXAMPLES)
        raise ValueError(f"{name} is not an estimator class.{suggestion}")
    return value
