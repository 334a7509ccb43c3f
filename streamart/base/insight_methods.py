"""The methods for feature attributions, feature importances and novelty."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from streamart.base.batch import Batch
from streamart.base.estimator import StreamEstimator
from streamart.base.frame_methods import import_frames
from streamart.core.compiled_model import CompiledModel
from streamart.core.input_batch import NOVELTY
from streamart.encoding.columns import Columns
from streamart.encoding.row_encoder import NOVELTY_STEP
from streamart.explain.attributions import compute_attributions
from streamart.explain.importances import compute_importances
from streamart.jit import Array
from streamart.tasks.base import ExplainableTask


class ExplainableEstimator[M: CompiledModel, B](StreamEstimator[M, B]):
    """An estimator whose task defines explanations."""

    _task: ExplainableTask[B]

    def explain_one(self, x: Mapping[Any, Any], y: Any = None) -> dict[Hashable, float]:
        """Return how much each feature raised the log odds of the prediction, or of `y`.

        The baseline is the feature's recent distribution, and the largest attribution is first.
        The result is `{}` if the model cannot predict yet. Past 512 features, the weak ones are
        measured in small groups, whose attribution they share.
        """
        with self._lock:
            return compute_attributions(self._task, self._encoder, x, y)

    @property
    def feature_importances(self) -> dict[Hashable, float]:
        """The permutation importance of each feature on recent rows, computed at each access.

        They sum to 1, or are all 0 while no feature matters.
        """
        with self._lock:
            return compute_importances(self._task, self._encoder)


class NoveltyMixin(StreamEstimator[Any, Any]):
    """For an estimator whose compiled model implements `compute_novelty_distance`."""

    def novelty_one(self, x: Mapping[Any, Any]) -> float:
        """Return the fraction of recently learned rows that were closer to the nodes than `x`."""
        with self._lock:
            self._row_runner.run_step(x, NOVELTY_STEP)
            return self._encoder.input_batch.novelties.item(0)  # type: ignore[no-any-return]

    def novelty_many(self, X: Any) -> Any:
        """Return a series of novelties, in the library of `X` and with its pandas index."""
        frames = import_frames()
        novelties = self.novelty_columns(*frames.read_frame(X, self._nominal_features))
        return frames.build_numeric_series(novelties, X)

    def novelty_columns(self, columns: Columns, n_rows: int) -> Array:
        """Return an array of novelties, for arrays or lists that are keyed by feature name."""
        with self._lock:
            batch = Batch(self._task, self._encoder, columns, n_rows, y=None, w=None)
            batch.input_batch.novelties = np.empty(n_rows)
            batch.run_steps(np.arange(n_rows), np.full(n_rows, NOVELTY))
        return batch.input_batch.novelties


class DelegationMixin:
    """Exposes these members of a wrapper's `model`. As properties, they work with `hasattr`."""

    model: Any

    @property
    def feature_importances(self) -> Any:
        """The wrapped model's `feature_importances`."""
        return self.model.feature_importances

    @property
    def novelty_one(self) -> Any:
        """The wrapped model's `novelty_one`, which scores how unfamiliar one row is."""
        return self.model.novelty_one

    @property
    def novelty_many(self) -> Any:
        """The wrapped model's `novelty_many`, which does the same for a frame."""
        return self.model.novelty_many

    @property
    def novelty_columns(self) -> Any:
        """The wrapped model's `novelty_columns`, which does the same for arrays or lists."""
        return self.model.novelty_columns
