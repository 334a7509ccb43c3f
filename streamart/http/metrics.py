"""Prometheus metrics, read from the processor at each scrape."""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterator
from math import inf
from types import SimpleNamespace

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from streamart.runtime import KeyedProcessor
from streamart.runtime.event_parser import format_label
from streamart.runtime.status import describe_run

MAX_EXPORTED_CLASSES = 20  # the rarest; this bounds the cardinality, and keys have no series

_LATENCY_BUCKETS_SECONDS = (5e-4, 1e-3, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, inf)

# The metric name and help text for each key of `describe_run`
_COUNTERS = {
    "seq": ("lines", "Events stored, which equals the last seq."),
    "refused": ("refused_lines", "Events rejected with an error."),
    "labels": ("labels", "Labels scored."),
    "drift_alarms": ("drift_alarms", "Feature drift alarms."),
    "expired": ("expired_rows", "Pending rows that expired without being learned."),
    "assumed": ("assumed_rows", "Rows learned with the default label, --otherwise."),
}
_GAUGES = {
    "accuracy": ("accuracy", "Accuracy over all labels."),
    "error_rate": ("error_rate", "L(t), the error rate over the last 1,000 labels."),
    "log_loss": ("log_loss", "Mean log loss over all labels."),
    "waiting": ("waiting_rows", "Pending rows, which have no label yet."),
    "held": ("held_labels", "Labels queued for learning."),
    "keys": ("keys", "Keys that have a model."),
    "seconds_since_label": ("seconds_since_label", "Seconds since the last label."),
    "lines_since_label": ("lines_since_label", "Events since the last label."),
}


class RequestMetrics:
    """Counters for /rows, several times faster than the locking ones of prometheus_client."""

    def __init__(self) -> None:
        self.status_counts: Counter[int] = Counter()
        self.latency_bucket_counts = [0] * len(_LATENCY_BUCKETS_SECONDS)
        self.total_seconds = 0.0

    def record_request(self, status: int, seconds: float) -> None:
        self.status_counts[status] += 1
        self.latency_bucket_counts[bisect.bisect_left(_LATENCY_BUCKETS_SECONDS, seconds)] += 1
        self.total_seconds += seconds


def render_metrics(processor: KeyedProcessor, requests: RequestMetrics, n_queued: int) -> bytes:
    """Return all metrics in the Prometheus text format."""
    metrics = [*ProcessCollector(registry=None).collect(), *_collect_processor_metrics(processor)]
    metrics += _collect_request_metrics(requests, n_queued)
    return generate_latest(SimpleNamespace(collect=lambda: metrics))


def _collect_processor_metrics(processor: KeyedProcessor) -> Iterator[Metric]:
    summary, metrics, cache = describe_run(processor), processor.metrics, processor.model_cache
    for family, table in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
        for key, (name, description) in table.items():
            if summary[key] is not None:
                yield family(f"streamart_{name}", description, summary[key])
    yield CounterMetricFamily("streamart_wrong_answers", "Incorrect predictions.", metrics.n_errors)
    if (loss := metrics.recent_log_loss) is not None:
        description = "Mean log loss over about the last 1,000 labels."
        yield GaugeMetricFamily("streamart_recent_log_loss", description, loss)
    yield GaugeMetricFamily("streamart_models_in_memory", "Models in the cache.", len(cache))
    yield GaugeMetricFamily("streamart_model_bytes", "Estimated model cache size.", cache.n_bytes)
    labels = CounterMetricFamily("streamart_class_labels", "Labels scored.", labels=["class"])
    precision = GaugeMetricFamily("streamart_precision", "Cumulative precision.", labels=["class"])
    recall = GaugeMetricFamily("streamart_recall", "Cumulative recall.", labels=["class"])
    classes = metrics.compute_class_metrics()[:MAX_EXPORTED_CLASSES]
    for name, scores in {format_label(scores.label): scores for scores in classes}.items():
        labels.add_metric([name], scores.n_labels)
        recall.add_metric([name], scores.recall)
        if scores.precision is not None:
            precision.add_metric([name], scores.precision)
    yield from (labels, precision, recall)


def _collect_request_metrics(requests: RequestMetrics, n_queued: int) -> Iterator[Metric]:
    yield GaugeMetricFamily("streamart_queued_lines", "Events queued for processing.", n_queued)
    counter = CounterMetricFamily("streamart_requests", "Requests for /rows.", labels=["status"])
    for status, count in sorted(requests.status_counts.items()):
        counter.add_metric([str(status)], count)
    yield counter
    edges = ["+Inf" if edge == inf else str(edge) for edge in _LATENCY_BUCKETS_SECONDS]
    buckets = list(zip(edges, itertools.accumulate(requests.latency_bucket_counts), strict=True))
    yield HistogramMetricFamily(
        "streamart_request_seconds", "Latency of /rows.", buckets, requests.total_seconds
    )
