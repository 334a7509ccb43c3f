"""Parses feature values. `parse_value` is the reference that every fast path must match."""

import functools
import hashlib
import math
from collections.abc import Hashable, Mapping
from typing import Any

from streamart.encoding.nested import flatten_row
from streamart.encoding.scalars import has_category_prefix, hash_category, parse_scalar, parse_text
from streamart.encoding.timestamps import TimestampComponents, get_component_names, parse_timestamp
from streamart.encoding.tokens import is_free_text

MAX_CATEGORY_LENGTH = 100  # characters; limited because a model saves category names
_DIGEST_BYTES = 8
_CACHE_SIZE = 2**14  # values, shared by all models

type ParseMode = int
"""Bit flags that select how a feature's values are parsed. Saved models contain them."""

DEFAULT_MODE = 0
VERBATIM_MODE = 1  # as in format 1: timestamp text is a category, and nothing is an id or truncated
NOMINAL_MODE = 2  # every value is a category

type ParsedValue = tuple[float | str | None, TimestampComponents | None]
"""A number or a category, and the components of a timestamp. Either may be None."""

type EncodedValue = tuple[Any, float, TimestampComponents | None]
"""A category or None; its code, the number or NaN; and the components of a timestamp or None."""


def parse_value(name: Hashable, value: Any, mode: ParseMode = DEFAULT_MODE) -> ParsedValue:
    """Parse a `value` of the feature `name` that is not nested."""
    is_verbatim, is_nominal = bool(mode & VERBATIM_MODE), bool(mode & NOMINAL_MODE)
    components = None if is_nominal else parse_timestamp(value)
    if components and not is_verbatim:
        return None, components
    scalar = parse_scalar(name, value, is_nominal, detect_long_ids=not is_verbatim)
    if isinstance(scalar, str) and len(scalar) > MAX_CATEGORY_LENGTH and not is_verbatim:
        scalar = _truncate_category(scalar)
    return scalar, components


def encode_value(name: Hashable, value: Any, mode: ParseMode) -> EncodedValue:
    """Parse `value`, and hash it if it is a category."""
    if type(value) is str and len(value) <= MAX_CATEGORY_LENGTH and has_category_prefix(value):
        return value, hash_category(value), None
    scalar, components = parse_value(name, value, mode)
    if isinstance(scalar, str):
        return scalar, hash_category(scalar), components
    return None, math.nan if scalar is None else scalar, components


encode_short_value = functools.lru_cache(_CACHE_SIZE, typed=True)(encode_value)
"""A cached `encode_value`, for integers and for text of up to MAX_CATEGORY_LENGTH characters."""


@functools.lru_cache(_CACHE_SIZE)
def compute_cacheable_code(text: str, uses_tokens: bool) -> float | None:
    """Return the code of a short `text` that every parse mode maps to itself, and otherwise None.

    With `uses_tokens`, free text gives None, because it also yields tokens.
    """
    is_category = has_category_prefix(text) or (
        parse_text(text) == text and not parse_timestamp(text)
    )
    return hash_category(text) if is_category and not (uses_tokens and is_free_text(text)) else None


def _truncate_category(text: str) -> str:
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=_DIGEST_BYTES)
    return f"{text[: MAX_CATEGORY_LENGTH - 2 * _DIGEST_BYTES - 1]}…{digest.hexdigest()}"


def parse_features(
    x: Mapping[Any, Any], parse_modes: Mapping[Hashable, ParseMode] | None = None
) -> dict[Hashable, float | str]:
    """Return the non-missing numbers and categories of `x`, named as in a model's `features`."""
    features: dict[Hashable, float | str] = {}
    for name, value in flatten_row(x).items():
        scalar, components = parse_value(name, value, (parse_modes or {}).get(name, DEFAULT_MODE))
        if scalar is not None:
            features[name] = scalar
        if components:
            pairs = zip(get_component_names(name), components, strict=True)
            features |= {key: number for key, number in pairs if not math.isnan(number)}
    return features
