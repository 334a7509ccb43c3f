"""The HTML report that `streamart evaluate --report` writes."""

import datetime
import io
import warnings
from collections.abc import Iterator, Sequence
from importlib import resources
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from streamart.cli.backtest import Backtest, RunDiagnostics
from streamart.drift.evaluation import aggregation
from streamart.drift.evaluation.result import BASELINES, Result
from streamart.drift.ranking import Ranking
from streamart.drift.reporting import classes, features, plots, tables, thresholds
from streamart.drift.reporting.critical_difference import plot_critical_difference
from streamart.drift.reporting.figures import resize_for_mobile, split_at_break_points
from streamart.drift.reporting.metric_formats import get_metric_format
from streamart.drift.reporting.regions import plot_regions
from streamart.drift.reporting.summaries import summarize_ranking, summarize_stream
from streamart.files.chunks import Chunk
from streamart.version import __version__

type ResponsiveSvg = dict[str, str]  # a figure's markup for the layouts "desktop" and "mobile"


def render_report(backtest: Backtest, ranking: Ranking | None) -> str:
    """Return a self-contained HTML page, without scripts or external resources."""
    text = resources.files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    options: dict[str, Any] = {"autoescape": True, "trim_blocks": True, "lstrip_blocks": True}
    template: jinja2.Template = jinja2.Template(text, undefined=jinja2.StrictUndefined, **options)
    streams = aggregation.group_by_stream(backtest.results)
    return template.render(
        version=__version__,
        split_at_break_points=split_at_break_points,
        baselines=BASELINES,
        settings=_format_settings(backtest),
        warnings=backtest.warnings,
        ranking=_build_ranking_context(ranking) if ranking and len(streams) > 1 else None,
        streams=[_build_stream_context(streams[n], backtest.diagnostics[n]) for n in streams],
    )


def _format_settings(backtest: Backtest) -> dict[str, str]:
    """Return the label delay, the seeds and the non-default options, by display name."""
    config, seeds = backtest.config, sorted({result.seed for result in backtest.results})
    delay = _format_rows_or_duration(config.delay) if config.has_label_delay else "none"
    settings = {
        "Event time": config.time,
        "Label time": config.label_time,
        "Label delay": delay if config.label_time is None else None,
        "Label timeout": config.wait and _format_rows_or_duration(config.wait),
        "Default label": config.otherwise,
        "Label fraction": config.label_fraction if config.label_fraction < 1 else None,
        "Shuffled within": config.shuffle and _format_rows_or_duration(config.shuffle),
        "Seed": f"{seeds[0]} to {seeds[-1]}" if seeds[1:] else seeds[0],
    }
    return {name: str(value) for name, value in settings.items() if value is not None}


def _format_rows_or_duration(value: int | datetime.timedelta) -> str:
    if not isinstance(value, datetime.timedelta):
        return f"{value:,} rows"
    seconds, unit_seconds = value.total_seconds(), {"day": 86_400, "hour": 3600, "minute": 60}
    unit = next((name for name, size in unit_seconds.items() if not seconds % size), "second")
    count = seconds / unit_seconds.get(unit, 1)
    return f"{count:g} {unit}{'s' * (count != 1)}"


def _build_ranking_context(ranking: Ranking) -> dict[str, Any]:
    has_diagram = ranking.critical_difference is not None
    return {
        "summary": summarize_ranking(ranking),
        "tables": ranking.tables(),
        "diagram": _render_figure(plot_critical_difference(ranking)) if has_diagram else None,
    }


def _build_stream_context(results: Sequence[Result], run: RunDiagnostics) -> dict[str, Any]:
    # The per-model sections show the first seed only.
    scored = aggregation.filter_scored_results(r for r in results if r.seed == run.experiment.seed)
    column_rows = list(map(list, run.source.get_column_types().items()))
    context = {
        "name": run.source.name,
        "summary": summarize_stream(results),
        "score_table": tables.build_score_table(results),
        "column_table": tables.TextTable("", ["Column", "Type"], column_rows, n_name_columns=2),
        "has_scores": bool(scored),
    }
    if not scored:
        return context
    metric = aggregation.select_primary_metric(results)
    has_log_loss = any(result.scores.log_loss is not None for result in scored)
    window_metric = "accuracy" if metric == "accuracy" else "log_loss" if has_log_loss else "f1"
    artmap_results = [result for result in scored if result.windows[0].n_nodes is not None]
    return context | {
        "is_imbalanced": metric != "accuracy",
        "positive": scored[0].positive,
        "secondary_table": tables.build_score_table(results, secondary_metrics=True),
        "thresholds": _build_threshold_context(scored),
        "features": _build_feature_context(scored, run),
        "window_metric": get_metric_format(window_metric).title,
        "window_plot": _render_untitled_figure(plots.plot_accuracy(results, window_metric)),
        "window_rows": run.experiment.window_rows,
        "drift_table": tables.build_drift_table(results),
        "primary_metric": get_metric_format(metric).title,
        "speed_plot": _render_untitled_figure(plots.plot_speed(results, metric)),
        "confusion_tables": [classes.build_confusion_table(result) for result in scored],
        "recall_table": classes.build_recall_table(scored),
        "internals_plots": [_render_figure(plots.plot_internals(r)) for r in artmap_results],
        "region_plots": list(_render_decision_regions(scored, run)),
    }


def _build_threshold_context(results: Sequence[Result]) -> dict[str, Any] | None:
    curves = {result.model: result.curve for result in results if result.curve}
    if not curves or len(results[0].class_rows) < 2:
        return None
    return {
        "label": next(iter(curves.values())).label,
        "precision_recall_plot": _render_untitled_figure(thresholds.plot_precision_recall(results)),
        "tables": [thresholds.build_threshold_table(curves[name], name) for name in curves],
        "calibration_plot": _render_untitled_figure(thresholds.plot_calibration(results)),
    }


def _build_feature_context(results: Sequence[Result], run: RunDiagnostics) -> dict[str, Any]:
    importances = {}
    for result in results:
        model = run.experiment.evaluated_models[result.model].inner_model
        if (values := getattr(model, "feature_importances", None)) and isinstance(values, dict):
            importances[result.model] = values
    alarms = run.alarms
    plot = alarms and _render_figure(features.plot_feature_drift(importances, alarms, results[0]))
    table = features.build_feature_table(importances, alarms)
    return {"table": table, "has_importances": bool(importances), "drift_plot": plot}


def _render_decision_regions(results: Sequence[Result], run: RunDiagnostics) -> Iterator[str]:
    """Yield an SVG per model if the stream has exactly two features, both numeric."""
    recent = Chunk.concatenate(run.recent_chunks)
    is_numeric = all(isinstance(value, int | float) for x in recent.rows for value in x.values())
    if is_numeric and len({name for x in recent.rows for name in x}) == 2:
        rows = list(zip(recent.rows, recent.labels, strict=True))
        for result in results:
            model = run.experiment.evaluated_models[result.model].inner_model
            yield _render_svg(plot_regions(model, rows, title=result.model))


def _render_untitled_figure(figure: Figure) -> ResponsiveSvg:
    """Render `figure` without its title, which would repeat the stream's heading."""
    figure.axes[0].set_title("", loc="left")
    return _render_figure(figure)


def _render_figure(figure: Figure) -> ResponsiveSvg:
    return {"desktop": _render_svg(figure), "mobile": _render_svg(resize_for_mobile(figure))}


def _render_svg(figure: Figure) -> str:
    """Return `figure` as inline SVG. Text is escaped and rendered with the browser's fonts."""
    buffer = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        empty_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(buffer, format="svg", metadata=empty_metadata)
    return "<svg" + buffer.getvalue().partition("<svg")[2]
