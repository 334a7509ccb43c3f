"""Chunks of parsed rows: the output of `TableFile` and the input of an experiment."""

import dataclasses
import functools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from streamart.encoding.timestamps import get_timestamp_component
from streamart.encoding.values import parse_features
from streamart.jit import Array

type FeatureDict = dict[Hashable, Any]

CHUNK_ROWS = 256  # per chunk of dicts; few enough that a slow model responds to Ctrl-C promptly


@dataclasses.dataclass
class Chunk:
    """Labels, with features stored either as `columns` or as one dict per row in `records`.

    A column is an array of floats, `datetime64[us]` or objects; NaN, NaT or None is missing.
    `times` are the event times of the rows and `label_times` those of their labels. Each is an
    array of floats or of `datetime64[us]`, in UTC if the source has a time zone.
    """

    labels: Sequence[Any]
    columns: dict[Hashable, Array] | None = None
    records: Sequence[FeatureDict] = ()
    weights: Sequence[float] | None = None
    times: Array | None = None
    label_times: Array | None = None
    is_structured: bool = False  # whether a reader found timestamps or nested values

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice) -> Chunk:
        return Chunk(
            self.labels[rows],
            self.columns and {name: values[rows] for name, values in self.columns.items()},
            self.records[rows],
            self.weights and self.weights[rows],
            None if self.times is None else self.times[rows],
            None if self.label_times is None else self.label_times[rows],
            self.is_structured,
        )

    @functools.cached_property
    def rows(self) -> Sequence[FeatureDict]:
        """The features as one dict per row, without missing values."""
        return self.records if self.columns is None else build_records(self.columns, len(self))

    @functools.cached_property
    def flat_rows(self) -> Sequence[FeatureDict]:
        """The rows with only numbers and text, as river's models require."""
        return [flatten_for_river(x) for x in self.rows] if self.is_structured else self.rows

    @staticmethod
    def concatenate(chunks: Sequence[Chunk]) -> Chunk:
        """Concatenate one or more chunks. The result has `records` if their columns differ."""
        if len(chunks) == 1:
            return chunks[0]
        result = Chunk(
            [y for chunk in chunks for y in chunk.labels],
            times=_concatenate_times([chunk.times for chunk in chunks]),
            label_times=_concatenate_times([chunk.label_times for chunk in chunks]),
            is_structured=any(chunk.is_structured for chunk in chunks),
        )
        if any(chunk.weights for chunk in chunks):
            result.weights = [w for chunk in chunks for w in chunk.weights or [1.0] * len(chunk)]
        tables = [chunk.columns for chunk in chunks if chunk.columns is not None]
        if len(tables) == len(chunks) and all(table.keys() == tables[0].keys() for table in tables):
            result.columns = {
                name: _concatenate_columns([table[name] for table in tables]) for name in tables[0]
            }
        else:
            result.records = [x for chunk in chunks for x in chunk.rows]
        return result


def build_records(
    columns: dict[Hashable, Array], n_rows: int, row_indexes: dict[Any, list[int]] | None = None
) -> list[FeatureDict]:
    """Return one dict per row, without missing values. Sparse `columns` need `row_indexes`."""
    records: list[FeatureDict] = [{} for _ in range(n_rows)]
    for name, values in columns.items():
        rows = records if row_indexes is None else map(records.__getitem__, row_indexes[name])
        for row, value in zip(rows, values.tolist(), strict=True):
            if value is not None and value == value:
                row[name] = value
    return records


def _concatenate_columns(arrays: list[Array]) -> Array:
    """Concatenate `arrays`, whose dtypes differ if NaNs precede the first date or text."""
    has_one_dtype = len({array.dtype for array in arrays}) == 1
    return np.concatenate(arrays if has_one_dtype else [array.astype(object) for array in arrays])


def _concatenate_times(times: list[Array | None]) -> Array | None:
    arrays = [array for array in times if array is not None]
    if len({array.dtype for array in arrays}) > 1:  # Times that are all missing parse as floats.
        arrays = [array.astype("M8[us]") if np.isnan(array).all() else array for array in arrays]
    return np.concatenate(arrays) if arrays else None


def flatten_for_river(x: FeatureDict) -> FeatureDict:
    """Expand timestamps and nested values as streamart's models do, but omit the Unix time."""
    structured = {name: v for name, v in x.items() if not isinstance(v, str | int | float)}
    features = parse_features(structured).items()
    expanded = {name: v for name, v in features if get_timestamp_component(name) != "time"}
    return {name: value for name, value in x.items() if name not in structured} | expanded
