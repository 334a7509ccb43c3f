"""The selection of the timestamp components that a model sees."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest

from streamart.base import LEARN
from streamart.core.likelihood_test import MIN_RELATIVE_GAIN, PRIOR_ROWS
from tests.base.nearest_mean import NearestMean

START = np.datetime64("2026-01-01T00:00:00")


def generate_columns(n_rows, max_interval_seconds):
    """Return increasing timestamps and three columns of Gaussian noise."""
    rng = np.random.default_rng(0)
    t = pd.Series(START + np.cumsum(rng.integers(1, max_interval_seconds, n_rows)))
    return t, *rng.normal(size=(3, n_rows))


def train_model(model, t, y, **columns):
    model.run_columns({"t": np.asarray(t), **columns}, len(t), LEARN, np.asarray(y).tolist())
    return model


def get_enabled_components(model):
    pairs = zip(model.snapshot().columns, model._compiled_model.row.masked, strict=False)
    return {name[2:] for (name, _), is_masked in pairs if name.startswith("t@") and not is_masked}


@pytest.mark.parametrize("max_interval_seconds", [20, 600, 20_000])
def test_only_the_predictive_component_is_enabled(max_interval_seconds):
    t, a, _, _ = generate_columns(20_000, max_interval_seconds)
    assert get_enabled_components(train_model(NearestMean(), t, t.dt.hour < 8, a=a)) == {"hour"}


def test_component_that_predicts_a_rare_class_is_enabled():
    t, a, b, _ = generate_columns(40_000, 600)
    y = b > np.where(t.dt.hour < 4, 2, 3)
    assert get_enabled_components(train_model(NearestMean(), t, y, a=a)) == {"hour"}


@pytest.mark.parametrize("offset", [None, 0.5])
def test_component_that_interacts_with_another_feature_is_enabled(offset):
    t, a, b, c = generate_columns(8000, 20_000)
    is_morning = t.dt.hour < 12
    y = (c > 0) ^ is_morning if offset is None else c + offset * is_morning > 0
    assert get_enabled_components(train_model(NearestMean(), t, y, a=a, b=b, c=c)) == {"hour"}


@pytest.mark.parametrize("max_interval_seconds", [3, 300, 3000])
@pytest.mark.parametrize("drift_interval_rows", [1, 100, 3000])
def test_label_drift_rarely_enables_a_component(max_interval_seconds, drift_interval_rows):
    """Two days can correlate by chance, but the third then cancels the evidence."""
    t, a, b, c = generate_columns(30_000, max_interval_seconds)
    y = a + 2 * b[np.arange(len(t)) // drift_interval_rows] > 0
    jittered, model, n_enabled = t + pd.to_timedelta(c.round(), "s"), NearestMean(), 0
    for rows in np.split(np.arange(len(t)), 30):
        train_model(model, jittered[rows], y[rows], a=a[rows])
        n_enabled += len(get_enabled_components(model))
    assert n_enabled <= 3


def test_hour_is_enabled_within_three_days_of_a_high_rate_stream():
    t, a, _, _ = generate_columns(120_000, 4)
    assert get_enabled_components(train_model(NearestMean(), t, t.dt.hour + a < 8, a=a)) == {"hour"}


def test_component_that_stops_being_predictive_is_masked_again():
    t, a, _, _ = generate_columns(9000, 20_000)
    model = train_model(NearestMean(), t[:3000], t[:3000].dt.hour < 8, a=a[:3000])
    assert get_enabled_components(model) == {"hour"}
    assert not get_enabled_components(train_model(model, t[3000:], a[3000:] > 0, a=a[3000:]))


def test_evidence_equals_the_log_loss_reduction_from_earlier_runs():
    t, a, _, _ = generate_columns(60, 40_000)
    hours, y = t.dt.hour.tolist(), (t.dt.hour + 3 * a < 12).tolist()
    run_starts = [i for i in range(60) if i == 0 or hours[i] != hours[i - 1]]
    expected = 0.0
    for start, stop in itertools.pairwise(run_starts):
        bin_labels = [y[i] for i in range(start) if hours[i] == hours[start]]
        gain = 0.0
        for label in y[start:stop] if bin_labels else ():
            prior = (y[:start].count(label) + 1 / len(set(y[: stop + 1]))) / (start + 1)
            count = bin_labels.count(label) + PRIOR_ROWS * prior
            posterior = count / (len(bin_labels) + PRIOR_ROWS)
            gain += math.log(posterior / prior ** (1 - MIN_RELATIVE_GAIN))
        expected = max(expected + gain, 0)
    assert expected > 1
    gate = train_model(NearestMean(), t, y)._compiled_model.calendar_gate
    assert gate.marginal_test.evidence[0] == pytest.approx(expected)
