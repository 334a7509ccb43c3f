"""Run-length coding of an array's 8-byte words, which omits unused capacity and most padding."""

import numpy as np

from streamart.jit.kernels import kernel
from streamart.jit.memory import view_bytes_at, view_words_at
from streamart.jit.structs.buffers import WORD_BYTES, Array
from streamart.migrations.dumps import GROUP_BYTES, GROUP_WORDS

_NO_REPEATS_MASK, _ALL_REPEATS_MASK = -1, 1  # two common masks, which have fast paths


@kernel
def count_groups(n_bytes: int) -> int:
    return (n_bytes + GROUP_BYTES - 1) // GROUP_BYTES


@kernel
def read_partial_word(address: int, n_bytes: int) -> int:
    """Return the bytes after an array's last complete word, as a zero-padded word."""
    tail = view_bytes_at(address + n_bytes // WORD_BYTES * WORD_BYTES, n_bytes % WORD_BYTES)
    word = 0
    for i in range(len(tail)):
        word |= int(tail[i]) << 8 * i
    return word


@kernel
def compress_array(address: int, n_bytes: int, masks: Array, destination: int) -> int:
    """Overwrite `masks`, write the array's stored words at `destination`, and return their end.

    One word past the end may be overwritten too.
    """
    n_complete_words = n_bytes // WORD_BYTES
    for group in range(len(masks)):
        n_words = min(GROUP_WORDS, n_complete_words - group * GROUP_WORDS)
        words = view_words_at(address + GROUP_BYTES * group, n_words)
        out = view_words_at(destination, n_words + 1)
        mask, n_stored = np.int64(n_words > 0), min(n_words, 1)
        for i in range(1, n_words):
            mask |= np.int64(words[np.uint64(i)] != words[np.uint64(i - 1)]) << i
        if mask == _NO_REPEATS_MASK:
            n_stored = n_words
            for i in range(n_words):
                out[i] = words[i]
        elif n_words:
            out[0] = words[0]
            for i in range(1, 0 if mask == _ALL_REPEATS_MASK else n_words):
                out[np.uint64(n_stored)] = words[np.uint64(i)]
                n_stored += int(mask >> i & 1)
        if n_words < GROUP_WORDS and n_bytes % WORD_BYTES:
            out[n_stored] = read_partial_word(address, n_bytes)
            mask |= np.int64(1) << n_words
            n_stored += 1
        masks[group] = mask
        destination += WORD_BYTES * n_stored
    return destination


@kernel
def decompress_array(masks: Array, source: int, address: int, n_bytes: int) -> int:
    """Decode the words at `source` into zeroed memory at `address`, and return the source's end.

    Each mask must have its lowest bit set, and `source` must have a word for each set bit.
    """
    n_total_words = (n_bytes + WORD_BYTES - 1) // WORD_BYTES
    for group in range(len(masks)):
        n_words = min(GROUP_WORDS, n_total_words - group * GROUP_WORDS)
        words, mask, last = view_words_at(source, n_words), masks[group], -1
        out = view_words_at(address + GROUP_BYTES * group, n_words)
        if mask == _NO_REPEATS_MASK:
            last = n_words - 1
            for i in range(n_words):
                out[i] = words[i]
        elif mask == _ALL_REPEATS_MASK:
            last, word = 0, words[0]
            for i in range(n_words if word else 0):
                out[i] = word
        else:
            for i in range(n_words):
                last += mask >> i & 1
                out[i] = words[np.uint64(last)]
        source += WORD_BYTES * (last + 1)
    return source


@kernel
def count_stored_words(masks: Array) -> int:
    """Return the number of set bits in `masks`, or -1 if the lowest bit of a mask is clear."""
    count = 0
    for group in range(len(masks)):
        if not masks[group] & 1:
            return -1
        for i in range(GROUP_WORDS):
            count += masks[group] >> i & 1
    return count
