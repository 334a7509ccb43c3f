"""AskForLabels: its budget, its query strategy and river's active learning protocol."""

import itertools
import random
import subprocess
import sys

import pytest
from river import checks, datasets, evaluate, metrics, naive_bayes

from streamart import AskForLabels, FuzzyARTMAP, LateLabels, StreamARTMAP
from streamart.insight import LabelBudget
from streamart.storage import can_save

CONFIDENT = {"a": 1.0, "b": 0.0}


def generate_rows(n_rows, seed=0):
    rng = random.Random(seed)
    for _ in range(n_rows):
        x = {"u": rng.random(), "v": rng.random()}
        yield x, "left" if x["u"] < 0.5 else "right"


def run_queries(model, rows):
    results = []
    for x, y in rows:
        results.append(model.query_one(x))
        if results[-1][1]:
            model.learn_one(x, y)
    return results


@pytest.mark.parametrize("fraction", [0.01, 0.05, 0.5, 0.95, 1])
@pytest.mark.parametrize(
    "build_arguments",
    [
        lambda i: (CONFIDENT, None),
        lambda i: ({}, 1.0),
        lambda i: ({"a": 1.0, "b": 1 / (i + 2)}, 0.0),
        lambda i: ({"a": 1.0, "b": i / 5000}, 0.5),
    ],
    ids=["confident", "no prediction", "rising confidence", "falling confidence"],
)
def test_query_count_tracks_the_budget(fraction, build_arguments):
    budget = LabelBudget(fraction)
    for i in range(5000):
        budget.ask(*build_arguments(i))
        assert fraction * i - 15 <= budget.n_asked <= fraction * i + 1 + 1e-9


def test_queries_concentrate_near_the_decision_boundary():
    rows = list(generate_rows(6000))
    results = run_queries(AskForLabels(StreamARTMAP()), rows)
    queried_rows = itertools.compress(rows, (is_queried for _, is_queried in results))
    distances = [abs(x["u"] - 0.5) for x, _ in queried_rows]
    assert sum(distance < 0.1 for distance in distances) > 0.6 * len(distances)


def test_novel_row_is_queried_despite_a_confident_prediction():
    model, n_queried = AskForLabels(StreamARTMAP()), 0
    run_queries(model, generate_rows(4000))
    for seed in range(1, 11):
        run_queries(model, generate_rows(100, seed))
        n_queried += model.query_one({"u": -3.0, "v": 0.5})[1]
    assert n_queried >= 8


def test_progressive_validation_learns_only_queried_rows():
    model = AskForLabels(FuzzyARTMAP(), budget=0.1)
    score = evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy())
    assert 115 <= model.model.n_learned == model.n_asked <= 126
    assert score.get() > 0.75
    checks.check_estimator(AskForLabels(naive_bayes.GaussianNB()))


def test_predictions_and_attributions_match_the_wrapped_model():
    model = AskForLabels(FuzzyARTMAP(costs={"left": 1e9}), budget=0.5)
    run_queries(model, generate_rows(200))
    x = {"u": 0.55, "v": 0.5}
    assert model.query_one(x)[0] == model.predict_one(x) == "left"
    assert model.explain_one(x) == model.model.explain_one(x)


def test_delayed_labels_are_accepted_by_id():
    model, rows = AskForLabels(LateLabels(StreamARTMAP())), list(generate_rows(3000))
    queried_ids = set()
    for i, (x, _) in enumerate(rows):
        if model.query_one(x, id=i)[1]:
            queried_ids.add(i)
        if i - 50 in queried_ids:
            model.label(i - 50, rows[i - 50][1])
    assert model.model.model.n_learned > 135
    assert sum(model.predict_one(x) == y for x, y in generate_rows(200, 1)) > 185


def test_copy_continues_identically(copy_model):
    model, budget = AskForLabels(LateLabels(FuzzyARTMAP()), 0.2, seed=3), LabelBudget(0.2)
    run_queries(model, generate_rows(300))
    rows = list(generate_rows(300, 1))
    assert run_queries(copy_model(model), rows) == run_queries(model, rows)
    budget.ask(CONFIDENT)
    budget_copy = copy_model(budget)
    expected = [budget.ask(CONFIDENT) for _ in range(200)]
    assert [budget_copy.ask(CONFIDENT) for _ in range(200)] == expected


def test_invalid_arguments_are_rejected_and_river_models_cannot_be_saved():
    with pytest.raises(ValueError, match="budget must be a number above 0 and at most 1, not 5"):
        AskForLabels(FuzzyARTMAP(), budget=5)
    with pytest.raises(TypeError, match="instance of a river classifier"):
        AskForLabels(FuzzyARTMAP)
    assert not can_save(AskForLabels(naive_bayes.GaussianNB()))


def test_river_active_is_imported_lazily():
    code = "import sys, streamart; assert 'river.active' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
