"""The parts of stream processing that assume classes and probabilities."""

import itertools
from typing import Any

import numpy as np

from streamart.base import BatchPredictions
from streamart.tasks.labels import ValueIndexer, is_missing_label


def stack_predictions(
    predictions: list[Any], probabilities: list[dict[Any, float]]
) -> BatchPredictions:
    """Convert the results of single events to the form that the compiled loop returns."""
    indexer = ValueIndexer(is_missing_label)
    classes = indexer.encode(predictions)
    columns = indexer.encode(list(itertools.chain.from_iterable(probabilities)))
    rows = np.repeat(np.arange(len(probabilities)), list(map(len, probabilities)))
    matrix = np.zeros((len(probabilities), len(indexer) + 1))  # The last column is for NO_LABEL.
    matrix[rows, columns] = list(itertools.chain.from_iterable(map(dict.values, probabilities)))
    return BatchPredictions(indexer.distinct_values, classes, matrix[:, :-1])
