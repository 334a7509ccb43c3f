"""The table of feature importances and the plot of feature drift alarms."""

import collections
import itertools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from streamart.drift.evaluation.result import Result
from streamart.drift.reporting import figures
from streamart.drift.reporting.figures import COLORS, compute_x_coordinate, wrap_name
from streamart.drift.reporting.tables import TextTable

type Alarms = Sequence[tuple[int, Sequence[Hashable]]]
"""The row index and the drifted features of each alarm."""

type Importances = Mapping[str, Mapping[Hashable, float]]
"""Each model's `feature_importances`."""

MAX_LISTED_FEATURES = 15
_MAX_MARKERS = 300  # per feature; more would overlap


def _group_alarms_by_feature(alarms: Alarms) -> dict[Hashable, list[int]]:
    alarm_rows = collections.defaultdict(list)
    for row, names in alarms:
        for name in names:
            alarm_rows[name].append(row)
    return dict(alarm_rows)


def _sort_by_importance(importances: Importances, alarm_rows: dict[Any, list[int]]) -> list[Any]:
    """Return the features by descending maximum importance over the models, then alarm count."""
    names = dict.fromkeys(itertools.chain(*importances.values(), alarm_rows))

    def get_sort_key(name: Hashable) -> tuple[float, int]:
        importance = max((values.get(name, 0.0) for values in importances.values()), default=0.0)
        return importance, len(alarm_rows.get(name, ()))

    return sorted(names, key=get_sort_key, reverse=True)


def build_feature_table(importances: Importances, alarms: Alarms) -> TextTable:
    alarm_rows = _group_alarms_by_feature(alarms)
    names = _sort_by_importance(importances, alarm_rows)
    rows = []
    for name in names[:MAX_LISTED_FEATURES]:
        percentages = [f"{values.get(name, 0.0):.1%}" for values in importances.values()]
        first_alarm = f"{alarm_rows[name][0]:,}" if name in alarm_rows else "-"
        rows.append([str(name), *percentages, f"{len(alarm_rows.get(name, ())):,}", first_alarm])
    title = f"The first {len(rows)} of {len(names):,} features" if len(rows) < len(names) else ""
    return TextTable(title, ["Feature", *importances, "Drift alarms", "First at row"], rows)


@figures.apply_plot_style
def plot_feature_drift(importances: Importances, alarms: Alarms, result: Result) -> Figure:
    """Plot a row of alarm markers for each drifted feature, most important first."""
    alarm_rows = _group_alarms_by_feature(alarms)
    names = [name for name in _sort_by_importance(importances, alarm_rows) if name in alarm_rows]
    del names[MAX_LISTED_FEATURES:]
    figure = figures.NotebookFigure(figsize=(9, 1.0 + 0.28 * len(names)))
    axes = figure.subplots()
    n_rows = result.windows[-1].end
    for y, name in enumerate(names):
        rows = {row * _MAX_MARKERS // n_rows: row for row in alarm_rows[name]}.values()
        xs = [compute_x_coordinate(row, result) for row in rows]
        axes.plot(xs, [y] * len(xs), "o", color=COLORS[1], markersize=4, clip_on=False)
    axes.set_yticks(range(len(names)), [wrap_name(name, 44) for name in names], parse_math=False)
    axes.set_ylim(len(names) - 0.5, -0.5)
    endpoints = [(compute_x_coordinate(row, result), 0) for row in (0, n_rows)]
    axes.update_datalim(endpoints, updatey=False)
    axes.autoscale_view(scaley=False)
    figures.configure_time_axis(axes, result)
    return figure
