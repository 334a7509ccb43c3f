"""Five published ARTMAPs that share one category search."""

from streamart.artmap.alslmap import ALSLMAP
from streamart.artmap.classifier import ARTMAP, Node
from streamart.artmap.explicit_implicit import ExplicitImplicitARTMAP
from streamart.artmap.fuzzy import FuzzyARTMAP
from streamart.artmap.gaussian import GaussianARTMAP
from streamart.artmap.hypersphere import HypersphereARTMAP

__all__ = [
    "ALSLMAP",
    "ARTMAP",
    "ExplicitImplicitARTMAP",
    "FuzzyARTMAP",
    "GaussianARTMAP",
    "HypersphereARTMAP",
    "Node",
]
