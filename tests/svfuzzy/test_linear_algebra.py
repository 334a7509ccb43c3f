"""The inner loops, compared with NumPy."""

import numba
import numpy as np
import pytest

from streamart.svfuzzy import linear_algebra, solver
from streamart.svfuzzy.space import compute_category_variance, compute_moments


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def compile_kernel(function):
    return numba.njit(lambda *args: function(*args))


def test_add_scaled_rows_matches_matrix_product(rng):
    add_rows, matrix = compile_kernel(linear_algebra.add_scaled_rows), rng.normal(size=(12, 70))
    for count in range(10):
        rows, factors, out = rng.permutation(12), rng.normal(size=12), rng.normal(size=70)
        expected = out.copy()
        expected[3:66] += factors[:count] @ matrix[rows[:count], 3:66]
        add_rows(out, matrix, rows, factors, count, 3, 66)
        assert out == pytest.approx(expected, abs=1e-13)


def test_gaussian_kernel_matches_exp_down_to_min_exponent(rng):
    distances = np.concatenate([[0, 1e-300, 1e200, np.inf], rng.uniform(0, 250, 999)])
    out = np.empty(len(distances))
    compile_kernel(linear_algebra.compute_gaussian_kernel)(out, distances, 0.5, len(out))
    assert out[0] == 1
    assert out == pytest.approx(np.exp(np.maximum(-0.5 * distances, -100)), rel=5e-14, abs=0)


def test_sort_keys_preserve_order_and_index(rng):
    values = np.concatenate([[0], rng.normal(size=300) * 10.0 ** rng.integers(-30, 30, 300)])
    pack_sort_key = compile_kernel(solver.pack_sort_key)
    keys = np.array([pack_sort_key(value, i) for i, value in enumerate(values)])
    assert (np.sort(keys) & solver.INDEX_MASK).tolist() == np.argsort(values).tolist()
    assert keys.min() > solver.MIN_SORT_KEY


def test_moments_exclude_missing_values_and_outliers(rng):
    inliers = 1e9 + rng.normal(size=50)
    values = rng.permutation([*inliers, np.nan, np.nan, 1e100])
    moments = compile_kernel(compute_moments)(values, len(values), 0.0, 2e9)
    assert moments == pytest.approx((51, inliers.mean(), inliers.var()), rel=1e-6)


@pytest.mark.parametrize("n_rows", [60, 2000])
def test_category_variance_matches_one_hot_variance(n_rows, rng):
    compute_variance = compile_kernel(compute_category_variance)
    codes = rng.choice([1.0, 2.0, 3.0, np.nan], n_rows, p=[0.5, 0.2, 0.1, 0.2])
    one_hot = codes[:, None] == [1, 2, 3]
    assert compute_variance(codes, n_rows) == pytest.approx(one_hot.var(axis=0).sum(), abs=0.03)
    assert compute_variance(np.arange(n_rows, dtype=float), n_rows) == 0
