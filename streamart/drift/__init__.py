"""Streams with concept drift, and experiments that compare classifiers on them."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamart.drift.comparison import compare
    from streamart.drift.datasets.drifts import Drift
    from streamart.drift.datasets.generators import Circle, NoisyLetters
    from streamart.drift.datasets.scenarios import SCENARIOS, scenario
    from streamart.drift.datasets.transforms import (
        DropFeature,
        Head,
        LabelNoise,
        LateClass,
        RareClass,
        ShiftFeatures,
        SwapLabels,
        Switch,
    )
    from streamart.drift.evaluation.recovery import Recovery
    from streamart.drift.evaluation.result import Result
    from streamart.drift.ranking import Ranking
    from streamart.drift.reporting.critical_difference import plot_critical_difference
    from streamart.drift.reporting.plots import plot_accuracy, plot_internals, plot_speed
    from streamart.drift.reporting.regions import plot_regions
    from streamart.drift.reporting.thresholds import plot_calibration, plot_precision_recall
    from streamart.drift.results import Results
    from streamart.insight import FeatureWatch

__all__ = [
    "SCENARIOS",
    "Circle",
    "Drift",
    "DropFeature",
    "FeatureWatch",
    "Head",
    "LabelNoise",
    "LateClass",
    "NoisyLetters",
    "Ranking",
    "RareClass",
    "Recovery",
    "Result",
    "Results",
    "ShiftFeatures",
    "SwapLabels",
    "Switch",
    "compare",
    "plot_accuracy",
    "plot_calibration",
    "plot_critical_difference",
    "plot_internals",
    "plot_precision_recall",
    "plot_regions",
    "plot_speed",
    "scenario",
]

# Searched in this order, fastest import first: river's datasets and matplotlib each take half a
# second, and an experiment on a file needs neither.
_LAZY_MODULES = (
    "evaluation.recovery",
    "evaluation.result",
    "datasets.generators",
    "datasets.transforms",
    "datasets.scenarios",
    "results",
    "comparison",
    "reporting.plots",
    "reporting.regions",
    "reporting.thresholds",
    "reporting.critical_difference",
)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "FeatureWatch":
        return importlib.import_module("streamart.insight").FeatureWatch
    modules = (importlib.import_module(f"{__name__}.{path}") for path in _LAZY_MODULES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return __all__
