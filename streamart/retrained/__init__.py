"""A river classifier that periodically retrains a batch estimator."""

from streamart.retrained.classifier import Retrained

__all__ = ["Retrained"]
