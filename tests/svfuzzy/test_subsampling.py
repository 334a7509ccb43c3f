"""Undersampling of frequent classes, when a rare class has a high weight."""

import numpy as np
import pytest

from streamart import SVFuzzyClassifier
from streamart.base import LEARN


def compute_class_totals(y, w):
    """Learn labels `y` with weights `w`. Return the window's row count and weight by class."""
    model = SVFuzzyClassifier(window_size=200, refit_every=10)
    model.run_columns({"a": np.random.default_rng(0).normal(size=len(y)) + y}, len(y), LEARN, y, w)
    window = model._compiled_model.window
    labels = np.array(model.classes)[window.labels[: window.n_rows]]
    return np.bincount(labels, minlength=2), np.bincount(labels, window.weights[: window.n_rows], 2)


@pytest.mark.parametrize("weight", [20, 100, 500])
def test_class_weight_fractions_are_preserved(weight):
    y = (np.arange(12_000) % 100 == 99).astype(int)
    counts, weights = compute_class_totals(y, np.where(y, weight, 1.0))
    assert counts[1] >= 8
    assert weights[1] / weights[0] == pytest.approx(weight / 99, rel=0.15)


@pytest.mark.parametrize(("interval", "weight"), [(2, 300), (50, 3)])
def test_frequent_or_low_weight_class_causes_no_subsampling(interval, weight):
    y = (np.arange(1000) % interval == 0).astype(int)
    counts, weights = compute_class_totals(y, np.where(y, weight, 1.0))
    assert (counts[1], weights[1]) == (200 / interval, weight * 200 / interval)


def test_absent_class_causes_no_subsampling():
    y = ((np.arange(5000) % 100 == 99) & (np.arange(5000) < 3000)).astype(int)
    assert compute_class_totals(y, np.where(y, 100, 1.0))[0].tolist() == [200, 0]
