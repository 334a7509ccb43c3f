"""`compare` over a grid of models, streams and seeds."""

import statistics
import subprocess
import sys

import joblib
import pytest
from river import base, datasets, dummy, ensemble, forest, linear_model, preprocessing, tree
from river.datasets import synth

import streamart
from streamart.drift import Circle, SwapLabels, compare
from streamart.drift.evaluation.preparation import clone_with_seed

TREE = tree.HoeffdingTreeClassifier()


class FailingClassifier(dummy.NoChangeClassifier):
    def learn_one(self, x, y):
        raise ZeroDivisionError("injected failure")


class WorkerRecorder(base.Classifier):
    """Records the address of the Dask worker that trains it."""

    def learn_one(self, x, y):
        from distributed import get_worker

        self.worker_address = get_worker().address

    def predict_one(self, x):
        return None


def extract_scores(results):
    return [(result.key, result.scores, result.recoveries) for result in results]


def test_grid_has_every_run_and_statistics_over_seeds():
    results = compare(TREE, ["gradual", "circle"], seeds=range(3), n_samples=600)
    assert len(results) == 2 * 3 * 3
    runs = results.select("HoeffdingTreeClassifier", "gradual")
    accuracies, summary = [run.scores.accuracy for run in runs], results.summary()[0]
    assert len(set(accuracies)) == 3
    assert summary["accuracy"] == pytest.approx(statistics.mean(accuracies))
    assert summary["accuracy_std"] == pytest.approx(statistics.stdev(accuracies))
    assert summary["microseconds_per_row"] > 0
    assert summary["memory_bytes"] > 0
    assert f"{summary['accuracy']:.2%} ± " in repr(results)
    assert "Majority class" in repr(results)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_results_convert_to_frames(library):
    results = compare(streamart.FuzzyARTMAP(), "abrupt", seeds=[0, 1], n_samples=500, window=100)
    row_counts = {"runs": 6, "summary": 3, "windows": 30, "drifts": 6}
    assert {table: len(results.to_frame(table, library)) for table in row_counts} == row_counts
    expected_kappas = [result.scores.kappa for result in results]
    assert list(results.to_frame(library=library)["kappa"]) == expected_kappas


def test_failing_model_or_stream_does_not_affect_other_results():
    streams = {"valid": Circle(300), "invalid": SwapLabels(Circle(300), 10, ["x", "y"])}
    with pytest.warns(RuntimeWarning, match="failed on"):
        results = compare([FailingClassifier(), TREE], streams)
    assert results[0].error == "ZeroDivisionError: injected failure"
    assert results[0].scores.accuracy is None
    assert extract_scores(results[1:4]) == extract_scores(compare(TREE, {"valid": Circle(300)}))
    assert "no label 'x'" in results[4].error
    assert "FailingClassifier failed on valid: ZeroDivisionError" in repr(results)


def test_groups_exclude_failed_runs():
    models = {"failing": FailingClassifier(), "tree": TREE}
    with pytest.warns(RuntimeWarning, match="failed on"):
        groups = compare(models, {"circle": Circle(300)}, seeds=[0, 1]).groups()
    model_names = ["failing", "tree", "Last label", "Majority class"]
    assert list(groups) == [("circle", name) for name in model_names]
    assert groups["circle", "failing"] == []
    assert [(run.model, run.seed) for run in groups["circle", "tree"]] == [("tree", 0), ("tree", 1)]


def test_binary_model_fails_on_non_boolean_labels():
    model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    assert compare(model, datasets.Phishing())[0].scores.accuracy > 0.85
    with pytest.warns(RuntimeWarning, match="only the labels True and False"):
        compare(model, [(x, y + 1) for x, y in datasets.Phishing()])


def test_text_features_become_nominal_attributes_of_a_river_forest():
    rows = [({"color": "red" if y else "gray", "x": x["x"]}, y) for x, y in Circle(600)]
    result = compare(forest.ARFClassifier(n_models=3, max_features=2), rows, keep_models=True)[0]
    assert result.classifier.nominal_attributes == ["color"]
    assert result.scores.accuracy > 0.9


def test_all_models_get_the_same_rows_of_an_unseeded_or_single_pass_stream():
    swapped = SwapLabels(synth.SEA(), at=100, labels=[False, True])
    for stream in (synth.SEA(), synth.RandomRBF(), swapped, synth.SEA().take(400)):
        first, second, *_ = compare([TREE, TREE], stream, n_samples=300)
        assert second.model == "HoeffdingTreeClassifier (2)"
        assert first.scores == second.scores
        assert first.scores.rows == 300


def test_seed_is_set_on_every_nested_estimator_without_one():
    inner = forest.ARFClassifier(n_models=2)
    model = preprocessing.StandardScaler() | ensemble.BaggingClassifier(inner, n_models=2, seed=9)
    bagging = clone_with_seed(model, 4)["BaggingClassifier"]
    assert (bagging.seed, bagging.model.seed, bagging.model.n_models) == (9, 4, 2)
    assert inner.seed is None


@pytest.mark.parametrize(
    ("models", "streams", "options", "message"),
    [
        (TREE, synth.SEA(), {}, "never ends: give n_samples"),
        (TREE, "circle", {"delay": -1}, "delay must be"),
        (TREE, "circle", {"label_fraction": 0}, "label_fraction must be"),
        (TREE, "circle", {"seeds": 5}, "seeds must be a list"),
        (TREE, "cirle", {}, "must be one of"),
        (TREE, 5, {}, "not a stream"),
        (linear_model.LinearRegression(), "circle", {}, "not an instance of a river classifier"),
        (tree.HoeffdingTreeClassifier, "circle", {}, "not an instance of a river classifier"),
    ],
)
def test_invalid_argument_raises_before_any_run(models, streams, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare(models, streams, **options)


def test_worker_processes_and_dask_give_the_sequential_results():
    distributed = pytest.importorskip("distributed")

    def evaluate_grid(**options):
        models = [streamart.FuzzyARTMAP(), forest.ARFClassifier(n_models=2)]
        streams = {"scenario": "recurring", "factory": lambda seed: Circle(seed=seed)}
        return extract_scores(compare(models, streams, seeds=[0, 1], n_samples=400, **options))

    expected = evaluate_grid()
    assert evaluate_grid(n_jobs=2) == expected
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        assert evaluate_grid() == expected
        recorder = compare(WorkerRecorder(), Circle(5), keep_models=True)[0].classifier
        assert recorder.worker_address in client.scheduler_info()["workers"]


def test_import_loads_no_plotting_file_or_cli_library():
    code = "import sys, streamart, streamart.drift; streamart.StreamARTMAP(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"click", "openpyxl", "jinja2", "joblib", "matplotlib", "rich"} & set(modules)
