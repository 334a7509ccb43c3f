"""Handling of irregular, missing and invalid feature values by every model."""

import decimal
import functools
import pickle
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

from tests.contract.streams import (
    collect_probabilities,
    compute_accuracy,
    edit_rows,
    get_learned_state,
    make_blobs,
    train_model,
)

ROWS = make_blobs(300)


@functools.cache
def compute_baseline_accuracy(model_class, last_n_rows=None, **options):
    """Return the accuracy on unmodified blobs."""
    return compute_accuracy(model_class(), make_blobs(**options), last_n_rows)


@pytest.mark.parametrize("convert", [np.float64, decimal.Decimal, repr, lambda v: f" {v!r} "])
def test_numeric_types_and_strings_are_equivalent(model_class, convert):
    converted = edit_rows(ROWS, lambda i, x: {k: convert(v) for k, v in x.items()})
    expected = collect_probabilities(model_class(), ROWS)
    assert collect_probabilities(model_class(), converted) == expected


@pytest.mark.parametrize("missing", [None, np.nan, np.inf, pd.NA, "", "?", "n/a", 10**400])
def test_missing_value_is_equivalent_to_an_absent_key(model_class, missing):
    edited = edit_rows(ROWS, lambda i, x: {"x0": missing} if i % 5 == 0 else {})
    absent = [({k: v for k, v in x.items() if v is not missing}, y) for x, y in edited]
    expected = collect_probabilities(model_class(), absent)
    assert collect_probabilities(model_class(), edited) == expected


def test_missing_value_is_not_treated_as_zero(model_class):
    rows = make_blobs(n_features=6)
    model = train_model(model_class(), rows)
    is_correct = [model.predict_one(x | {"x0": None, "x1": None}) == y for x, y in rows[:300]]
    assert np.mean(is_correct) > 0.9


def test_column_with_occasional_strings_stays_numeric(model_class):
    rows = edit_rows(make_blobs(n_features=2), lambda i, x: {"x0": "NA"} if i % 50 == 0 else {})
    assert compute_accuracy(model_class(), rows, last_n_rows=1000) > 0.92


def test_string_feature_is_nominal(model_class):
    rng = np.random.default_rng(0)
    towns = rng.integers(30, size=2500).tolist()
    rows = [({"town": f"t{t}", "noise": rng.random()}, t % 5) for t in towns]
    assert compute_accuracy(model_class(), rows, last_n_rows=1000) > 0.9


def test_nominal_attributes_treats_numbers_as_categories(model_class):
    codes = np.random.default_rng(0).integers(75000, 75020, size=400).tolist()
    types = [int, float, str]
    mixed = [({"zip": types[i % 3](c)}, c % 2) for i, c in enumerate(codes)]
    text = [({"zip": str(c)}, c % 2) for c in codes]
    factory = functools.partial(model_class, nominal_attributes=["zip"])
    assert collect_probabilities(factory(), mixed) == collect_probabilities(factory(), text)
    assert compute_accuracy(factory(), mixed, last_n_rows=200) > 0.95


@pytest.mark.parametrize("value", [{1.0}, b"1", 1j, object()])
def test_unsupported_type_is_rejected_and_leaves_the_state_unchanged(model_class, value):
    model = train_model(model_class(), ROWS)
    expected_state = get_learned_state(model)
    with pytest.raises(TypeError, match="'x1'"):
        model.learn_one(ROWS[0][0] | {"x1": value}, "new")
    with pytest.raises(TypeError, match="list"):
        model.predict_one([1.0, 2.0])
    assert get_learned_state(model) == expected_state


def test_key_order_and_mapping_type_have_no_effect(model_class):
    reordered = [(defaultdict(float, reversed(x.items())), y) for x, y in ROWS]
    expected = collect_probabilities(model_class(), ROWS)
    assert collect_probabilities(model_class(), reordered) == expected


def test_any_hashable_is_a_valid_feature_name(model_class):
    names = {"x0": 0, "x1": ("a", 1), "x2": None, "x3": "x3"}
    rows = [({names[k]: v for k, v in x.items()}, y) for x, y in make_blobs()]
    assert compute_accuracy(model_class(), rows) > 0.9


def test_features_may_be_added_and_removed_mid_stream(model_class):
    rows = make_blobs(1300, n_features=6)
    early = [({k: x[k] for k in ("x0", "x1", "x2", "x3")}, y) for x, y in rows[:1000]]
    later = [({k: x[k] for k in ("x1", "x2", "x3", "x4", "x5")}, y) for x, y in rows[1000:]]
    assert compute_accuracy(train_model(model_class(), early), later) > 0.9


@pytest.mark.parametrize("constant", [7.3, 0, "same"])
def test_constant_feature_has_no_effect(model_class, constant):
    padded = collect_probabilities(model_class(), edit_rows(ROWS, lambda i, x: {"z": constant}))
    for actual, expected in zip(padded, collect_probabilities(model_class(), ROWS), strict=True):
        assert actual == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e30, 0), (1, 1.7e9), (-1e3, 5)])
def test_accuracy_is_invariant_to_scale_and_offset(model_class, scale, offset):
    rows = make_blobs(noise=0.8)
    transformed = edit_rows(rows, lambda i, x: {"x1": x["x1"] * scale + offset})
    expected = compute_baseline_accuracy(model_class, noise=0.8)
    assert compute_accuracy(model_class(), transformed) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("row_index", [0, 1, 5, 700])
@pytest.mark.parametrize("outlier", [1e12, -1e300])
def test_single_outlier_does_not_affect_later_rows(model_class, row_index, outlier):
    rows = make_blobs()
    edited = edit_rows(rows, lambda i, x: {"x1": outlier} if i == row_index else {})
    assert compute_accuracy(model_class(), edited) > compute_baseline_accuracy(model_class) - 0.015


@pytest.mark.parametrize(("scale", "offset"), [(1, 1e6), (1e4, 0), (1e-4, 0), (1, 20)])
def test_accuracy_recovers_after_a_change_of_scale_or_offset(model_class, scale, offset):
    rows = make_blobs(6000)
    transformed = edit_rows(
        rows, lambda i, x: {"x1": x["x1"] * scale + offset} if i >= 2000 else {}
    )
    baseline = compute_baseline_accuracy(model_class, last_n_rows=1000, n_rows=6000)
    assert compute_accuracy(model_class(), transformed, last_n_rows=1000) > baseline - 0.02


def get_time_ns(i):
    """Imitate `time.time_ns()`. One value in ten is round and parses as a number, others as IDs."""
    return 1_700_000_000 * 10**9 + 1_000_100 * i


@pytest.mark.parametrize(
    "get_value", [lambda i: f"id-{i}", int, lambda i: 1.7e9 + 60 * i, get_time_ns]
)
def test_feature_with_unique_values_barely_affects_accuracy(model_class, get_value):
    rows = make_blobs(3000, noise=0.8)
    edited = edit_rows(rows, lambda i, x: {"id": get_value(i)})
    baseline = compute_baseline_accuracy(model_class, n_rows=3000, noise=0.8)
    assert compute_accuracy(model_class(), edited) > baseline - 0.02


def test_monotonic_feature_is_used_if_it_is_the_only_one(model_class):
    model = train_model(model_class(), [({"x": i}, i >= 100) for i in range(200)])
    assert [model.predict_one({"x": x}) for x in (20, 180)] == [False, True]


def test_row_over_the_feature_limit_is_rejected(model_class):
    model = train_model(model_class(), ROWS)
    expected_state = get_learned_state(model)
    with pytest.raises(ValueError, match="10,000"):
        model.learn_one(dict.fromkeys(range(10_001), 1.0), "c0")
    assert get_learned_state(model) == expected_state


def test_least_recently_seen_columns_are_evicted_at_the_limit(model_class):
    rows = edit_rows(make_blobs(130), lambda i, x: {f"k{i}-{j}": 1.0 for j in range(100)})
    model = model_class()
    assert compute_accuracy(model, rows, last_n_rows=30) > 0.8
    names = {name for name, _ in model.snapshot().columns}
    assert len(names) == 10_000
    assert {"x0", "k129-0"} <= names
    assert "k0-0" not in names
    loaded = pickle.loads(pickle.dumps(model))
    assert collect_probabilities(loaded, rows[:3]) == collect_probabilities(model, rows[:3])
