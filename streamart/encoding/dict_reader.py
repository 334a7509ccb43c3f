"""Kernels that iterate over a dict through the CPython API, and fill a single-row `InputBatch`.

They encode numbers, cached categories and naive datetimes of features that already have columns,
with the same result as `values.parse_value`. `RowEncoder` encodes all other values in Python.
"""

import datetime
import decimal
import operator
import sys
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from streamart.core.input_batch import InputBatch
from streamart.encoding.limits import MAX_FEATURES
from streamart.encoding.scalars import LONG_ID_THRESHOLD
from streamart.encoding.timestamps import COMPONENT_RANGES, DATETIME_FIELDS, convert_datetime_fields
from streamart.encoding.vocabulary import Vocabulary
from streamart.jit import (
    Array,
    State,
    apply_atomically,
    array,
    child,
    compile_and_bind,
    cpython_api,
    kernel,
    scalar,
)
from streamart.jit.cpython_api import NULL

UNREAD_NONE, UNREAD_NEW_NUMBERS, UNREAD_ANY = range(3)
"""The statuses of a row: which of its values the reader skipped. New numbers belong to features
with no column and no bounds, so they cannot change a prediction."""

OUT_OF_MEMORY = -1  # an error status
NO_COLUMN = -1
NUMERIC, NOMINAL = 0, 1  # the column types, which index the last axis of `cached_columns`
POSITION, KEY, VALUE = range(3)  # the indexes of `cursor`: the output arguments of PyDict_Next
_WORD_BYTES = 8
N_COMPONENTS = len(COMPONENT_RANGES)  # of a timestamp
_TZINFO_NAME = "tzinfo"
MAX_LIST_LENGTH = sys.maxsize

# These types convert, hash and compare without running Python code, which could mutate the dict.
_KEY_TYPES = str, int, np.str_, np.int64
_NUMBER_TYPES = np.float64, bool, np.int64, np.float32, np.int32, np.bool_, decimal.Decimal
_NUMBER_TYPES += np.uint8, np.int8, np.int16, np.uint16, np.uint32, np.uint64, np.float16  # type: ignore[assignment]
_KEY_TYPE_IDS, _NUMBER_TYPE_IDS, _FIELD_NAME_IDS = (
    np.array(list(map(id, objects))) for objects in (_KEY_TYPES, _NUMBER_TYPES, DATETIME_FIELDS)
)


class DictReader(State):
    """The addresses of the Python objects that the kernels use, and a cache of column lookups.

    The reader, its encoder or the vocabulary holds a reference to each object. Most streams repeat
    their keys in order, so the cache has the last key at each position of a row, and its columns.
    """

    input_batch: InputBatch = child(InputBatch)
    numeric_indexes: int = scalar(NULL)  # this and the next two belong to the vocabulary
    nominal_indexes: int = scalar(NULL)
    code_cache: int = scalar(NULL)
    nominal_features: int = scalar(NULL)
    timestamp_columns: int = scalar(NULL)  # a dict: the first component's column, by feature name
    has_bounds: bool = scalar(False)
    unread_names: int = scalar(NULL)  # a list of the skipped features
    key_references: int = scalar(NULL)  # a list of `cached_keys`, so that no address is reused

    none_object: int = scalar(id(None))
    dict_type: int = scalar(id(dict))
    float_type: int = scalar(id(float))
    int_type: int = scalar(id(int))
    str_type: int = scalar(id(str))
    datetime_type: int = scalar(id(datetime.datetime))
    tzinfo_name: int = scalar(id(_TZINFO_NAME))
    field_names: Array = array(np.int64, "fields")
    key_types: Array = array(np.int64, "key_types")
    number_types: Array = array(np.int64, "number_types")

    cached_keys: Array = array(np.int64, "positions")
    cached_columns: Array = array(np.int64, "positions", 2)
    datetime_fields: Array = array(np.int64, len(DATETIME_FIELDS))
    cursor: Array = array(np.int64, 3)

    def __init__(
        self,
        batch: InputBatch,
        vocabulary: Vocabulary,
        nominal_features: frozenset[Hashable],
        timestamp_columns: dict[Hashable, int],
        unread_names: list[Any],
    ) -> None:
        super().__init__(
            input_batch=batch,
            numeric_indexes=id(vocabulary.numeric_indexes),
            nominal_indexes=id(vocabulary.nominal_indexes),
            code_cache=id(vocabulary.code_cache),
            nominal_features=id(nominal_features),
            has_bounds=vocabulary.bounds is not None,
            timestamp_columns=id(timestamp_columns),
            field_names=_FIELD_NAME_IDS,
            unread_names=id(unread_names),
            key_types=_KEY_TYPE_IDS,
            number_types=_NUMBER_TYPE_IDS,
        )
        self._unread_names = unread_names
        self.clear_key_cache()

    def clear_key_cache(self) -> None:
        """Invalidate the cache, after the batch has been resized or a column has been evicted."""
        if (size := len(self.input_batch.values)) == len(self.cached_keys):
            self.cached_keys.fill(NULL)
            return
        references = [None] * size
        writes = self.build_writes(
            key_references=id(references),
            cached_keys=np.zeros(size, np.int64),
            cached_columns=np.zeros((size, 2), np.int64),
        )
        apply_atomically([*writes, (operator.setitem, vars(self), "_key_references", references)])

    def bind_entry_point(self) -> Callable[[Any], int]:
        """Return `read_row` bound to this reader or, without the JIT, a stub that skips all."""
        if cpython_api.IS_JIT_ENABLED:
            return compile_and_bind(read_row, self)
        return self._skip_all_values

    def _skip_all_values(self, x: Any) -> int:
        self.input_batch.clear_row()
        self._unread_names[:] = x if type(x) is dict else ()
        return UNREAD_ANY

    @kernel
    def read_dict(self, x: int) -> int:
        """Overwrite the batch's row from the dict at address `x`, and return the row's status.

        If any value is skipped, `unread_names` is overwritten too.
        """
        batch, cursor = self.input_batch, self.cursor
        batch.clear_row()
        if cpython_api.get_type_address(x) != self.dict_type:
            return UNREAD_ANY
        base = np.int64(cursor.ctypes.data)
        cursor[POSITION], n_items, status = 0, 0, UNREAD_NONE
        while cpython_api.dict_next(x, base, base + KEY * _WORD_BYTES, base + VALUE * _WORD_BYTES):
            key, value, n_items = cursor[KEY], cursor[VALUE], n_items + 1
            value_type, column = cpython_api.get_type_address(value), NO_COLUMN
            is_float = value_type == self.float_type
            if is_float:
                number = cpython_api.float_as_double(value)
            else:
                number = self.convert_number(value, value_type)
            if np.isnan(number) or value == self.none_object:
                continue
            if is_float or number < np.inf:
                column = self.find_column(key, n_items - 1, NUMERIC)
            if column == NO_COLUMN and (value_type == self.str_type or value_type == self.int_type):
                column, number = self.find_code(key, value, n_items - 1, number)
            if 0 <= column < len(batch.values):
                batch.set_value(column, number)
            elif not (value_type == self.datetime_type and self.read_datetime(key, value)):
                if status == UNREAD_NONE:
                    cpython_api.list_set_slice(self.unread_names, 0, MAX_LIST_LENGTH, NULL)
                is_new = column == NO_COLUMN and abs(number) < np.inf and self.is_new_feature(key)
                status = max(status, UNREAD_NEW_NUMBERS if is_new else UNREAD_ANY)
                if cpython_api.list_append(self.unread_names, key):
                    return OUT_OF_MEMORY
        return UNREAD_ANY if n_items > MAX_FEATURES else status

    @kernel(inline=True)
    def find_column(self, key: int, position: int, column_type: int) -> int:
        """Return the NUMERIC or NOMINAL column of `key`, or NO_COLUMN. Cache it by `position`."""
        i = np.uint64(min(position, len(self.cached_keys) - 1))
        if self.cached_keys[i] == key and self.cached_columns[i, column_type] != NO_COLUMN:
            return int(self.cached_columns[i, column_type])
        if not contains_address(cpython_api.get_type_address(key), self.key_types):
            return NO_COLUMN
        if self.cached_keys[i] != key:
            cpython_api.incref(key)
            cpython_api.list_set(self.key_references, np.int64(i), key)
            self.cached_keys[i] = key
            self.cached_columns[i, NUMERIC] = self.cached_columns[i, NOMINAL] = NO_COLUMN
        indexes = self.nominal_indexes if column_type == NOMINAL else self.numeric_indexes
        column_object = cpython_api.dict_get(indexes, key)
        if column_object:
            self.cached_columns[i, column_type] = cpython_api.long_as_ssize_t(column_object)
        return int(self.cached_columns[i, column_type])

    @kernel(inline=True)
    def find_code(self, key: int, value: int, position: int, number: float) -> tuple[int, float]:
        """Return the column and cached code of a str or int `value`, or NO_COLUMN and `number`."""
        column = self.find_column(key, position, NOMINAL)
        is_text = cpython_api.get_type_address(value) == self.str_type
        if column != NO_COLUMN and (
            is_text or cpython_api.set_contains(self.nominal_features, key) == 1
        ):
            code = cpython_api.dict_get(self.code_cache, value)
            if code:
                return column, cpython_api.float_as_double(code)
        return NO_COLUMN, number

    @kernel
    def is_new_feature(self, key: int) -> bool:
        """Return whether `key`, which has no numeric column, is neither nominal nor bounded."""
        key_type = cpython_api.get_type_address(key)
        if self.has_bounds or not contains_address(key_type, self.key_types):
            return False
        return not (
            cpython_api.dict_get(self.nominal_indexes, key)
            or cpython_api.set_contains(self.nominal_features, key)
        )

    @kernel
    def read_datetime(self, key: int, value: int) -> bool:
        """Write the components of a naive `datetime` to the batch's row, and return success."""
        if not contains_address(cpython_api.get_type_address(key), self.key_types):
            return False
        column_object = cpython_api.dict_get(self.timestamp_columns, key)
        tzinfo = cpython_api.get_attribute(value, self.tzinfo_name)
        cpython_api.decref(tzinfo)
        if not column_object or tzinfo != self.none_object:
            return False
        for i in range(len(self.datetime_fields)):
            field = cpython_api.get_attribute(value, self.field_names[i])
            self.datetime_fields[i] = cpython_api.long_as_ssize_t(field)
            cpython_api.decref(field)
        first_column = cpython_api.long_as_ssize_t(column_object)
        components = convert_datetime_fields(self.datetime_fields)
        for i in range(N_COMPONENTS):
            self.input_batch.set_value(first_column + i, components[i])
        return True

    @kernel(inline=True)
    def convert_number(self, value: int, value_type: int) -> float:
        """Return a non-float `value` as a float, or infinity for a non-number or a long id."""
        if value_type == self.int_type:
            number: float = cpython_api.long_as_double(value)
        elif value_type != self.str_type and contains_address(value_type, self.number_types):
            number = cpython_api.float_as_double(value)
        else:
            return np.inf
        if number == -1 and cpython_api.error_occurred():
            cpython_api.clear_error()
            return np.inf
        return np.inf if abs(number) >= LONG_ID_THRESHOLD else number


@kernel(inline=True)
def contains_address(address: int, addresses: Array) -> bool:
    for i in range(len(addresses)):  # noqa: SIM110 (numba does not support this generator)
        if addresses[i] == address:
            return True
    return False


def read_row(reader: DictReader, row: object) -> int:
    """The entry point for `DictReader.read_dict`."""
    status = reader.read_dict(cpython_api.get_object_address(row))
    if status == OUT_OF_MEMORY:
        raise MemoryError
    return status
