"""An LRU cache of the keys' models, backed by the store."""

import dataclasses
import heapq
import operator
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any, NamedTuple

from streamart.base import StreamClassifier
from streamart.delayed import LateLabels
from streamart.insight import FeatureWatch
from streamart.processing import FieldStatistics
from streamart.runtime.key_model import KeyModel, KeyTotals
from streamart.runtime.settings import Settings
from streamart.runtime.store import Store

NO_KEY = ""
"""The key of the only model of a run without `--key`."""

_MODEL_OVERHEAD_BYTES = 110_000  # for the Python objects, which a model does not count
# The interval between size measurements grows with a key's events, up to a maximum that grows with
# its pending rows.
_MIN_SIZE_CHECK_INTERVAL_EVENTS, _MAX_SIZE_CHECK_INTERVAL_EVENTS = 4, 256
_EVICTION_TARGET_FRACTION = 0.98  # of the memory limit, so that many evictions share one commit


class RankedKey(NamedTuple):
    key: str
    error_rate: float
    n_labels: int


@dataclasses.dataclass(slots=True)
class _CacheEntry:
    model: KeyModel
    saved_totals: KeyTotals  # its contribution to `ModelCache.saved_totals`
    n_bytes: int = 0
    next_size_check: int = 0  # as a value of the model's `n_events`


class ModelCache:
    """Loads or creates each key's model on demand, after `configure`.

    Attributes
    ----------
    template_model
        The model that is copied for each new key.
    store
        The destination of evicted models. Without one, all models stay in memory.
    saved_totals
        The sums over the models in the store.
    dirty_keys
        For each key whose model has unsaved changes, the seq of the first one.
    """

    def __init__(self, template_model: StreamClassifier[Any]) -> None:
        self.template_model, self.saved_totals = template_model, KeyTotals()
        self.store: Store | None = None
        self.dirty_keys: dict[str, int] = {}
        self.n_bytes = self.max_record_bytes = 0
        self._entries: OrderedDict[str, _CacheEntry] = OrderedDict()  # least recently used first
        self._model_parameters = template_model._get_params()

    def __len__(self) -> int:
        """Return the number of models in memory."""
        return len(self._entries)

    def configure(self, settings: Settings, field_statistics: FieldStatistics | None) -> None:
        """Configure the models in memory now, and the others when they are loaded."""
        self._wrapper_parameters = settings.get_wrapper_parameters()
        self._field_statistics, self.max_bytes = field_statistics, settings.max_memory_mb << 20
        new_model = self._create_model()  # so that invalid settings raise here, not at each event
        for model in (new_model, *(entry.model for entry in self._entries.values())):
            model.configure(self._wrapper_parameters, field_statistics)
        self._new_model_bytes = _estimate_model_bytes(new_model)

    def find_model(self, key: str) -> KeyModel | None:
        """Return the model of `key` for reading, or None. It is not added to the cache."""
        if (entry := self._entries.get(key)) is not None:
            return entry.model if entry.model.statistics.n_events or key == NO_KEY else None
        record = self.store and self.store.read_model(key)
        return KeyModel.loads(record) if record else None

    def get_or_create_model(self, key: str) -> KeyModel:
        """Return the model of `key`, and mark it as the most recently used."""
        if (entry := self._entries.get(key)) is not None:
            self._entries.move_to_end(key)
            return entry.model
        model = self.find_model(key) or self._create_model()
        self.add_model(key, model, model.totals)
        return model

    def add_model(self, key: str, model: KeyModel, saved_totals: KeyTotals) -> None:
        model.configure(self._wrapper_parameters, self._field_statistics)
        entry = self._entries[key] = _CacheEntry(model, saved_totals)
        if model.statistics.n_events:
            self._update_entry_size(entry)
        else:  # It is measured after its first event.
            entry.n_bytes = self._new_model_bytes
            self.n_bytes += entry.n_bytes

    def mark_dirty(self, key: str, seq: int, n_events: int = 1) -> None:
        """Record that `n_events` events, starting at `seq`, have changed the model of `key`."""
        entry = self._entries[key]
        statistics = entry.model.statistics
        statistics.n_events += n_events
        if key not in self.dirty_keys:
            self.dirty_keys[key] = seq
        if key != NO_KEY and statistics.n_events >= entry.next_size_check:
            self._update_entry_size(entry)

    def evict_models(self) -> None:
        """Move the least recently used models to the store. One always stays in memory."""
        entries = self._entries
        while self.n_bytes > _EVICTION_TARGET_FRACTION * self.max_bytes and len(entries) > 1:
            key = next(iter(entries))
            if key in self.dirty_keys:
                self.save_model(key)
            entry = entries.pop(key)
            entry.model.release()
            self.n_bytes -= entry.n_bytes

    def save_model(self, key: str) -> None:
        assert self.store is not None
        entry = self._entries[key]
        model, record = entry.model, entry.model.dumps()
        self.store.write_model(key, model.ranking_error_rate, model.statistics.n_labels, record)
        self.saved_totals = _add_unsaved_totals(self.saved_totals, [entry])
        entry.saved_totals = model.totals
        self.max_record_bytes = max(self.max_record_bytes, len(record))
        self.dirty_keys.pop(key, None)

    @property
    def totals(self) -> KeyTotals:
        return _add_unsaved_totals(self.saved_totals, self._entries.values())

    def get_highest_error_keys(self, count: int) -> list[RankedKey]:
        """Return the `count` keys with the highest recent error rates."""
        dirty_keys = self.dirty_keys
        rows = self.store.read_highest_error_keys(count + len(dirty_keys)) if self.store else []
        ranked = [RankedKey(*row) for row in rows if row[0] not in dirty_keys]
        for key in dirty_keys:
            model = self._entries[key].model
            if model.ranking_error_rate is not None:
                ranked.append(RankedKey(key, model.ranking_error_rate, model.statistics.n_labels))
        return heapq.nlargest(count, ranked, key=operator.attrgetter("error_rate", "key"))

    def warm_up(self) -> None:
        """Load or compile the kernels, so that the first event is not delayed."""
        wrapper = LateLabels(type(self.template_model)(**self._model_parameters))
        wrapper.answer_one({}, "id")
        wrapper.label("id", "label")
        FeatureWatch().update({})

    def _create_model(self) -> KeyModel:
        model = type(self.template_model)(**self._model_parameters)
        if self.template_model.n_learned:
            model.restore(self.template_model.snapshot())
        return KeyModel(LateLabels(model, **self._wrapper_parameters))

    def _update_entry_size(self, entry: _CacheEntry) -> None:
        n_bytes, n_events = _estimate_model_bytes(entry.model), entry.model.statistics.n_events
        self.n_bytes += n_bytes - entry.n_bytes
        interval = _MIN_SIZE_CHECK_INTERVAL_EVENTS + n_events // 4
        max_interval = _MAX_SIZE_CHECK_INTERVAL_EVENTS + entry.model.wrapper.n_waiting // 4
        entry.n_bytes, entry.next_size_check = n_bytes, n_events + 1 + min(interval, max_interval)


def _estimate_model_bytes(model: KeyModel) -> int:
    return _MODEL_OVERHEAD_BYTES + model.wrapper._raw_memory_usage  # noqa: SLF001


def _add_unsaved_totals(totals: KeyTotals, entries: Iterable[_CacheEntry]) -> KeyTotals:
    """Return `totals` plus the changes of `entries` since they were saved."""
    sums = list(totals)
    for entry in entries:
        values = zip(sums, entry.model.totals, entry.saved_totals, strict=True)
        sums = [total + current - saved for total, current, saved in values]
    return KeyTotals(*sums)
