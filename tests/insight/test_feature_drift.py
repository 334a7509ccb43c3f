"""FeatureWatch: detected drifts, false alarms and copies."""

import datetime
import random

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

from streamart.drift import FeatureWatch
from streamart.insight.g_test import compute_g_statistic
from streamart.storage import dumps

DRIFT_ROW = 1000
START_TIME = datetime.datetime(2024, 5, 1)


def generate_sensor_rows(n_rows, apply_drift=lambda x, rng: None, seed=0):
    rng = random.Random(seed)
    for i in range(n_rows):
        x = {
            "heat": rng.gauss(60, 5),
            "load": rng.lognormvariate(0, 1),
            "pump": {"speed": rng.uniform(0, 9), "on": rng.random() < 0.3},
            "shift": rng.choice(["early", "early", "late", "night"]),
            "at": START_TIME + datetime.timedelta(minutes=7 * i),
            "unix": 1.7e9 + 3 * i + rng.uniform(-9, 9),
            "serial": i,
            "id": f"n{rng.getrandbits(40)}",
            "note": f"checked by team {rng.randrange(10**6)}",
        }
        if i >= DRIFT_ROW:
            apply_drift(x, rng)
        yield x


def collect_alarms(detector, rows):
    alarms = []
    for x in rows:
        detector.update(x)
        if detector.drift_detected:
            alarms.append((detector.n_rows - 1, detector.moved))
    return alarms


def shift_two_features(x, rng):
    x["heat"] += 5
    x["pump"]["speed"] -= 2.6


DRIFTS = {
    "shift": (shift_two_features, {"heat", "pump.speed"}),
    "constant": (lambda x, rng: x.update(load=1.0), {"load"}),
    "missing": (lambda x, rng: x.pop("heat"), {"heat"}),
    "wider": (lambda x, rng: x.update(heat=rng.gauss(60, 15)), {"heat"}),
    "narrower": (lambda x, rng: x.update(heat=rng.gauss(60, 1.5)), {"heat"}),
    "frequencies": (lambda x, rng: x.update(shift=rng.choice(["late", "night"])), {"shift"}),
    "new category": (lambda x, rng: rng.random() < 0.4 and x.update(shift="extra"), {"shift"}),
    "no timestamp": (lambda x, rng: x.pop("at"), {"at"}),
    "constant text": (lambda x, rng: x.update(note="nothing to report here"), {"note"}),
}


@pytest.mark.parametrize("name", DRIFTS)
def test_drift_raises_one_alarm_with_the_drifted_features(name):
    apply_drift, features = DRIFTS[name]
    ((row, drifted),) = collect_alarms(FeatureWatch(), generate_sensor_rows(2500, apply_drift))
    assert DRIFT_ROW < row < DRIFT_ROW + 200
    assert set(drifted) == features


def test_autocorrelated_feature_rarely_alarms_before_an_abrupt_change():
    level = signal.lfilter([1], [1, -0.95], np.random.default_rng(0).normal(size=30_000))
    level[29_000:] += 5 * level.std()
    alarms = FeatureWatch().update_columns({"level": level}, 30_000)
    assert len(alarms) <= 6
    assert 29_000 < alarms[-1].row < 29_200


def test_monotonic_features_and_ids_raise_no_alarm():
    rng, n_rows = np.random.default_rng(0), 30_000
    rows = np.arange(n_rows)
    columns = {f"noise {i}": rng.standard_t(2, n_rows) for i in range(20)} | {
        "counter": rows,
        "jittery clock": rows + rng.uniform(-5, 5, n_rows),
        "wear": rows % 3000,
        "hour": rows % 24,
        "at": np.datetime64("2024-01-01") + rows.astype("timedelta64[m]"),
        "id": [f"n{i}" for i in rows],
    }
    assert FeatureWatch().update_columns(columns, n_rows) == []


def test_repeated_drift_raises_fewer_alarms():
    rng = np.random.default_rng(0)
    levels = np.repeat(np.arange(40) % 2, 600) + rng.normal(size=24_000)
    assert 2 <= len(FeatureWatch().update_columns({"level": levels}, 24_000)) < 25


def test_frames_raise_the_same_alarms_as_single_rows():
    rows = list(generate_sensor_rows(1500, shift_two_features))
    sequential, batched = FeatureWatch(), FeatureWatch()
    expected = collect_alarms(sequential, rows)
    end = expected[0][0] + 1
    assert batched.update_many(pd.DataFrame(rows[:end])) == expected
    assert batched.drift_detected
    assert batched.update_many(pd.DataFrame(rows[end:])) == []
    assert FeatureWatch().update_many(pd.DataFrame(rows)) == expected
    assert (batched.n_alarms, batched.moved, batched.drift_detected) == (1, sequential.moved, False)


def test_copy_continues_identically(copy_model):
    rows, detector = list(generate_sensor_rows(1300, shift_two_features)), FeatureWatch(["code"])
    collect_alarms(detector, rows[:1070])
    detector_copy = copy_model(detector)
    assert collect_alarms(detector_copy, rows[1070:]) == collect_alarms(detector, rows[1070:]) != []
    second_copy = copy_model(detector_copy)
    assert (second_copy.moved, second_copy.n_alarms) == (detector.moved, 1)


def test_saved_size_is_bounded():
    detector, rows = FeatureWatch(), list(generate_sensor_rows(4000))
    collect_alarms(detector, rows[:500])
    size = len(dumps(detector))
    collect_alarms(detector, rows[500:])
    assert len(dumps(detector)) < 1.1 * size


def test_g_statistic_matches_scipy():
    window, reference = np.array([3, 0, 9, 20]), np.array([40, 7, 22, 31])
    test = stats.chi2_contingency([window, reference], lambda_="log-likelihood")
    assert compute_g_statistic(window, window + reference, 0, 4) == pytest.approx(test.statistic)
