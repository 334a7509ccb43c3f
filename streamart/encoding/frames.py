"""Reads the columns of pandas and polars frames, and builds results in the input's library."""

from collections.abc import Hashable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from river.utils import dataframe

from streamart.encoding.columns import CategoricalColumn, ColumnValues, MatrixColumns
from streamart.encoding.scalars import LONG_ID_THRESHOLD
from streamart.encoding.sparse import SparseColumn
from streamart.encoding.timestamps import ZonedTimestampColumn
from streamart.jit import Array

_NARROW_INTEGER_DTYPES = (nw.Int8, nw.Int16, nw.Int32, nw.UInt8, nw.UInt16, nw.UInt32)
_128_BIT_DTYPES = (nw.Int128, nw.UInt128)
_MIN_FACTORIZE_ROWS = 200  # for fewer rows, a list is faster


def read_frame(X: Any, nominal_features: frozenset[Hashable]) -> tuple[dict[Any, Any], int]:
    """Return the columns of `X`, the numeric ones as float arrays, and its row count."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise TypeError(f"X must be a pandas or polars DataFrame, not {type(X).__name__}")
    schema = frame.schema
    names, dtypes = list(schema), list(schema.values())
    numeric = [
        i for i, d in enumerate(dtypes) if _fits_float(d) and names[i] not in nominal_features
    ]
    columns: dict[Any, ColumnValues] = {}
    if numeric:
        matrix = dataframe.to_numpy(frame if len(numeric) == len(names) else frame[:, numeric]).T
        columns = MatrixColumns([names[i] for i in numeric], matrix)
        id_candidates = [j for j, i in enumerate(numeric) if _may_contain_long_ids(dtypes[i])]
        if id_candidates and len(frame):
            magnitudes = np.fmax.reduce(np.abs(matrix[id_candidates]), axis=1)
            for j in np.compress(magnitudes >= LONG_ID_THRESHOLD, id_candidates):
                del columns[names[numeric[j]]]
        if len(columns) == len(names):
            return columns, len(frame)
    others = {n: _read_column(frame.get_column(n), schema[n]) for n in names if n not in columns}
    return {**columns, **others}, len(frame)


def _fits_float(dtype: Any) -> bool:
    return bool((dtype.is_numeric() or dtype == nw.Boolean) and type(dtype) not in _128_BIT_DTYPES)


def _may_contain_long_ids(dtype: Any) -> bool:
    is_wide_integer = dtype.is_integer() and type(dtype) not in _NARROW_INTEGER_DTYPES
    return bool(is_wide_integer or dtype.is_decimal())


def _read_column(series: nw.Series[Any], dtype: Any) -> ColumnValues:
    """Return a column's values in the form that is fastest to encode."""
    if dtype == nw.Datetime:
        if dtype.time_zone is None:
            return series.to_numpy()
        utc = series.dt.convert_time_zone("UTC")
        naive_times = [times.dt.replace_time_zone(None).to_numpy() for times in (series, utc)]
        return ZonedTimestampColumn(*naive_times)
    if dtype == nw.Duration:
        return series.to_numpy()
    native = series.to_native()
    if series.implementation.is_pandas():
        return _read_pandas_column(native, dtype == nw.String)
    is_text = dtype in (nw.String, nw.Categorical, nw.Enum)
    if is_text and series.implementation.is_polars() and len(series) >= _MIN_FACTORIZE_ROWS:
        texts = native.cast(str)
        values = texts.drop_nulls().unique(maintain_order=True)
        codes = texts.cast(nw.get_native_namespace(series).Enum(values)).to_physical()
        return CategoricalColumn(values.to_list(), codes.cast(int).fill_null(-1).to_numpy())
    return series.to_list()


def _read_pandas_column(series: Any, is_text: bool) -> ColumnValues:
    dtype = series.dtype
    if hasattr(dtype, "categories"):
        categorical = series.array.remove_unused_categories()
        is_coded = dtype.categories.dtype.kind in "iu" and not dtype.ordered
        return CategoricalColumn(categorical.categories.to_list(), categorical.codes, is_coded)
    if hasattr(dtype, "fill_value"):  # a sparse dtype, whose fill values count as missing
        return SparseColumn(series.array.sp_index.indices, series.array.sp_values, len(series))
    if is_text and dtype.name != "object" and len(series) >= _MIN_FACTORIZE_ROWS:
        indexes, values = series.array.factorize()
        return CategoricalColumn(values.tolist(), indexes)
    return list(series.to_list())


def read_series(values: Any) -> Any:
    """Convert a series to a list or, if it has only integers, an array. Return others unchanged."""
    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series) and series.dtype.is_integer() and not series.null_count():
        return series.to_numpy()
    if hasattr(values, "to_pylist"):  # pyarrow scalars do not compare equal to Python values.
        return values.to_pylist()
    return values.to_list() if hasattr(values, "to_list") else values


def build_prediction_series(labels: list[Any], class_indexes: Array, X: Any) -> Any:
    """Return `labels[class_indexes]` as a series like `X`. Types are preserved, and -1 is None."""
    frame = dataframe.into_frame(X)
    library = nw.get_native_namespace(frame)
    builtin_labels = [y.item() if isinstance(y, np.generic) else y for y in labels]
    types = set(map(type, builtin_labels))
    has_native_dtype = len(types) <= 1 and types <= {bool, int, float, str}
    if frame.implementation.is_pandas_like():
        if has_native_dtype and (class_indexes >= 0).all():
            table = library.Series(builtin_labels)
        else:
            table = library.Series([*labels, None], dtype=object)
        return library.Series(table.array.take(class_indexes), X.index, dtype=table.dtype)
    dtype = None if has_native_dtype else nw.Object
    table = nw.new_series("", [*builtin_labels, None], dtype, backend=library)
    return table[class_indexes % len(table)].to_native()


def build_numeric_series(numbers: Array, X: Any) -> Any:
    """Return `numbers` as a series with the library and the index of `X`."""
    frame = dataframe.into_frame(X)
    library = nw.get_native_namespace(frame)
    if frame.implementation.is_pandas_like():
        return library.Series(numbers, X.index)
    return nw.new_series("", numbers, backend=library).to_native()


def build_probability_frame(labels: list[Any], probabilities: Array, X: Any) -> Any:
    """Return a frame like `X` with a column for each label. polars converts the labels to text."""
    frame = dataframe.into_frame(X)
    if not frame.implementation.is_pandas_like():
        labels_by_text: dict[str, Any] = {}
        for label in labels:
            if (other := labels_by_text.setdefault(str(label), label)) is not label:
                raise ValueError(
                    f"the labels {other!r} and {label!r} would both be the column {str(label)!r}"
                )
    return dataframe.to_native_frame(probabilities, like=frame, columns=labels)
