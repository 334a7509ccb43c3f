import datetime
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
from river import datasets
from sklearn import ensemble, linear_model, pipeline, preprocessing, svm, tree

from streamart import Retrained


class SpyEstimator:
    """Records the arguments of `fit`, and counts the calls to `predict_proba`."""

    def fit(self, X, y, sample_weight=None):
        self.X, self.y, self.w, self.n_calls = X, y, sample_weight, 0

    def predict_proba(self, X):
        self.n_calls += 1
        return np.column_stack([X[:, 0] < 0, X[:, 0] >= 0])


def train_model(model, rows):
    for row in rows:
        model.learn_one(*row)
    return model


def test_matches_a_loop_that_refits_on_the_window():
    rows = list(datasets.ImageSegments().take(500))
    X = np.array([[x[name] for name in sorted(x)] for x, _ in rows])
    y = np.array([label for _, label in rows])
    estimator = linear_model.LogisticRegression(alpha=10, tol=1e-9, max_iter=500)
    model = Retrained(estimator, every=100, window=250)
    model.expect(x for x, _ in rows)
    for i, (x, label) in enumerate(rows):
        if i and i % 100 == 0:
            reference = pipeline.make_pipeline(preprocessing.StandardScaler(), estimator)
            reference.fit(X[max(0, i - 250) : i], y[max(0, i - 250) : i])
            expected = reference.predict_proba(X)
        probabilities = model.predict_proba_one(x)
        if i >= 100:
            assert [probabilities[c] for c in reference.classes_] == pytest.approx(
                expected[i], abs=1e-4
            )
        model.learn_one(x, label)


def test_prefetched_rows_need_one_call_and_other_rows_are_still_predicted():
    rows = [({"v": i % 20 - 9.5}, i % 20 >= 10) for i in range(20)]
    model = train_model(Retrained(SpyEstimator(), every=20), rows)
    model.expect(x for x, _ in rows)
    assert [model.predict_one(x) for x, _ in rows] == [y for _, y in rows]
    assert model.fitted.n_calls == 1
    assert model.predict_one({"v": 77}) is True


def test_probabilities_are_class_frequencies_before_the_first_fit():
    model = Retrained(SpyEstimator(), every=3, costs={"b": 5})
    assert (model.predict_one({}), model.predict_proba_one({})) == (None, {})
    train_model(model, [({"v": 1}, y) for y in ["a", "a", None, "a", "b"]])
    assert (model.n_fits, model.predict_proba_one({})) == (0, {"a": 0.75, "b": 0.25})
    assert model.predict_one({}) == "b"


def test_growth_skips_fits_and_weights_are_passed():
    rows = [({"v": i}, i % 2, 1.0 + i % 2) for i in range(100)]
    model = train_model(Retrained(SpyEstimator(), every=10, window=35, growth=1.0), rows)
    assert model.n_fits == 4  # at 10, 20, 40 and 80 rows
    assert model.fitted.w.tolist() == [w for _, _, w in rows[45:80]]


def create_estimator(library):
    if library == "lightgbm":
        return pytest.importorskip(library).LGBMClassifier(n_estimators=30, n_jobs=1)
    if library == "catboost":
        return pytest.importorskip(library).CatBoostClassifier(40, 0.3, depth=4, thread_count=1)
    if library == "xgboost":
        return pytest.importorskip(library).XGBClassifier(n_estimators=30, n_jobs=1)
    return tree.DecisionTreeClassifier(max_depth=6) if library == "tree" else svm.LinearSVC()


@pytest.mark.parametrize("library", ["lightgbm", "catboost", "xgboost", "tree", "no probabilities"])
def test_raw_rows_are_learned_without_output_or_files(library, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    rng, rows = random.Random(0), []
    for i in range(1200):
        timestamp = datetime.datetime(2024, 1, 1) + datetime.timedelta(hours=7 * i)
        x = {"timestamp": timestamp if i % 2 else timestamp.isoformat(), "shop": rng.choice("abcd")}
        x["amount"] = rng.choice([rng.random(), rng.random(), None])
        y = (
            "missing"
            if x["amount"] is None
            else "shop"
            if x["shop"] == "b"
            else timestamp.hour >= 12
        )
        rows.append((x, y))
    model = train_model(Retrained(create_estimator(library), every=1000, seed=0), rows[:1000])
    model = pickle.loads(pickle.dumps(model))
    model.expect(x for x, _ in rows[1000:])
    assert sum(model.predict_one(x) == y for x, y in rows[1000:]) >= 190
    assert sum(model.predict_proba_one({"shop": "new", "other": 1}).values()) == pytest.approx(1)
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


def test_seed_makes_fits_deterministic_without_mutating_the_estimator():
    forest, rows = ensemble.RandomForestClassifier(3), list(datasets.Phishing().take(100))
    first, second = (train_model(Retrained(forest, 100, seed=1).clone(), rows) for _ in "12")
    assert all(first.predict_proba_one(x) == second.predict_proba_one(x) for x, _ in rows[:30])
    assert forest.random_state is None


@pytest.mark.parametrize(
    "estimator", [svm.SVC, linear_model.Ridge(), preprocessing.StandardScaler()]
)
def test_non_classifier_is_rejected(estimator):
    with pytest.raises(TypeError, match="instance of a classifier"):
        Retrained(estimator)


def test_importing_streamart_loads_no_estimator_library():
    code = "import sys, streamart; streamart.Retrained; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sklearn", "lightgbm", "catboost", "pandas"} & set(loaded)
