"""The data shown by the matplotlib figures."""

import io

import pytest
from river import tree

import streamart
from streamart import drift

MARKUP_NAME = "_artmap $a$"  # matplotlib hides a label with a leading "_", and parses "$" as math.


@pytest.fixture(scope="module")
def results():
    models = {
        MARKUP_NAME: streamart.ExplicitImplicitARTMAP(),
        "tree": tree.HoeffdingTreeClassifier(),
    }
    streams = ["circle-flipped", "gradual"]
    return drift.compare(models, streams, seeds=[0, 1], n_samples=3000, keep_models=True)


def get_lines_by_label(axes):
    return {line.get_label(): line for line in axes.lines}


def test_accuracy_plot_shows_the_mean_over_seeds_and_the_drifts(results):
    figure = drift.plot_accuracy(results)
    flipped_axes, gradual_axes = figure.axes
    first, second = results.select("tree", "gradual")
    pairs = zip(first.windows, second.windows, strict=True)
    means = [(a.scores.accuracy + b.scores.accuracy) / 2 for a, b in pairs]
    assert get_lines_by_label(gradual_axes)["tree"].get_ydata().tolist() == pytest.approx(means)
    assert [1500, 1500] in [list(line.get_xdata()) for line in flipped_axes.lines]
    [drift_region] = gradual_axes.patches
    assert (drift_region.get_x(), drift_region.get_width()) == (1200, 600)
    legend = [text.get_text() for text in figure.legends[0].get_texts()]
    assert legend == [MARKUP_NAME, "tree", "Last label", "Majority class"]


def test_internals_plot_matches_the_model_counters(results):
    model = results[0].classifier
    _, error_rate_axes, node_axes, generation_axes = drift.plot_internals(results[0]).axes
    assert error_rate_axes.lines[0].get_ydata()[-1] == model.error_rate
    assert node_axes.lines[0].get_ydata()[-1] == model.n_nodes
    assert generation_axes.patches[0].get_data().values.sum() == model.n_generated > 0
    with pytest.raises(ValueError, match="tree has no nodes"):
        drift.plot_internals(results[1])


def test_speed_plot_shows_throughput_against_accuracy(results):
    summary = results.summary()[1]
    points = get_lines_by_label(drift.plot_speed(results).axes[0])["tree"].get_xydata()
    assert points.tolist() == [[1e6 / summary["microseconds_per_row"], summary["accuracy"]]]


@pytest.mark.parametrize("model_name", ["FuzzyARTMAP", "ExplicitImplicitARTMAP", "StreamARTMAP"])
def test_regions_plot_shows_the_decision_regions_and_every_node(model_name):
    rows = list(drift.Circle(1500))
    model = drift.compare(getattr(streamart, model_name)(), rows, keep_models=True)[0].classifier
    figure = drift.plot_regions(model, rows)
    [axes] = figure.axes
    regions = axes.images[0].get_array()
    assert (regions[0, 0], regions[45, 45]) == (0, 1)
    n_centers = sum(len(line.get_xdata()) for line in axes.lines if line.get_marker() == "+")
    assert len(axes.patches) + n_centers == len(model.nodes())
    figure.savefig(io.BytesIO())
    with pytest.raises(ValueError, match="two of the numeric features"):
        drift.plot_regions(model, rows, features=["x", "z"])
