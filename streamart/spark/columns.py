"""Validates the user's columns, packs them for the transfer to Python, and unpacks the results.

Spark converts each column of each key to pandas separately, so all numbers are packed into one
array and all text into another. pandas would round long integers in a column with nulls, and sort
the repeated hour of daylight saving time incorrectly, so nulls are sent as flags and timestamps as
microseconds. Nested values and long ids are sent as JSON.
"""

from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from streamart.encoding.limits import check_feature_count
from streamart.encoding.scalars import LONG_ID_THRESHOLD
from streamart.spark.rows import PADDING_ROW_MARKER, PackedLayout, format_key_column_name

_STRING_ENCODED_TYPES = (T.DateType, T.TimestampNTZType)  # Their text is sortable and lossless.
_TEMPORAL_TYPES = (*_STRING_ENCODED_TYPES, T.TimestampType)
_NESTED_TYPES = (T.StructType, T.ArrayType, T.MapType)
_LOCAL_TIMESTAMP_FORMAT = "yyyy-MM-dd'T'HH:mm:ss.SSSSSS"
_ZONED_TIMESTAMP_FORMAT = _LOCAL_TIMESTAMP_FORMAT + "XXX"  # in the session's time zone
_JSON_OPTIONS = {
    "timestampFormat": _ZONED_TIMESTAMP_FORMAT,
    "timestampNTZFormat": _LOCAL_TIMESTAMP_FORMAT,
    "ignoreNullFields": "true",
}
_ID_TYPES = (T.StringType, T.IntegralType, T.DecimalType)
_SCALAR_TYPES = (T.StringType, T.NumericType, T.BooleanType)
_ALLOWED_TYPES_BY_ROLE = {
    "id": _ID_TYPES,
    "key": (*_ID_TYPES, T.BooleanType, T.BinaryType, *_TEMPORAL_TYPES),
    "order": (T.StringType, T.NumericType, *_TEMPORAL_TYPES),
    "target": _SCALAR_TYPES,
    "feature": (*_SCALAR_TYPES, T.NullType, *_TEMPORAL_TYPES, *_NESTED_TYPES),
}
_PYTHON_TYPES = {T.StringType: str, T.BooleanType: bool, T.IntegralType: int, T.NumericType: float}
_OUTPUT_COLUMNS = ("prediction", "probability", "error")


class ColumnRoles(NamedTuple):
    """The names of the special columns. `time` is the event-time feature of `LateLabels`."""

    keys: Sequence[str]
    order: str
    target: str
    id: str | None
    time: Any


class ColumnPacker:
    """Packs and unpacks the columns of `schema`. The constructor rejects invalid ones by name."""

    def __init__(
        self,
        schema: T.StructType,
        roles: ColumnRoles,
        features: Sequence[str] | None,
        nominal_features: Collection[Hashable],
    ) -> None:
        self._types = {field.name: field.dataType for field in schema}
        self._key_columns, self._order_column, self._target_column, self._id_column, time = roles
        keys, order, target = roles[:3]
        ids = [] if roles.id is None else [roles.id]
        reserved = [*keys, order, target, *(name for name in ids if name != order)]
        if features is None:
            features = [name for name in self._types if name not in reserved]
        if time is not None and time not in features:
            features = [*features, time]
        self._check_columns(key=keys, order=[order], target=[target], id=ids, feature=features)
        if not keys or len(set(reserved)) < len(reserved):
            raise ValueError("key, order, target and id must each name their own columns")
        if target in features:
            raise ValueError(f"the target {target!r} cannot be a feature too")
        for name in (*keys, order, *ids):
            if name.lower() in _OUTPUT_COLUMNS:
                raise ValueError(f"rename the column {name!r}: the result has one of that name")
        self.layout = self._build_layout(features, nominal_features)

    def _check_columns(self, **names_by_role: Sequence[str]) -> None:
        for role, names in names_by_role.items():
            for name in names:
                if (spark_type := self._types.get(name)) is None:
                    known = ", ".join(self._types)
                    raise ValueError(f"there is no {role} column {name!r}; the columns are {known}")
                if not isinstance(spark_type, _ALLOWED_TYPES_BY_ROLE[role]):
                    hint = "cast it, or omit it from features=" if role == "feature" else "cast it"
                    cause = f"has the unsupported type {spark_type.simpleString()}"
                    raise TypeError(f"the {role} column {name!r} {cause}; {hint}")

    def _build_layout(self, features: Sequence[str], nominal: Collection[Hashable]) -> PackedLayout:
        label_type = _get_python_type(self._get_transport_type(self._target_column))
        layout = PackedLayout(label_type, {}, [], [], [])
        for name in dict.fromkeys(features):
            python_type = _get_python_type(spark_type := self._types[name])
            if isinstance(spark_type, _TEMPORAL_TYPES):
                layout.text_features.append(name)
                layout.temporal_features.append(name)
            elif isinstance(spark_type, _NESTED_TYPES):
                layout.nested_features.append(name)
            elif python_type is str or (python_type is int and name in nominal):
                layout.text_features.append(name)
            elif python_type:
                layout.numeric_features[name] = python_type
        if not layout.features:
            raise ValueError("no column is left to be a feature")
        check_feature_count(len(layout.features))
        return layout

    def pack(self, rows: DataFrame) -> DataFrame:
        """Return the columns that `KeyRows` reads, after the keys."""
        layout, nullable = self.layout, (self._order_column, self._target_column)
        numbers = [_quote_column(name).isNull() for name in nullable]
        numbers += map(_quote_column, layout.numeric_features)
        keys = map(self._cast_for_transport, self._key_columns)
        packed = [
            *(key.alias(format_key_column_name(i)) for i, key in enumerate(keys)),
            self._cast_and_fill_nulls(self._order_column).alias("order"),
            self._cast_and_fill_nulls(self._target_column).alias("label"),
            F.array(*(column.cast("double") for column in numbers)).alias("numbers"),
        ]
        if layout.text_features:
            packed.append(F.array(*map(self._cast_to_string, layout.text_features)).alias("texts"))
        if self._id_column is not None:
            packed.append(self._cast_to_string(self._id_column).alias("id"))
        json_columns = list(map(_quote_column, layout.nested_features))
        for name in layout.numeric_features:
            if _may_be_long_id(self._types[name]):
                is_long = ~_quote_column(name).between(1 - LONG_ID_THRESHOLD, LONG_ID_THRESHOLD - 1)
                json_columns.append(F.when(is_long, _quote_column(name)).alias(name))
        if json_columns:
            packed.append(F.to_json(F.struct(*json_columns), _JSON_OPTIONS).alias("exact"))
        return rows.select(*packed)

    def build_result_schema(self) -> T.StructType:
        """Return the schema of the frames that a `KeyWorker` returns."""
        schema = T.StructType()
        for alias, name in self._get_result_columns().items():
            schema.add(alias, T.StringType() if alias == "id" else self._get_transport_type(name))
        return schema.add("probability", T.DoubleType()).add("error", T.StringType())

    def unpack(self, results: DataFrame) -> DataFrame:
        """Restore the user's column names and types, and drop the padding rows."""
        columns = []
        for alias, name in self._get_result_columns().items():
            spark_type = self._types[name]
            is_timestamp = isinstance(spark_type, T.TimestampType)
            column = F.timestamp_micros(alias) if is_timestamp else F.col(alias).cast(spark_type)
            if alias != "id" or name != self._order_column:
                columns.append(column.alias(alias if alias == "prediction" else name))
        results = results.where(~F.col("error").eqNullSafe(PADDING_ROW_MARKER))
        return results.select(*columns, "probability", "error")

    def _get_result_columns(self) -> dict[str, str]:
        """Map each column of a worker's result to the user's column that determines its type."""
        keys = {format_key_column_name(i): name for i, name in enumerate(self._key_columns)}
        id = {} if self._id_column is None else {"id": self._id_column}
        return keys | {"order": self._order_column} | id | {"prediction": self._target_column}

    def _cast_to_string(self, name: str) -> Column:
        if isinstance(self._types[name], T.TimestampType):
            return F.date_format(_quote_column(name), _ZONED_TIMESTAMP_FORMAT)
        return _quote_column(name).cast("string")

    def _get_transport_type(self, name: str) -> T.DataType:
        spark_type = self._types[name]
        if isinstance(spark_type, T.TimestampType):
            return T.LongType()
        if isinstance(spark_type, T.DecimalType):  # As text, the order would sort incorrectly.
            return spark_type if name == self._order_column else T.StringType()
        return T.StringType() if isinstance(spark_type, _STRING_ENCODED_TYPES) else spark_type

    def _cast_for_transport(self, name: str) -> Column:
        if isinstance(self._types[name], T.TimestampType):
            return F.unix_micros(_quote_column(name))
        return _quote_column(name).cast(self._get_transport_type(name))

    def _cast_and_fill_nulls(self, name: str) -> Column:
        zero = F.lit(0).cast(self._get_transport_type(name))
        return F.coalesce(self._cast_for_transport(name), zero)


def _get_python_type(spark_type: T.DataType) -> Any:
    """Return the Python type for a Spark type, or None if it is neither text nor a number."""
    matches = (python for spark, python in _PYTHON_TYPES.items() if isinstance(spark_type, spark))
    return next(matches, None)


def _may_be_long_id(spark_type: T.DataType) -> bool:
    if isinstance(spark_type, T.DecimalType):
        return spark_type.scale == 0 and 10**spark_type.precision > LONG_ID_THRESHOLD
    return isinstance(spark_type, T.LongType)


def _quote_column(name: str) -> Column:
    """Return the column `name`, without interpreting its dots as struct access."""
    return F.col("`" + name.replace("`", "``") + "`")
