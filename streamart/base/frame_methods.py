"""The `_many` methods, for any classifier that implements `run_columns`."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from streamart.base.batch import encode_labels
from streamart.core.input_batch import GRADE, LEARN, PREDICT
from streamart.encoding.sparse import iter_row_blocks, needs_row_blocks
from streamart.tasks.classification import BatchPredictions, ClassificationTask


class DataFrameMixin:
    """Converts pandas and polars frames to columns, and the results back."""

    run_columns: Callable[..., BatchPredictions]

    @property
    def _nominal_names(self) -> frozenset[Hashable]:
        raise NotImplementedError

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn each row of a pandas or polars frame, exactly as `learn_one` would in order."""
        self._run_frame(X, LEARN, y, w)

    def predict_many(self, X: Any) -> Any:
        """Return a series of labels, in the library of `X` and with its pandas index."""
        labels, classes, _ = self._run_frame(X, PREDICT)
        return import_frames().build_prediction_series(labels, classes, X)

    def predict_proba_many(self, X: Any) -> Any:
        """Return a frame with a column per label. In polars the columns are named `str(label)`."""
        labels, _, probabilities = self._run_frame(X, GRADE)
        return import_frames().build_probability_frame(labels, probabilities, X)

    def predict_learn_many(self, X: Any, y: Any, w: Any = None) -> Any:
        """Predict and then learn each row in order, and return the series of predictions.

        A row with a null label is only predicted.
        """
        labels, classes, _ = self._run_frame(X, PREDICT | LEARN, y, w)
        return import_frames().build_prediction_series(labels, classes, X)

    def _run_frame(self, X: Any, operation: int, y: Any = None, w: Any = None) -> BatchPredictions:
        frames = import_frames()
        if operation & LEARN and (not hasattr(y, "__len__") or len(getattr(y, "shape", [0])) != 1):
            raise TypeError(f"y must be a series or a list of labels, not {type(y).__name__}")
        columns, n_rows = frames.read_frame(X, self._nominal_names)
        y, w = frames.read_series(y), frames.read_series(w)
        if not needs_row_blocks(columns, n_rows):
            return self.run_columns(columns, n_rows, operation, y, w)
        # Validate all targets first, so that no block of an invalid batch is learned.
        w = encode_labels(ClassificationTask(), y, w, n_rows)[2]
        labels, classes, probabilities = [], [], []
        for rows, block in iter_row_blocks(columns, n_rows):
            block_y = None if y is None else y[rows]
            result = self.run_columns(block, rows.stop - rows.start, operation, block_y, w[rows])
            labels = result.labels  # A later block may have more.
            classes.append(result.classes)
            probabilities.append(result.probabilities)
        width = max(p.shape[1] for p in probabilities)
        padded = [np.pad(p, [(0, 0), (0, width - p.shape[1])]) for p in probabilities]
        return BatchPredictions(labels, np.concatenate(classes), np.vstack(padded))


def import_frames() -> Any:
    """Return `encoding.frames`. It imports narwhals, which is slow and not needed for one row."""
    from streamart.encoding import frames

    return frames
