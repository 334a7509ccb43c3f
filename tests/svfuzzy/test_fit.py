"""Batch training with `fit`, and parameter validation."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamart import SVFuzzyClassifier
from tests.contract.streams import collect_probabilities, get_learned_state, make_blobs, train_model
from tests.svfuzzy.reference import compute_decisions, make_gaussian_classes, to_rows

ROWS = make_blobs(150, noise=1.5)
X, Y = [x for x, _ in ROWS], [y for _, y in ROWS]


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_and_dicts_give_the_same_model(library):
    from_frame = SVFuzzyClassifier().fit(library.DataFrame(X), library.Series(Y))
    assert get_learned_state(from_frame) == get_learned_state(SVFuzzyClassifier().fit(X, Y))


def test_array_features_are_named_by_index():
    array, y = make_gaussian_classes()
    from_rows = SVFuzzyClassifier().fit(to_rows(array), y.tolist())
    assert get_learned_state(SVFuzzyClassifier().fit(array, y)) == get_learned_state(from_rows)


def test_fit_resets_the_model_and_learning_continues():
    model = train_model(SVFuzzyClassifier(), [({"old": 1.0}, "old class")] * 9)
    assert model.fit(X, Y) is model
    assert get_learned_state(model) == get_learned_state(SVFuzzyClassifier().fit(X, Y))
    restored, rows = pickle.loads(pickle.dumps(model)), make_blobs(600, seed=1)
    assert collect_probabilities(model, rows) == collect_probabilities(restored, rows)
    assert model._compiled_model.window.n_rows == 500


def test_rows_without_label_or_weight_use_no_slot():
    model = SVFuzzyClassifier(148).fit(X, [*Y[:-1], None], [0] + [1] * 149)
    expected = SVFuzzyClassifier(148).fit(X[1:-1], Y[1:-1])
    assert get_learned_state(model) == get_learned_state(expected)
    assert model._compiled_model.window.n_rows == 148


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((X * 2, Y * 2), ValueError, "window_size=300"),
        ((X, Y[1:]), ValueError, "150 rows but 149 labels"),
        ((X, Y, [1]), ValueError, "1 weights"),
        ((X, Y, [1] * 149 + [-1]), ValueError, "weight"),
        ((X, [None] * 150), ValueError, "no row with a label"),
        ((X, [*Y[1:], []]), TypeError, "hashable"),
        (([*X[1:], {"x0": object()}], Y), TypeError, "'x0'"),
        ((np.zeros(150), Y), TypeError, "ndarray"),
    ],
)
def test_invalid_table_is_rejected_and_model_is_unchanged(arguments, error, message):
    model = train_model(SVFuzzyClassifier(200), ROWS)
    initial_state = get_learned_state(model)
    with pytest.raises(error, match=message):
        model.fit(*arguments)
    assert get_learned_state(model) == initial_state


def test_sorted_column_is_used_and_row_number_is_ignored():
    array, _ = make_gaussian_classes(200)
    y, order = array[:, 0] > 0, np.argsort(array[:, 0])
    with_row_numbers = np.column_stack([array[order], np.arange(200)])
    model = SVFuzzyClassifier(width=1).fit(with_row_numbers, y[order])
    expected = compute_decisions(SVFuzzyClassifier(width=1).fit(array, y), array)
    assert compute_decisions(model, array) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("window_size", 1),
        ("window_size", 2.5),
        ("refit_every", 0),
        ("C", 0),
        ("C", np.inf),
        ("width", 0),
        ("width", "auto"),
        ("scale", "no"),
    ],
)
def test_invalid_parameter_is_named_in_error(name, value):
    with pytest.raises(ValueError, match=f"{name} must"):
        SVFuzzyClassifier(**{name: value})


def test_window_that_exceeds_memory_is_rejected():
    with pytest.raises(ValueError, match=r"window_size=1000000 would need 16,000\.0 GB"):
        SVFuzzyClassifier(window_size=10**6)
