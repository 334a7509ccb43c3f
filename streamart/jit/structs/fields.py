"""The descriptors that declare a struct's fields.

Python objects for arrays and children are created on first access, since most are never accessed.
"""

import math
import operator
from collections.abc import Mapping
from struct import Struct as BinaryFormat
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from streamart.jit.atomic import DeferredWrite, apply_atomically
from streamart.jit.structs import buffers
from streamart.jit.structs.buffers import WORD_BYTES, Array, get_data_address

type Dims = tuple[str | int, ...]

_MIN_ALIGNED_BYTES = 2048  # A smaller array gains too little from cache-line alignment.


class Field:
    """A declared attribute, which occupies `n_words` words from `offset` in its struct's table."""

    n_words = 1
    offset: int

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def get_layout(self) -> tuple[Any, ...]:
        """Return the properties that compiled code depends on, for the cache key."""
        raise NotImplementedError

    def assign(self, struct: Any, value: Any) -> None:
        raise NotImplementedError


class ScalarField(Field):
    """An int, float or bool, stored in one word."""

    def __init__(self, default: float, saved: bool, upper_bound: str | None = None) -> None:
        self.default, self.scalar_type = default, type(default)
        self.saved, self.upper_bound = saved, upper_bound

    def get_layout(self) -> tuple[Any, ...]:
        return self.name, self.offset, self.scalar_type.__name__

    def __get__(self, struct: Any, owner: type) -> Any:
        if struct is None:
            return self
        words = struct._floats if self.scalar_type is float else struct._ints
        return self.scalar_type(words[self.offset])

    def assign(self, struct: Any, value: float) -> None:
        words = struct._floats if self.scalar_type is float else struct._ints
        words[self.offset] = self.scalar_type(value)

    def build_writes(self, struct: Any, value: float) -> list[DeferredWrite]:
        words = struct._floats if self.scalar_type is float else struct._ints
        return [(operator.setitem, words, self.offset, self.scalar_type(value))]


class ArrayField(Field):
    """An array, stored as a descriptor: its address, followed by its shape.

    The struct's `__dict__` or one of its `_blocks` keeps the data alive.
    """

    def __init__(
        self, dtype: Any, dims: Dims, fill: float, saved: bool, index_bound: str | None, tiled: bool
    ) -> None:
        self.dtype, self.dims, self.fill = np.dtype(dtype), dims, fill
        self.saved, self.index_bound, self.tiled = saved, index_bound, tiled
        self.n_words = 1 + len(dims)
        self.has_fixed_shape = not any(isinstance(dim, str) for dim in dims)
        self._descriptor = BinaryFormat(f"{self.n_words}q")

    @property
    def is_restored(self) -> bool:
        """Whether loading replaces the array. An unsaved one of fixed shape is left unchanged."""
        return self.saved or not self.has_fixed_shape

    def get_layout(self) -> tuple[Any, ...]:
        return self.name, self.offset, self.dtype.str, len(self.dims)

    def __get__(self, struct: Any, owner: type) -> Any:
        if struct is None:
            return self
        address, *shape = self._descriptor.unpack_from(struct._ints, WORD_BYTES * self.offset)
        for memory, start in struct._blocks:
            if 0 <= address - start <= memory.nbytes and self.name not in struct.__dict__:
                view = np.ndarray(shape, self.dtype, memory, address - start)
                return struct.__dict__.setdefault(self.name, view)
        return struct.__dict__[self.name]  # Another thread has just assigned it.

    def assign(self, struct: Any, value: Array) -> None:
        if value.dtype != self.dtype or value.ndim != len(self.dims):
            raise TypeError(
                f"{self.name} must be a {len(self.dims)}-d array of {self.dtype}, "
                f"not a {value.ndim}-d array of {value.dtype}"
            )
        apply_atomically(self.build_writes(struct, np.ascontiguousarray(value)))

    def build_writes(self, struct: Any, value: Array) -> list[DeferredWrite]:
        """Return the writes that assign `value`, whose dtype and layout are not checked."""
        pack_into, offset_bytes = self._descriptor.pack_into, WORD_BYTES * self.offset
        return [
            (operator.setitem, struct.__dict__, self.name, value),
            (pack_into, struct._ints, offset_bytes, get_data_address(value), *value.shape),
        ]

    def compute_shape(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        return tuple(map(sizes.get, self.dims, self.dims, strict=True))  # type: ignore[arg-type]

    def allocate_array(self, sizes: Mapping[str, int]) -> Array:
        shape = self.compute_shape(sizes)
        n_bytes = math.prod(shape) * self.dtype.itemsize
        if n_bytes < _MIN_ALIGNED_BYTES:
            values = np.zeros(shape, self.dtype)
        else:
            block, start = buffers.allocate_aligned_block(n_bytes)
            values = np.ndarray(shape, self.dtype, block.memory, start)
        if self.fill:
            values.fill(self.fill)
        return values

    def build_resize_writes(self, struct: Any, sizes: Mapping[str, int]) -> list[DeferredWrite]:
        """Return the writes that resize the array, preserving the values within both shapes."""
        new = self.allocate_array(sizes)
        if 0 not in struct._ints[self.offset + 1 : self.offset + self.n_words]:
            old = getattr(struct, self.name)
            overlap = tuple(map(slice, map(min, old.shape, new.shape, strict=True)))
            new[overlap] = old[overlap]
            if self.tiled:
                new[len(old) :] = new[np.arange(len(old), len(new)) % len(old)]
        return self.build_writes(struct, new)


class ChildField(Field):
    """A nested struct, stored as the address of its table.

    The child is in the parent's `__dict__`, or else its table follows the parent's in one block.
    """

    def __init__(self, struct_class: Any) -> None:
        self.struct_class = struct_class

    def get_layout(self) -> tuple[Any, ...]:
        return self.name, self.offset, self.struct_class.__qualname__

    def __get__(self, struct: Any, owner: type) -> Any:
        if struct is None:
            return self
        instance, address = object.__new__(self.struct_class), struct._ints[self.offset]
        start = (address - struct.address) // WORD_BYTES
        ints, floats = struct._ints[start:], struct._floats[start:]
        vars(instance).update(address=address, _ints=ints, _floats=floats, _blocks=struct._blocks)
        return struct.__dict__.setdefault(self.name, instance)

    def assign(self, struct: Any, value: Any) -> None:
        if type(value) is not self.struct_class:
            raise TypeError(f"{self.name} must be a {self.struct_class.__name__}, not {value!r}")
        struct.__dict__[self.name] = value
        struct._ints[self.offset] = value.address


def scalar(default: float, *, saved: bool = True, upper_bound: str | None = None) -> Any:
    """Declare an int, float or bool field, by the type of `default`.

    Hyperparameters and scratch values are not `saved`. For a count that kernels index with,
    `upper_bound` names the dimension or scalar that loading checks it against, inclusively.
    """
    return ScalarField(default, saved, upper_bound)


def array(
    dtype: DTypeLike,
    *dims: str | int,
    fill: float = 0,
    saved: bool = True,
    index_bound: str | None = None,
    tiled: bool = False,
) -> Any:
    """Declare an array field. Named `dims` start at size 0 and change with `State.resize`.

    Scratch arrays are not `saved`. For an array of indexes (-1 for none), `index_bound` names the
    dimension or scalar that loading checks them against, exclusively. A `tiled` array repeats its
    values when its first dimension grows.

    Do not use a one-byte `dtype` for an array that a kernel's loop writes conditionally: on
    AVX-512, the LLVM of numba 0.68 can compile that into stores to the wrong elements.
    """
    return ArrayField(dtype, dims, fill, saved, index_bound, tiled)


def child(struct_class: type) -> Any:
    """Declare a nested state. It shares each dimension that its parent also has.

    Its default value is `struct_class()`, which must be deterministic, since it is cached.
    """
    return ChildField(struct_class)
