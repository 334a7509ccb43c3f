"""A backtest with delayed labels gives the results of an online run."""

import datetime
import random

import numpy as np
import pandas as pd
import pytest
from river import active, naive_bayes, stream
from sklearn.linear_model import LogisticRegression

from streamart import FuzzyARTMAP, LateLabels, Retrained
from streamart.drift import compare
from streamart.drift.evaluation.result import BASELINES
from tests.drift.stubs import RecordingClassifier

START, HOUR = datetime.datetime(2025, 3, 1), datetime.timedelta(hours=1)
TIME_COLUMNS = {"time": "at", "label_time": "labeled_at"}


def generate_payments(n_rows=1500):
    """Return a row every 10 minutes. The label delay is 1 hour for fraud, and otherwise 1 day."""
    rng, rows = random.Random(0), []
    for i in range(n_rows):
        is_fraud, timestamp = rng.random() < 0.1, START + i * HOUR / 6
        label_time = timestamp + (1 if is_fraud else 24) * HOUR
        x = {"amount": rng.gauss(2 * is_fraud, 1), "at": timestamp, "labeled_at": label_time}
        rows.append((x, int(is_fraud)))
    return rows


def to_frame_and_labels(rows):
    return pd.DataFrame([x for x, _ in rows]), [y for _, y in rows]


def compute_online_log_loss(model, rows):
    """Return the log loss of `model` over all `rows` in river's `simulate_qa`."""
    losses = []
    for i, x, y in stream.simulate_qa(rows, "at", lambda x, _: x["labeled_at"] - x["at"]):
        x = {name: x[name] for name in ("amount", "at")}
        if y is None:
            losses.append(-np.log(max(model.predict_proba_one(x).get(rows[i][1], 0), 1e-15)))
        else:
            model.learn_one(x, y)
    return np.mean(losses)


@pytest.mark.parametrize("model", [FuzzyARTMAP(), Retrained(LogisticRegression(), 50)], ids=str)
@pytest.mark.parametrize("label_timeout", [None, 30 * HOUR])
def test_backtest_of_rows_or_a_frame_equals_the_wrapper_in_an_online_loop(model, label_timeout):
    rows = generate_payments(700)
    wrapper = LateLabels(model.clone(), label_timeout, time="at" if label_timeout else None)
    expected = compute_online_log_loss(wrapper, rows)
    assert expected != pytest.approx(compute_online_log_loss(model.clone(), rows))
    models, streams = [model, LateLabels(model)], [rows, to_frame_and_labels(rows)]
    results = compare(models, streams, **TIME_COLUMNS, wait=label_timeout, warm_up=0)
    losses = [result.scores.log_loss for result in results if result.model not in BASELINES]
    assert losses == pytest.approx([expected] * 4)


def test_river_model_learns_in_row_order_and_is_returned_unwrapped():
    rows = generate_payments()
    result = compare(RecordingClassifier(), rows, **TIME_COLUMNS, wait="25h", keep_models=True)[0]
    learned = result.classifier.rows
    assert learned == [({"amount": x["amount"], "at": x["at"]}, y) for x, y in rows[: len(learned)]]
    assert len(learned) > 1300
    assert (result.scores.log_loss, result.scores.roc_auc) == (None, None)


def test_unlabeled_rows_are_learned_and_scored_with_the_default_label():
    rows = [({"amount": x["amount"]}, y) for x, y in generate_payments()]
    positive_only_rows = [(x, y or None) for x, y in rows]
    model = naive_bayes.GaussianNB()
    expected, _, expected_majority = compare(model, rows, delay=100)
    result, _, majority = compare(model, positive_only_rows, delay=5, wait=100, otherwise=0)
    assert (result.positive, result.warm_up, result.scores.rows) == (1, 100, 1400)
    assert result.scores.log_loss == pytest.approx(expected.scores.log_loss, rel=0.1)
    assert majority.scores.accuracy == pytest.approx(expected_majority.scores.accuracy, abs=0.02)


def test_delayed_label_wrapper_is_nested_inside_an_active_learner():
    sampler = active.EntropySampler(naive_bayes.GaussianNB(), seed=0)
    rows = [({"amount": x["amount"]}, y) for x, y in generate_payments()]
    result = compare(sampler, rows, delay=20, keep_models=True)[0]
    wrapper = result.classifier.classifier
    n_learned = sum(wrapper.model.class_counts.values())
    assert result.labels_asked - 40 < n_learned <= result.labels_asked
    assert wrapper.n_waiting > 0
    assert result.memory_bytes == wrapper.model._raw_memory_usage
