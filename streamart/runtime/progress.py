"""The progress messages of a run."""

import time
from collections.abc import Callable
from typing import Any

from streamart.encoding.limits import MAX_CLASSES
from streamart.runtime.keyed_processor import KeyedProcessor
from streamart.runtime.status import count_nodes, describe_run
from streamart.tasks.labels import normalize_label

_RARE_CLASS_THRESHOLD = 0.25  # The rarest class is reported if its fraction of the labels is lower.


class ProgressReporter:
    """Logs drift and similar labels immediately, and the status at intervals if it changed."""

    def __init__(
        self, processor: KeyedProcessor, log: Callable[[str], None], interval_seconds: float
    ) -> None:
        self._processor, self._log, self._interval_seconds = processor, log, interval_seconds
        self._start_time = self._last_report_time = time.monotonic()
        self._start_seq = self._last_report_seq = self._last_alarm_seq = processor.counts.seq
        self._seen_labels: set[Any] = set()
        self._labels_by_normalized_form: dict[str, Any] = {}

    def report_progress(self) -> None:
        processor = self._processor
        if len(self._seen_labels) < min(len(processor.metrics.label_counts), MAX_CLASSES):
            self._report_similar_labels()
        for seq, features in processor.monitor.alarms:
            if seq > self._last_alarm_seq:
                self._log(f"Drift at seq {seq}, in {', '.join(map(repr, features))}")
                self._last_alarm_seq = seq
        if time.monotonic() >= self._last_report_time + self._interval_seconds:
            if processor.counts.seq > self._last_report_seq:
                self._log(self._format_progress(self._last_report_time, self._last_report_seq))
            self._last_report_time, self._last_report_seq = time.monotonic(), processor.counts.seq

    def report_stop(self, reason: str | None) -> None:
        self._log(f"Stopped ({reason}): {self._format_progress(self._start_time, self._start_seq)}")

    def _report_similar_labels(self) -> None:
        """Only warn, because the first spelling may be the incorrect one."""
        for label in self._processor.metrics.label_counts:
            if label in self._seen_labels:
                continue
            self._seen_labels.add(label)
            first = self._labels_by_normalized_form.setdefault(normalize_label(label), label)
            if first != label:
                self._log(
                    f"The label {label!r} looks like {first!r}, but is learned as another class. "
                    "If they are one class, use one spelling."
                )

    def _format_progress(self, start_time: float, start_seq: int) -> str:
        processor, status = self._processor, describe_run(self._processor)
        items = [f"seq {status['seq']}"]
        if status["labels"]:
            items += [f"accuracy {status['accuracy']:.2%}", f"L(t) {status['error_rate']:.3f}"]
        else:
            items.append(f"no label yet in the field {status['target']!r}")
        if processor.settings.key is None:
            items.append(f"{count_nodes(processor.get_key_model().wrapper.model)} nodes")
        else:
            items.append(f"{status['keys']} keys")
        items.append(f"{(status['seq'] - start_seq) / (time.monotonic() - start_time):.0f} lines/s")
        items += [f"{status[name]} {name}" for name in ("waiting", "expired", "refused", "held")]
        if status["log_loss"] is not None:
            items.append(f"log loss {status['log_loss']:.3f}")
        if (rare := status["rare_class"]) and rare["share"] < _RARE_CLASS_THRESHOLD:
            precision = "none" if rare["precision"] is None else f"{rare['precision']:.1%}"
            items.append(f"{rare['label']!r} precision {precision} recall {rare['recall']:.1%}")
        if drift := status["last_drift"]:
            items.append(f"{status['drift_alarms']} drift alarms, the last at seq {drift['seq']}")
        if (seconds := status["seconds_since_label"]) is not None:
            n_events = status["lines_since_label"]
            items.append(f"last label {format_duration(seconds)} and {n_events} lines ago")
        return ", ".join(items)


def format_duration(seconds: float) -> str:
    """Format a duration in the largest unit in which it is at least 2.

    >>> format_duration(90), format_duration(7500)
    ('90 s', '2 h')
    """
    for unit, unit_seconds in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * unit_seconds:
            return f"{seconds / unit_seconds:.0f} {unit}"
    return f"{seconds:.0f} s"
