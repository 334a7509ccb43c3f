"""Compares the compiled `DictReader` with `parse_features`, its Python reference."""

import datetime
import decimal
import math
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamart.base import LEARN
from streamart.encoding.dict_reader import UNREAD_ANY, UNREAD_NONE
from streamart.encoding.scalars import hash_category
from streamart.encoding.timestamps import parse_timestamp
from streamart.encoding.values import NOMINAL_MODE, parse_features
from streamart.jit.cpython_api import IS_JIT_ENABLED
from tests.base.nearest_mean import NearestMean
from tests.contract.streams import train_model

NUMBERS = [0.5, -1.0, -1, 7, True, np.float32(0.25), np.float64(2), np.int64(-1), np.uint8(3)]
NUMBERS += [np.bool_(False), decimal.Decimal("1.5")]
EDGE_CASES = [None, math.nan, math.inf, 1e30, 10**15 + 1, 10**400, np.int64(10**16 + 1)]
EDGE_CASES += ["a", "b", "7"]
KEYS = ["a", "b", "code", 0, np.str_("c"), ("a", 1)]


def get_loaded_row(model):
    """Return the compiled model's current row, by column key."""
    row, columns = model._compiled_model.row, model._vocabulary.columns
    present = row.present_columns[: row.n_present].tolist()
    assert present == np.flatnonzero(np.isfinite(row.values)).tolist()
    return {columns[c]: row.values[c] for c in present}


def encode_with_python(x):
    features = parse_features(x, {"code": NOMINAL_MODE}).items()
    return {(n, type(v) is str): hash_category(v) if type(v) is str else v for n, v in features}


@settings(max_examples=100)
@given(st.lists(st.dictionaries(st.sampled_from(KEYS), st.sampled_from(NUMBERS + EDGE_CASES))))
def test_all_key_and_value_types_match_the_python_parser(rows):
    model = NearestMean(nominal_attributes=["code"])
    for x in rows * 3:
        model.learn_one(x, 0)
        assert get_loaded_row(model) == encode_with_python(x)


def test_sparse_dense_and_batched_rows_leave_no_stale_values():
    rng, model = np.random.default_rng(0), NearestMean()
    for n_values in rng.choice([0, 1, 5, 200], 100):
        x = {f"x{c}": rng.random() for c in rng.permutation(200)[:n_values]}
        if x and rng.random() < 0.2:
            model.run_columns({name: [value] for name, value in x.items()}, 1, LEARN, [0])
        else:
            model.learn_one(x, 0)
        assert get_loaded_row(model) == encode_with_python(x)


@pytest.mark.skipif(not IS_JIT_ENABLED, reason="without the JIT, Python encodes every value")
def test_common_values_are_encoded_without_python():
    x = dict(enumerate(NUMBERS)) | {"town": "Graz", "code": 8010, "missing": None}
    encoder = train_model(NearestMean(nominal_attributes=["code"]), [(x, 0)] * 3)._encoder
    assert not encoder.read_dict(x)
    assert not encoder.read_dict(dict(reversed(x.items())))
    assert encoder.read_dict(x | {"town": "Linz"})


def test_reference_counts_are_unchanged():
    name, value, model = "".join(["na", "me"]), 0.1 + sys.maxsize, NearestMean()
    model.learn_one({"name": 1.0, "other": 1.0}, 0)
    initial_counts = sys.getrefcount(name), sys.getrefcount(value)
    for _ in range(10):
        model.learn_one({name: value, "other": 2.0}, 0)
        model.learn_one({"other": 2.0, "name": 3.0}, 0)
    assert (sys.getrefcount(name), sys.getrefcount(value)) == initial_counts


@settings(max_examples=100)
@given(st.datetimes())
def test_datetime_components_are_bit_identical_to_python(timestamp):
    model = train_model(NearestMean(), [({"t": datetime.datetime(2026, 1, 1)}, 0)] * 2)
    status = model._encoder.read_dict({"t": timestamp})
    assert status == (UNREAD_NONE if IS_JIT_ENABLED else UNREAD_ANY)
    model.predict_one({"t": timestamp})
    assert tuple(model._encoder.input_batch.values[:4, 0]) == parse_timestamp(timestamp)


def test_new_feature_does_not_repeat_the_prediction():
    model = train_model(NearestMean(), [({"a": i}, i % 2) for i in range(300)])
    model._compiled_model.resize(columns=20)
    model._encoder.synchronize_buffers()
    initial_count = model._compiled_model.n_searches
    for i in range(10):
        x = {"a": i, f"word {i}": 1}
        model.predict_one(x)
        model.learn_one(x, 0)
        assert get_loaded_row(model) == encode_with_python(x)
    assert model._compiled_model.n_searches == initial_count + 10
