import itertools
import os
import pickle
import random
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing

import pytest

import streamart
from streamart.migrations import FORMAT_VERSION
from streamart.storage import dumps, loads
from streamart.storage.envelope import CorruptDataError
from tests.storage.mutate_fields import MUTATED_MODEL_NAMES
from tests.storage.reference_codec import (
    decode_file,
    encode_file,
    read_layout,
    split_sections,
    wrap_with_checksums,
)


def test_reference_codec_matches_the_real_format(model):
    data = dumps(model)
    assert encode_file(*decode_file(data), layout_source=data) == data
    assert dumps(loads(encode_file(*decode_file(data)))) == data


def test_truncation_at_any_offset_is_reported(model):
    data = dumps(model)
    for length in [*range(60), *range(60, len(data), 97), len(data) - 1]:
        with pytest.raises(ValueError, match="cut off"):
            loads(data[:length])


def test_flipped_bit_at_any_offset_is_reported(model):
    data, rng = dumps(model), random.Random(0)
    for offset in [*range(12, 60), *rng.sample(range(60, len(data)), 300), len(data) - 1]:
        flipped = bytearray(data)
        flipped[offset] ^= 1 << rng.randrange(8)
        with pytest.raises(CorruptDataError, match="damaged"):
            loads(bytes(flipped))
    with pytest.raises(CorruptDataError, match="damaged: 1 bytes follow"):
        loads(data + b"\n")


def test_corrupt_file_error_names_the_path(model, tmp_path):
    (tmp_path / "corrupt").write_bytes(dumps(model) + b"\n")
    with pytest.raises(CorruptDataError, match="corrupt: the saved model is damaged"):
        streamart.load(tmp_path / "corrupt")


def test_newer_format_is_reported(model, tmp_path):
    (tmp_path / "new").write_bytes(encode_file(*decode_file(dumps(model)), FORMAT_VERSION + 1))
    with pytest.raises(ValueError, match=f"new: .*newer format, version {FORMAT_VERSION + 1}"):
        streamart.load(tmp_path / "new")


def test_pickle_is_rejected_without_being_executed(tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "executed"),)

    (tmp_path / "model.pkl").write_bytes(pickle.dumps(Marker()))
    with pytest.raises(ValueError, match=r"model\.pkl: not a saved streamart model"):
        streamart.load(tmp_path / "model.pkl")
    assert not (tmp_path / "executed").exists()


def test_foreign_database_is_rejected(tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as db:
        db.execute("CREATE TABLE checkpoint (a)")
    with pytest.raises(ValueError, match="not the state of"):
        streamart.load(tmp_path / "other.db")


@pytest.mark.parametrize("name", ["save", "__version__", "base.StreamClassifier", "os.mkdir", 3])
def test_file_can_name_only_a_model_class(model, name):
    header, arrays = decode_file(dumps(model))
    with pytest.raises(ValueError, match="has no model"):
        loads(encode_file(header | {"model": name}, arrays))


@pytest.mark.parametrize(
    "entry", [["O", 1], ["f8", 10**15], ["f8", -1], ["f8", -2, -2], ["sparse f8", 10**15], [], None]
)
def test_invalid_array_entry_is_rejected(model, entry):
    header, arrays = decode_file(dumps(model))
    header["arrays"]["scaler.center"] = entry
    with pytest.raises(CorruptDataError, match="damaged"):
        loads(encode_file(header, arrays))


def test_missing_or_mistyped_header_key_is_rejected(model):
    header, arrays = decode_file(dumps(model))
    for key in header:
        incomplete = {name: value for name, value in header.items() if name != key}
        for changed in (incomplete, header | {key: 7}, header | {key: [[[]]]}):
            with pytest.raises(CorruptDataError, match="damaged"):
                loads(encode_file(changed, arrays))


def test_inconsistent_packed_content_is_rejected(model):
    header, content, layout, _ = split_sections(dumps(model))

    def build_file(content, layout=layout):
        lengths = [len(content), len(layout)]
        return wrap_with_checksums(header | {"packed": lengths}, content + layout)

    assert build_file(content) == dumps(model)
    mask_offset = 8 * len(read_layout(dumps(model))[1]["numbers"])
    lengths = [0, 7, 8, mask_offset, mask_offset + 8, len(content) - 8, len(content) - 1]
    corrupt_contents = [*(content[:length] for length in lengths), content + bytes(8)]
    for bit in range(0, 64 * 40, 7):
        flipped = bytearray(content)
        flipped[mask_offset + bit // 8] ^= 1 << bit % 8
        corrupt_contents.append(bytes(flipped))
    # Other bytes for the same layout select the slow path, which unpacks by name.
    recompressed_layout = zlib.compress(zlib.decompress(layout), 1)
    assert dumps(loads(build_file(content, recompressed_layout))) == dumps(model)
    files = [
        build_file(*pair)
        for pair in itertools.product(corrupt_contents, (layout, recompressed_layout))
    ]
    oversized_layout = zlib.compress(b" " * 10**7 + zlib.decompress(layout))
    for invalid_layout in (b"?", zlib.compress(b"[]"), oversized_layout):
        files.append(build_file(content, invalid_layout))
    for file in files:
        with pytest.raises(CorruptDataError, match="damaged"):
            loads(file)


def test_mutated_fields_are_rejected_or_harmless(request):
    """Run in a subprocess with bounds checks, so that an out-of-range index raises an error.

    All models share the process, so that their common kernels compile once, without optimization.
    """
    environment = {
        "NUMBA_BOUNDSCHECK": "1",
        "NUMBA_OPT": "0",
        "NUMBA_CACHE_DIR": str(request.config.cache.mkdir("boundscheck")),
    }
    result = subprocess.run(
        [sys.executable, "-m", "tests.storage.mutate_fields", "0"],
        env=os.environ | environment,
        cwd=request.config.rootpath,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert result.returncode == 0, result.stdout + result.stderr[-500:]
    assert result.stdout.count(" 0 failed") == len(MUTATED_MODEL_NAMES)
