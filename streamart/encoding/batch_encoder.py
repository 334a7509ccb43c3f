"""Encodes the feature columns of many rows as an `InputBatch`."""

import numpy as np

from streamart.core.input_batch import InputBatch
from streamart.encoding.bounds import check_value_in_bounds, get_feature_bounds
from streamart.encoding.columns import Columns, ColumnValues, EncodedColumns, MatrixColumns
from streamart.encoding.limits import MAX_FEATURES, check_feature_count
from streamart.encoding.row_encoder import RowEncoder
from streamart.encoding.vocabulary import ColumnKey


class BatchEncoder:
    """The constructor validates all values, so that an invalid batch changes no model.

    Attributes
    ----------
    source_columns
        The key of each row of `input_batch.values`.
    categories
        The code of each category in the batch.
    """

    def __init__(self, encoder: RowEncoder, columns: Columns, n_rows: int) -> None:
        vocabulary, nominal_features = encoder.vocabulary, encoder.nominal_features
        self.vocabulary, self.n_rows = vocabulary, n_rows
        encoded = EncodedColumns(vocabulary, nominal_features)
        is_numeric = not (nominal_features or vocabulary.parse_modes)
        if is_numeric and isinstance(columns, MatrixColumns) and columns.array.shape[1] == n_rows:
            self.source_columns = [(name, False) for name in columns]
            values = np.asarray(columns.array, float)
        else:
            for name, column in columns.items():
                check_length(f"column {name!r}", column, n_rows)
                encoded.add_column(name, column)
            self.source_columns = list(encoded.arrays)
            values = np.array([*encoded.arrays.values()], float)
        self.categories, self._coded_features = encoded.categories, encoded.coded_features
        values = values.reshape(len(self.source_columns), n_rows)
        self.input_batch = InputBatch(values=values, **encoded.tokens.build_batch_fields(n_rows))
        if len(self.source_columns) > MAX_FEATURES:
            check_feature_count(int(np.isfinite(values).sum(axis=0).max(initial=0)))
        if vocabulary.bounds is not None:
            self._check_bounds()

    def _check_bounds(self) -> None:
        bounds, columns = self.vocabulary.bounds, self.input_batch.values
        for (name, is_nominal), values in zip(self.source_columns, columns, strict=True):
            if not is_nominal and (limits := get_feature_bounds(bounds, name)) is not None:
                low, high = limits
                if len(values) and low <= values.min() and values.max() <= high:
                    continue
                for value in values[(values < low) | (values > high)]:
                    check_value_in_bounds(bounds, name, value)

    def map_columns(self) -> None:
        """Set `source_indexes` and `unmapped_columns` of the batch from the current vocabulary."""
        vocabulary, batch = self.vocabulary, self.input_batch
        indexes = np.array([*map(vocabulary.get_column_index, self.source_columns)], np.int64)
        source_indexes = np.full(len(vocabulary.columns), -1)
        source_indexes[indexes[indexes >= 0]] = np.flatnonzero(indexes >= 0)
        self._column_indexes, batch.source_indexes = indexes, source_indexes
        batch.unmapped_columns = np.flatnonzero(indexes < 0)

    def find_new_columns(self, row: int) -> list[ColumnKey]:
        """Return the columns in which `row` has a value and that the vocabulary lacks."""
        unmapped = self.input_batch.unmapped_columns
        present = unmapped[np.isfinite(self.input_batch.values[unmapped, row])]
        keys = [self.source_columns[source] for source in present]
        return [key for key in keys if self.vocabulary.get_column_index(key) < 0]

    def register_columns(self, row: int) -> None:
        """Add the new columns of `row` to the vocabulary. It can be repeated after an interrupt."""
        values, unmapped = self.input_batch.values, self.input_batch.unmapped_columns
        if len(unmapped) and np.isfinite(values[unmapped, row]).any():
            if new_columns := self.find_new_columns(row):
                indexes = self._column_indexes
                present = indexes[np.isfinite(values[:, row]) & (indexes >= 0)]
                self.vocabulary.add_columns(new_columns, lambda: present, self._coded_features)
            self.map_columns()


def check_length(description: str, values: ColumnValues, n_rows: int) -> None:
    """Raise `ValueError` unless `values` has `n_rows` elements."""
    if len(values) != n_rows:
        raise ValueError(f"{description} has {len(values):,} values for {n_rows:,} rows")
