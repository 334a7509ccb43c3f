"""Tokenizes free text and hashes the tokens, so that no token vocabulary is stored."""

import functools
import itertools
import string
import unicodedata
import zlib
from collections.abc import Hashable, Sequence

import numpy as np

from streamart.core.input_batch import MAX_ROW_TOKENS
from streamart.jit import Array

MIN_TOKENS = 3  # a shorter text is a name or a code
MAX_TEXT_LENGTH = 10_000  # characters; longer text is truncated
_CACHE_SIZE, _MAX_CACHED_LENGTH = 256, 1000  # A row is encoded to predict and again to learn.

_PUNCTUATION = string.punctuation.replace("$", "").encode()
_PUNCTUATION_TO_SPACES = bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION))
_DIGITS_TO_ZEROS = bytes.maketrans(string.digits.encode(), b"0" * len(string.digits))


class _SeparatorTable(dict[int, str]):
    """A `str.translate` table that makes punctuation a separator, and each symbol a token."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = "ASCII" if character.isascii() else unicodedata.category(character)
        replacement = {"P": " ", "Z": " ", "S": f" {character} "}.get(category[0], character)
        return self.setdefault(code, replacement)


_SEPARATOR_TABLE = _SeparatorTable()


def is_free_text(text: str) -> bool:
    return len(text.split(None, MIN_TOKENS - 1)) == MIN_TOKENS


def hash_tokens(name: Hashable, text: str) -> Sequence[int]:
    """Return the sorted hashes of the distinct tokens of `text`, seeded by the feature `name`.

    A token with digits also yields its shape, with zeros for digits, which prices or phone numbers
    then share.
    """
    is_short = len(text) <= _MAX_CACHED_LENGTH
    return _hash_tokens_cached(name, text) if is_short else _hash_tokens_uncached(name, text)


def _hash_tokens_uncached(name: Hashable, text: str) -> Sequence[int]:
    if not is_free_text(text):
        return ()
    text = text[:MAX_TEXT_LENGTH]
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_SEPARATOR_TABLE)
    data = text.casefold().encode(errors="replace").translate(_PUNCTUATION_TO_SPACES)
    if (shapes := data.translate(_DIGITS_TO_ZEROS)) != data:
        data += b" " + shapes
    seed = zlib.crc32(str(name).encode(errors="replace") + b" ")
    return sorted(set(map(zlib.crc32, data.split(), itertools.repeat(seed))))[:MAX_ROW_TOKENS]


_hash_tokens_cached = functools.lru_cache(_CACHE_SIZE, typed=True)(_hash_tokens_uncached)


class TokenCollector:
    """Merges the token hashes of a batch's columns into one sorted list per row."""

    def __init__(self) -> None:
        self._entries: list[Array] = []  # row index << 32 | token hash

    def add_column(self, name: Hashable, texts: Sequence[object] | Array, indexes: Array) -> None:
        """Add the tokens of `texts[indexes[i]]` to each row i whose index is not -1."""
        by_text = [_hash_tokens_uncached(name, t) if isinstance(t, str) else () for t in texts]
        lengths = np.array([*map(len, by_text), 0])
        if not lengths.any():
            return
        hashes = np.fromiter(itertools.chain.from_iterable(by_text), np.int64)
        starts, counts = (np.cumsum(lengths) - lengths)[indexes], lengths[indexes]
        rows = np.repeat(np.arange(len(indexes)), counts)
        offsets = np.arange(len(rows)) + (starts - np.cumsum(counts) + counts)[rows]
        self._entries.append(rows << 32 | hashes[offsets])

    def build_batch_fields(self, n_rows: int) -> dict[str, Array]:
        """Return the token fields of an `InputBatch`, or no fields if there are no tokens."""
        if not self._entries:
            return {}
        entries = np.sort(np.concatenate(self._entries))
        offsets = np.searchsorted(entries, np.arange(n_rows + 1) << 32)
        return {"tokens": entries.astype(np.uint32), "token_offsets": offsets}
