"""Converts a matrix of numbers and category codes to the input that each library expects."""

import importlib
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from streamart.jit import Array

MAX_ONE_HOT_CATEGORIES = 32
"""Per feature, the most frequent first. An id would otherwise produce thousands of columns."""


class Preprocessor:
    """An ordinal encoder of the `nominal_columns`, fitted to the training `matrix`."""

    QUIET_PARAMETERS: ClassVar[Mapping[str, Any]] = {}
    """Parameters that stop the library from printing and writing files at every fit."""

    VERBOSITY_PARAMETERS: ClassVar[tuple[str, ...]] = ()
    """If the user set one of these, `QUIET_PARAMETERS` is not applied."""

    def __init__(self, matrix: Array, nominal_columns: list[int]) -> None:
        self.nominal_columns = nominal_columns
        self.categories = {j: self._select_categories(matrix[:, j]) for j in nominal_columns}

    def _select_categories(self, codes: Array) -> Array:
        return np.unique(codes[~np.isnan(codes)])

    def get_fit_options(self) -> dict[str, Any]:
        return {}

    def transform(self, matrix: Array) -> Any:
        """Return a copy of `matrix` with categories numbered from 0, and NaN for unseen ones."""
        matrix = matrix.copy()
        for j, codes in self.categories.items():
            indexes = np.searchsorted(codes, matrix[:, j])
            is_seen = np.append(codes, np.nan)[indexes] == matrix[:, j]
            matrix[:, j] = np.where(is_seen, indexes, np.nan)
        return matrix


class LightGBMPreprocessor(Preprocessor):
    """LightGBM accepts NaN and ordinal categories."""

    QUIET_PARAMETERS: ClassVar = {"verbose": -1}
    VERBOSITY_PARAMETERS = ("verbose", "verbosity")

    def get_fit_options(self) -> dict[str, Any]:
        return {"categorical_feature": self.nominal_columns} if self.nominal_columns else {}


class CatBoostPreprocessor(Preprocessor):
    """CatBoost accepts NaN in numeric columns, and categories as integer columns of a frame."""

    QUIET_PARAMETERS: ClassVar = {"verbose": False, "allow_writing_files": False}
    VERBOSITY_PARAMETERS = (*QUIET_PARAMETERS, "silent", "logging_level", "train_dir")

    def get_fit_options(self) -> dict[str, Any]:
        return {"cat_features": self.nominal_columns}

    def transform(self, matrix: Array) -> Any:
        columns = dict(enumerate(super().transform(matrix).T))
        for j in self.nominal_columns:
            columns[j] = np.nan_to_num(columns[j], nan=-1).astype(np.int64)
        return importlib.import_module("pandas").DataFrame(columns)  # CatBoost depends on pandas.


class DefaultPreprocessor(Preprocessor):
    """Standardizes numbers and one-hot encodes categories, for any other estimator.

    A missing number is imputed with the mean, and flagged in an indicator column.
    """

    def __init__(self, matrix: Array, nominal_columns: list[int]) -> None:
        super().__init__(matrix, nominal_columns)
        self.numeric_columns = [j for j in range(matrix.shape[1]) if j not in self.categories]
        numbers = np.ma.masked_invalid(matrix[:, self.numeric_columns])
        self.has_missing_values = np.ma.getmaskarray(numbers).any(axis=0)
        self.mean = numbers.mean(axis=0).filled(0.0)
        has_variance = np.ma.ptp(numbers, axis=0).filled(0.0) > 0
        self.standard_deviation = np.where(has_variance, numbers.std(axis=0).filled(1.0), 1.0)

    def _select_categories(self, codes: Array) -> Array:
        distinct, counts = np.unique(codes[~np.isnan(codes)], return_counts=True)
        return distinct[np.argsort(-counts, kind="stable")[:MAX_ONE_HOT_CATEGORIES]]

    def transform(self, matrix: Array) -> Any:
        numbers = (matrix[:, self.numeric_columns] - self.mean) / self.standard_deviation
        is_missing = np.isnan(numbers[:, self.has_missing_values])
        one_hot = [matrix[:, [j]] == codes for j, codes in self.categories.items()]
        return np.hstack([np.nan_to_num(numbers), is_missing, *one_hot])


_LIBRARY_PREPROCESSORS = {"lightgbm": LightGBMPreprocessor, "catboost": CatBoostPreprocessor}


def select_preprocessor_class(estimator: Any) -> type[Preprocessor]:
    """Return the preprocessor for the library that defines `estimator` or one of its bases."""
    for cls in type(estimator).__mro__:
        if (library := cls.__module__.partition(".")[0]) in _LIBRARY_PREPROCESSORS:
            return _LIBRARY_PREPROCESSORS[library]
    return DefaultPreprocessor
