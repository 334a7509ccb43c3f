import numpy as np
import pytest
from numpy.random import default_rng

from streamart.base import LEARN
from streamart.core.scaler import AVERAGING_WINDOW_ROWS
from tests.base.nearest_mean import NearestMean


def fit_scaler(values, **columns):
    model = NearestMean()
    model.run_columns({"a": values, **columns}, len(values), LEARN, [0] * len(values))
    return model._compiled_model.scaler


def compute_reference_scale(values):
    """Return the running mean and mean absolute deviation, without outlier handling."""
    center, spread = values[0], 0.0
    for count, value in enumerate(values, 1):
        rate, residual = 1 / min(count, AVERAGING_WINDOW_ROWS), value - center
        center, spread = center + rate * residual, spread + rate * (abs(residual) - spread)
    return center, spread


@pytest.mark.parametrize("distribution", ["normal", "random", "exponential"])
def test_scale_without_outliers_equals_the_running_averages(distribution):
    values = getattr(default_rng(0), distribution)(size=6000)
    scaler = fit_scaler(values)
    assert (scaler.center[0], scaler.spread[0]) == pytest.approx(
        compute_reference_scale(values), abs=2e-3
    )
    assert scaler.low[0] <= np.quantile(values, 0.03) < np.quantile(values, 0.97) <= scaler.high[0]


@pytest.mark.parametrize("outlier_rows", [[0], [1], [2, 3], [500], range(50, 3000, 200)])
def test_outliers_do_not_affect_the_scale(outlier_rows):
    values = default_rng(0).normal(size=3000)
    values[outlier_rows] = 1e12
    scaler = fit_scaler(values)
    assert (scaler.center[0], scaler.spread[0]) == pytest.approx((0, 0.8), abs=0.15)
    assert scaler.high[0] < 5


@pytest.mark.parametrize(("unit", "offset"), [(1, 1e9), (1e6, 0), (1e-6, 0), (1, 30)])
def test_scale_adapts_to_a_level_shift(unit, offset):
    values = default_rng(0).normal(size=5000)
    values[3000:] = values[3000:] * unit + offset
    scaler = fit_scaler(values)
    assert (scaler.center[0] - offset) / unit == pytest.approx(0, abs=0.5)
    assert scaler.spread[0] / unit == pytest.approx(0.8, rel=0.3)


def test_rare_flag_keeps_its_range():
    scaler = fit_scaler((default_rng(0).random(20_000) < 0.002).astype(float))
    assert (scaler.low[0], scaler.high[0]) == (0, 1)
    assert scaler.lower_fence[0] < 0 < 1 < scaler.upper_fence[0]


def test_constant_identifier_and_monotonic_columns_are_inactive():
    n_rows = 500
    scaler = fit_scaler(
        default_rng(0).normal(size=n_rows),
        b_constant=np.full(n_rows, 0.1),
        c_monotonic=np.arange(n_rows),
        d_hour=np.arange(n_rows) % 24,
        e_id=[f"id{i}" for i in range(n_rows)],
        f_town=[f"t{i % 7}" for i in range(n_rows)],
    )
    assert scaler.active_columns[: scaler.n_active_columns].tolist() == [0, 3, 5]


@pytest.mark.parametrize(("period", "jitter"), [(600, 0), (9000, 0), (9000, 0.002)])
def test_cyclic_column_is_scaled_by_its_entire_range(period, jitter):
    n_rows = 2 * period + period // 5
    wear = np.arange(n_rows) % period / period + jitter * default_rng(0).normal(size=n_rows)
    scaler = fit_scaler(wear, b=default_rng(1).normal(size=n_rows))
    assert (scaler.low[0], scaler.high[0]) == pytest.approx((0, 1), abs=0.03)
    assert scaler.n_active_columns == 2


def test_monotonic_column_with_outliers_stays_inactive():
    timestamps = 1.7e9 + np.arange(9000.0)
    timestamps[[5000, 7000, 7001]] = 0
    scaler = fit_scaler(timestamps, b=default_rng(0).normal(size=9000))
    assert scaler.active_columns[: scaler.n_active_columns].tolist() == [1]


def test_cyclic_column_adapts_to_a_level_shift():
    values = np.append(np.arange(2000) % 600, 1e6 + default_rng(0).normal(size=3000))
    scaler = fit_scaler(values)
    assert (scaler.center[0] - 1e6, scaler.spread[0]) == pytest.approx((0, 0.8), abs=0.4)
