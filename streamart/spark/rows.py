"""Sorts and unpacks the rows that a worker receives for one key."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from streamart.encoding.json_parser import parse_json
from streamart.jit import Array

PADDING_ROW_MARKER = ""
"""The `error` of an output row that is only padding."""

_N_NULL_FLAGS = 2  # The column "numbers" starts with the null flags of the order and the label.
_EMPTY_JSON_OBJECT = "{}"
_NULL = np.array(None)


class PackedLayout(NamedTuple):
    """The Python type of the labels, and the features in each packed column."""

    label_type: type
    numeric_features: dict[str, type]
    text_features: list[str]
    temporal_features: list[str]  # the dates and timestamps among `text_features`
    nested_features: list[str]

    @property
    def features(self) -> list[str]:
        return [*self.numeric_features, *self.text_features, *self.nested_features]


def format_key_column_name(index: int) -> str:
    return f"key{index}"


class KeyRows:
    """One key's rows, sorted by their order column with nulls first.

    Ties are sorted by content, so that a retried batch has the same result. With `labels_last`, an
    unlabeled row precedes a labeled one with the same order.
    """

    def __init__(self, packed: pd.DataFrame, layout: PackedLayout, labels_last: bool) -> None:
        self.layout, n_rows = layout, len(packed)
        # pandas takes as long to extract one column as to extract all of them.
        columns = dict(zip(packed.columns.tolist(), packed.to_numpy(object).T, strict=True))
        numbers = np.concatenate(columns["numbers"]).reshape(n_rows, -1)
        texts = np.empty((n_rows, 0), object)
        if "texts" in columns:
            texts = np.concatenate(columns["texts"]).reshape(n_rows, -1)
        order = packed["order"].to_numpy()
        is_order_null, is_label_null = numbers[:, :_N_NULL_FLAGS].T > 0
        sort_keys = [*[~is_label_null] * labels_last, order, ~is_order_null]
        indexes = np.lexsort(sort_keys)
        if not (order[indexes][1:] > order[indexes][:-1]).all():
            strings = [*(columns[name] for name in ("id", "exact") if name in columns), *texts.T]
            strings = [np.where(pd.isna(column), "", column) for column in strings]
            indexes = np.lexsort([packed["label"].to_numpy(), *strings, *numbers.T, *sort_keys])
        self.order: Array = np.where(is_order_null, _NULL, columns["order"])[indexes]
        self.labels: Array = np.where(is_label_null, _NULL, columns["label"])[indexes]
        self.ids: Array | None = None
        if "id" in columns:
            self.ids = np.where(pd.isna(columns["id"]), _NULL, columns["id"])[indexes]
        self._numbers, self._texts = numbers[indexes, _N_NULL_FLAGS:], texts[indexes]
        self._json_rows: list[dict[str, Any]] = []
        if "exact" in columns and (columns["exact"] != _EMPTY_JSON_OBJECT).any():
            self._json_rows = [parse_json(text.encode()) for text in columns["exact"][indexes]]

    def __len__(self) -> int:
        return len(self.order)

    def to_columns(self) -> dict[str, Any]:
        """Return the features by name. A long id from the JSON replaces its rounded float."""
        layout = self.layout
        columns: dict[str, Any] = dict(zip(layout.numeric_features, self._numbers.T, strict=True))
        columns |= zip(layout.text_features, self._texts.T, strict=True)
        for name in set().union(*self._json_rows):
            defaults = columns[name].tolist() if name in columns else [None] * len(self)
            columns[name] = [x.get(name, v) for x, v in zip(self._json_rows, defaults, strict=True)]
        return columns

    def count_features(self) -> Array:
        """Return the number of non-null features in each row."""
        counts: Array = np.isfinite(self._numbers).sum(axis=1) + pd.notna(self._texts).sum(axis=1)
        if self._json_rows:
            counts += [len(x.keys() & self.layout.nested_features) for x in self._json_rows]
        return counts

    def iter_dicts(self) -> Iterator[dict[str, Any]]:
        """Yield each row without its null features, as river represents missing values."""
        numeric_features, text_features = self.layout.numeric_features, self.layout.text_features
        rows = zip(self._numbers.tolist(), self._texts.tolist(), strict=True)
        for index, (numbers, texts) in enumerate(rows):
            items = zip(numeric_features.items(), numbers, strict=True)
            x = {name: to_type(v) for (name, to_type), v in items if math.isfinite(v)}
            x |= {name: v for name, v in zip(text_features, texts, strict=True) if v is not None}
            yield x | self._json_rows[index] if self._json_rows else x
