"""`LabelBudget`, the query strategy for active learning."""

import threading
from collections.abc import Mapping
from typing import Any

from river import base

from streamart.core.parameters import check_count, check_number
from streamart.core.snapshots import SnapshotMixin
from streamart.insight.budget_kernels import QueryBudgetState, decide_query
from streamart.jit import compile_and_bind
from streamart.migrations import ModelSnapshot

_UNIFORM_PROBABILITIES = (0.5, 0.5)  # for a model with fewer than two classes


class LabelBudget(SnapshotMixin, base.Base):
    """The query strategy of `AskForLabels`, for a program that calls its model directly.

    Parameters
    ----------
    budget, seed
        As for `AskForLabels`.

    Examples
    --------
    >>> from streamart.insight import LabelBudget
    >>> budget = LabelBudget(0.1)
    >>> sum(budget.ask({"fine": 0.99, "fault": 0.01}) for _ in range(1000)) in range(95, 101)
    True
    """

    def __init__(self, budget: float = 0.05, seed: int = 0) -> None:
        check_number("budget", budget, 0, 1, exclusive_low=True)
        check_count("seed", seed, 0, 2**32)
        self.budget = budget
        self.seed = seed
        self._state = QueryBudgetState(budget=budget, seed=seed)
        self._lock = threading.Lock()
        self._decide_query: Any = None
        self._built = True

    @property
    def n_rows(self) -> int:
        """The number of calls to `ask`."""
        return self._state.n_rows

    @property
    def n_asked(self) -> int:
        """The number of labels queried."""
        return self._state.n_queries

    @property
    def _raw_memory_usage(self) -> int:
        return self._state.nbytes

    def ask(self, probabilities: Mapping[Any, float], novelty: float | None = None) -> bool:
        """Return whether to query a row's label, given `predict_proba_one` and `novelty_one`."""
        ranked = sorted(probabilities.values())
        second, first = ranked[-2:] if len(ranked) > 1 and ranked[-1] else _UNIFORM_PROBABILITIES
        if self._decide_query is None:
            self._decide_query = compile_and_bind(decide_query, self._state)
        with self._lock:
            return self._decide_query(first, second, novelty or 0.0)  # type: ignore[no-any-return]

    def snapshot(self) -> ModelSnapshot:
        """Return a copy of the parameters and of the state, as plain data."""
        with self._lock:
            parameters = self._get_parameter_values()
            return ModelSnapshot("LabelBudget", parameters, [], [], [], self._state.dump())

    def restore(self, stored: ModelSnapshot) -> None:
        """Load the state of a snapshot into this new instance, or raise `ValueError`."""
        self._state.restore(stored.state, stored.added_fields)
