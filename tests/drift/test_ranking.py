"""Rankings over many streams, against SciPy and the values in Demšar (2006)."""

import csv
import io
import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import datasets, naive_bayes, tree
from scipy import stats

from streamart import drift
from streamart.drift.evaluation.scores import Scores

# 14 streams × 4 models
ACCURACIES = (np.random.default_rng(0).random((14, 4)) * 0.2 + [0.75, 0.6, 0.62, 0.7]).round(2)


def build_results(accuracies, models="abcd", streams=None):
    return drift.Results(
        drift.Result(model, stream, 0, Scores(rows=9, accuracy=accuracy, log_loss=1 - accuracy))
        for stream, row in zip(streams or map(str, range(len(accuracies))), accuracies, strict=True)
        for model, accuracy in zip(models, row, strict=True)
    )


@pytest.mark.parametrize("metric", ["accuracy", "log_loss"])
def test_ranks_and_significance_tests_equal_scipy(metric):
    ranking = build_results(ACCURACIES).ranking(metric)
    expected_ranks = stats.rankdata(-ACCURACIES, axis=1).mean(axis=0)
    assert list(ranking.mean_ranks.values()) == pytest.approx(expected_ranks)
    assert ranking.friedman == pytest.approx(tuple(stats.friedmanchisquare(*ACCURACIES.T)))
    assert ranking.critical_difference == pytest.approx(1.25, abs=0.005)
    scores = ACCURACIES if metric == "accuracy" else ACCURACIES - 1  # Higher is better.
    scores_by_model = dict(zip("abcd", scores.T, strict=True))
    pairs = sorted(ranking.pairs, key=lambda pair: pair.p_value)
    for pair in pairs:
        a, b = scores_by_model[pair.better], scores_by_model[pair.worse]
        assert pair.p_value == pytest.approx(stats.wilcoxon(a, b).pvalue)
        assert (pair.wins, pair.losses) == ((a > b).sum(), (a < b).sum())
    p_holm = np.maximum.accumulate([pair.p_value for pair in pairs] * np.arange(6, 0, -1))
    assert [pair.p_holm for pair in pairs] == pytest.approx(p_holm.clip(max=1))


def test_failed_run_ranks_last_and_tied_models_are_not_tested():
    results = build_results([[0.9, 0.8, 0.8], [0.9, 0.8, 0.8]], "abc")
    results[0] = drift.Result("a", "0", 0, error="injected failure")
    ranking = results.ranking()
    assert ranking.mean_ranks == {"a": 2.0, "b": 2.0, "c": 2.0}
    assert ranking.pairs[-1][2:] == (0, 2, 0, 1.0, 1.0)
    assert build_results([[0.5] * 4] * 3).ranking().friedman is None


def test_names_are_escaped_in_every_output_format():
    models, streams = ["=SUM(A1)|*b*", "a_b & 100% {$}\\x"], ["[<i>\nx", "-1,2"]
    ranking = build_results([[0.5, 0.75], [1.0, 0.25]], models, streams).ranking()
    assert ranking.to_markdown().splitlines()[:3] == [
        r"| Stream | =SUM(A1)\|\*b\* | a\_b \& 100% {\$}\\x |",
        "| --- | --: | --: |",
        r"| \[\<i\> x | 50.00% | **75.00%** |",
    ]
    assert ranking.to_latex().splitlines()[2:5] == [
        r"Stream & =SUM(A1)\textbar{}{*}b{*} & a\_b \& 100\% \{\$\}\textbackslash{}x \\",
        r"\hline",
        r"{[}\textless{}i\textgreater{} x & 50.00\% & \textbf{75.00\%} \\",
    ]
    assert list(csv.reader(io.StringIO(ranking.to_csv()))) == [
        ["Stream", "'" + models[0], models[1]],
        [streams[0], "0.5", "0.75"],
        ["'-1,2", "1.0", "0.25"],
        ["Mean rank", "1.5", "1.5"],
    ]
    assert "&lt;i&gt;" in ranking._repr_html_()
    assert models[1] in repr(ranking)
    drift.plot_critical_difference(ranking).savefig(io.BytesIO())


def test_diagram_connects_the_models_within_the_critical_difference():
    results = build_results(ACCURACIES)
    [axes] = drift.plot_critical_difference(results).axes
    ranks = results.ranking().mean_ranks
    bars = [line.get_xdata() for line in axes.lines if line.get_linewidth() == 3]
    for a, b in itertools.combinations(sorted(set(ranks.values())), 2):
        assert any(low <= a and b <= high for low, high in bars) == (b - a <= 1.2535)
    assert [label.get_text() for label in axes.get_yticklabels()] == sorted(ranks, key=ranks.get)


def test_standard_deviation_is_reported_only_if_the_seeds_differ():
    model, rows = naive_bayes.GaussianNB(), list(datasets.Phishing().take(300))
    identical = drift.compare(model, rows, seeds=range(3))
    shuffled = drift.compare(model, rows, seeds=range(3), shuffle=50)
    assert identical.summary()[0]["accuracy_std"] is None
    assert "±" not in repr(identical) + repr(identical.ranking())
    assert "the same for all 3 seeds" in repr(identical)
    assert "±" in repr(shuffled)


@pytest.mark.parametrize("library", [pd, pl])
def test_frame_and_labels_are_accepted_as_a_stream(library):
    rows = [
        ({"x": x["x"], "side": "top" if x["y"] > 0.5 else "low"} if i % 9 else {"x": x["x"]}, y)
        for i, (x, y) in enumerate(drift.Circle(300))
    ]
    frame, labels = library.DataFrame([x for x, _ in rows]), library.Series([y for _, y in rows])
    model, pair = tree.HoeffdingTreeClassifier(grace_period=20), (frame, labels)
    expected = drift.compare(model, rows)[0].scores
    for streams in (pair, [pair, pair], {"named": pair}):
        assert drift.compare(model, streams)[0].scores == pytest.approx(expected)
    with pytest.raises(ValueError, match="a label for each of the 300 rows"):
        drift.compare(model, (frame, labels[:5]))


def test_timestamp_columns_are_converted_to_numbers_for_river_models():
    timestamps = pd.date_range("2025", periods=400, freq="h")
    stream = pd.DataFrame({"t": timestamps}), timestamps.hour >= 12
    assert drift.compare(naive_bayes.GaussianNB(), stream)[0].scores.accuracy > 0.8


def test_list_operations_return_results_that_render_in_a_notebook():
    results = drift.compare({"<b>": naive_bayes.GaussianNB()}, "circle", n_samples=100)
    for derived in (results[:1], results + results, [*results] + results, results.copy()):  # noqa: RUF005
        assert "&lt;b&gt;" in derived.select("<b>")._repr_html_()
    assert drift.plot_accuracy(results)._repr_png_().startswith(b"\x89PNG")
