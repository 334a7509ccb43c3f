"""The `Struct` base class: the layout, copying and resizing of declared fields."""

import functools
import operator
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from streamart.jit.atomic import DeferredWrite, apply_atomically
from streamart.jit.structs.buffers import Array, MemoryBlock, get_data_address
from streamart.jit.structs.fields import ArrayField, ChildField, Field, ScalarField
from streamart.jit.structs.template import StructTemplate

type FieldPath = tuple[str, ...]  # the names of the child fields that lead to a nested struct

_INTERNAL_ATTRIBUTES = {"address", "sizes", "_ints", "_floats", "_blocks"}


class _SizesDescriptor:
    """The size of each dimension by name, read from the struct's table on first access."""

    def __get__(self, struct: Struct, owner: type) -> dict[str, int]:
        sizes = {dim: struct._ints[offset] for dim, offset in struct.dim_offsets.items()}
        return struct.__dict__.setdefault("sizes", sizes)  # type: ignore[no-any-return]


class Struct:
    """Arrays, scalars and child structs that both Python and kernels access as attributes.

    A kernel receives the address of a *table* of 8-byte words, which holds the fields and the size
    of each dimension. So the cost of a call does not depend on the number of arrays.
    """

    # Dimensions that only the children use, and must agree on. They add to the inherited ones.
    shared_dims: ClassVar[tuple[str, ...]] = ()
    fields: ClassVar[dict[str, Field]] = {}
    array_fields: ClassVar[list[ArrayField]] = []
    scalar_fields: ClassVar[list[ScalarField]] = []
    child_fields: ClassVar[list[ChildField]] = []
    dim_offsets: ClassVar[dict[str, int]] = {}  # of the word that holds each dimension's size
    _n_words: ClassVar[int] = 1

    address: int
    sizes = _SizesDescriptor()
    _ints: Any  # an int64 memoryview that starts at the table
    _floats: Any  # the same memory as float64
    _blocks: tuple[MemoryBlock, ...]  # hold the arrays that Python has not assigned

    def __init_subclass__(cls) -> None:
        new_fields = {name: field for name, field in vars(cls).items() if isinstance(field, Field)}
        end = max((field.offset + field.n_words for field in cls.fields.values()), default=0)
        for field in new_fields.values():
            field.offset = end
            end += field.n_words
        cls.fields = cls.fields | new_fields
        cls.array_fields = [f for f in cls.fields.values() if isinstance(f, ArrayField)]
        cls.scalar_fields = [f for f in cls.fields.values() if isinstance(f, ScalarField)]
        cls.child_fields = [f for f in cls.fields.values() if isinstance(f, ChildField)]
        dims = {dim for field in cls.array_fields for dim in field.dims if isinstance(dim, str)}
        dims.update(cls.shared_dims, cls.dim_offsets)  # `dim_offsets` is still the base class's.
        cls.dim_offsets = {dim: offset for offset, dim in enumerate(sorted(dims), end)}
        cls._n_words = max(end + len(dims), 1)

    def __init__(self, **values: Any) -> None:
        if unknown := values.keys() - self.fields.keys():
            raise TypeError(f"{type(self).__name__} has no field {min(unknown)!r}")
        template, uncopyable_fields = self._get_template(*values)
        self._bind_to_block(template.copy())
        for field in uncopyable_fields:
            field.assign(self, field.struct_class())
        for name, value in values.items():
            self.fields[name].assign(self, value)

    @classmethod
    @functools.cache
    def _get_template(cls, *excluded: str) -> tuple[StructTemplate, list[ChildField]]:
        """Return a template without the `excluded` children, and the children it cannot copy."""
        struct, table, uncopyable_fields = object.__new__(cls), np.zeros(cls._n_words, np.int64), []
        struct._bind_to_block(MemoryBlock(table, get_data_address(table)))
        for name, field in cls.fields.items():
            if isinstance(field, ScalarField):
                field.assign(struct, field.default)
            elif isinstance(field, ArrayField):
                field.assign(struct, field.allocate_array(struct.sizes))
            elif isinstance(field, ChildField) and name not in excluded:
                child = field.struct_class()
                if child._has_only_declared_fields():
                    field.assign(struct, child)
                else:
                    uncopyable_fields.append(field)
        return StructTemplate(struct), uncopyable_fields

    def build_copier(self) -> Callable[[], Any]:
        """Return a function that copies the struct's current state, faster than a constructor."""
        if not self._has_only_declared_fields():
            raise TypeError(f"a {type(self).__name__} has attributes that are not declared")
        struct_class, template = type(self), StructTemplate(self)

        def copy_struct() -> Struct:
            struct = object.__new__(struct_class)
            struct._bind_to_block(template.copy())
            return struct

        return copy_struct

    def _has_only_declared_fields(self) -> bool:
        """Return whether the struct and its descendants can be copied as bytes."""
        is_declared = vars(self).keys() <= self.fields.keys() | _INTERNAL_ATTRIBUTES
        return is_declared and all(map(Struct._has_only_declared_fields, self.child_structs))

    def _bind_to_block(self, block: MemoryBlock) -> None:
        table = block.memory.data.cast("B")
        self.__dict__.update(
            address=block.address, _ints=table.cast("q"), _floats=table.cast("d"), _blocks=(block,)
        )

    def _invalidate_views(self, block: MemoryBlock) -> None:
        """Drop the cached sizes and array views, after a kernel has loaded arrays into `block`."""
        attributes = self.__dict__
        attributes["_blocks"] += (block,)
        attributes.pop("sizes", None)
        for name in attributes.keys() & self.fields.keys():
            field = self.fields[name]
            if not isinstance(field, ArrayField):
                attributes[name]._invalidate_views(block)
            elif field.is_restored:
                del attributes[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if field := self.fields.get(name):
            field.assign(self, value)
        else:
            super().__setattr__(name, value)

    def __index__(self) -> int:
        return self.address

    def __reduce__(self) -> Any:
        raise TypeError("a State holds addresses; copy it with dump() and restore()")

    @property
    def child_structs(self) -> tuple[Any, ...]:
        """The direct children. A kernel can iterate over `unroll(state.child_structs)`."""
        return tuple(getattr(self, field.name) for field in self.child_fields)

    # Searches of the struct tree. Their paths are cached, so they instantiate no unneeded child.

    def get_fields_by_type(self, field_class: Any) -> list[tuple[Any, Any]]:
        """Return a (struct, field) pair for each field of `field_class`, at any depth."""
        paths = self._find_field_paths(field_class)
        return [(functools.reduce(getattr, path, self), field) for path, field in paths]

    def _get_structs_with_dims(self, *dims: str) -> list[tuple[Struct, list[ArrayField]]]:
        """Return each struct that has any of `dims`, with its array fields that use them."""
        paths = self._find_array_paths(*dims)
        return [(functools.reduce(getattr, path, self), fields) for path, fields in paths]

    @classmethod
    @functools.cache
    def _find_field_paths(cls, field_class: type[Field]) -> list[tuple[FieldPath, Field]]:
        pairs = ((path, f) for path, c in cls._list_struct_paths() for f in c.fields.values())
        return [(path, field) for path, field in pairs if isinstance(field, field_class)]

    @classmethod
    @functools.cache
    def _find_array_paths(cls, *dims: str) -> list[tuple[FieldPath, list[ArrayField]]]:
        return [
            (path, [field for field in owner.array_fields if set(dims).intersection(field.dims)])
            for path, owner in cls._list_struct_paths()
            if set(dims).intersection(owner.dim_offsets)
        ]

    @classmethod
    def _list_struct_paths(cls) -> list[tuple[FieldPath, type[Struct]]]:
        """Return the path and class of this struct and each descendant, breadth first."""
        paths: list[tuple[FieldPath, type[Struct]]] = [((), cls)]
        for path, owner in paths:
            paths += [((*path, field.name), field.struct_class) for field in owner.child_fields]
        return paths

    # Atomic updates. A change to a dimension also applies to all descendants.

    def build_writes(self, **values: Any) -> list[DeferredWrite]:
        """Return the writes that assign scalar and array fields by name."""
        fields: Any = self.fields
        return [write for name in values for write in fields[name].build_writes(self, values[name])]

    def build_size_writes(self, dim: str, size: int) -> list[DeferredWrite]:
        """Return the writes that record `size` in this table only, without resizing any array."""
        return [
            (operator.setitem, self.sizes, dim, size),
            (operator.setitem, self._ints, self.dim_offsets[dim], size),
        ]

    def resize(self, **sizes: int) -> None:
        """Resize dimensions, preserving the values within both the old and the new shape.

        All arrays are allocated first and then assigned atomically, so neither an interrupt nor a
        `MemoryError` can leave inconsistent shapes.
        """
        writes: list[DeferredWrite] = []
        for struct, fields in self._get_structs_with_dims(*sizes):
            old_sizes = struct.sizes
            if changes := {dim: n for dim, n in sizes.items() if old_sizes.get(dim, n) != n}:
                new_sizes = old_sizes | changes
                for dim, size in changes.items():
                    writes += struct.build_size_writes(dim, size)
                for field in fields:
                    if changes.keys() & field.dims:
                        writes += field.build_resize_writes(struct, new_sizes)
        apply_atomically(writes)

    def build_compaction_writes(self, dim: str, indexes: Array, size: int) -> list[DeferredWrite]:
        """Return the writes that resize `dim` and retain only `indexes`, moved to its start.

        `dim` must be the first dimension of each array that has it.
        """
        writes: list[DeferredWrite] = []
        for struct, fields in self._get_structs_with_dims(dim):
            writes += struct.build_size_writes(dim, size)
            new_sizes = struct.sizes | {dim: size}
            for field in fields:
                values = field.allocate_array(new_sizes)
                if len(indexes):
                    values[: len(indexes)] = getattr(struct, field.name)[indexes]
                writes += field.build_writes(struct, values)
        return writes

    def build_clear_writes(self, dim: str, index: int) -> list[DeferredWrite]:
        """Return the writes that reset `index` of `dim` to each array's fill value."""
        writes: list[DeferredWrite] = []
        for struct, fields in self._get_structs_with_dims(dim):
            for field in fields:
                key = (slice(None),) * field.dims.index(dim) + (index,)
                writes.append((operator.setitem, getattr(struct, field.name), key, field.fill))
        return writes


def compute_next_capacity(size: int, required: int) -> int:
    """Return a capacity of at least `required`. Growth is geometric, to amortize the copying."""
    return size if required <= size else max(required, size + size // 4 + 2 * (size > 0))
