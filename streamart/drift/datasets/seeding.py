"""Seeding of streams, so that every iteration yields the same rows."""

import copy
from collections.abc import Iterable
from typing import Any

_SEED_ATTRIBUTES = ("seed", "seed_model", "seed_sample")


def build_seeded_stream(stream: Any, seed: int) -> Iterable[Any]:
    """Return `stream` or `stream(seed)`, copied with any seeds that are None set from `seed`.

    An unseeded river generator would yield different rows for each model.
    """
    if callable(stream):
        stream = stream(seed)
    unset_seeds = [name for name in _SEED_ATTRIBUTES if getattr(stream, name, 0) is None]
    sources = getattr(stream, "sources", ())
    if unset_seeds or sources:
        stream = copy.copy(stream)
        for offset, name in enumerate(unset_seeds):
            setattr(stream, name, seed + offset)
    if sources:
        stream.sources = [build_seeded_stream(s, 10 * seed + 2 * i) for i, s in enumerate(sources)]
    return stream  # type: ignore[no-any-return]
