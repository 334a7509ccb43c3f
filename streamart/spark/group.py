"""Processes the rows of one key in one micro-batch."""

import contextlib
import datetime
import functools
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from streamart.base import StreamEstimator
from streamart.delayed import LateLabels
from streamart.files.chunks import flatten_for_river
from streamart.jit import Array
from streamart.processing import EventBatch, FieldStatistics, StreamProcessor
from streamart.processing.batches import Features
from streamart.processing.processor import BatchResult
from streamart.spark.rows import KeyRows, PackedLayout
from streamart.tasks.labels import is_missing_label

_MAX_ERROR_MESSAGE_LENGTH = 400


class GroupResult(NamedTuple):
    """The sorted rows, the output columns that follow their id, and whether to save the model."""

    rows: KeyRows
    output_columns: list[Array]
    is_modified: bool


def process_group(model: Any, layout: PackedLayout, packed: pd.DataFrame) -> GroupResult:
    """Predict and then learn each row, in order."""
    is_wrapper = isinstance(model, LateLabels)
    rows, preprocess = KeyRows(packed, layout, labels_last=is_wrapper), None
    inner_model, time_feature = (model.model, model.time) if is_wrapper else (model, None)
    is_structured = layout.temporal_features or layout.nested_features
    if is_structured and not isinstance(inner_model, StreamEstimator):
        preprocess = functools.partial(_flatten_row, layout.temporal_features, time_feature)
    statistics = None if rows.ids is None else FieldStatistics.from_schema(layout.features)
    # A river model can reject a row with any type of exception.
    processor = StreamProcessor(
        model, statistics, preprocess=preprocess, recoverable_errors=(Exception,)
    )
    result = processor.process_batch(_build_batch(rows, statistics, processor.supports_columns))
    errors = np.empty(len(rows), object)
    for index, error in result.errors.items():
        errors[index] = (str(error) or type(error).__name__)[:_MAX_ERROR_MESSAGE_LENGTH]
    output_columns = [*_build_classification_columns(result, layout.label_type), errors]
    return GroupResult(rows, output_columns, processor.is_modified)


def _build_batch(rows: KeyRows, statistics: FieldStatistics | None, as_columns: bool) -> EventBatch:
    ids = None if rows.ids is None else rows.ids.tolist()
    batch = EventBatch(rows.iter_dicts(), rows.labels, ids=ids)
    if as_columns and statistics is not None:
        counts = rows.count_features()  # the overlap, since each feature has the frequency 1
        is_unlabeled = np.fromiter(map(is_missing_label, rows.labels), bool, len(rows))
        is_row = is_unlabeled | statistics.is_row_overlap(counts)
        batch, as_columns = batch._replace(is_row=is_row), not counts[~is_row].any()
    return batch._replace(columns=rows.to_columns()) if as_columns else batch


def _build_classification_columns(result: BatchResult, label_type: type) -> tuple[Array, Array]:
    """Return each row's predicted label, and the probability of that label or NaN."""
    labels, classes, probabilities = result.predictions
    indexes = np.flatnonzero((classes >= 0) & result.has_outputs)
    label_probabilities = np.full(len(classes), np.nan)
    label_probabilities[indexes] = probabilities[indexes, classes[indexes]]
    typed_labels = map(label_type, labels)  # A binary river model predicts True for the target 1.
    return np.array([*typed_labels, None], object)[classes], label_probabilities


def _flatten_row(temporal_features: list[str], time_feature: Hashable, x: Features) -> Features:
    """Flatten `x` for a river model, like a row of a file. `LateLabels` needs `time_feature`."""
    x = dict(x)
    for name in temporal_features:
        if name in x and name != time_feature:
            with contextlib.suppress(ValueError):  # Spark has years that Python does not.
                x[name] = datetime.datetime.fromisoformat(x[name])
    return flatten_for_river(x)
