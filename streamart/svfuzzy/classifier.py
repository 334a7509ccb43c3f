"""The river estimator of the support-vector fuzzy machine."""

import math
from collections.abc import Collection, Hashable, Mapping
from typing import Any, Self

import numpy as np

from streamart.base import LEARN, StreamClassifier
from streamart.core.parameters import check_choice, check_count, check_number
from streamart.svfuzzy.compiled_model import MAX_BOX_CONSTRAINT, CompiledSVFuzzy
from streamart.svfuzzy.risk_estimates import estimate_risks
from streamart.svfuzzy.rules import RuleBase, extract_rules
from streamart.svfuzzy.solver import TOLERANCE
from streamart.svfuzzy.space import MAX_Z_SCORE, ScaledSpace
from streamart.svfuzzy.window import SlidingWindow
from streamart.tasks.labels import is_missing_label

BATCH_TOLERANCE = 1e-6  # `fit` solves only once, so it can afford more iterations


class SVFuzzyClassifier(StreamClassifier[CompiledSVFuzzy]):
    """A Gaussian-kernel SVM that is equivalent to fuzzy rules, retrained on a sliding window.

    Choose it for small data sets, for rules, or as the retrained baseline in a drift experiment.
    It estimates its error rate from one training run, and so selects its kernel width without a
    validation set. It forgets the rows that leave the window.

    Parameters
    ----------
    window_size
        The number of recent rows to train on. A full window needs about 16 × window_size² bytes,
        which must not exceed half of the physical memory.
    refit_every
        The refit interval in rows. It is shorter early in the stream and for a new class.
    C
        The cost of a margin violation. A row's weight multiplies it.
    width
        The kernel's σ. By default, the one that minimizes `predicted_risk` is selected.
    scale
        Whether to standardize the features, ignoring outliers, to a total variance of 1.
        Otherwise they and `width` are in the input units, as in the paper.
    nominal_attributes
        Numeric features to treat as categorical, such as a postcode. Text is always categorical.
    costs
        The cost of a false negative by label, 1 by default. `predict_one` then minimizes the
        expected cost. The probabilities are unchanged.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from streamart import SVFuzzyClassifier

    >>> model = SVFuzzyClassifier()
    >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy())
    Accuracy: 89...%
    >>> model.predicted_risk < 0.12
    True

    References
    ----------
    B. Novak, "Soft computing on small data sets", Informatica 25 (2001), 83-88.
    """

    def __init__(
        self,
        window_size: int = 500,
        refit_every: int = 50,
        C: float = 10,
        width: float | None = None,
        scale: bool = True,
        nominal_attributes: Collection[Hashable] | None = None,
        costs: Mapping[Any, float] | None = None,
    ) -> None:
        self.window_size = window_size
        self.refit_every = refit_every
        self.C = C
        self.width = width
        self.scale = scale
        self.nominal_attributes = nominal_attributes
        self.costs = costs
        super().__init__()

    def _build_compiled_model(self) -> CompiledSVFuzzy:
        check_count("window_size", self.window_size, 2)
        _check_memory(int(self.window_size))
        check_count("refit_every", self.refit_every)
        check_number("C", self.C, 0, MAX_BOX_CONSTRAINT, exclusive_low=True)
        if self.width is not None:
            check_number("width", self.width, 0, 1e100, exclusive_low=True)
        check_choice("scale", self.scale, (True, False))
        max_coordinate = MAX_Z_SCORE if self.scale else math.inf
        return CompiledSVFuzzy(
            predicts_before_learning=False,
            C=self.C,
            refit_every=self.refit_every,
            fixed_width=self.width or 0.0,
            window=SlidingWindow(capacity=self.window_size),
            space=ScaledSpace(is_scaled=self.scale, max_coordinate=max_coordinate),
        )

    @property
    def predicted_risk(self) -> float | None:
        """The estimated leave-one-out error rate in the window, or None before any row.

        It is updated whenever 40% of the window is new. On autocorrelated rows, it underestimates
        the future error. If nearly every row of a stream is a support vector, it can be 0.01 to
        0.02 too high.
        """
        with self._lock:
            return self._compiled_model.risk if self._compiled_model.n_active else None

    @property
    def n_support_vectors(self) -> int:
        """The number of rules."""
        with self._lock:
            return int(self._compiled_model.betas.any(axis=0).sum())

    @property
    def current_width(self) -> float | None:
        """The current σ in the units of `width`, or None until the rows have a variance."""
        with self._lock:
            model = self._compiled_model
            if self.width is not None or not model.space.variance:
                return self.width
            return math.sqrt(2**model.width_level * (1 if self.scale else model.space.variance))

    def risk_estimates(self) -> dict[str, float]:
        """Return the paper's estimates of the error rate, or an empty dict before any row.

        `span` is `predicted_risk`. `literal` is eq. (3.10) as printed, which is optimistic once
        support vectors reach the bound `C`. `radius_margin` (3.7), `vc_bound` (2.3) and the
        fraction of `support_vectors` (3.9) are loose bounds, and the first two can exceed 1.
        """
        with self._lock:
            return estimate_risks(self._compiled_model) if self._compiled_model.n_active else {}

    def decision_one(self, x: Mapping[Any, Any]) -> dict[Any, float]:
        """Return the decision value of each class in the window. The argmax is the prediction."""
        with self._lock:
            self.predict_one(x)
            model, labels = self._compiled_model, self._task.labels
            classes = model.active_classes[: model.n_active].tolist()
            return {labels[c]: float(model.decisions[c]) for c in classes}

    def rules(self) -> RuleBase:
        """Return the fuzzy rules, which print as IF-THEN text and sum to `decision_one`."""
        with self._lock:
            return extract_rules(self.components)

    def debug_one(self, x: Mapping[Any, Any], n_rules: int = 5) -> str:
        """Format the `n_rules` rules that contribute most for `x`, with their firing strengths."""
        check_count("n_rules", n_rules, 0)
        with self._lock:
            prediction, rules = self.predict_one(x), self.rules()
        return f"{rules.explain(x, n_rules)}\nPrediction: {prediction}"

    def fit(self, X: Any, y: Any, w: Any = None) -> Self:
        """Reset the model, train it on a small table in one batch, and return it.

        `X` is a pandas or polars frame, a list of dicts, or a 2-d array whose features are then
        named 0, 1, and so on. The model can continue to learn afterward.
        """
        labels = y.tolist() if hasattr(y, "tolist") else list(y)
        weights = np.ones(len(labels)) if w is None else np.asarray(w, float)
        weights = weights if weights.ndim else np.full(len(labels), weights)
        if not len(X) == len(labels) == len(weights):
            suffix = "" if w is None else f", {len(weights):,} weights"
            raise ValueError(f"X has {len(X):,} rows but {len(labels):,} labels{suffix}")
        has_label = [not (isinstance(k, Hashable) and is_missing_label(k)) for k in labels]
        n_rows = int(np.count_nonzero(weights[np.array(has_label, bool)]))
        if not n_rows:
            raise ValueError("X has no row with a label and a positive weight")
        if n_rows > self.window_size:
            raise ValueError(
                f"X has {n_rows:,} rows but window_size is {self.window_size:,}; "
                f"pass window_size={n_rows}, or use learn_many to keep only the latest rows"
            )

        clone = self.clone()  # so that an error leaves this model unchanged
        model = clone.components.compiled_model
        model.ensure_capacity(n_rows)
        model.n_batch_rows, model.solver.tolerance = n_rows, BATCH_TOLERANCE
        if isinstance(X, list | tuple):
            for x, label, weight in zip(X, labels, weights.tolist(), strict=True):
                clone.learn_one(x, label, weight)
        elif isinstance(X, np.ndarray) and X.ndim == 2:
            clone.run_columns(dict(enumerate(X.T)), len(X), LEARN, labels, weights)
        else:
            clone.learn_many(X, labels, weights)
        model.n_batch_rows, model.solver.tolerance = 0, TOLERANCE
        model.resize(queue=0)
        with self._lock:
            self._replace_state(clone)
        return self


def _check_memory(window_size: int) -> None:
    """Raise `ValueError` if the distance and Gram matrices could not grow to `window_size`."""
    n_bytes = 16 * window_size**2
    if n_bytes < 2**28:
        return
    import psutil  # slow to import

    max_bytes = psutil.virtual_memory().total // 2
    if n_bytes > max_bytes:
        raise ValueError(
            f"window_size={window_size} would need {n_bytes / 1e9:,.1f} GB, over half of the "
            f"physical memory; the maximum is {math.isqrt(max_bytes // 16):,}"
        )
