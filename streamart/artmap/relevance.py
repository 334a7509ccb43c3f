"""Learned column weights in distances. The papers use equal weights."""

from typing import override

import numpy as np

from streamart.artmap.query_vector import QueryVector
from streamart.jit import Array, State, array, kernel
from streamart.kernels.relevance import (
    NEAREST_CORRECT,
    NEAREST_INCORRECT,
    compute_relevance,
    learn_relevance,
)
from streamart.kernels.simd import LANES, load, store

RATE_FACTOR = 0.5  # a few nodes that average out noise need stable relevances
LOG_RELEVANCE_BOUNDS = (-1.0, 2.2)  # a ratio of at most 25 between two features
CORRECT_RATE_FACTOR = 0.4  # after a correct prediction
INITIAL_RATE_BOOST, BOOST_HALVING_ROWS = 4.0, 300  # at the start and after each drift


class ColumnRelevance(State):
    """The relevance of each column. Scratch arrays follow the order of `QueryVector.columns`."""

    log_relevances: Array = array(np.float32, "columns")

    query_log_relevances: Array = array(np.float32, "padded_columns", saved=False)
    query_relevances: Array = array(np.float32, "padded_columns", saved=False)
    distances: Array = array(np.float32, 2, "padded_columns", saved=False)

    @override
    def validate_restored_state(self) -> None:
        size, expected = self.sizes["padded_columns"], round_up_to_lanes(self.sizes["columns"])
        if size != expected:
            raise ValueError(f"padded_columns is {size}, expected {expected}")

    @kernel
    def apply_relevances(self, query: QueryVector) -> None:
        """Overwrite `query.scale_factors`, with the relevances normalized to a mean of 1."""
        log_relevances, relevances, total = self.query_log_relevances, self.query_relevances, 0.0
        for i in range(query.n_features):
            log_relevances[i] = self.log_relevances[query.columns[i]]
        for i in range(0, query.n_features, LANES):
            store(relevances, i, compute_relevance(load(log_relevances, i)))
        for i in range(query.n_features):
            total += float(relevances[i])
        for i in range(query.n_features):
            c, relevance = query.columns[i], float(relevances[i])
            query.scale_factors[c] = relevance * query.n_features / (total * query.extents[c])

    @kernel
    def learn(self, query: QueryVector, is_error: bool, rows_since_drift: int) -> None:
        """After `apply_relevances`, update `log_relevances` from `distances`."""
        distances, count = self.distances, query.n_features
        for i in range(count, round_up_to_lanes(count)):
            distances[NEAREST_CORRECT, i] = distances[NEAREST_INCORRECT, i] = 0
        boost = INITIAL_RATE_BOOST / (1 + rows_since_drift / BOOST_HALVING_ROWS)
        rate = RATE_FACTOR * (1.0 if is_error else CORRECT_RATE_FACTOR) * (1 + boost)
        log_relevances = self.query_log_relevances
        learn_relevance(log_relevances, distances, count, count, rate, LOG_RELEVANCE_BOUNDS)
        for i in range(count):
            self.log_relevances[query.columns[i]] = log_relevances[i]


@kernel
def round_up_to_lanes(count: int) -> int:
    return (count + LANES - 1) // LANES * LANES
