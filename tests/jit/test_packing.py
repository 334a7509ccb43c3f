"""The kernels that pack, unpack and validate a state, compared with a reference codec."""

import copy
import json
import zlib

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from streamart.jit import State, array, scalar
from tests.storage.reference_codec import compress_array, unpack_content

INDEX_DTYPES = ["i1", "u1", "i2", "i4", "u4", "i8", "f4", "f8"]


class Bytes(State):
    flag = scalar(True)
    content = array(np.uint8, "length")
    scratch = array(np.float32, "length", fill=np.nan, saved=False)


def create_state(content):
    state = Bytes()
    state.resize(length=len(content))
    state.content[:] = np.frombuffer(content, np.uint8)
    return state


RUNS = st.tuples(st.binary(min_size=1, max_size=16), st.integers(1, 300))


@given(st.lists(RUNS, max_size=5).map(lambda runs: b"".join(text * n for text, n in runs)))
@example(bytes(512) + b"\1")
@example(np.random.default_rng(0).bytes(1024))
@example(np.random.default_rng(0).bytes(511))
def test_packed_bytes_match_the_reference_codec_and_round_trip(content):
    dump, restored = create_state(content).dump(), Bytes()
    assert dump.content == np.array([len(content), 1]).tobytes() + b"".join(compress_array(content))
    layout = json.loads(zlib.decompress(dump.layout))
    assert unpack_content(layout, dump.content)[1]["content"].tobytes() == content
    restored.restore(dump)
    assert restored.content.tobytes() == dump["content"].tobytes() == content
    assert np.isnan(restored.scratch).sum() == len(content)
    assert restored.nbytes == 5 * len(content)


def test_unused_capacity_is_not_written():
    assert len(create_state(b"learned" + b"\xff" * 100_000).dump().content) < 4000


@pytest.mark.parametrize("dtype", INDEX_DTYPES)
def test_out_of_range_index_is_rejected_at_any_position(dtype):
    fields = {"limit": scalar(100), "items": array(dtype, 19, index_bound="limit")}
    state_class = type("Indexes", (State,), fields)
    is_signed = dtype[0] != "u"
    for position in range(19):
        for value in [0, 99, -1, 100, 127, -2, *[np.nan, np.inf] * (dtype[0] == "f")]:
            state = state_class()
            state.items[position] = np.array(value).astype(dtype)
            if value in (0, 99) or (value == -1 and is_signed):
                state_class().restore(state.dump())
            else:
                with pytest.raises(ValueError, match="items holds an index that is out of range"):
                    state_class().restore(state.dump())


@pytest.mark.parametrize("numbers", [[-1, 1], [2**61, 1], [2**40, 1], [8, 2]])
def test_invalid_scalars_are_rejected_before_allocation(numbers):
    dump = create_state(b"8 bytes!").dump()
    dump.content = np.array(numbers).tobytes() + dump.content[16:]
    with pytest.raises(ValueError, match="out of range, or do not match"):
        Bytes().restore(dump)


def test_extra_keys_leave_a_dump_packed_and_array_edits_are_restored():
    dump = create_state(b"abc").dump() | {"extra": 1}
    copied = copy.copy(dump)
    assert (copied.pop("extra"), dump["extra"]) == (1, 1)
    assert copied.content == dump.content != b""
    copied["content"][0], restored = ord("x"), Bytes()
    restored.restore(copied)
    assert restored.content.tobytes() == b"xbc"
