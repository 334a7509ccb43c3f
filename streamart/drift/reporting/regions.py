"""The plot of a trained model's decision regions."""

import itertools
import statistics
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from streamart.drift.reporting.figures import COLORS, NotebookFigure, add_legend, apply_plot_style
from streamart.encoding.scalars import parse_scalar
from streamart.tasks.labels import is_missing_label


@apply_plot_style
def plot_regions(
    model: Any,
    rows: Iterable[tuple[dict[Any, Any], Any]],
    features: Sequence[Hashable] | None = None,
    title: str | None = None,
) -> Figure:
    """Plot the predictions of `model` over two features, overlaid with `rows` and its nodes.

    Parameters
    ----------
    model
        Any river classifier. An ARTMAP's nodes are drawn as their boxes or centers.
    rows
        The `(x, y)` that set the axis ranges. Other features are fixed at their median or mode.
    features
        The two numeric features, by default the first two.
    title
        By default the model's name.
    """
    samples = [({k: parse_scalar(k, v) for k, v in x.items()}, y) for x, y in rows]
    defaults = _compute_medians_and_modes([x for x, _ in samples])
    numeric = [name for name, value in defaults.items() if isinstance(value, float)]
    features = numeric[:2] if features is None else features
    if len(features) != 2 or not set(features) <= set(numeric):
        raise ValueError(
            f"features must be two of the numeric features {numeric}, not {features!r}"
        )
    x_name, y_name = features
    points = np.array([[x.get(x_name), x.get(y_name)] for x, _ in samples], float)
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = np.where(high > low, 0.0, 0.5)
    xs, ys = np.linspace(low - margin, high + margin, 90).T.tolist()
    predictions = [model.predict_one(defaults | {x_name: x, y_name: y}) for y in ys for x in xs]
    labels = dict.fromkeys(itertools.chain((y for _, y in samples), predictions))
    classes = sorted(itertools.filterfalse(is_missing_label, labels), key=str)
    class_indexes = {label: i for i, label in enumerate(classes)}
    palette: Any = COLORS if len(classes) <= len(COLORS) else matplotlib.color_sequences["tab20"]
    colors = {label: palette[i % len(palette)] for label, i in class_indexes.items()}

    figure = NotebookFigure(figsize=(5.6, 4.4))
    axes = figure.subplots()
    regions = np.reshape([class_indexes.get(y, np.nan) for y in predictions], (len(ys), len(xs)))
    extent = (xs[0], xs[-1], ys[0], ys[-1])
    colormap = ListedColormap([*colors.values()] or ["white"])
    axes.imshow(
        regions, colormap, vmin=-0.5, vmax=colormap.N - 0.5, alpha=0.22, extent=extent,
        origin="lower", aspect="auto", interpolation="nearest",
    )  # fmt: skip
    for label, color in colors.items():
        class_points = points[[not is_missing_label(y) and y == label for _, y in samples]]
        axes.plot(*class_points.T, ".", color=color, markersize=3, label=str(label))
    for node in model.nodes() if hasattr(model, "nodes") else ():
        _draw_node(axes, node, x_name, y_name, colors.get(node.label, "gray"))
    axes.set(xlim=extent[:2], ylim=extent[2:], xlabel=str(x_name), ylabel=str(y_name))
    axes.set_title(title or str(model))
    axes.grid(False)
    add_legend(figure, max_entries=20, markerscale=3)
    return figure


def _draw_node(axes: Axes, node: Any, x: Hashable, y: Hashable, color: Any) -> None:
    low, high = getattr(node, "low", {}), getattr(node, "high", {})
    if {x, y} <= low.keys() and (low[x], low[y]) != (high[x], high[y]):
        size = high[x] - low[x], high[y] - low[y]
        axes.add_patch(Rectangle((low[x], low[y]), *size, fill=False, color=color, linewidth=0.7))
    elif {x, y} <= node.centre.keys():
        axes.plot(node.centre[x], node.centre[y], "+", color=color, markersize=4)


def _compute_medians_and_modes(rows: list[dict[Any, Any]]) -> dict[Any, Any]:
    defaults = {}
    for name in dict.fromkeys(itertools.chain.from_iterable(rows)):
        if values := [x[name] for x in rows if x.get(name) is not None]:
            is_numeric = all(isinstance(value, float) for value in values)
            defaults[name] = (statistics.median if is_numeric else statistics.mode)(values)
    return defaults
