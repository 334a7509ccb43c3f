"""The status page: one HTML document without scripts, which refreshes periodically."""

import functools
import math
from typing import Any

import jinja2

from streamart.metrics.running import HistoryPoint
from streamart.runtime import KeyedProcessor
from streamart.runtime.event_parser import format_label
from streamart.runtime.progress import format_duration
from streamart.runtime.status import describe_run

_MAX_TABLE_ROWS = 10


def render_status_page(processor: KeyedProcessor) -> bytes:
    """Return the page as HTML in UTF-8."""
    metrics, cache, has_keys = processor.metrics, processor.model_cache, processor.settings.key
    page = _load_template().render(
        summary=describe_run(processor),
        model_name=type(cache.template_model).__name__,
        recent_log_loss=metrics.recent_log_loss,
        chart=_build_chart(metrics.history),
        alarms=processor.monitor.alarms[::-1],
        classes=metrics.compute_class_metrics(),
        ranked_keys=cache.get_highest_error_keys(_MAX_TABLE_ROWS) if has_keys else None,
        n_cached_models=len(cache),
        max_rows=_MAX_TABLE_ROWS,
    )
    return page.encode(errors="replace")


def _build_chart(history: list[HistoryPoint]) -> dict[str, Any] | None:
    """Return the points of an SVG polyline in a view box of 100 × 100, and its axis limits."""
    if len(history) < 2:
        return None
    x_min, x_max = history[0].n_labels, history[-1].n_labels
    max_error_rate = max(point.error_rate for point in history)
    step = 0.1 if max_error_rate > 0.1 else 0.02
    y_max = max(math.ceil(max_error_rate / step), 1) * step
    points = [
        f"{100 * (p.n_labels - x_min) / (x_max - x_min):.2f},{100 - 100 * p.error_rate / y_max:.2f}"
        for p in history
    ]
    return {"points": " ".join(points), "y_max": y_max, "x_min": x_min, "x_max": x_max}


@functools.cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(duration=format_duration, label=format_label, number=_format_number)
    return environment.get_template("status.html.jinja")


def _format_number(value: float | None, spec: str = ",") -> str:
    return "none" if value is None else format(value, spec)
