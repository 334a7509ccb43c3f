"""The encoding of timestamps, nested values, long ids and data frame dtypes."""

import datetime as dt
import decimal
import math
import pickle
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river import feature_extraction

from streamart.base import LEARN
from streamart.encoding.batch_encoder import BatchEncoder
from streamart.encoding.scalars import hash_category
from streamart.encoding.timestamps import parse_timestamp
from streamart.encoding.values import parse_features
from tests.base.nearest_mean import NearestMean
from tests.contract.streams import get_learned_state, train_model

TOKYO = ZoneInfo("Asia/Tokyo")
SUNDAY = dt.datetime(2026, 3, 1, 13, 30)
UNIX_SECONDS = SUNDAY.replace(tzinfo=dt.UTC).timestamp()
LONG_ID = 89014103211118510720


def encode_with_python(x):
    return {
        (name, isinstance(v, str)): hash_category(v) if isinstance(v, str) else v
        for name, v in parse_features(x).items()
    }


def get_present_values(columns, values):
    return {c: v for c, v in zip(columns, values.tolist(), strict=False) if not math.isnan(v)}


def assert_frame_equals_rows(X, rows):
    y = [i % 2 for i in range(len(rows))]
    batched = NearestMean()
    batched.learn_many(X, y)
    assert batched.features
    sequential = train_model(NearestMean(), zip(rows, y, strict=True))
    assert get_learned_state(batched) == get_learned_state(sequential)


@pytest.mark.parametrize(
    "value",
    [
        SUNDAY,
        pd.Timestamp(SUNDAY),
        np.datetime64(SUNDAY, "ns"),
        pd.Period(SUNDAY, "min"),
        "2026-03-01T13:30",
        " 2026-03-01 13:30:00.000 ",
        "2026-03-01T13:30:00Z",
        "20260301T133000",
        "2026-W09-7T13:30",
        "2026-03-01 13:30:00.000000000 UTC",
        "2026-03-01T13:30Z[Europe/London]",
    ],
)
def test_all_timestamp_formats_give_the_same_components(value):
    components = {"t@hour": 13.5, "t@weekday": 6, "t@season": 3, "t@time": UNIX_SECONDS}
    assert parse_features({"t": value}) == components


@pytest.mark.parametrize("value", [SUNDAY.replace(tzinfo=TOKYO), "2026-03-01T13:30:00+09:00"])
def test_timestamp_components_are_in_local_time(value):
    assert parse_timestamp(value) == (13.5, 3, UNIX_SECONDS - 9 * 3600, 6)
    assert parse_features({"t": value})["t@time"] == UNIX_SECONDS - 9 * 3600


def test_time_of_day_gives_only_the_hour():
    for value in ("13:30:00", SUNDAY.time()):
        assert parse_features({"t": value}) == {"t@hour": 13.5}


@pytest.mark.parametrize("text", ["2026-02-31", "2026-03", "25:61", "2026-03-01-A", "1-2-3"])
def test_invalid_timestamp_text_is_a_category(text):
    assert parse_features({"t": text}) == {"t": text}


def test_nested_values_are_named_by_their_path():
    x = {"sensor": {"heat": 1, "tags": ["a", {"b": 2}]}, "v": np.array([[3.0], [4.0]]), "empty": []}
    flat = {"sensor.heat": 1, "sensor.tags.0": "a", "sensor.tags.1.b": 2, "v.0.0": 3, "v.1.0": 4}
    assert parse_features(x) == flat
    assert set(train_model(NearestMean(), [(x, 0)]).features) == set(flat)


def test_excessive_nesting_and_duplicate_paths_are_rejected():
    cyclic_list = []
    cyclic_list.append(cyclic_list)
    invalid_rows = {
        "8 levels": {"a": cyclic_list},
        "10,000": {"a": [0.0] * 10_001},
        "'a.0'": {"a": [1], "a.0": 2},
    }
    for message, x in invalid_rows.items():
        model = NearestMean()
        with pytest.raises(ValueError, match=message):
            model.learn_one(x, 0)
        with pytest.raises(ValueError, match=message):
            model.run_columns({name: [value] for name, value in x.items()}, 1, LEARN, [0])
        assert get_learned_state(model) == get_learned_state(NearestMean())


@pytest.mark.parametrize("convert", [int, str, decimal.Decimal])
def test_long_integer_is_a_category(convert):
    assert parse_features({"id": convert(LONG_ID + 1)}) == {"id": str(LONG_ID + 1)}
    assert parse_features({"id": convert(10**15 - 1)}) == {"id": 10**15 - 1}


@pytest.mark.parametrize("value", [1e18, "1e18", 1_772_371_800 * 10**9, 1_772_371_800 * 10**6])
def test_large_floats_and_round_unix_times_are_numbers(value):
    assert parse_features({"a": value}) == {"a": float(value)}


def test_long_text_is_truncated_but_distinguishable():
    texts = ["x" * 100_000 + suffix for suffix in "ab"]
    model = train_model(NearestMean(), [({"a": texts[i % 2]}, i % 2) for i in range(20)])
    assert [model.predict_one({"a": text}) for text in texts] == [0, 1]
    assert len(pickle.dumps(model)) < 10_000


NAIVE_DATETIMES = st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2200, 1, 1))
AWARE_DATETIMES = NAIVE_DATETIMES.map(lambda t: t.replace(tzinfo=TOKYO))
COLUMN_STRATEGIES = [
    st.floats(-9, 9),
    st.integers(-2, 2) | st.sampled_from([10**15, LONG_ID, -LONG_ID]),
    st.sampled_from(["a", "b", " b", "1.5", str(LONG_ID), "far more than a few words"]),
    NAIVE_DATETIMES,
    NAIVE_DATETIMES | AWARE_DATETIMES,
    (NAIVE_DATETIMES | AWARE_DATETIMES).map(dt.datetime.isoformat),
    st.dates(),
    st.integers(0, 99).map(lambda n: np.timedelta64(n * 10**9, "ns")),
    st.lists(st.floats(-9, 9), min_size=2, max_size=2),
    st.dictionaries(st.sampled_from("xy"), st.integers(0, 2) | st.just("a") | NAIVE_DATETIMES),
]
OUTLIER_VALUES = st.sampled_from([None, math.nan, "a", 1, "2026-03-01", "13:30", [1]])


@st.composite
def generate_tables(draw):
    """Generate rows with one value type per column, and up to two values of other types."""
    first, second = (draw(st.sampled_from(COLUMN_STRATEGIES)) for _ in range(2))
    row = st.fixed_dictionaries({"a": first, "b": first, "c": second})
    rows = draw(st.lists(row, min_size=7, max_size=9))
    for _ in range(draw(st.integers(0, 2))):
        draw(st.sampled_from(rows))[draw(st.sampled_from("abc"))] = draw(OUTLIER_VALUES)
    return rows


@settings(max_examples=150)
@given(generate_tables())
def test_row_and_batch_encoders_match_the_python_parser(rows):
    model = NearestMean()
    vocabulary = model._vocabulary
    for x in rows:
        model.learn_one(x, 0)
        values = model._encoder.input_batch.values[:, 0]
        assert get_present_values(vocabulary.columns, values) == encode_with_python(x)
    columns = {name: [x[name] for x in rows] for name in "abc"}
    encoder = BatchEncoder(model._encoder, columns, len(rows))
    encoded = [
        get_present_values(encoder.source_columns, values)
        for values in encoder.input_batch.values.T
    ]
    assert encoded == list(map(encode_with_python, rows))


@pytest.mark.parametrize("build_frame", [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
@pytest.mark.parametrize("n_rows", [6, 300])
def test_frames_of_all_column_types_match_their_rows(build_frame, n_rows):
    def build_row(i):
        timestamp = SUNDAY + dt.timedelta(hours=31 * i, microseconds=i)
        return {
            "naive": timestamp,
            "aware": timestamp.replace(tzinfo=dt.UTC).astimezone(ZoneInfo("Europe/Paris")),
            "text": timestamp.isoformat(),
            "date": timestamp.date(),
            "time": timestamp.time(),
            "duration": dt.timedelta(seconds=i, microseconds=3),
            "town": f"t{i % 5}",
            "message": f"call me on line {i % 7}",
            "list": [i / 3, 1.0],
            "object": {"heat": i % 4, "mode": f"m{i % 3}"},
        }

    rows = [build_row(i) if i != 2 else dict.fromkeys(build_row(i)) for i in range(n_rows)]
    rows = [x | {"id": 89 * 10**17 + i % 3, "count": i % 6} for i, x in enumerate(rows)]
    assert_frame_equals_rows(build_frame(rows), rows)


def test_polars_int128_column_matches_its_rows():
    ids = [2**70, 2**70 + 1, 7]
    assert_frame_equals_rows(pl.DataFrame({"id": ids}, {"id": pl.Int128}), [{"id": i} for i in ids])


def test_pandas_extension_dtypes_match_their_rows():
    X = pd.DataFrame(
        {
            "id": pd.array([2**63 + 1, None, 2**63 + 2, 7], "UInt64"),
            "month": pd.period_range("2026-01", periods=4, freq="M"),
            "band": pd.cut([1, 5, 9, np.nan], [0, 3, 6, 10]),
            "rank": pd.Categorical([1, 3, 2, 1], ordered=True),
            "day": pd.Categorical(pd.to_datetime(["2026-01-01", None, "2026-01-02", "2026-01-01"])),
        }
    )
    assert_frame_equals_rows(X, [dict(zip(X, row, strict=True)) for row in X.astype(object).values])


def test_integer_categorical_stays_nominal_in_later_rows():
    codes = np.arange(60) % 6
    model = NearestMean()
    model.learn_many(pd.DataFrame({"shop": pd.Categorical(codes)}), codes)
    for candidate in (model, pickle.loads(pickle.dumps(model))):
        candidate.learn_one({"shop": 3}, 3)
        assert candidate.snapshot().columns == [("shop", True)]
        assert [candidate.predict_one({"shop": code}) for code in range(6)] == list(range(6))
        assert candidate.predict_many(pd.DataFrame({"shop": range(6)})).tolist() == list(range(6))


def test_numeric_feature_stays_numeric_in_a_categorical_column():
    model = train_model(NearestMean(), [({"shop": 1}, 0)])
    model.learn_many(pd.DataFrame({"shop": pd.Categorical([1, 2])}), [0, 1])
    assert model.snapshot().columns == [("shop", False)]


def test_durations_are_encoded_as_seconds():
    model = NearestMean()
    for i in range(80):
        duration = math.nan if i == 2 else np.timedelta64(i * 10**9, "ns")
        model.learn_one({"a": duration, "b": 0.5}, 0)
        assert i == 2 or model._compiled_model.row.values[0] == i


@pytest.mark.parametrize("build_series", [pa.array, lambda y: pa.chunked_array([y])])
def test_pyarrow_labels_and_scalar_weight_match_python_lists(build_series):
    X, y = pd.DataFrame({"a": [1.0, 2.0, 3.0]}), ["x", None, "y"]
    model, reference = NearestMean(), NearestMean()
    model.learn_many(X, build_series(y), 2)
    reference.learn_many(X, y, [2, 2, 2])
    assert get_learned_state(model) == get_learned_state(reference)
    assert list(map(type, model.classes)) == [str, str]


def test_bounds_do_not_apply_to_timestamp_components():
    model = train_model(NearestMean(bounds=(0, 1)), [({"a": 0.5, "t": SUNDAY}, 0)] * 3)
    assert model.predict_many(pd.DataFrame({"a": [0.5], "t": [SUNDAY]})).tolist() == [0]


def test_nominal_timestamp_has_no_components():
    model = train_model(NearestMean(nominal_attributes=["t"]), [({"t": "2026-03-01"}, 0)] * 9)
    model.learn_many(pl.DataFrame({"t": [SUNDAY.date()]}), [0])
    assert (model.features, model.snapshot().categories) == (["t"], ["2026-03-01"])


@pytest.mark.parametrize(("n_texts", "n_words"), [(40, 260), (300, 24)])
def test_fill_values_of_a_sparse_frame_are_missing(n_texts, n_words):
    """The first frame has more than MAX_FEATURES columns, and the second needs row blocks."""
    texts = [" ".join(f"w{i}x{j}" for j in range(n_words)) + f" is{i % 3}" for i in range(n_texts)]
    y, bag = [i % 3 for i in range(n_texts)], feature_extraction.BagOfWords()
    X, rows = bag.transform_many(pd.Series(texts)), list(map(bag.transform_one, texts))
    batched, sequential = NearestMean(), NearestMean()
    with pytest.raises(ValueError, match="weight"):
        batched.learn_many(X, y, [1] * (n_texts - 1) + [-1])
    batched.learn_many(X, y)
    train_model(sequential, zip(rows, y, strict=True))
    assert get_learned_state(batched) == get_learned_state(sequential)
    probabilities = batched.predict_proba_many(X).to_dict("records")
    assert probabilities == list(map(sequential.predict_proba_one, rows))
