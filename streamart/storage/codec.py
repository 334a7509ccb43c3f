"""Serializes a model as a JSON header, followed by its packed state and any unpacked arrays."""

import json
import math
from typing import Any

import numpy as np

from streamart import artmap
from streamart.base.river_adapter import is_native_model
from streamart.core.snapshots import SnapshotMixin
from streamart.delayed import LateLabels
from streamart.insight import FeatureWatch, LabelBudget
from streamart.jit import Array
from streamart.migrations import ModelSnapshot, migrate
from streamart.migrations.dumps import DTYPES, Dump
from streamart.storage import envelope
from streamart.storage.json_values import decode_value, encode_name, encode_parameter
from streamart.streamartmap import StreamARTMAP
from streamart.svfuzzy import SVFuzzyClassifier

MODEL_CLASSES: dict[str, Any] = {
    cls.__name__: cls
    for cls in (
        FeatureWatch,
        LabelBudget,
        LateLabels,
        StreamARTMAP,
        SVFuzzyClassifier,
        artmap.ALSLMAP,
        artmap.ExplicitImplicitARTMAP,
        artmap.FuzzyARTMAP,
        artmap.GaussianARTMAP,
        artmap.HypersphereARTMAP,
    )
}
"""The allowlist of classes that a file can name, so that loading never runs arbitrary code."""

_WRAPPED_MODEL_KEY = "model"  # a wrapper's parameter, which is saved as a nested file in an array
_DTYPE_CODES = {dtype: code for code, dtype in DTYPES.items()}
_SPARSE_DTYPES = {f"sparse {code}": dtype for code, dtype in DTYPES.items()}

_to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


def _get_model_class(name: str) -> Any:
    if name == "AskForLabels":  # It is slow to import.
        from streamart.insight.active_learning import AskForLabels

        return AskForLabels
    return MODEL_CLASSES.get(name)


def can_save(model: object) -> bool:
    """Return whether `model` is a streamart model, not a subclass, alone or in its wrappers.

    `LateLabels` must be the innermost wrapper.
    """
    return _find_unsupported_model(model) is None


def _find_unsupported_model(model: Any) -> str | None:
    """Return the name of the first model or nesting in `model` that cannot be saved, or None."""
    if _get_model_class(type(model).__name__) is not type(model):
        return type(model).__name__
    if (wrapped := getattr(model, _WRAPPED_MODEL_KEY, None)) is None:
        return None
    name = _find_unsupported_model(wrapped)
    if name is None and isinstance(model, LateLabels) and not is_native_model(wrapped):
        return f"LateLabels({type(wrapped).__name__})"  # It stores its rows as Python objects.
    return name


def dumps(model: Any) -> bytes:
    """Return the bytes that `save` would write."""
    return b"".join(serialize_to_buffers(model))


def serialize_to_buffers(model: Any) -> list[Any]:
    """Return the bytes of `dumps` as a list of buffers, which can be written without a copy."""
    if unsupported := _find_unsupported_model(model):
        raise TypeError(
            f"cannot save a {unsupported}: the format supports only streamart's models, with "
            "LateLabels as the innermost wrapper; use pickle for other models"
        )
    snapshot = model.snapshot()
    dump: Dump = snapshot.state
    values, parameters = dump.unpacked_values, snapshot.parameters
    if (wrapped := parameters.pop(_WRAPPED_MODEL_KEY, None)) is not None:
        values[_WRAPPED_MODEL_KEY] = np.frombuffer(dumps(wrapped), np.uint8)
    arrays = {name: v for name, v in values.items() if isinstance(v, np.ndarray)}
    columns = [[encode_name(n, "feature name"), is_nominal] for n, is_nominal in snapshot.columns]
    header = {
        "model": snapshot.class_name,
        "parameters": {n: encode_parameter(v, f"{n} value") for n, v in parameters.items()},
        "columns": columns,
        "labels": [encode_name(label, "label") for label in snapshot.labels],
        "categories": snapshot.categories,
        "scalars": {name: encode_name(v, name) for name, v in values.items() if name not in arrays},
        "arrays": {name: [_DTYPE_CODES[v.dtype], *v.shape] for name, v in arrays.items()},
        "packed": [len(dump.content), len(dump.layout)],
    }
    if snapshot.ids:
        header["ids"] = [encode_name(row_id, "id") for row_id in snapshot.ids]
    header_json = _to_json(header).encode()
    header_json += b" " * (-len(header_json) % 8)  # aligns the packed words, to read them in place
    prefix = len(header_json).to_bytes(8, "little") + header_json
    return envelope.wrap_body([prefix, dump.content, dump.layout, *arrays.values()])


def loads(data: bytes) -> Any:
    """Return the model in `data` from `dumps`, or raise `ValueError` as `streamart.load` does."""
    version, body = envelope.unwrap_body(data)
    try:
        return _build_model(_parse_snapshot(body), version)
    except ValueError as error:
        raise envelope.build_corruption_error(error) from error
    except Exception as error:  # A valid checksum does not imply valid content.
        cause = f"its content does not describe a model ({error!r})"
        raise envelope.build_corruption_error(cause) from error


def read_model_class(data: bytes) -> Any:
    """Return the class of the model in `data` from `dumps`. Unlike `loads`, it runs no kernel."""
    return _get_model_class(_parse_snapshot(envelope.unwrap_body(data)[1]).class_name)


def _parse_snapshot(body: memoryview) -> ModelSnapshot:
    header_end = 8 + int.from_bytes(body[:8], "little")
    header = json.loads(str(body[8:header_end], "utf-8"))
    content_bytes, layout_bytes = header.get("packed", (0, 0))
    if min(content_bytes, layout_bytes) < 0:
        raise ValueError(f"a packed length is negative: {header['packed']}")
    content_end = header_end + content_bytes
    offset = content_end + layout_bytes
    content, layout = body[header_end:content_end], body[content_end:offset]
    values = {name: decode_value(value) for name, value in header["scalars"].items()}
    for name, (code, *shape) in header["arrays"].items():
        if min(shape, default=0) < 0:
            raise ValueError(f"{name} has the negative shape {shape}")
        if code in DTYPES:
            values[name] = np.ndarray(shape, DTYPES[code], body, offset)
            offset += values[name].nbytes
        else:
            values[name], offset = _read_sparse_array(code, shape, body, offset)
    if offset != len(body):
        raise ValueError(f"its body has {len(body):,} bytes, expected {offset:,}")
    return ModelSnapshot(
        header["model"],
        {name: decode_value(value) for name, value in header["parameters"].items()},
        [(decode_value(name), is_nominal) for name, is_nominal in header["columns"]],
        list(decode_value(header["labels"])),
        header["categories"],
        Dump(bytes(layout), content, values),
        ids=list(decode_value(header.get("ids", []))),
    )


def _read_sparse_array(code: str, shape: list[int], body: Any, offset: int) -> tuple[Array, int]:
    """Read a format-1 bitmask and its non-zero values. Return the array and the end offset."""
    dtype, size = _SPARSE_DTYPES[code], math.prod(shape)
    mask = np.frombuffer(body, np.uint8, (size + 7) // 8, offset)
    indexes = np.flatnonzero(np.unpackbits(mask, count=size).view(bool))
    values = np.frombuffer(body, dtype, len(indexes), offset + mask.size)
    array = np.zeros(size, dtype)
    array[indexes] = values
    return array.reshape(shape), offset + mask.size + values.nbytes


def _build_model(snapshot: ModelSnapshot, version: int) -> Any:
    if (wrapped := snapshot.state.unpacked_values.pop(_WRAPPED_MODEL_KEY, None)) is not None:
        snapshot.parameters[_WRAPPED_MODEL_KEY] = loads(wrapped.tobytes())
    migrate(snapshot, version)
    if (model_class := _get_model_class(snapshot.class_name)) is None:
        raise ValueError(f"this streamart has no model {snapshot.class_name!r}")
    if issubclass(model_class, SnapshotMixin):
        return model_class.from_snapshot(snapshot)
    model = model_class(**snapshot.parameters)
    model.restore(snapshot)
    return model
