"""The construction of a `Schema` from the declarations of a state class."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamart.jit.packing import schema
from streamart.jit.structs.base import Struct
from streamart.jit.structs.buffers import WORD_BYTES
from streamart.jit.structs.fields import ArrayField, ScalarField
from streamart.migrations.dumps import Layout

MAX_SAVED_INT = 2**62 - 1  # so that the sum of two cannot overflow
_WORD_RANGES = {int: (-MAX_SAVED_INT, MAX_SAVED_INT), bool: (0, 1), float: (-(2**63), 2**63 - 1)}


class _Scope(NamedTuple):
    """A struct's position, and the locations of the sizes and ints in it and its ancestors."""

    prefix: str
    path: tuple[int, ...]
    limit_locations: dict[str, int]


class SchemaBuilder:
    """A traversal of the fields of a state class and its descendants.

    `violation_messages` has the error message for each index that `find_violation` can return.
    """

    def __init__(self, struct_class: type[Struct]) -> None:
        self.layout = Layout({}, {})
        self.classes_by_prefix: dict[str, type[Struct]] = {}  # children before their parents
        self._paths: list[tuple[int, ...]] = []
        self._numbers: list[dict[str, Any]] = []
        self._arrays: list[dict[str, Any]] = []
        self._count_constraints: dict[tuple[int, int], str] = {}
        self._index_constraints: dict[str, dict[str, Any]] = {}
        self._visit_struct(struct_class, _Scope("", (), {}))
        self.violation_messages = [*self._count_constraints.values(), *self._index_constraints]
        counts = [{"location": i, "limit_location": j} for i, j in self._count_constraints]
        indexes = self._index_constraints.values()
        self.schema = schema.Schema(
            locations=_build_table(schema.LocationTable, [{"paths": path} for path in self._paths]),
            numbers=_build_table(schema.NumberTable, self._numbers),
            arrays=_build_table(schema.ArrayTable, self._arrays),
            count_constraints=_build_table(schema.CountConstraints, counts),
            index_constraints=_build_table(schema.IndexConstraints, indexes),
        )

    def _visit_struct(self, cls: type[Struct], scope: _Scope) -> None:
        size_indexes = {dim: self._add_size(dim, i, scope) for dim, i in cls.dim_offsets.items()}
        locations = {field.name: self._add_scalar(field, scope) for field in cls.scalar_fields}
        for scalar in cls.scalar_fields:
            if scalar.upper_bound:
                constraint = locations[scalar.name], scope.limit_locations[scalar.upper_bound]
                self._count_constraints[constraint] = f"{scope.prefix}{scalar.name} is out of range"
        for field in cls.array_fields:
            self._add_array(field, size_indexes, scope)
        for child in cls.child_fields:
            prefix, path = f"{scope.prefix}{child.name}.", (*scope.path, child.offset)
            child_scope = _Scope(prefix, path, dict(scope.limit_locations))
            self._visit_struct(child.struct_class, child_scope)
        self.classes_by_prefix[scope.prefix] = cls

    def _add_location(self, scope: _Scope, offset: int) -> int:
        self._paths.append((*scope.path, offset))
        return len(self._paths) - 1

    def _add_size(self, dim: str, offset: int, scope: _Scope) -> int:
        """Add the size of `dim`, which must equal an ancestor's. Return its `NumberTable` index."""
        name, location = f"{scope.prefix}#{dim}", self._add_location(scope, offset)
        if (ancestor := scope.limit_locations.get(dim)) is not None:
            for constraint in (location, ancestor), (ancestor, location):
                self._count_constraints[constraint] = f"{name} has the wrong size"
        scope.limit_locations[dim] = location
        self.layout.numbers[name] = "int"
        self._numbers.append({"location": location, "min_value": 0, "max_value": MAX_SAVED_INT})
        return len(self._numbers) - 1

    def _add_scalar(self, field: ScalarField, scope: _Scope) -> int:
        """Add `field`, and return its location."""
        location = self._add_location(scope, field.offset)
        if field.scalar_type is int:
            scope.limit_locations[field.name] = location
        if field.saved:
            low, high = _WORD_RANGES[field.scalar_type]
            self.layout.numbers[scope.prefix + field.name] = field.scalar_type.__name__
            self._numbers.append({"location": location, "min_value": low, "max_value": high})
        return location

    def _add_array(self, field: ArrayField, size_indexes: dict[Any, int], scope: _Scope) -> None:
        name = scope.prefix + field.name
        dtype: Any = field.dtype
        if field.saved:
            dims = [f"{scope.prefix}#{d}" if d in size_indexes else int(d) for d in field.dims]
            self.layout.arrays[name] = [f"{dtype.kind}{dtype.itemsize}", *dims]
        if field.saved and field.index_bound:
            maximum = np.finfo(dtype).max if dtype.kind == "f" else np.iinfo(dtype).max
            self._index_constraints[f"{name} holds an index that is out of range"] = {
                "array_index": len(self._arrays),
                "limit_location": scope.limit_locations[field.index_bound],
                "sentinel_bits": 0 if dtype.kind == "u" else _pack_word([-1], dtype),
                "max_bits": _pack_word([maximum], dtype),
                "is_float": dtype.kind == "f",
            }
        self._arrays.append(
            {
                "location": self._add_location(scope, field.offset),
                "n_dims": len(field.dims),
                "fixed_size": [0 if dim in size_indexes else dim for dim in field.dims],
                "size_index": [size_indexes.get(dim, -1) for dim in field.dims],
                "item_bytes": dtype.itemsize,
                "fill_word": _pack_word([field.fill] * (WORD_BYTES // dtype.itemsize), dtype),
                "is_saved": field.saved,
                "is_restored": field.is_restored,
            }
        )


def _pack_word(items: Sequence[Any], dtype: np.dtype[Any]) -> int:
    """Return the bytes of `items` as a zero-padded word."""
    content = np.array(items, dtype).tobytes().ljust(WORD_BYTES, b"\0")
    return int.from_bytes(content, "little", signed=True)


def _build_table(table_class: type[Struct], rows: Collection[dict[str, Any]]) -> Any:
    """Return a struct with an array for each key of `rows`. Lists are padded with PATH_END."""
    table = table_class()
    for field in table_class.array_fields if rows else ():
        column = [row[field.name] for row in rows]
        if len(field.dims) == 2:
            width = max(map(len, column))
            column = [[*items, *[schema.PATH_END] * (width - len(items))] for items in column]
        field.assign(table, np.array(column, field.dtype))
    return table
