"""The river interface that all models share, from a user's row to a decoded prediction."""

from streamart.base.classifier import StreamClassifier
from streamart.base.estimator import StreamEstimator
from streamart.core.input_batch import GRADE, LEARN, PREDICT
from streamart.tasks.classification import BatchPredictions

__all__ = ["GRADE", "LEARN", "PREDICT", "BatchPredictions", "StreamClassifier", "StreamEstimator"]
