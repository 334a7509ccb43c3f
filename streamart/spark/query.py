"""Builds the query that trains a model per key, and loads a model from its checkpoint."""

import datetime
import decimal
import math
import os
from collections.abc import Sequence
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.streaming.state import GroupStateTimeout
from river import base
from river.base.estimator import unwrap_estimator

from streamart import storage
from streamart.core.parameters import check_number
from streamart.delayed import LateLabels
from streamart.spark import state_codec
from streamart.spark.columns import ColumnPacker, ColumnRoles
from streamart.spark.rows import format_key_column_name
from streamart.spark.worker import KeyWorker

_STATE_SCHEMA = T.StructType().add("model", T.BinaryType())


def learn_by_key(
    rows: DataFrame,
    model: base.Classifier,
    *,
    key: str | Sequence[str],
    order: str,
    target: str,
    id: str | None = None,
    features: Sequence[str] | None = None,
    timeout: datetime.timedelta | float | None = None,
) -> DataFrame:
    """Give each key its own model, which predicts and then learns each of that key's rows.

    Parameters
    ----------
    rows
        A streaming DataFrame, or a batch one for a backtest.
    model
        Each key starts from an untrained clone of it. A streamart model processes a key's rows in
        one compiled call, and is stored in the format of `streamart.save`. Any other river
        classifier processes one row at a time, and is pickled. Inside `LateLabels`, a model learns
        a key's rows in their original order, however their labels are delayed.
    key
        The column, or columns, that select the model of a row.
    order
        The column by which a key's rows are sorted within a micro-batch.
    target
        The column of labels. A row whose label is null is only predicted.
    id
        The column that matches a delayed label to its row. With it, `model` is wrapped in
        `LateLabels` unless it already is one.
    features
        The columns to learn from. By default, all but the key, the order, the id and the target.
    timeout
        Drop the model of a key that has had no rows for this long, in seconds or as a timedelta.
        By default models never expire. A batch DataFrame ignores it.

    Returns
    -------
    A DataFrame for append mode, with a row for each of `rows`: the key, the order, any id,
    `prediction` in the target's type, its `probability`, and `error`. The prediction is null until
    the key's model can predict. The error is null unless the model rejected the row.
    """
    if not isinstance(rows, DataFrame):
        raise TypeError(f"rows must be a Spark DataFrame, not {type(rows).__name__}")
    if not isinstance(unwrap_estimator(model), base.Classifier):
        raise TypeError(f"model must be a river classifier, not {model!r}")
    keys = [key] if isinstance(key, str) else list(key)
    features = [features] if isinstance(features, str) else features
    if id is not None and not isinstance(model, LateLabels):
        model = LateLabels(model)
    inner, time = (model.model, model.time) if isinstance(model, LateLabels) else (model, None)
    nominal = getattr(inner, "nominal_attributes", None) if storage.can_save(inner) else None
    roles = ColumnRoles(keys, order, target, id, time)
    packer = ColumnPacker(rows.schema, roles, features, nominal or ())
    schema = packer.build_result_schema()
    worker = KeyWorker(model, packer.layout, schema.names, _to_milliseconds(timeout))
    groups = packer.pack(rows).groupBy(*map(format_key_column_name, range(len(keys))))
    if not rows.isStreaming:
        # Spark infers the type of a function from its parameter count, which would include `self`.
        return packer.unpack(groups.applyInPandas(lambda k, r: worker.run_backtest(k, r), schema))
    expiry = GroupStateTimeout.ProcessingTimeTimeout if timeout else GroupStateTimeout.NoTimeout
    return packer.unpack(
        groups.applyInPandasWithState(worker.update_state, schema, _STATE_SCHEMA, "append", expiry)
    )


def load_model(
    spark: SparkSession, checkpoint: str | os.PathLike[str], key: Any, *, allow_pickle: bool = False
) -> Any:
    """Load one key's model from the last committed batch of a `learn_by_key` query.

    Parameters
    ----------
    spark
        A session that can access the checkpoint. The query may be running.
    checkpoint
        The query's `checkpointLocation`.
    key
        The key's value, or a tuple of values if it has several columns.
    allow_pickle
        Required for a model that is not streamart's. Unpickling runs code from the checkpoint.

    Raises
    ------
    KeyError
        If the key has no model: it has had no label yet, or it timed out.
    """
    states = spark.read.format("statestore").load(os.fspath(checkpoint))
    values = key if isinstance(key, tuple) else (key,)
    fields = states.select("key.*").schema
    if fields.names != list(map(format_key_column_name, range(len(values)))):
        raise ValueError(f"{checkpoint} is not from learn_by_key with {len(values)} key column(s)")
    for field, value in zip(fields, values, strict=True):
        states = states.where(_build_key_filter(F.col(f"key.{field.name}"), field.dataType, value))
    if not (matches := states.select("value.groupState.model").collect()):
        raise KeyError(f"{checkpoint} has no model for the key {key!r}")
    return state_codec.deserialize_state(bytes(matches[0][0]), allow_pickle)


def _build_key_filter(column: Column, key_type: T.DataType, value: Any) -> Column:
    """Return the condition `column == value`. Spark would compare text and a number as doubles."""
    if isinstance(value, datetime.datetime):
        if isinstance(key_type, T.StringType):
            return column.eqNullSafe(F.lit(str(value)).cast("timestamp_ntz"))
        return column.eqNullSafe(F.unix_micros(F.lit(value)))
    if isinstance(value, bool) or not isinstance(value, int | float | decimal.Decimal):
        return column.eqNullSafe(F.lit(value))
    # A decimal key is stored as text, padded with zeros to the scale of its type.
    digits = format(decimal.Decimal(str(value)), "f")
    return _strip_trailing_zeros(column.cast("string")) == _strip_trailing_zeros(F.lit(digits))


def _strip_trailing_zeros(number: Column) -> Column:
    return F.regexp_replace(number, r"\.0*$|(\.\d*[1-9])0+$", "$1")


def _to_milliseconds(timeout: datetime.timedelta | float | None) -> int | None:
    if timeout is None:
        return None
    seconds = timeout.total_seconds() if isinstance(timeout, datetime.timedelta) else timeout
    check_number("timeout, in seconds,", seconds, 0, exclusive_low=True)
    return math.ceil(seconds * 1000)
