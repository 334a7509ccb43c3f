"""Converts parsed events to columns, if each is a delayed label or a row with the same fields."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamart.encoding.scalars import LONG_ID_THRESHOLD
from streamart.jit import Array
from streamart.processing import EventBatch, FieldStatistics
from streamart.processing.processor import NotBatchableError
from streamart.runtime.event_parser import format_ids
from streamart.runtime.settings import Settings

_NUMERIC_TYPES = {int, float, type(None)}


def build_event_batch(
    events: Sequence[Any], settings: Settings, statistics: FieldStatistics, first_seq: int
) -> tuple[EventBatch, dict[str, Any]]:
    """Return the batch, and the columns of its rows alone, or raise `ValueError`.

    `events` is not modified. The batch has no `rows`, since it is for `process_event_columns`.
    """
    if set(map(type, events)) != {dict}:
        raise NotBatchableError
    targets, raw_ids = _get_values(events, settings.target), _get_values(events, settings.id)
    ids = None if raw_ids.count(None) == len(events) else format_ids(raw_ids)
    reserved = {settings.target, settings.id}
    fields = events[0] if ids is None else statistics.latest_fields
    features = [name for name in fields if name not in reserved]
    if not features or settings.weight in features:
        raise NotBatchableError
    if ids is not None and not statistics.is_row(fields):
        raise NotBatchableError  # A labeled row could be inferred to be a delayed label.
    is_row = _compute_presence_mask(events, features[0])
    rows = list(itertools.compress(events, is_row))
    n_reserved = sum(sum(_compute_presence_mask(rows, name)) for name in reserved - {None})
    if sum(map(len, rows)) != len(rows) * len(features) + n_reserved:
        raise NotBatchableError
    if len(rows) < len(events):
        is_label = list(map(operator.not_, is_row))
        extra = set().union(*itertools.compress(events, is_label)) - reserved
        if ids is None or None in itertools.compress(targets, is_label):
            raise NotBatchableError
        if extra and (settings.weight in extra or not statistics.are_non_feature_fields(extra)):
            raise NotBatchableError
    try:
        columns = {name: _build_column(rows, name) for name in features}
    except KeyError:
        raise NotBatchableError from None
    mask = np.array(is_row)
    return EventBatch((), targets, _expand_columns(columns, mask), ids, mask, first_seq), columns


def _get_values(events: Sequence[dict[str, Any]], name: str | None) -> list[Any]:
    return list(map(dict.get, events, itertools.repeat(name)))  # type: ignore[arg-type]


def _compute_presence_mask(events: Sequence[dict[str, Any]], name: str | None) -> list[bool]:
    return list(map(operator.contains, events, itertools.repeat(name)))


def _build_column(rows: list[dict[str, Any]], name: str) -> Any:
    """Return the values of `name`. Numbers form a float array, unless it would round a long id."""
    values = list(map(operator.itemgetter(name), rows))
    types = set(map(type, values))
    if types == {float}:
        return np.fromiter(values, np.float64, len(values))
    is_numeric = types <= _NUMERIC_TYPES
    if is_numeric and max(map(abs, filter(None, values)), default=0) < LONG_ID_THRESHOLD:
        return np.array(values, np.float64)
    return values


def _expand_columns(columns: dict[str, Any], is_row: Array) -> dict[str, Any]:
    """Insert a missing value into each column wherever `is_row` is False."""
    if is_row.all():
        return columns
    indexes = np.where(is_row, is_row.cumsum() - 1, -1)  # -1 selects the appended missing value.
    select = operator.itemgetter(*indexes.tolist())
    return {
        name: list(select([*v, None])) if isinstance(v, list) else np.append(v, np.nan)[indexes]
        for name, v in columns.items()
    }
