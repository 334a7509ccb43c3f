"""The state of one key. A run without `--key` has a single instance."""

import contextlib
import dataclasses
import itertools
import json
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, override

import numpy as np

from streamart import storage
from streamart.delayed import LateLabels
from streamart.metrics.running import DecayedErrorRate
from streamart.migrations.renames import KEY_STATISTICS_RENAMES, rename_keys
from streamart.processing import FieldStatistics, StreamProcessor
from streamart.processing.batches import Features
from streamart.processing.processor import EventResult
from streamart.processing.wrappers import set_timeout_parameters
from streamart.runtime.event_parser import format_id
from streamart.runtime.label_table import LabelTable
from streamart.runtime.settings import ResponseOptions

_MIN_LABELS_FOR_RANKING = 20  # With fewer, a key's error rate is too noisy.


class KeyTotals(NamedTuple):
    """The counts of one key, or their sums over keys. The names are stored and public."""

    keys: int = 0
    waiting: int = 0
    held: int = 0
    expired: int = 0
    assumed: int = 0


@dataclasses.dataclass(slots=True)
class KeyStatistics(DecayedErrorRate):
    """The data that is saved with a key's model."""

    n_events: int = 0
    labels: list[Any] = dataclasses.field(default_factory=list)  # shared with the `LabelTable`
    # By id, the predictions that a format-1 run sent for the rows that were pending at the upgrade
    legacy_predictions: dict[Hashable, Any] = dataclasses.field(default_factory=dict)


class KeyModel:
    """A model inside `LateLabels`, with its labels and statistics. `configure` sets `processor`."""

    processor: StreamProcessor

    def __init__(self, wrapper: LateLabels, statistics: KeyStatistics | None = None) -> None:
        self.wrapper, self.statistics = wrapper, statistics or KeyStatistics()
        self.label_table = LabelTable([*self.statistics.labels, *wrapper.classes])
        self.statistics.labels = self.label_table.labels
        # The predictions of the rows learned with the default label, until they are scored
        self.defaulted_predictions: list[tuple[Any, dict[Any, float]]] = []

    def dumps(self) -> bytes:
        fields = dataclasses.fields(KeyStatistics)
        values = {field.name: getattr(self.statistics, field.name) for field in fields}
        return json.dumps(values).encode() + b"\n" + storage.dumps(self.wrapper)

    @classmethod
    def loads(cls, record: bytes) -> KeyModel:
        header, _, model = record.partition(b"\n")
        rename_keys(values := json.loads(header), KEY_STATISTICS_RENAMES)
        return cls(storage.loads(model), KeyStatistics(**values))

    def release(self) -> None:
        """Break the model's reference cycle, so that it is freed at once. Do not reuse it."""
        self.wrapper.model.components.vocabulary.find_external_references = None

    def configure(self, parameters: dict[str, Any], statistics: FieldStatistics | None) -> None:
        """Apply the run's `LateLabels` parameters and, if it has ids, its field statistics."""
        if parameters["otherwise"] is not None:
            append = self.defaulted_predictions.append  # A reference to `self` would be a cycle.
            self.wrapper.on_assumed = lambda prediction, outputs: append((prediction, outputs))
            self.label_table.register_label(parameters["otherwise"])
        set_timeout_parameters(self.wrapper, parameters)
        if legacy_predictions := self.statistics.legacy_predictions:
            self.processor = _LegacyProcessor(self.wrapper, statistics, legacy_predictions)
        else:
            has_ids = statistics is not None
            self.processor = StreamProcessor(self.wrapper, statistics, requires_id=has_ids)

    @property
    def totals(self) -> KeyTotals:
        model, n_keys = self.wrapper, int(self.statistics.n_events > 0)
        return KeyTotals(n_keys, model.n_waiting, model.n_held, model.n_expired, model.n_assumed)

    @property
    def ranking_error_rate(self) -> float | None:
        """The error rate, or None if there are too few labels to compare it with other keys."""
        statistics = self.statistics
        return statistics.error_rate if statistics.n_labels >= _MIN_LABELS_FOR_RANKING else None

    def compute_novelty(self, x: Features) -> float | None:
        """Return the novelty score of `x`, or None if the model has none."""
        novelty_one = getattr(self.wrapper, "novelty_one", None)
        return novelty_one(x) if novelty_one else None

    def compute_optional_fields(
        self, x: Features, options: ResponseOptions, label: Any = None
    ) -> dict[str, Any]:
        """Return the response fields for `options`. They explain `label` or the prediction."""
        fields: dict[str, Any] = {}
        if count := options.max_attributions:
            largest = itertools.islice(self.wrapper.explain_one(x, label).items(), count)
            fields["reasons"] = {str(k).encode(errors="replace").decode(): v for k, v in largest}
        if options.include_novelty:
            fields["novelty"] = self.compute_novelty(x)
        return fields


class _LegacyProcessor(StreamProcessor):
    """Returns and scores the `legacy_predictions` for their rows, instead of the cached ones."""

    def __init__(self, model: Any, statistics: FieldStatistics | None, predictions: Any) -> None:
        super().__init__(model, statistics, requires_id=True)
        self._predictions: dict[Hashable, Any] = predictions

    @override
    def process_event(
        self, x: Features, y: Any = None, id: Hashable = None, *args: Any, **kwargs: Any
    ) -> EventResult:
        was_pending = id in self._predictions and self.model.status(id) == "waiting"
        result = super().process_event(x, y, id, *args, **kwargs)
        is_row, _, probabilities, is_correction = result
        if not was_pending:
            self._predictions.pop(id, None)  # The row has expired, and its id is reused.
            return result
        if is_row:
            return True, self._predictions[id], probabilities, is_correction
        return False, self._predictions.pop(id), {}, is_correction


def convert_ids_to_json(wrapper: LateLabels) -> None:
    """Replace the ids of the stored rows by their JSON text, which a run uses."""
    _convert_ids(wrapper, lambda id: format_id(id.item() if isinstance(id, np.generic) else id))


def convert_ids_from_json(wrapper: LateLabels) -> None:
    """Invert `convert_ids_to_json`, so that `wrapper.label(7, ...)` finds the row with the id 7."""
    _convert_ids(wrapper, json.loads)


def _convert_ids(wrapper: LateLabels, convert: Callable[[Any], Any]) -> None:
    snapshot = wrapper.snapshot()
    for index, id in enumerate(snapshot.ids):
        with contextlib.suppress(ValueError):  # No event can refer to such an id.
            snapshot.ids[index] = convert(id)
    wrapper.restore(snapshot)
