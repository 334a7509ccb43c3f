"""Classifiers that learn from an unbounded, drifting stream, one row at a time."""

import importlib
from typing import TYPE_CHECKING, Any

from streamart.artmap import (
    ALSLMAP,
    ExplicitImplicitARTMAP,
    FuzzyARTMAP,
    GaussianARTMAP,
    HypersphereARTMAP,
)
from streamart.delayed import LateLabels
from streamart.loading import load
from streamart.retrained import Retrained
from streamart.storage import save
from streamart.streamartmap import StreamARTMAP
from streamart.svfuzzy import SVFuzzyClassifier
from streamart.version import __version__ as __version__

if TYPE_CHECKING:
    from streamart.insight.active_learning import AskForLabels

__all__ = [
    "ALSLMAP",
    "AskForLabels",
    "ExplicitImplicitARTMAP",
    "FuzzyARTMAP",
    "GaussianARTMAP",
    "HypersphereARTMAP",
    "LateLabels",
    "Retrained",
    "SVFuzzyClassifier",
    "StreamARTMAP",
    "load",
    "save",
]


def __getattr__(name: str) -> Any:
    """Import `AskForLabels` and the tool packages on first use."""
    if name == "AskForLabels":
        return importlib.import_module("streamart.insight.active_learning").AskForLabels
    if name not in ("drift", "files", "runtime", "spark"):
        raise AttributeError(f"module 'streamart' has no attribute {name!r}")
    return importlib.import_module(f"streamart.{name}")
