"""The packed form of a state's saved fields, and the slow path that unpacks them by name.

The content is 8-byte words: the scalars, the masks of all arrays, and then their literal words.
Each array is zero-padded and split into groups of GROUP_WORDS words. Bit i of a group's mask is set
if word i is stored as a literal. Any other word repeats the previous one.
"""

import json
import math
import zlib
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple

import numpy as np

GROUP_WORDS = 64
GROUP_BYTES = 8 * GROUP_WORDS

_DTYPE_CODES = ("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
DTYPES = {code: np.dtype(f"<{code}") for code in _DTYPE_CODES}
"""The supported array dtypes, by their code in a layout or a header."""

_MAX_LAYOUT_BYTES = 1 << 22  # of JSON, which is 100 times that of any model


class Layout(NamedTuple):
    """The fields of a dump in storage order, by dotted name.

    `numbers` gives each scalar's type: "int", "float" or "bool". `arrays` gives each array's
    `[dtype code, *dimensions]`, where a dimension is a size or the name of a scalar.
    """

    numbers: dict[str, str]
    arrays: dict[str, list[Any]]

    def dumps(self) -> bytes:
        return zlib.compress(json.dumps(self._asdict(), separators=(",", ":")).encode())

    @classmethod
    def loads(cls, data: bytes) -> Layout:
        return cls(**json.loads(zlib.decompressobj().decompress(data, _MAX_LAYOUT_BYTES)))


class Dump(MutableMapping[str, Any]):
    """Scalars and arrays by dotted name, which are unpacked from `content` on first access.

    Accessing one of the `unpacked_values` leaves `content` packed. So a wrapper can cheaply add
    fields with `|`, and remove them with `pop`.
    """

    def __init__(
        self, layout: bytes, content: bytes | memoryview, unpacked_values: Mapping[str, Any] = {}
    ) -> None:
        self.layout, self.content, self.unpacked_values = layout, content, dict(unpacked_values)

    def __reduce__(self) -> Any:
        return Dump, (self.layout, bytes(self.content), self.unpacked_values)

    def __or__(self, other: Mapping[str, Any]) -> Dump:
        return Dump(self.layout, self.content, {**self.unpacked_values, **other})

    def __getitem__(self, name: str) -> Any:
        return (self.unpacked_values if name in self.unpacked_values else self._unpack_all())[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._unpack_all()[name] = value

    def __delitem__(self, name: str) -> None:
        del (self.unpacked_values if name in self.unpacked_values else self._unpack_all())[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._unpack_all())

    def __len__(self) -> int:
        return len(self._unpack_all())

    def is_packed_as(self, layout: bytes) -> bool:
        return self.layout == layout and not self.unpacked_values

    def _unpack_all(self) -> dict[str, Any]:
        if self.layout:
            values = _unpack_content(Layout.loads(self.layout), np.frombuffer(self.content, "<i8"))
            values |= self.unpacked_values
            self.layout, self.content, self.unpacked_values = b"", b"", values
        return self.unpacked_values


def _unpack_content(layout: Layout, words: Any) -> dict[str, Any]:
    scalars, array_words = np.split(words, [len(layout.numbers)])
    views = {"int": scalars, "float": scalars.view("<f8"), "bool": scalars != 0}
    values = {name: views[code].item(i) for i, (name, code) in enumerate(layout.numbers.items())}
    array_specs, n_groups = {}, 0
    for name, (code, *dims) in layout.arrays.items():
        shape = [values[dim] if isinstance(dim, str) else dim for dim in dims]
        if min(shape, default=0) < 0:
            raise ValueError(f"{name} has the negative shape {shape}")
        array_specs[name] = shape, DTYPES[code], GROUP_BYTES * n_groups
        n_groups += -(-math.prod(shape) * DTYPES[code].itemsize // GROUP_BYTES)
    masks, literals = array_words[:n_groups], array_words[n_groups:]
    bits = np.unpackbits(masks.view(np.uint8), bitorder="little")
    if len(masks) != n_groups or bits.sum() != len(literals) or not bits[::GROUP_WORDS].all():
        raise ValueError("the packed words do not match the array shapes")
    buffer = literals[bits.cumsum(dtype=np.intp) - 1]
    for name, (shape, dtype, offset) in array_specs.items():
        values[name] = np.ndarray(shape, dtype, buffer, offset)
    return values
