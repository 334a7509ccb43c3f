"""Summaries of models and runs, for `streamart inspect`, the HTTP service and progress messages."""

import time
from typing import Any

from streamart.base import StreamClassifier
from streamart.metrics.running import RunningMetrics
from streamart.processing.wrappers import list_nested_models
from streamart.runtime.keyed_processor import KeyedProcessor


def describe_model(model: StreamClassifier[Any]) -> dict[str, Any]:
    return {
        "model": type(model).__name__,
        "parameters": model._get_params(),
        "rows_learned": model.n_learned,
        "nodes": count_nodes(model),
        "classes": model.classes,
        "features": model.features,
    }


def describe_saved_object(saved: Any) -> dict[str, Any]:
    """Describe a model, which may be in wrappers, or another object that `streamart.save` takes."""
    *wrappers, model = list_nested_models(saved)
    if not isinstance(model, StreamClassifier):
        parameters = model._get_params()
        return {"model": type(model).__name__, "parameters": parameters, "rows": model.n_rows}
    wrapper_names = [type(wrapper).__name__ for wrapper in wrappers]
    return describe_model(model) | ({"inside": wrapper_names} if wrappers else {})


def describe_run(processor: KeyedProcessor) -> dict[str, Any]:
    """Return the counts and the metrics over all keys, and the settings."""
    counts, metrics, totals = processor.counts, processor.metrics, processor.model_cache.totals
    settings = {name: value for name, value in vars(processor.settings).items() if name != "model"}
    last_label_time, alarms = counts.last_label_time, processor.monitor.alarms
    return {
        "seq": counts.seq,
        "labels": metrics.n_labels,
        "accuracy": metrics.accuracy,
        "error_rate": metrics.error_rate,
        "log_loss": metrics.log_loss,
        "rare_class": _describe_rarest_class(metrics),
        "seconds_since_label": last_label_time and max(time.time() - last_label_time, 0.0),
        "lines_since_label": counts.seq - counts.last_label_seq if counts.last_label_seq else None,
        "drift_alarms": processor.monitor.drift_detector.n_alarms,
        "last_drift": alarms[-1]._asdict() if alarms else None,
        "refused": counts.n_rejected,
        "waiting": totals.waiting,
        "held": totals.held,
        "expired": totals.expired + counts.n_legacy_expired,
        "assumed": totals.assumed,
        "keys": totals.keys if processor.settings.key else None,
        **settings,
    }


def describe_state(processor: KeyedProcessor, key: Any = None) -> dict[str, Any]:
    """Describe `key` and its model or, without a key, the run and its only or template model."""
    if key is not None:
        model = processor.get_key_model(key)
        statistics, totals = model.statistics, model.totals._asdict()
        del totals["keys"]
        summary = {"seq": processor.counts.seq, "key": key, "lines": statistics.n_events}
        error_rate = statistics.error_rate if statistics.n_labels else None
        metrics = {"labels": statistics.n_labels, "error_rate": error_rate}
        return summary | metrics | totals | describe_model(model.wrapper.model)
    if processor.settings.key is None:
        return describe_run(processor) | describe_model(processor.get_key_model().wrapper.model)
    template = describe_model(processor.model_cache.template_model)
    return describe_run(processor) | {name: template[name] for name in ("model", "parameters")}


def _describe_rarest_class(metrics: RunningMetrics) -> dict[str, Any] | None:
    if len(metrics.label_counts) < 2:
        return None
    label, n_labels, precision, recall = metrics.compute_class_metrics()[0]
    fraction = n_labels / metrics.label_counts.total()
    return {"label": label, "share": fraction, "precision": precision, "recall": recall}


def count_nodes(model: Any) -> int:
    """Return the number of nodes of an ARTMAP, or of support vectors of an SV-fuzzy model."""
    return int(model.n_nodes if hasattr(model, "n_nodes") else model.n_support_vectors)
