"""Sample weights and class costs raise the recall of a rare class in every model."""

import numpy as np
import pandas as pd
import pytest
from river import imblearn

from streamart import StreamARTMAP
from tests.contract.streams import get_learned_state, make_blobs, train_model


def generate_imbalanced_data(n_rows, rows_per_positive):
    rng = np.random.default_rng(0)
    y = rng.random(n_rows) < 1 / rows_per_positive
    return pd.DataFrame(rng.normal(size=(n_rows, 3)) + np.outer(y, [2, 0, 0])), y


def compute_recalls(model, X, y, w=None):
    """Return the recall of the positive and negative classes on the second half of the rows."""
    start = len(y) // 2
    predictions = np.array(model.predict_learn_many(X, y, w).tolist()[start:])
    return predictions[y[start:]].mean(), 1 - predictions[~y[start:]].mean()


def test_inverse_frequency_weight_balances_a_rare_class(model_class):
    """The Bayes-optimal recall of both classes is 0.84."""
    X, y = generate_imbalanced_data(60_000, 300)
    assert min(compute_recalls(model_class(), X, y, np.where(y, 300, 1))) > 0.6


def test_river_under_sampler_raises_the_recall_of_a_rare_class():
    X, y = generate_imbalanced_data(20_000, 100)
    rows = list(zip(X.to_dict("records"), y.tolist(), strict=True))
    sampler = imblearn.RandomUnderSampler(StreamARTMAP(), {False: 0.5, True: 0.5}, seed=0)
    train_model(sampler, rows[:10_000])
    assert np.mean([sampler.predict_one(x) for x, label in rows[10_000:] if label]) > 0.6


def test_costs_raise_the_recall_of_a_rare_class(model_class):
    X, y = generate_imbalanced_data(10_000, 20)
    baseline_recall, _ = compute_recalls(model_class(), X, y)
    recall, specificity = compute_recalls(model_class(costs={True: 19}), X, y)
    assert recall > baseline_recall + 0.1
    assert specificity > 0.5


def test_costs_change_only_the_prediction_to_the_min_cost_class(model_class):
    rows, costs = make_blobs(600, noise=2), {"c1": 5, "c2": 0.5, "never seen": 9}
    baseline = train_model(model_class(), rows[:400])
    model = train_model(model_class(costs=costs), rows[:400])
    assert get_learned_state(model) == get_learned_state(baseline)
    X = pd.DataFrame([x for x, _ in rows[400:]])
    probabilities = baseline.predict_proba_many(X)
    expected = (probabilities * [costs.get(y, 1) for y in probabilities]).idxmax(axis=1).tolist()
    assert model.predict_proba_many(X).equals(probabilities)
    assert [model.predict_one(x) for x, _ in rows[400:]] == expected
    assert model.predict_many(X).tolist() == expected != baseline.predict_many(X).tolist()
    baseline.mutate({"costs": costs})
    assert baseline.predict_many(X).tolist() == expected


@pytest.mark.parametrize("costs", [{"a": -1}, {"a": np.nan}, {"a": "high"}, [1, 2]])
def test_invalid_costs_are_rejected(model_class, costs):
    with pytest.raises(ValueError, match="cost"):
        model_class(costs=costs)
