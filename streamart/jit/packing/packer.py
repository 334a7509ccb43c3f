"""The Python interface of the kernels that save and load a state."""

import functools

import numpy as np

from streamart.jit.entry_points import compile_and_bind
from streamart.jit.packing import schema
from streamart.jit.packing.schema_builder import SchemaBuilder
from streamart.jit.structs.base import Struct
from streamart.jit.structs.buffers import MemoryBlock, allocate_aligned_block, get_data_address
from streamart.migrations.dumps import Dump


class Packer:
    """The serializer of one state class. `root` is the address of an instance."""

    def __init__(self, struct_class: type[Struct]) -> None:
        builder = SchemaBuilder(struct_class)
        self.layout, self.classes_by_prefix = builder.layout.dumps(), builder.classes_by_prefix
        self._schema, self._violation_messages = builder.schema, builder.violation_messages
        self._get_kernel = functools.cache(lambda kernel: compile_and_bind(kernel, self._schema))

    def count_bytes(self, root: int) -> int:
        """Return the total size of the state's arrays."""
        return int(self._get_kernel(schema.count_total_bytes)(root))

    def pack(self, root: int) -> Dump:
        write_dump = self._get_kernel(schema.write_dump)
        words = np.empty(write_dump(root, 0, 0), np.int64)
        n_words = write_dump(root, get_data_address(words), len(words))
        if n_words == schema.INVALID:
            raise TypeError("the shape of a saved array differs from its declared dimensions")
        return Dump(self.layout, words[:n_words].tobytes())

    def unpack(self, root: int, content: bytes | memoryview) -> MemoryBlock:
        """Load a dump's `content`, and return the block that holds the state's new arrays."""
        words = np.require(np.frombuffer(content, np.int64), requirements="A")
        source = get_data_address(words)
        n_bytes = self._get_kernel(schema.read_shapes)(root, source, len(words))
        if n_bytes != schema.INVALID:
            block, start = allocate_aligned_block(n_bytes)
            n_words = self._get_kernel(schema.read_arrays)(root, source, block.address + start)
            if n_words == len(words):
                return block
        raise ValueError("the saved scalars are out of range, or do not match the saved arrays")

    def check_constraints(self, root: int) -> None:
        """Raise `ValueError` if a count or an index is out of its declared range."""
        if (violation := self._get_kernel(schema.find_violation)(root)) != schema.NO_VIOLATION:
            raise ValueError(self._violation_messages[violation])
