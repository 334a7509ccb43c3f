"""An estimator and its preprocessor, fitted to one window of rows."""

import copy
import inspect
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamart.encoding.vocabulary import ColumnKey
from streamart.jit import Array
from streamart.retrained.preprocessing import select_preprocessor_class
from streamart.retrained.rows import RowBlock


class FittedEstimator:
    """A copy of `estimator`, fitted to `matrix`, (n_rows, len(columns)), and `class_indexes`."""

    def __init__(
        self,
        estimator: Any,
        columns: Sequence[ColumnKey],
        matrix: Array,
        class_indexes: Array,
        weights: Array,
        seed: int | None,
    ) -> None:
        self.columns = columns
        nominal_columns = [j for j, (_, is_nominal) in enumerate(columns) if is_nominal]
        self.preprocessor = select_preprocessor_class(estimator)(matrix, nominal_columns)
        self.estimator = self._copy_and_configure(estimator, seed)
        # XGBoost requires consecutive class indexes.
        self.class_indexes, targets = np.unique(class_indexes, return_inverse=True)
        options = self.preprocessor.get_fit_options()
        if (weights != 1).any() and "sample_weight" in inspect.signature(estimator.fit).parameters:
            options["sample_weight"] = weights
        self.estimator.fit(self.preprocessor.transform(matrix), targets, **options)

    def _copy_and_configure(self, estimator: Any, seed: int | None) -> Any:
        estimator = copy.deepcopy(estimator)
        parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
        has_verbosity = parameters.keys() & self.preprocessor.VERBOSITY_PARAMETERS
        changes = {} if has_verbosity else dict(self.preprocessor.QUIET_PARAMETERS)
        if seed is not None:
            unset = (name for name, value in parameters.items() if value is None)
            changes |= {name: seed for name in unset if name.endswith("random_state")}
        if changes:
            estimator.set_params(**changes)
        return estimator

    def predict_proba(self, block: RowBlock, n_classes: int) -> Array:
        """Return (n_rows, n_classes) probabilities, one-hot if the estimator has only `predict`."""
        inputs = self.preprocessor.transform(block.to_matrix(self.columns))
        probabilities = np.zeros((block.n_rows, n_classes))
        with warnings.catch_warnings():
            # LightGBM generates feature names in `fit`, and then warns that an array lacks them.
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            if hasattr(self.estimator, "predict_proba"):
                probabilities[:, self.class_indexes] = self.estimator.predict_proba(inputs)
            else:
                predictions = self.class_indexes[self.estimator.predict(inputs)]
                probabilities[np.arange(block.n_rows), predictions] = 1.0
        return probabilities
