"""Decision values, compared with libsvm's."""

import numpy as np
import pytest

from streamart import SVFuzzyClassifier
from tests.svfuzzy.reference import (
    compute_decisions,
    compute_ovr_decisions,
    learn_stream,
    make_gaussian_classes,
    to_rows,
)

QUERIES = np.random.default_rng(1).normal(size=(40, 3))
TOLERANCE = 5e-5  # libsvm caches its kernel in single precision


@pytest.mark.parametrize("n_classes", [2, 3, 5])
@pytest.mark.parametrize(("width", "C"), [(0.3, 10), (1, 10), (1.5, 1), (3, 0.1)])
def test_fit_matches_libsvm(n_classes, width, C):
    X, y = make_gaussian_classes(n_classes=n_classes)
    model = SVFuzzyClassifier(C=C, width=width, scale=False).fit(X, y)
    expected = compute_ovr_decisions(X, y, QUERIES, width, C)
    assert compute_decisions(model, QUERIES) == pytest.approx(expected, abs=TOLERANCE)


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("n_features", [33, 70, 300])
def test_wide_rows_that_fill_simd_registers_match_libsvm(n_features, scale):
    X, y = make_gaussian_classes(200, 3, n_features)
    Z = (X - X.mean(axis=0)) / X.std(axis=0) / np.sqrt(n_features) if scale else X
    width = 0.7 * np.sqrt(Z.var(axis=0).sum())
    model = SVFuzzyClassifier(width=width, scale=scale).fit(X, y)
    expected = compute_ovr_decisions(Z, y, Z, width)
    assert compute_decisions(model, X) == pytest.approx(expected, abs=TOLERANCE)


def test_sample_weight_multiplies_c():
    X, y = make_gaussian_classes()
    w = np.random.default_rng(0).uniform(0.1, 3, len(y))
    model = SVFuzzyClassifier(width=1, scale=False).fit(X, y, w)
    expected = compute_ovr_decisions(X, y, QUERIES, 1, w=w)
    assert compute_decisions(model, QUERIES) == pytest.approx(expected, abs=TOLERANCE)


@pytest.mark.parametrize(("window_size", "refit_every"), [(37, 1), (40, 7), (30, 45)])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_warm_start_matches_libsvm_on_the_window(window_size, refit_every, n_classes):
    X, y = make_gaussian_classes(130 if refit_every == 1 else 500, n_classes)
    model = SVFuzzyClassifier(window_size, refit_every, width=1, scale=False)
    model._compiled_model.solver.tolerance = 1e-8
    n_checked = 0
    for t, (x, label) in enumerate(zip(to_rows(X), y, strict=True), 1):
        model.learn_one(x, label)
        if t >= 10 and model._compiled_model.window.n_queued == 0:
            window = slice(max(t - window_size, 0), t)
            expected = compute_ovr_decisions(X[window], y[window], QUERIES[:5], 1)
            assert compute_decisions(model, QUERIES[:5]) == pytest.approx(expected, abs=TOLERANCE)
            n_checked += 1
    assert n_checked > 15


def test_stream_matches_libsvm_at_selected_width():
    X, y = make_gaussian_classes(1000)
    model = learn_stream(SVFuzzyClassifier(200, scale=False), X, y)
    end = model._compiled_model.window.n_flushed
    window = slice(end - 200, end)
    expected = compute_ovr_decisions(X[window], y[window], QUERIES, model.current_width)
    assert compute_decisions(model, QUERIES) == pytest.approx(expected, abs=0.01)


def test_scaling_standardizes_to_unit_total_variance():
    X, y = make_gaussian_classes()
    X = X * [1e-6, 1, 1e6] + [5, -3, 1e9]
    Z = (X - X.mean(axis=0)) / X.std(axis=0) / np.sqrt(3)
    model = SVFuzzyClassifier(width=0.7).fit(X, y)
    expected = compute_ovr_decisions(Z, y, Z, 0.7)
    assert compute_decisions(model, X) == pytest.approx(expected, abs=TOLERANCE)


def test_categories_are_one_hot_and_missing_numbers_are_mean_imputed():
    X, y = make_gaussian_classes()
    rng = np.random.default_rng(0)
    X[rng.random(X.shape) < 0.2] = np.nan
    towns = rng.choice(["a", "b", "c", None], len(y))
    rows = [x | {"town": town} for x, town in zip(to_rows(X), towns, strict=True)]
    Z = np.hstack([np.where(np.isnan(X), np.nanmean(X, 0), X), towns[:, None] == ["a", "b", "c"]])
    model = SVFuzzyClassifier(width=1.2, scale=False).fit(rows, y)
    expected = compute_ovr_decisions(Z, y, Z, 1.2)
    assert compute_decisions(model, rows) == pytest.approx(expected, abs=TOLERANCE)
