"""The style, subplot layout, axes and legend that all plots use."""

import datetime
import io
import math
import re
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, MaxNLocator, StrMethodFormatter

from streamart.drift.evaluation.aggregation import group_by_stream
from streamart.drift.evaluation.result import BASELINES, LAST_LABEL, Result
from streamart.drift.reporting.metric_formats import get_metric_format

MOBILE_WIDTH_INCHES = 4.2
_MAX_UNBROKEN_LENGTH = 16  # A longer name may break before a capital letter.
_DATE_FORMATS = ["%Y", "%b", "%b %d", "%H:%M", "%H:%M", "%S.%f"]  # %d alone resembles an hour.

COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#222222")
_RC_PARAMS: dict[Any, Any] = {
    "text.parse_math": False,  # A name may contain dollar signs.
    "figure.constrained_layout.use": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "grid.color": "#ececec",
    "font.size": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
}


def apply_plot_style[**P](plot: Callable[P, Figure]) -> Callable[P, Figure]:
    return matplotlib.rc_context(_RC_PARAMS)(plot)


class NotebookFigure(Figure):
    """A figure that a notebook displays without pyplot."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def create_stream_subplots(
    results: Sequence[Result], height: float
) -> tuple[Figure, list[tuple[Axes, list[Result]]]]:
    """Return a figure, and a titled subplot for each stream paired with that stream's results."""
    streams = group_by_stream(results)
    n_columns = 1 if len(streams) == 1 else 2
    n_rows = math.ceil(len(streams) / n_columns)
    figure = NotebookFigure(figsize=(9, height) if n_columns == 1 else (11, 2.5 * n_rows))
    axes = [figure.add_subplot(n_rows, n_columns, i, title=s) for i, s in enumerate(streams, 1)]
    return figure, list(zip(axes, streams.values(), strict=True))


def get_line_style(model: str, results: Sequence[Result]) -> dict[str, Any]:
    """Return the style of `model`, which is the same in all plots of `results`."""
    if model in BASELINES:
        linestyle = "--" if model == LAST_LABEL else ":"
        return {"color": "#888888", "linestyle": linestyle, "linewidth": 1, "zorder": 1.5}
    index = list(dict.fromkeys(r.model for r in results if r.model not in BASELINES)).index(model)
    cycle, i = divmod(index, len(COLORS))
    return {"color": COLORS[i], "linestyle": "-." if cycle else "-", "zorder": 3 - index / 100}


def get_window_ends(result: Result) -> list[Any]:
    """Return each window's end time, or its end row if the stream has no event times."""
    return [window.end if window.time is None else window.time for window in result.windows]


def compute_x_coordinate(row: int, result: Result) -> float:
    """Return the position of `row` on the axis of `get_window_ends`."""
    ends = get_window_ends(result)
    if not ends or result.windows[0].time is None:
        return row
    xs = dates.date2num(ends) if isinstance(ends[0], datetime.datetime) else ends
    return float(np.interp(row, [window.end for window in result.windows], xs))


def configure_time_axis(axes: Axes, result: Result, show_label: bool = True) -> None:
    """Format the x axis as rows or event times, and mark the known drifts in red."""
    for drift in result.drifts:
        start = compute_x_coordinate(drift.row, result)
        stop = compute_x_coordinate(drift.row + drift.width, result)
        axes.axvline(start, color="#c00000", linewidth=0.8, alpha=0.6, zorder=1)
        if drift.width:
            axes.axvspan(start, stop, color="#c00000", alpha=0.06, zorder=0)
    time = result.windows[0].time if result.windows else None
    if isinstance(time, datetime.datetime):
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, formats=_DATE_FORMATS))
    elif time is None:
        axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 2.5, 5, 10]))
    if show_label:
        axes.set_xlabel("Row" if time is None else "Time")


def format_percent_tick(fraction: float, _: object = None) -> str:
    return f"{round(100 * fraction, 6):g}%"


def truncate_name(name: object, max_length: int = 44) -> str:
    """Elide the middle of a long `name`, because model names often differ only at the end."""
    text = str(name)
    if len(text) <= max_length:
        return text
    return f"{text[: max_length // 2 - 1]}…{text[-max_length // 2 :]}"


def split_at_break_points(name: object) -> list[str]:
    """Split `name` at each position where a line may break.

    >>> split_at_break_points("Retrained(lightgbm.LGBMClassifier(), every=0.5)")
    ['Retrained(', 'lightgbm.', 'LGBMClassifier(), ', 'every=0.5)']
    """
    segments = []
    for token in re.split(r"(?<=[(. ])(?=[^\d) ])", str(name)):
        is_long = len(token) > _MAX_UNBROKEN_LENGTH
        segments += re.split("(?<=[a-z])(?=[A-Z])", token) if is_long else [token]
    return segments


def wrap_name(name: object, width: int = 28) -> str:
    lines = [""]
    for segment in split_at_break_points(truncate_name(name, 4 * width)):
        if lines[-1] and len(lines[-1] + segment) > width:
            lines.append("")
        lines[-1] += segment
    return "\n".join(truncate_name(line) for line in lines)


def configure_metric_axis(axes: Axes, metric: str) -> None:
    metric_format = get_metric_format(metric)
    if metric_format.format_value(0.5).endswith("%"):
        configure_percent_axis(axes, metric_format.title)
    else:
        axes.set_ylabel(metric_format.title)


def configure_percent_axis(axes: Axes, label: str) -> None:
    low, high = axes.get_ylim()
    axes.set(ylim=(max(low, -0.02), min(high, 1.02)), ylabel=label)
    axes.yaxis.set_major_formatter(format_percent_tick)


def add_legend(
    figure: Figure, max_entries: int | None = None, loc: Any = "outside right upper", **kwargs: Any
) -> None:
    lines = {str(line.get_label()): line for axes in figure.axes for line in axes.lines}
    # matplotlib labels unlabeled lines _child0, _child1 and so on.
    names = [name for name in lines if not name.startswith(("_child", "_nolegend"))][:max_entries]
    handles = [lines[name] for name in names]
    legend = figure.legend(handles, ["-"] * len(names), loc=loc, **kwargs)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(wrap_name(name))  # `legend` would omit a name that starts with "_".


@apply_plot_style
def resize_for_mobile(figure: Figure) -> Figure:
    """Resize `figure` in place for a mobile screen, with the legend below and names wrapped."""
    texts = [text.get_text() for legend in figure.legends for text in legend.get_texts()]
    n_lines = sum(1 + text.count("\n") for text in texts)
    if figure.legends:
        figure.legends.clear()
        add_legend(figure, loc="outside lower left")
    figure.set_size_inches(MOBILE_WIDTH_INCHES, 0.85 * figure.get_figheight() + 0.17 * n_lines)
    for axes in figure.axes:
        if isinstance(locator := axes.xaxis.get_major_locator(), MaxNLocator):
            locator.set_params(nbins=3)
        elif isinstance(locator, dates.AutoDateLocator):
            locator.maxticks = dict.fromkeys(locator.maxticks, 5)
        if isinstance(axes.yaxis.get_major_locator(), FixedLocator):
            names = [label.get_text().replace("\n", "") for label in axes.get_yticklabels()]
            axes.set_yticklabels([wrap_name(name, 18) for name in names], parse_math=False)
        axes.set_title(textwrap.fill(axes.get_title("left"), 32))
    return figure
