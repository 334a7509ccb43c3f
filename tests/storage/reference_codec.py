"""An independent reader and writer of the format, based only on docs/internals/formats.md."""

import functools
import json
import math
import struct
import zlib

import numpy as np

from streamart.migrations import FORMAT_VERSION

SIGNATURE = b"\x89streamart\r\n"
GROUP_WORDS = 64
STRUCT_FORMATS = {"int": "q", "float": "d", "bool": "q"}


def split_sections(data):
    """Return the header, the packed words, their compressed layout and the unpacked arrays."""
    (size,) = struct.unpack_from("<Q", data, 32)
    header, payload = json.loads(data[40 : 40 + size]), data[40 + size :]
    content_bytes, layout_bytes = header.pop("packed", (0, 0))
    layout_end = content_bytes + layout_bytes
    return header, payload[:content_bytes], payload[content_bytes:layout_end], payload[layout_end:]


def decode_file(data):
    """Return the header and the arrays, with packed and sparse data expanded."""
    header, content, layout, payload = split_sections(data)
    arrays, offset = {}, 0
    for name, (code, *shape) in header["arrays"].items():
        is_stored = np.ones(math.prod(shape), bool)
        if code.startswith("sparse "):
            code = code.removeprefix("sparse ")
            is_stored = np.array(
                [payload[offset + i // 8] >> (7 - i % 8) & 1 for i in range(is_stored.size)], bool
            )
            offset += math.ceil(is_stored.size / 8)
        values = np.frombuffer(payload, "<" + code, is_stored.sum(), offset)
        arrays[name] = np.zeros(shape, values.dtype)
        arrays[name][is_stored.reshape(shape)] = values
        offset += values.nbytes
    if layout:
        scalars, unpacked = unpack_content(json.loads(zlib.decompress(layout)), content)
        header["scalars"] |= scalars
        arrays |= unpacked
    header["arrays"] = {name: [a.dtype.str[1:], *a.shape] for name, a in arrays.items()}
    return header, arrays


def unpack_content(layout, content):
    scalars, arrays = {}, {}
    words = iter([content[offset : offset + 8] for offset in range(0, len(content), 8)])
    for name, scalar_type in layout["numbers"].items():
        (number,) = struct.unpack("<" + STRUCT_FORMATS[scalar_type], next(words))
        scalars[name] = bool(number) if scalar_type == "bool" else number
    for name, (code, *dims) in layout["arrays"].items():
        arrays[name] = np.zeros([scalars.get(dim, dim) for dim in dims], "<" + code)
    masks = {
        name: [
            int.from_bytes(next(words), "little") for _ in range(0, array.nbytes, 8 * GROUP_WORDS)
        ]
        for name, array in arrays.items()
    }
    for name, array in arrays.items():
        array_words = []
        for i in range(math.ceil(array.nbytes / 8)):
            is_literal = masks[name][i // GROUP_WORDS] >> i % GROUP_WORDS & 1
            array_words.append(next(words) if is_literal else array_words[-1])
        array.flat = np.frombuffer(b"".join(array_words), array.dtype, array.size)
    return scalars, arrays


@functools.lru_cache(1024)
def compress_array(content):
    """Return the masks and the literal words of an array's bytes."""
    words = np.frombuffer(content + bytes(-len(content) % 8), "<i8")
    is_stored = np.arange(len(words)) % GROUP_WORDS == 0
    is_stored[1:] |= words[1:] != words[:-1]
    is_stored[len(content) // 8 :] = True
    masks = np.packbits(is_stored, bitorder="little").tobytes()
    return masks + bytes(-len(masks) % 8), words[is_stored].tobytes()


@functools.lru_cache(1)
def read_layout(data):
    compressed = split_sections(data)[2]
    return compressed, json.loads(zlib.decompress(compressed))


def encode_file(header, arrays, version=FORMAT_VERSION, layout_source=None):
    """Return a file with correct checksums. The shapes in `header` are not validated.

    Only the fields that are packed in the file `layout_source` are packed.
    """
    packed = b""
    if layout_source:
        scalars, arrays = dict(header["scalars"]), dict(arrays)
        compressed, layout = read_layout(layout_source)
        formats = "<" + "".join(
            STRUCT_FORMATS[scalar_type] for scalar_type in layout["numbers"].values()
        )
        encoded_arrays = [compress_array(arrays.pop(name).tobytes()) for name in layout["arrays"]]
        masks, words = zip(*encoded_arrays, strict=True)
        numbers = struct.pack(formats, *map(scalars.pop, layout["numbers"]))
        content = b"".join([numbers, *masks, *words])
        header = header | {
            "scalars": scalars,
            "arrays": {name: header["arrays"][name] for name in arrays},
            "packed": [len(content), len(compressed)],
        }
        packed = content + compressed
    payload = packed + b"".join(array.tobytes() for array in arrays.values())
    return wrap_with_checksums(header, payload, version)


def wrap_with_checksums(header, payload, version=FORMAT_VERSION):
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    body = struct.pack("<Q", len(text)) + text + payload
    fields = SIGNATURE + struct.pack("<IQI", version, len(body), zlib.crc32(body))
    return fields + struct.pack("<I", zlib.crc32(fields)) + body
