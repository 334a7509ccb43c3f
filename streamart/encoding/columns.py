"""Encodes entire columns as floats, with the same result as `parse_value` on each value."""

import collections
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from streamart.encoding import nested, timestamps
from streamart.encoding.limits import check_feature_count
from streamart.encoding.scalars import LONG_ID_THRESHOLD
from streamart.encoding.sparse import SparseColumn
from streamart.encoding.tokens import TokenCollector
from streamart.encoding.values import (
    DEFAULT_MODE,
    NOMINAL_MODE,
    VERBATIM_MODE,
    ParseMode,
    encode_value,
)
from streamart.encoding.vocabulary import ColumnKey, Vocabulary
from streamart.jit import Array

type ColumnValues = Array | Sequence[Any]
type Columns = Mapping[Any, ColumnValues]  # by feature name

_MISSING_TIMESTAMP = (np.nan,) * len(timestamps.COMPONENT_RANGES)


class MatrixColumns(dict[Any, ColumnValues]):
    """Columns that are views of the rows of one float `array`, which a batch need not copy."""

    def __init__(self, names: Sequence[Hashable], array: Array) -> None:
        super().__init__(zip(names, array, strict=True))
        self.array = array


class CategoricalColumn(Sequence[Any]):
    """A dictionary-encoded column: row i has `values[indexes[i]]`, or is missing for index -1.

    `is_coded` means that the frame's dtype declares its integers to be category codes.
    """

    def __init__(self, values: ColumnValues, indexes: Array, is_coded: bool = False) -> None:
        self.values, self.indexes, self.is_coded = values, indexes, is_coded

    def __len__(self) -> int:
        return len(self.indexes)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return CategoricalColumn(self.values, self.indexes[index], self.is_coded)
        return self.values[self.indexes[index]] if self.indexes[index] >= 0 else None


class EncodedColumns:
    """Collects a batch's float `arrays` by column key, and its category codes and tokens."""

    def __init__(self, vocabulary: Vocabulary, nominal_features: frozenset[Hashable]) -> None:
        self.vocabulary, self._nominal_features = vocabulary, nominal_features
        self.arrays: dict[ColumnKey, Array] = {}
        self.categories: dict[str, float] = {}
        self.tokens = TokenCollector()
        self.coded_features: set[Hashable] = set()  # new features with `is_coded` columns

    def add_column(self, name: Hashable, values: ColumnValues) -> None:
        """Encode the values of the feature `name`, which may yield several arrays."""
        mode = self.vocabulary.get_parse_mode(name, self._nominal_features)
        if isinstance(values, SparseColumn):
            values = values.to_dense()
        if isinstance(values, np.ndarray):
            if values.ndim == 1 and _is_numeric_array(values, mode):
                self._store_array((name, False), values)
                return
            if values.dtype.kind == "m" and values.ndim == 1:
                self.add_column(name, values / np.timedelta64(1, "s"))
                return
            if values.dtype.kind not in "Mm":  # `tolist` would turn nanoseconds into integers
                values = values.tolist()
        if isinstance(values, CategoricalColumn):
            is_known_numeric = name in self.vocabulary.numeric_indexes
            if values.is_coded and not is_known_numeric and mode == DEFAULT_MODE:
                self.coded_features.add(name)
                mode = NOMINAL_MODE
            self._add_categorical(name, values, mode)
        elif (components := _parse_timestamps(values, mode)) is not None:
            self._store_components(name, components)
        elif categorical := _factorize(values):
            self._add_categorical(name, categorical, mode)
        elif any(map(nested.is_nested, values)):
            self._add_nested(name, values)
        else:
            self._add_categorical(name, CategoricalColumn(values, np.arange(len(values))), mode)

    def _add_categorical(self, name: Hashable, column: CategoricalColumn, mode: ParseMode) -> None:
        values, indexes = column.values, column.indexes
        if (components := _parse_timestamps(values, mode)) is not None:
            components = np.column_stack([components, _MISSING_TIMESTAMP])
            self._store_components(name, components[:, indexes])
            return
        if self.vocabulary.should_tokenize(mode):
            self.tokens.add_column(name, values, indexes)
        encoded = [encode_value(name, value, mode) for value in values]
        encoded.append((None, np.nan, None))  # for the index -1
        self.categories |= {category: code for category, code, _ in encoded if category is not None}
        is_category = np.array([category is not None for category, _, _ in encoded])
        floats = np.array([number for _, number, _ in encoded])
        numbers = np.where(is_category, np.nan, floats)
        codes = np.where(is_category, floats, np.nan)
        for is_nominal, table in ((False, numbers), (True, codes)):
            if not np.isnan(table).all():
                self._store_array((name, is_nominal), table[indexes])
        if any(timestamp for _, _, timestamp in encoded):
            table = np.array([timestamp or _MISSING_TIMESTAMP for _, _, timestamp in encoded])
            self._store_components(name, table[indexes].T)

    def _add_nested(self, name: Hashable, values: ColumnValues) -> None:
        if (matrix := _to_matrix(values)) is not None:
            check_feature_count(n_items := matrix.shape[1])
            for path, column in zip(nested.get_item_names(name, n_items), matrix.T, strict=True):
                self.add_column(path, column)
            return
        columns: dict[Hashable, list[Any]] = collections.defaultdict(lambda: [None] * len(values))
        for row, value in enumerate(values):
            for path, item in nested.flatten_row({name: value}).items():
                columns[path][row] = item
            check_feature_count(len(columns))
        for flat_name, items in columns.items():
            is_float = set(map(type, items)) == {float}
            self.add_column(flat_name, np.array(items) if is_float else items)

    def _store_components(self, name: Hashable, components: Array) -> None:
        for key, values in zip(timestamps.get_component_names(name), components, strict=True):
            self._store_array((key, False), values)

    def _store_array(self, column: ColumnKey, values: Array) -> None:
        """Merge `values` into the array of `column`. A row with two values raises `ValueError`."""
        if (existing := self.arrays.get(column)) is not None:
            if (np.isfinite(existing) & np.isfinite(values)).any():
                raise nested.build_duplicate_name_error(column[0])
            values = np.where(np.isfinite(existing), existing, values)
        self.arrays[column] = values


def _parse_timestamps(values: ColumnValues, mode: ParseMode) -> Array | None:
    return timestamps.parse_timestamp_column(values) if mode == DEFAULT_MODE else None


def _is_numeric_array(values: Array, mode: ParseMode) -> bool:
    """Return whether all `values` are parsed as numbers, which long integer ids are not."""
    if mode & NOMINAL_MODE or values.dtype.kind not in "biuf":
        return False
    if mode == VERBATIM_MODE or values.dtype.kind not in "iu" or not values.size:
        return True
    return max(int(values.max()), -int(values.min())) < LONG_ID_THRESHOLD


def _factorize(values: ColumnValues) -> CategoricalColumn | None:
    """Dictionary-encode `values`, or return None if equal values could be parsed differently.

    Two timestamps in different time zones can be equal, and so can a long id and a float.
    """
    try:
        distinct = dict.fromkeys(values)
    except TypeError:
        return None
    non_text_types = set(map(type, distinct)) - {str, type(None)}
    if not non_text_types <= {int, bool, float}:
        return None
    has_large_number = non_text_types and any(
        not isinstance(value, str | None) and abs(value) >= LONG_ID_THRESHOLD for value in distinct
    )
    if has_large_number and {int, float} <= set(map(type, values)):
        return None
    index_by_value = dict(zip(distinct, range(len(distinct)), strict=True))
    indexes = np.fromiter(map(index_by_value.__getitem__, values), np.int64, len(values))
    return CategoricalColumn(list(distinct), indexes)


def _to_matrix(values: ColumnValues) -> Array | None:
    """Return `values` as the rows of a matrix if all are float sequences of one length, or None."""
    types = set(map(type, values))
    if not (types <= {list, tuple, np.ndarray} and len(set(map(len, values))) == 1):
        return None
    if types == {np.ndarray}:
        is_float = all(value.ndim == 1 and value.dtype.kind == "f" for value in values)
    else:
        is_float = all({float}.issuperset(map(type, value)) for value in values)
    return np.array(values, np.float64) if is_float else None
