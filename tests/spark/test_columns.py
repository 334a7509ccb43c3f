"""Column types and argument validation of `learn_by_key`."""

import datetime
import decimal
import subprocess
import sys
import zoneinfo

import pytest
from river import linear_model, preprocessing

import streamart
from tests.contract.streams import train_model
from tests.spark.device_data import (
    COLUMN_ROLES,
    collect_predictions,
    compute_expected_predictions,
    generate_device_rows,
)

pytest.importorskip("pyspark")

from streamart.spark import learn_by_key, load_model
from tests.spark.session import SCHEMA, build_parquet_writer, process_available_input

pytestmark = pytest.mark.spark

LONG_ID = 89014103211118510720


def test_backtest_equals_untrained_local_models(spark):
    rows = generate_device_rows(600)
    trained_model = train_model(streamart.StreamARTMAP(), [({"a": 1}, "discarded")])
    result = learn_by_key(spark.createDataFrame(rows[::-1], SCHEMA), trained_model, **COLUMN_ROLES)
    assert result.columns == ["device", "n", "prediction", "probability", "error"]
    assert collect_predictions(result) == compute_expected_predictions(trained_model, rows)


def test_features_can_be_selected_and_declared_nominal(spark):
    rows = [
        {"device": "d", "n": i, "zip": 2**60 + i % 3, "on": i % 2 == 0, "y": i % 3}
        for i in range(60)
    ]
    model = streamart.StreamARTMAP(nominal_attributes=["zip"])
    frame = spark.createDataFrame([row | {"leak": row["y"], "raw": [1]} for row in rows])
    result = learn_by_key(frame, model, **COLUMN_ROLES, features=["zip", "on"])
    assert collect_predictions(result) == compute_expected_predictions(model, rows)


def test_binary_river_pipeline_predicts_in_the_target_type(spark):
    rows = [{"device": "d", "n": i, "a": i % 2 + i / 90, "y": i % 2} for i in range(40)]
    model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    result = learn_by_key(spark.createDataFrame(rows), model, **COLUMN_ROLES)
    assert result.schema["prediction"].dataType.simpleString() == "bigint"
    assert collect_predictions(result) == compute_expected_predictions(model, rows)


@pytest.mark.parametrize(
    ("key", "order", "target"),
    [
        ("CAST(NULL AS long)", "4611686018427387904 + id", "4611686018427387904 + id % 2"),
        # Every 20 minutes across the end of daylight saving time in Berlin
        ("DATE '2024-02-29'", "timestamp_seconds(1729985400 + 1200 * id)", "id % 2 = 0"),
        ("2.50", "TIMESTAMP_NTZ '2024-01-01' + id * INTERVAL 0.25 SECOND", "id % 2 + 0.50"),
        ("TIMESTAMP '2024-10-27 00:30:00Z'", "id * 2.5", "CAST(id % 2 AS float)"),
        ("X'00ff'", "CAST(id AS string)", "CAST(id % 2 AS tinyint)"),
    ],
)
def test_key_order_and_target_keep_their_types_and_values(spark, key, order, target):
    frame = spark.range(9, -1, -1).selectExpr(
        f"{key} AS `the.key`",
        f"IF(id = 0, NULL, {order}) AS `or``der`",
        f"IF(id = 5, NULL, {target}) AS label",
        "CAST(id % 2 AS decimal(4, 1)) AS numbers",
        "id",
    )
    model = streamart.StreamARTMAP()
    result = learn_by_key(frame.drop("id"), model, key="the.key", order="or`der", target="label")
    assert result.dtypes[:3] == [*frame.dtypes[:2], ("prediction", frame.dtypes[2][1])]
    rows = [
        {"device": row[0] and str(row[0]), "n": row[1], "numbers": row[3], "y": row[2]}
        for row in frame.orderBy("id").collect()
    ]
    key_value = frame.first()[0]
    expected = [(key_value, *row[1:]) for row in compute_expected_predictions(model, rows)]
    assert sorted(repr(tuple(row)[:-1]) for row in result.collect()) == sorted(map(repr, expected))


@pytest.fixture
def rocksdb_state_store(spark):
    key = "spark.sql.streaming.stateStore.providerClass"
    spark.conf.set(key, "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider")
    yield
    spark.conf.unset(key)


@pytest.mark.usefixtures("rocksdb_state_store")
def test_model_can_be_loaded_by_a_composite_key(spark, tmp_path):
    timestamp = datetime.datetime(2024, 5, 6, 7, 8, 9, 500_000)
    utc_timestamp = timestamp.astimezone(datetime.UTC)
    key_prefix = (7, utc_timestamp, timestamp, timestamp.date(), decimal.Decimal("2.5"))
    schema = "a int, b timestamp, c timestamp_ntz, d date, e decimal(5, 2), f decimal(20, 0)"
    schema += ", n int, x int, y int"
    rows = [(*key_prefix, decimal.Decimal(LONG_ID + i), 0, 1, 11 + i) for i in range(2)]
    rows.append((8, *rows[0][1:-1], 13))
    spark.createDataFrame(rows, schema).write.parquet(f"{tmp_path}/in")
    stream = spark.readStream.schema(schema).parquet(f"{tmp_path}/in")
    result = learn_by_key(stream, streamart.FuzzyARTMAP(), key=[*"abcdef"], order="n", target="y")
    process_available_input(build_parquet_writer(result, tmp_path))

    checkpoint = tmp_path / "checkpoint"
    assert load_model(spark, checkpoint, (*key_prefix, LONG_ID)).classes == [11]
    assert load_model(spark, checkpoint, (*key_prefix, decimal.Decimal(LONG_ID + 1))).classes == [
        12
    ]
    with pytest.raises(KeyError):
        load_model(spark, checkpoint, (*key_prefix, LONG_ID + 2))


def test_ties_in_the_order_column_are_broken_deterministically(spark):
    rows = [row | {"n": row["n"] // 20} for row in generate_device_rows(100)]
    frames = spark.createDataFrame(rows, SCHEMA), spark.createDataFrame(rows[::-1], SCHEMA)
    forward, backward = (
        learn_by_key(frame, streamart.StreamARTMAP(), **COLUMN_ROLES).collect() for frame in frames
    )
    assert forward == backward
    assert len(forward) == 100


def test_rejected_row_gets_an_error_and_does_not_affect_other_rows(spark):
    rows = [{"device": "fan", "n": n, "a": n % 7 / 7, "y": f"{n % 7 > 3}"} for n in range(20)]
    model, invalid_row = streamart.FuzzyARTMAP(bounds=(0, 1)), rows.pop(9) | {"a": 5.0}
    result = learn_by_key(
        spark.createDataFrame([invalid_row, *rows]), model, **COLUMN_ROLES
    ).cache()
    [rejected] = result.where("n = 9").collect()
    assert (rejected.prediction, rejected.probability) == (None, None)
    assert "feature 'a' is 5.0, outside its bounds" in rejected.error
    assert collect_predictions(result.where("n != 9")) == compute_expected_predictions(model, rows)


def test_spark_values_are_encoded_like_python_values(spark):
    zone, rows = zoneinfo.ZoneInfo("Europe/Berlin"), []
    for n in range(300):  # across the start of daylight saving time
        timestamp = datetime.datetime.fromtimestamp(1_772_000_000 + 18_000 * n, zone)
        x = {
            "at": timestamp,
            "day": timestamp.date(),
            "local": timestamp.replace(tzinfo=None),
            "sim": decimal.Decimal(LONG_ID + n % 3),
            "card": 2**60 + n % 2 if n % 5 else n,
            "sensor": {"heat": n % 5 / 4, "v": [n % 3, None, 1]},
            "text": f"pump {n % 7} runs very hot today",
        }
        rows.append({"device": "d", "n": n} | x | {"y": timestamp.hour < 12})
    schema = (
        "device string, n long, at timestamp, day date, local timestamp_ntz, sim decimal(20, 0), "
        "card long, sensor struct<heat: double, v: array<int>>, text string, y boolean"
    )
    model, frame = streamart.StreamARTMAP(), spark.createDataFrame(rows, schema)
    result = learn_by_key(frame, model, **COLUMN_ROLES)
    assert collect_predictions(result) == compute_expected_predictions(model, rows)

    pipeline = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    result = learn_by_key(frame, pipeline, **COLUMN_ROLES, features=["at", "sensor"])
    pairs = zip(collect_predictions(result), rows, strict=True)
    assert sum(y_pred == row["y"] for (_, _, y_pred, _), row in pairs) > 240


@pytest.mark.parametrize(
    ("options", "error_type", "message"),
    [
        ({"key": "Device"}, ValueError, "no key column 'Device'; the columns are device, n"),
        ({"order": "time"}, ValueError, "no order column 'time'"),
        ({"target": "class"}, ValueError, "no target column 'class'"),
        ({"features": ["a", "b"]}, ValueError, "no feature column 'b'"),
        ({"features": None}, TypeError, "feature column 'tags' has the unsupported type binary"),
        ({"key": "a"}, TypeError, "key column 'a' has the unsupported type double"),
        ({"order": "raw"}, TypeError, "order column 'raw' has the unsupported type"),
        ({"target": "day"}, TypeError, "target column 'day' has the unsupported type date"),
        ({"features": ["a", "y"]}, ValueError, "the target 'y' cannot be a feature"),
        ({"features": []}, ValueError, "no column is left"),
        ({"id": "a"}, TypeError, "id column 'a' has the unsupported type double"),
        ({"order": "device"}, ValueError, "must each name their own columns"),
        ({"key": "prediction"}, ValueError, "rename the column 'prediction'"),
        ({"timeout": 0}, ValueError, "timeout, in seconds, must be a number above 0"),
        ({"model": linear_model.LinearRegression()}, TypeError, "must be a river classifier"),
    ],
)
def test_invalid_argument_raises_when_the_query_is_built(
    spark, tmp_path, options, error_type, message
):
    schema = "device string, n long, a double, tags binary, raw array<int>, day date"
    schema += ", prediction int, y int"
    stream = spark.readStream.schema(schema).json(str(tmp_path))
    valid_options = COLUMN_ROLES | {"model": streamart.StreamARTMAP(), "features": ["a"]}
    with pytest.raises(error_type, match=message):
        learn_by_key(stream, **valid_options | options)


def test_import_error_without_pyspark_gives_the_install_command():
    code = "import sys; sys.modules['pyspark'] = None; import streamart.spark"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[spark]"' in result.stderr
