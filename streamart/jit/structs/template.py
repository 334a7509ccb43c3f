"""A relocatable image of a struct and its children, so that a new instance costs one copy."""

from typing import Any

import numpy as np

from streamart.jit.structs.buffers import WORD_BYTES, MemoryBlock, get_data_address


class StructTemplate:
    """An image in which each table is followed by its arrays, and then by its children."""

    def __init__(self, struct: Any) -> None:
        self._pointer_indexes: list[int] = []  # of the words that hold an offset into the image
        self._content = bytearray()
        self._append_struct(struct)
        self._words = np.frombuffer(self._content, np.int64)
        self._relocations = np.array(self._pointer_indexes, np.intp)

    def copy(self) -> MemoryBlock:
        """Return a relocated copy of the image, which starts with the struct's table."""
        words = self._words.copy()
        address = get_data_address(words)
        np.add.at(words, self._relocations, address)
        return MemoryBlock(words, address)

    def _append_struct(self, struct: Any) -> None:
        table_offset = len(self._content)
        self._content += struct._ints[: struct._n_words]
        for field in struct.array_fields:
            self._write_pointer_to_end(table_offset + WORD_BYTES * field.offset)
            self._content += getattr(struct, field.name).tobytes()
            self._content += bytes(-len(self._content) % WORD_BYTES)
        for field in struct.child_fields:
            if struct._ints[field.offset]:
                self._write_pointer_to_end(table_offset + WORD_BYTES * field.offset)
                self._append_struct(getattr(struct, field.name))

    def _write_pointer_to_end(self, offset: int) -> None:
        self._content[offset : offset + WORD_BYTES] = np.int64(len(self._content)).tobytes()
        self._pointer_indexes.append(offset // WORD_BYTES)
