"""The columnar path of a classification run. Its results equal those of single events."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from streamart.base import BatchPredictions
from streamart.delayed import Outcomes
from streamart.jit import Array
from streamart.processing import EventBatch, UnknownIdError
from streamart.runtime.event_batch import build_event_batch
from streamart.runtime.event_parser import format_label
from streamart.runtime.keyed_processor import KeyedProcessor, format_event_error
from streamart.runtime.model_cache import NO_KEY
from streamart.tasks.labels import NO_LABEL

MIN_BATCH_EVENTS = 48
"""For fewer events, building a batch costs more than it saves."""


class BatchResponses(NamedTuple):
    """The serialized responses to `batch`, and the indexes of the labels that matched no row."""

    batch: EventBatch
    payloads: list[bytes]
    rejected_indexes: list[int]


def process_batch(processor: KeyedProcessor, events: Sequence[Any]) -> BatchResponses | None:
    """Process parsed events, or return None and change nothing if they need `process_event`."""
    settings, counts, statistics = processor.settings, processor.counts, processor.field_statistics
    if len(events) < MIN_BATCH_EVENTS or settings.key is not None:
        return None
    try:
        batch, row_columns = build_event_batch(events, settings, statistics, counts.seq + 1)
        model = processor.model_cache.get_or_create_model(NO_KEY)
        needs_query = settings.ask and None in batch.targets
        has_new_label = not model.label_table.are_registered(batch.targets)
        if needs_query or has_new_label or model.statistics.legacy_predictions:
            return None
        outcomes = model.processor.process_event_columns(batch)
    except TypeError, ValueError:
        return None

    payloads = _format_responses(batch, outcomes)
    rejected_indexes = np.flatnonzero(~outcomes.found).tolist()
    for index in rejected_indexes:
        seq, id = batch.first_seq + index, batch.ids[index]  # type: ignore[index]
        error = format_event_error(seq, UnknownIdError(id), has_extra_fields=len(events[index]) > 2)
        payloads[index] = orjson.dumps({"seq": seq, "id": orjson.Fragment(id), "error": error})
    counts.seq += len(events)
    counts.n_rejected += len(rejected_indexes)
    if n_accepted := len(events) - len(rejected_indexes):
        processor.model_cache.mark_dirty(NO_KEY, batch.first_seq, n_accepted)
    _update_metrics(processor, batch, outcomes, model.statistics.labels)
    if settings.watch and len(row_indexes := np.flatnonzero(batch.is_row)):
        processor.monitor.update_columns(row_columns, batch.first_seq + row_indexes)
    return BatchResponses(batch, payloads, rejected_indexes)


def _format_responses(batch: EventBatch, outcomes: Outcomes) -> list[bytes]:
    """Fill templates with the bytes that orjson writes for the responses to single events."""
    payloads, is_row = np.empty(len(batch.targets), object), np.asarray(batch.is_row)
    ids = None if batch.ids is None else np.array(list(map(str.encode, batch.ids)), object)

    def fill_template(mask: Array, suffix: bytes, *values: Iterable[bytes]) -> None:
        indexes = np.flatnonzero(mask)
        prefix, headers = b'{"seq":%d,', [(batch.first_seq + indexes).tolist()]
        if ids is not None:
            prefix, headers = prefix + b'"id":%b,', [*headers, ids[indexes].tolist()]
        arguments = zip(*headers, *values, strict=False)
        payloads[indexes] = list(map((prefix + suffix).__mod__, arguments))

    labels, classes, probabilities = outcomes.answers
    label_texts = np.array(list(map(orjson.dumps, [*labels, None])), object)  # NO_LABEL is -1.
    members = [orjson.dumps(format_label(y)).replace(b"%", b"%%") + b":%b" for y in labels]
    for width in np.unique(outcomes.n_classes[is_row]).tolist():
        mask = is_row & (outcomes.n_classes == width)
        array = orjson.dumps(probabilities[mask, :width].ravel(), None, orjson.OPT_SERIALIZE_NUMPY)
        numbers = iter(array[1:-1].split(b","))  # Each response consumes `width` of them.
        suffix = b'"prediction":%b,"probabilities":{' + b",".join(members[:width]) + b"}}"
        fill_template(mask, suffix, label_texts[classes[mask]].tolist(), *[numbers] * width)
    fill_template(~is_row & ~outcomes.corrected, b'"learned":true}')
    fill_template(outcomes.corrected, b'"learned":true,"corrected":true}')
    return payloads.tolist()


def _update_metrics(
    processor: KeyedProcessor, batch: EventBatch, outcomes: Outcomes, registered_labels: list[Any]
) -> None:
    """Score the labels and the defaulted rows. The model may lack some `registered_labels` yet."""
    predicted, defaulted = outcomes.answers, outcomes.assumed
    labels = list(dict.fromkeys([*predicted.labels, *registered_labels]))
    indexes = {label: index for index, label in enumerate(labels)}
    y_true = np.fromiter(map(indexes.get, batch.targets, itertools.repeat(NO_LABEL)), np.int64)
    is_labeled = (y_true != NO_LABEL) & outcomes.found
    if is_labeled.any():
        processor.counts.last_label_seq = batch.first_seq + int(np.flatnonzero(is_labeled)[-1])

    # An event's own label is scored before the rows that time out at that event.
    scored = np.flatnonzero(is_labeled & ~outcomes.corrected)
    order = np.argsort(np.append(scored, outcomes.assumed_at), kind="stable")
    default_class = indexes.get(processor.settings.otherwise, NO_LABEL)
    y_true = np.append(y_true[scored], np.full(len(outcomes.assumed_at), default_class))[order]
    y_pred = np.append(predicted.classes[scored], defaulted.classes)[order]
    probabilities = np.zeros((len(order), len(labels)))
    stacked = np.vstack([predicted.probabilities[scored], defaulted.probabilities])
    probabilities[:, : len(predicted.labels)] = stacked[order]
    processor.metrics.update_many(y_true, BatchPredictions(labels, y_pred, probabilities))
