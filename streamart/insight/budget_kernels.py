"""The compiled part of `LabelBudget`: uncertainty sampling, limited by a token bucket."""

import numpy as np

from streamart.jit import Array, State, array, kernel, scalar

RANKING_WINDOW_ROWS = 128  # among which a row's uncertainty is ranked
RANDOM_QUERY_FRACTION = 0.04  # of the queries, to find confident errors
WARMUP_QUERIES = 10  # made as soon as there is a token, since uncertainty is uninformative at first
NOVELTY_QUERY_FRACTION = 0.1  # a novelty of at least 1 - this * budget always triggers a query

# The query rate equals the budget when the surplus equals the reserve. The reserve starts small
# and grows with each query, because early labels are the most useful.
INITIAL_RESERVE_TOKENS, RESERVE_INCREMENT_TOKENS = 0.3, 0.02
RATE_BOOST_THRESHOLD = 3.0  # the surplus, in reserves, above which the rate grows quadratically
MAX_SURPLUS_TOKENS = 10.0  # at which every row is queried

# uncertainty = p2 / p1 * (1 - p1) ** UNCERTAINTY_EXPONENT / (1 - novelty) ** NOVELTY_EXPONENT,
# for the two highest probabilities. The novelty factor separates rows that would otherwise tie.
UNCERTAINTY_EXPONENT, NOVELTY_EXPONENT = 0.3, 0.05
UNCERTAINTY_EPSILON, NOVELTY_EPSILON = 0.001, 0.02

_PRIME = 2**31 - 1
_MULTIPLIER = 1_103_515_245


class QueryBudgetState(State):
    """A token bucket. Each row adds `budget` tokens, and a query costs one.

    The query rate rises with the surplus. So the budget is never exceeded, and queries never stop,
    however confident the model is.
    """

    budget: float = scalar(0.0, saved=False)
    seed: int = scalar(0, saved=False)

    tokens: float = scalar(1.0)
    n_rows: int = scalar(0)
    n_queries: int = scalar(0)
    uncertainties: Array = array(np.float32, RANKING_WINDOW_ROWS)  # a ring buffer

    @kernel
    def draw_uniform(self, stream: int) -> float:
        """Return a pseudorandom number in [0, 1) from `seed`, `n_rows` and a `stream` of 0 or 1."""
        x = (2 * (self.n_rows % _PRIME) + stream + self.seed * _MULTIPLIER) % _PRIME
        for _ in range(3):
            x = (x ^ x >> 15) * _MULTIPLIER % _PRIME
        return x / _PRIME

    @kernel
    def rank_uncertainty(self, uncertainty: float) -> float:
        """Record `uncertainty`, and return the fraction of recent rows above it, ties at random."""
        recent, current = self.uncertainties, np.float32(uncertainty)
        n_recent, n_above, n_tied = min(self.n_rows, RANKING_WINDOW_ROWS), 0, 1
        for i in range(n_recent):
            n_above += recent[i] > current
            n_tied += recent[i] == current
        recent[self.n_rows % RANKING_WINDOW_ROWS] = current
        return (n_above + n_tied * self.draw_uniform(0)) / (n_recent + 1)


def decide_query(state: QueryBudgetState, p1: float, p2: float, novelty: float) -> bool:
    """Return whether to query a row with the highest probabilities `p1` ≥ `p2`. Update `state`."""
    uncertainty = p2 / p1 * (max(1 - p1, 0.0) + UNCERTAINTY_EPSILON) ** UNCERTAINTY_EXPONENT
    uncertainty /= (1 - min(novelty, 1.0) + NOVELTY_EPSILON) ** NOVELTY_EXPONENT
    budget, surplus = state.budget, state.tokens - 1
    reserve = min(INITIAL_RESERVE_TOKENS + RESERVE_INCREMENT_TOKENS * state.n_queries, 1.0)
    n_reserves = surplus / reserve
    query_weight = budget * n_reserves * (1 + max(n_reserves - RATE_BOOST_THRESHOLD, 0.0))
    query_rate = query_weight / (query_weight + 1 - budget) if budget < 1 else 1.0
    is_selected = (
        state.rank_uncertainty(uncertainty) < query_rate * (1 - RANDOM_QUERY_FRACTION)
        or state.draw_uniform(1) < query_rate * RANDOM_QUERY_FRACTION
        or surplus >= MAX_SURPLUS_TOKENS
        or state.n_queries < WARMUP_QUERIES
        or novelty >= 1 - NOVELTY_QUERY_FRACTION * budget
    )
    is_queried = bool((is_selected or budget == 1) and surplus >= 0)
    state.tokens += budget - is_queried
    state.n_queries += is_queried
    state.n_rows += 1
    return is_queried
