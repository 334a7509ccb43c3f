"""Every model learns from timestamps, nested values, long IDs and sawtooth features."""

import numpy as np
import pandas as pd
import pytest

import streamart

N_ROWS = 4000
A, B = np.random.default_rng(0).normal(size=(2, N_ROWS))
IS_OUTSIDE_CIRCLE = A * A + B * B > 1.4
START = np.datetime64("2026-01-01T00:00:00")


def generate_timestamps(max_interval_seconds, n_rows=N_ROWS):
    intervals = np.random.default_rng(1).integers(1, max_interval_seconds, n_rows)
    return pd.Series(START + np.cumsum(intervals))


def compute_final_accuracy(model, X, y):
    """Return the test-then-train accuracy on the second half of the rows."""
    y = np.asarray(y)
    return np.mean((model.predict_learn_many(pd.DataFrame(X), y).to_numpy() == y)[len(y) // 2 :])


@pytest.mark.parametrize(
    "get_label",
    [lambda t: t.hour < 12, lambda t: t.day_of_week >= 5, lambda t: t.month.isin([6, 7, 8])],
    ids=["hour", "weekday", "season"],
)
def test_calendar_components_are_learned(model_class, get_label):
    t = generate_timestamps(200_000)
    assert compute_final_accuracy(model_class(), {"t": t, "a": A}, get_label(t.dt)) > 0.93


def test_timestamp_is_about_as_accurate_as_a_numeric_hour_on_50_rows(model_class):
    t = generate_timestamps(90_000, 50)
    y, X = t.dt.hour < 11, {"a": A[:50]}
    baseline = compute_final_accuracy(model_class(), X | {"h": t.dt.hour}, y)
    assert compute_final_accuracy(model_class(), X | {"t": t}, y) >= baseline - 0.1


def test_unordered_timestamp_is_used_as_a_number(model_class):
    birth_dates = pd.Series(START + (B * 3e8).astype(int))
    assert compute_final_accuracy(model_class(), {"born": birth_dates, "a": A}, A + B > 0) > 0.93


@pytest.mark.parametrize("max_interval_seconds", [2, 60, 3600, 200_000])
def test_uninformative_timestamp_does_not_reduce_accuracy(model_class, max_interval_seconds):
    X, index = {"a": A, "b": B}, np.arange(N_ROWS)
    text = generate_timestamps(max_interval_seconds).map(pd.Timestamp.isoformat)
    y = IS_OUTSIDE_CIRCLE ^ (index > N_ROWS / 3) | (index > 0.9 * N_ROWS)  # two concept drifts
    baseline = compute_final_accuracy(model_class(), X, y)
    assert compute_final_accuracy(model_class(), X | {"t": text}, y) > baseline - 0.005


def test_nested_values_are_equivalent_to_flattened_values(model_class):
    nested = {"s": [{"a": a} for a in A], "v": [[b] for b in B]}
    flat = {"s.a": A, "v.0": B}
    expected = compute_final_accuracy(model_class(), flat, IS_OUTSIDE_CIRCLE)
    assert compute_final_accuracy(model_class(), nested, IS_OUTSIDE_CIRCLE) == expected > 0.9


@pytest.mark.parametrize("min_id", [4 * 10**13, 4 * 10**15, 89 * 10**17])
def test_long_ids_stay_distinct(model_class, min_id):
    ids = np.random.default_rng(2).integers(8, size=N_ROWS)
    assert compute_final_accuracy(model_class(), {"id": min_id + ids, "b": B}, ids % 2) > 0.93


def test_large_offset_does_not_reduce_accuracy(model_class):
    assert compute_final_accuracy(model_class(), {"a": A + 1e13, "b": B}, A + B > 0) > 0.95


@pytest.mark.parametrize(("direction", "jitter"), [(1, 0), (-1, 0.002)])
def test_monotonic_feature_is_used_after_it_resets(model_class, direction, jitter):
    if model_class is streamart.SVFuzzyClassifier:
        pytest.skip("the window is shorter than one period")
    period = 8000
    sawtooth = np.arange(4 * period) % period / period
    X = pd.DataFrame(
        {
            "wear": direction * sawtooth + jitter * np.resize(B, len(sawtooth)),
            "noise": np.resize(A, len(sawtooth)),
        }
    )
    model = model_class()
    model.learn_many(X[:-period], sawtooth[:-period] > 0.7)
    assert np.mean(model.predict_many(X[-period:]) == (sawtooth[-period:] > 0.7)) > 0.9
