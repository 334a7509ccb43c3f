"""`Retrained`, the river interface of a periodically retrained estimator."""

import collections
import contextlib
import itertools
import pickle
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from river import base

from streamart.core import parameters
from streamart.encoding.values import NOMINAL_MODE
from streamart.encoding.weights import check_weight
from streamart.jit import Array
from streamart.retrained.fitted_estimator import FittedEstimator
from streamart.retrained.rows import EncodedRow, RowBlock, encode_row, select_most_frequent_columns
from streamart.tasks.classification import select_min_cost_label
from streamart.tasks.labels import check_label, is_missing_label

MAX_COLUMNS = 2_000
"""A fit uses the most frequent columns. With this many, the default window takes 800 MB."""


class _TrainingBlock(NamedTuple):
    rows: RowBlock
    class_indexes: Array
    weights: Array


class Retrained(base.Classifier):
    """A scikit-learn-style estimator that is periodically retrained on a sliding window.

    This is how boosted trees are run on a stream, so it is the baseline for a stream learner. It
    accepts raw rows. A timestamp becomes its hour, weekday, season and Unix time. LightGBM and
    CatBoost receive categories and missing values natively. Other estimators receive standardized
    numbers and one-hot columns for the frequent categories. Until the first fit, which needs two
    classes, the probabilities are the class frequencies.

    Parameters
    ----------
    estimator
        Any object with `fit`, and `predict_proba` or `predict`. Each fit uses a new copy.
    every
        The retraining interval, in labeled rows.
    window
        The number of most recent labeled rows that a fit uses.
    growth
        The minimum relative growth of `n_learned` between fits, for a slow estimator.
    nominal_attributes
        Features whose numbers are categories.
    costs
        The cost of missing each label, 1 by default. The prediction minimizes the expected cost.
    seed
        The `random_state` of an estimator that has none.

    Examples
    --------
    >>> from river import datasets
    >>> from sklearn.linear_model import LogisticRegression
    >>> from streamart import Retrained
    >>> model = Retrained(LogisticRegression(), every=250)
    >>> for x, y in datasets.Phishing():
    ...     model.learn_one(x, y)
    >>> model.n_fits, model.predict_one(x) == y
    (5, True)
    """

    def __init__(
        self,
        estimator: Any,
        every: int = 1000,
        window: int = 50_000,
        *,
        growth: float = 0.0,
        nominal_attributes: Collection[Hashable] | None = None,
        costs: Mapping[Any, float] | None = None,
        seed: int | None = None,
    ) -> None:
        can_predict = hasattr(estimator, "predict_proba") or hasattr(estimator, "predict")
        is_estimator = can_predict and hasattr(estimator, "fit") and not isinstance(estimator, type)
        is_regressor = any(cls.__name__ == "RegressorMixin" for cls in type(estimator).__mro__)
        if is_regressor or not is_estimator:
            raise TypeError(
                "estimator must be an instance of a classifier that has fit and predict, "
                f"such as LogisticRegression(), not {estimator!r}"
            )
        parameters.check_count("every", every)
        parameters.check_count("window", window)
        parameters.check_number("growth", growth, 0)
        parameters.check_costs(costs)
        parameters.check_nominal_attributes(nominal_attributes)
        self.estimator, self.every, self.window, self.growth = estimator, every, window, growth
        self.nominal_attributes, self.costs, self.seed = nominal_attributes, costs, seed
        self.n_learned = self.n_fits = 0
        self._parse_modes = dict.fromkeys(nominal_attributes or (), NOMINAL_MODE)
        self._class_indexes: dict[Any, int] = {}
        self._class_weight_totals: collections.Counter[Any] = collections.Counter()
        self._buffered_examples: list[tuple[EncodedRow, int, float]] = []
        self._blocks: list[_TrainingBlock] = []
        self._fitted_estimator: FittedEstimator | None = None
        self._n_learned_at_last_fit = 0
        self._prefetched_rows: collections.deque[EncodedRow] = collections.deque()
        self._probability_cache: dict[EncodedRow, list[float]] = {}

    def __str__(self) -> str:
        return f"Retrained({type(self.estimator).__name__})"

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def classes(self) -> list[Any]:
        """The labels learned so far, in order of first appearance."""
        return list(self._class_indexes)

    @property
    def fitted(self) -> Any:
        """The estimator of the latest fit, or None. Its classes are integers."""
        return self._fitted_estimator and self._fitted_estimator.estimator

    @property
    def _raw_memory_usage(self) -> int:
        """river's traversal misses native memory, so the estimator counts as its pickled size."""
        n_bytes = sum(block.rows.nbytes + 2 * block.weights.nbytes for block in self._blocks)
        with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError):
            n_bytes += len(pickle.dumps((self._fitted_estimator, self._buffered_examples)))
        return n_bytes

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> None:
        """Store the row, and retrain once per `every` rows. A row without a label is skipped."""
        row = encode_row(x, self._parse_modes)
        check_weight(w)
        check_label(y)
        if w == 0 or is_missing_label(y):
            return
        class_index = self._class_indexes.setdefault(y, len(self._class_indexes))
        self._buffered_examples.append((row, class_index, float(w)))
        self._class_weight_totals[y] += float(w)  # type: ignore[assignment]
        self.n_learned += 1
        if len(self._buffered_examples) >= self.every:
            self._flush_block()
            if self.n_learned >= self._n_learned_at_last_fit * (1 + self.growth):
                self._refit()

    def _flush_block(self) -> None:
        rows, targets, weights = zip(*self._buffered_examples, strict=True)
        block = _TrainingBlock(RowBlock(rows), np.array(targets), np.array(weights))
        max_blocks = -(-self.window // self.every)
        self._blocks, self._buffered_examples = [*self._blocks, block][-max_blocks:], []

    def _refit(self) -> None:
        """Fit a new estimator, unless the window has only one class or no features."""
        blocks, class_indexes, weights = zip(*self._blocks, strict=True)
        window = slice(-self.window, None)
        targets = np.concatenate(class_indexes)[window]
        columns = select_most_frequent_columns(blocks, MAX_COLUMNS)
        if columns and targets.min() < targets.max():
            matrix = np.concatenate([block.to_matrix(columns) for block in blocks])[window]
            w = np.concatenate(weights)[window]
            fitted = FittedEstimator(self.estimator, columns, matrix, targets, w, self.seed)
            self._fitted_estimator, self._probability_cache = fitted, {}
            self._n_learned_at_last_fit = self.n_learned
            self.n_fits += 1

    def expect(self, rows: Iterable[Mapping[Any, Any]]) -> None:
        """Prefetch the `rows` that will be predicted next, in order, to predict them in batches.

        This changes no prediction, whatever is learned in between. One call to an estimator can
        take as long for one row as for a thousand.
        """
        self._prefetched_rows = collections.deque(encode_row(x, self._parse_modes) for x in rows)

    def predict_proba_one(self, x: Mapping[Any, Any]) -> dict[Any, float]:  # type: ignore[override]
        """Return the probability of each learned label, or `{}` if there is none."""
        row = encode_row(x, self._parse_modes)
        next_rows: Iterable[EncodedRow] = ()
        if self._prefetched_rows and self._prefetched_rows[0] == row:
            self._prefetched_rows.popleft()
            next_rows = itertools.islice(self._prefetched_rows, self.every)
        if self._fitted_estimator is None:
            total = self._class_weight_totals.total()
            return {label: weight / total for label, weight in self._class_weight_totals.items()}
        if (probabilities := self._probability_cache.get(row)) is None:
            rows = [row, *next_rows]
            matrix = self._fitted_estimator.predict_proba(RowBlock(rows), len(self._class_indexes))
            self._probability_cache = dict(zip(rows, matrix.tolist(), strict=True))
            probabilities = matrix[0].tolist()
        return dict(itertools.zip_longest(self._class_indexes, probabilities, fillvalue=0.0))

    def predict_one(self, x: Mapping[Any, Any]) -> Any:  # type: ignore[override]
        """Return the label with the lowest expected cost, or None if none has been learned."""
        return select_min_cost_label(self.predict_proba_one(x), self.costs)
