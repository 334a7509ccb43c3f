"""Serializes a key's model for Spark's state store."""

import pickle
from typing import Any

from pyspark import cloudpickle

from streamart import storage
from streamart.migrations import FORMAT_VERSION
from streamart.spark import legacy, seven_bit_codec

_PACKED_MAGIC = b"streamart packed"  # precedes the output of `seven_bit_codec`, since format 2
_PICKLE_MAGIC = b"streamart pickle"  # precedes two bytes of format version and a pickle


def serialize_state(model: Any) -> bytes:
    if storage.can_save(model):
        data = storage.dumps(model)
    else:  # cloudpickle, because the class may be defined in the user's script
        pickled = cloudpickle.dumps(model)  # type: ignore[no-untyped-call]
        data = _PICKLE_MAGIC + FORMAT_VERSION.to_bytes(2, "little") + pickled
    return _PACKED_MAGIC + seven_bit_codec.pack(data)


def deserialize_state(data: bytes, allow_pickle: bool) -> Any:
    if data.startswith(_PACKED_MAGIC):
        data = seven_bit_codec.unpack(memoryview(data)[len(_PACKED_MAGIC) :])
    if data.startswith(_PICKLE_MAGIC):
        offset = len(_PICKLE_MAGIC)
        version, data = int.from_bytes(data[offset : offset + 2], "little"), data[offset + 2 :]
    elif data.startswith(pickle.PROTO):  # Format 1 had no header.
        version = 1
    else:
        return storage.loads(data)
    if not allow_pickle:
        raise ValueError(
            "this checkpoint holds pickled models, which a query with a streamart model never "
            "loads, and load_model loads only with allow_pickle=True"
        )
    if version > FORMAT_VERSION:
        raise ValueError(f"this checkpoint is in a newer format, version {version}; upgrade")
    if version < FORMAT_VERSION:
        return legacy.MigratingUnpickler(data, version).load()
    return pickle.loads(data)
