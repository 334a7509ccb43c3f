"""Routes events to their keys' processors. It reads no clock, so a replay is deterministic."""

import dataclasses
from typing import Any, Self

import orjson

from streamart.base import StreamClassifier
from streamart.delayed import LateLabels
from streamart.delayed.wrapper import DuplicateIdError
from streamart.metrics.running import RunningMetrics
from streamart.processing import FieldStatistics, UnknownIdError
from streamart.processing.batches import Features
from streamart.runtime.event_parser import format_id, format_key, parse_event, parse_weight
from streamart.runtime.key_model import KeyModel, KeyTotals, convert_ids_to_json
from streamart.runtime.model_cache import NO_KEY, ModelCache
from streamart.runtime.monitor import StreamMonitor
from streamart.runtime.settings import ResponseOptions, Settings

_MAX_ERROR_MESSAGE_LENGTH = 400

type Response = dict[str, Any]

type EventMetadata = tuple[bool, str | None, str]
"""Whether an event is a row, its id as JSON text or None, and its key."""


@dataclasses.dataclass(slots=True)
class EventCounts:
    """The counts since the state was created."""

    seq: int = 0
    n_rejected: int = 0
    last_label_seq: int = 0
    last_label_time: float | None = None  # in Unix seconds
    n_legacy_expired: int = 0  # the rows that expired in format 1, which no model counts


class KeyedProcessor:
    """The in-memory state of a run: the model of each key, the counts and the metrics."""

    def __init__(self, model_cache: ModelCache, settings: Settings) -> None:
        self.model_cache = model_cache
        self.counts = EventCounts()
        self.metrics = RunningMetrics()
        self.field_statistics = FieldStatistics()
        self.monitor = StreamMonitor(model_cache.template_model.nominal_attributes)
        self.apply_settings(settings)

    @classmethod
    def from_model(cls, model: StreamClassifier[Any] | LateLabels, settings: Settings) -> Self:
        """Return a new processor, in which each key starts from a copy of `model`.

        The rows stored in a `LateLabels` have no key, so a keyed run discards them.
        """
        if not isinstance(model, LateLabels):
            return cls(ModelCache(model), settings)
        processor = cls(ModelCache(model.model.clone(include_attributes=True)), settings)
        if settings.key is None:
            convert_ids_to_json(model)
            processor.model_cache.add_model(NO_KEY, KeyModel(model), KeyTotals())
        return processor

    def apply_settings(self, settings: Settings) -> None:
        """Pass `settings` and the current `field_statistics` to the models."""
        self.model_cache.configure(settings, None if settings.id is None else self.field_statistics)
        self.settings = settings

    def get_key_model(self, key: Any = None) -> KeyModel:
        """Return the model of `key`, or the only model. An unknown key raises `KeyError`."""
        field = self.settings.key
        if field is None and key is None:
            return self.model_cache.get_or_create_model(NO_KEY)
        if field is None:
            raise ValueError("this state has one model and no keys")
        if key is None:
            raise ValueError(f"this state has a model for each {field!r}; give a key")
        if (model := self.model_cache.find_model(format_key(key, field))) is None:
            raise KeyError(f"there is no model for the key {key!r}")
        return model

    def process_event(
        self, line: bytes, fields: Features | None = None, options: ResponseOptions | None = None
    ) -> tuple[Response, EventMetadata | None]:
        """Return the response to the next event, and its metadata or None if it is rejected.

        A rejected event changes only `counts`. `fields` may be the parsed `line`, and is modified.
        """
        counts = self.counts
        counts.seq += 1
        response: Response = {"seq": counts.seq}
        try:
            if fields is None:
                fields = parse_event(line)
            return response, self._apply_event(fields, response, options, None)
        except (TypeError, ValueError) as error:
            counts.n_rejected += 1
            response["error"] = format_event_error(counts.seq, error, bool(fields))
            return response, None

    def replay_event(self, seq: int, line: bytes, is_row: bool) -> None:
        """Process an entry of the journal, with the type that it had originally."""
        self.counts.seq = seq
        if line:
            self._apply_event(parse_event(line), {}, None, is_row)
        else:
            self.counts.n_rejected += 1

    def _apply_event(
        self, x: Features, response: Response, options: ResponseOptions | None, is_row: bool | None
    ) -> EventMetadata:
        """Remove the non-feature fields from `x`, process the event and fill in `response`."""
        settings, seq, key, id, weight = self.settings, self.counts.seq, NO_KEY, None, None
        if settings.id is not None and settings.id in x:
            id = format_id(x.pop(settings.id))
            if id is not None:
                response["id"] = orjson.Fragment(id)
        if settings.key is not None:
            raw_key = x.pop(settings.key, None)
            key = format_key(raw_key, settings.key)
            response["key"] = raw_key if type(raw_key) is str else orjson.Fragment(key)
        if settings.weight is not None:
            weight = parse_weight(x.pop(settings.weight, None))
        model = self.model_cache.get_or_create_model(key)
        if (y := x.pop(settings.target, None)) is not None:
            y = model.label_table.parse_target(y)
        if not x and y is None:
            raise ValueError("the line has no features and no label")
        if not x and id is None:
            raise ValueError("the line has a label, but no features and no id")

        optional_fields = None
        if options and y is not None and model.processor.is_new_row(x, id):
            optional_fields = model.compute_optional_fields(x, options)  # before `x` is learned
        result = model.processor.process_event(x, y, id, weight, is_row, seq)
        is_row, prediction, probabilities, is_correction = result
        if is_row:
            response["prediction"], response["probabilities"] = prediction, probabilities
            if options:
                response |= optional_fields or model.compute_optional_fields(x, options, prediction)
            if settings.ask and y is None:
                novelty = model.compute_novelty(x)
                response["ask"] = self.monitor.should_query(settings.ask, probabilities, novelty)
            if settings.watch:
                self.monitor.update_row(x, seq)
        else:
            response["learned"], self.counts.last_label_seq = True, seq
            if is_correction:
                response["corrected"] = True

        if y is not None:
            if y not in model.label_table.normalized_labels and not (is_row and weight == 0):
                model.label_table.register_label(y)
            if not is_correction:
                self.counts.last_label_seq = seq
                self._update_metrics(model, y, prediction, probabilities)
        self.model_cache.mark_dirty(key, seq)
        if model.defaulted_predictions:
            for prediction, probabilities in model.defaulted_predictions:
                self._update_metrics(model, settings.otherwise, prediction, probabilities)
            model.defaulted_predictions.clear()
        return is_row, id, key

    def _update_metrics(self, model: KeyModel, y: Any, prediction: Any, probabilities: Any) -> None:
        self.metrics.update(y, prediction, probabilities)
        if self.settings.key is not None:
            model.statistics.update(y, prediction)


def format_event_error(seq: int, error: Exception, has_extra_fields: bool) -> str:
    """Return the `error` field of a response. `has_extra_fields` is about the rejected event."""
    cause = str(error)
    if isinstance(error, DuplicateIdError):  # The id is JSON text, so `repr` would quote it twice.
        cause = f"the id {error.id} is that of another row, which has no label yet"
    elif isinstance(error, UnknownIdError) and has_extra_fields:
        cause += "; if this is a new row, send all its fields, with null for a missing value"
    return f"line {seq}: {cause}"[:_MAX_ERROR_MESSAGE_LENGTH].encode(errors="replace").decode()
