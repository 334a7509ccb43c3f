"""The input chunks of an experiment: truncated, with event times, and optionally shuffled."""

import dataclasses
import itertools
from collections.abc import Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, runtime_checkable

import numpy as np

from streamart.drift.evaluation.config import EvaluationConfig
from streamart.encoding.event_time import parse_time_array
from streamart.files.chunks import CHUNK_ROWS, Chunk
from streamart.jit import Array

# About 1 MB. Each NumPy call of a batch releases the GIL to the prefetch thread and must reacquire
# it, so batches should be few.
COALESCED_CHUNK_VALUES = 2**17


@runtime_checkable
class ChunkedStream(Protocol):
    def chunks(self) -> Iterator[Chunk]: ...


def iter_evaluation_chunks(
    stream: Iterable[Any], n_samples: int | None, config: EvaluationConfig, seed: int
) -> Iterator[Chunk]:
    """Yield the chunks of `stream`, limited to `n_samples` rows unless that is None."""
    chunks = stream.chunks() if isinstance(stream, ChunkedStream) else _group_rows(stream)
    if n_samples is not None:
        chunks = _limit_rows(chunks, n_samples)
    if isinstance(stream, ChunkedStream):
        chunks = _prefetch_chunks(_coalesce_chunks(chunks))
    if config.time is not None:
        chunks = (_attach_times(chunk, config.time, config.label_time) for chunk in chunks)
    return _shuffle_blocks(chunks, config.shuffle, seed) if config.shuffle else chunks


def select_rows(chunk: Chunk, indexes: Array) -> Chunk:
    """Return the rows of `chunk` at `indexes`."""
    index_list = indexes.tolist()
    changes: dict[str, Any] = {}
    for field in dataclasses.fields(chunk):
        match values := getattr(chunk, field.name):
            case dict():
                changes[field.name] = {name: column[indexes] for name, column in values.items()}
            case np.ndarray():
                changes[field.name] = values[indexes]
            case [_, *_]:
                changes[field.name] = [values[i] for i in index_list]
    return dataclasses.replace(chunk, **changes)


def _group_rows(stream: Iterable[Any]) -> Iterator[Chunk]:
    """Yield the chunks of a river stream of `(x, y)` or `(x, y, {"w": weight})`."""
    # `x` is copied because a generator may reuse one dict for every row.
    rows = ((dict(x), y, extra[0].get("w", 1.0) if extra else 1.0) for x, y, *extra in stream)
    for batch in itertools.batched(rows, CHUNK_ROWS, strict=False):
        records, labels, weights = zip(*batch, strict=True)
        yield Chunk(labels, records=records, weights=None if set(weights) == {1.0} else weights)


def _prefetch_chunks(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Read one chunk ahead in a thread, which runs while a compiled model releases the GIL."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(next, chunks, None)
        while (chunk := future.result()) is not None:
            future = executor.submit(next, chunks, None)
            yield chunk


def _coalesce_chunks(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Concatenate consecutive chunks that have the same columns, up to COALESCED_CHUNK_VALUES."""
    buffer: list[Chunk] = []
    for chunk in chunks:
        names = (chunk.columns or {}).keys()
        if buffer and names != (buffer[0].columns or {}).keys():
            yield Chunk.concatenate(buffer)
            buffer = []
        buffer.append(chunk)
        if not names or sum(map(len, buffer)) * len(names) >= COALESCED_CHUNK_VALUES:
            yield Chunk.concatenate(buffer)
            buffer = []
    if buffer:
        yield Chunk.concatenate(buffer)


def _limit_rows(chunks: Iterator[Chunk], n_rows: int) -> Iterator[Chunk]:
    for chunk in chunks:
        yield chunk[:n_rows]
        n_rows -= len(chunk)
        if n_rows <= 0:
            return


def _shuffle_blocks(chunks: Iterator[Chunk], block_rows: int, seed: int) -> Iterator[Chunk]:
    """Shuffle within blocks of `block_rows` rows, which preserves slower drift."""
    rng = np.random.default_rng([seed, block_rows])  # Label sampling uses `seed` alone.

    def shuffle_rows(chunk: Chunk) -> Chunk:
        block_indexes = np.arange(len(chunk)) // block_rows
        return select_rows(chunk, np.lexsort([rng.random(len(chunk)), block_indexes]))

    buffer: list[Chunk] = []
    n_buffered = 0
    for chunk in chunks:
        buffer.append(chunk)
        n_buffered += len(chunk)
        if n_complete := n_buffered - n_buffered % block_rows:
            rows = Chunk.concatenate(buffer)
            yield shuffle_rows(rows[:n_complete])
            buffer, n_buffered = [rows[n_complete:]], n_buffered - n_complete
    if n_buffered:
        yield shuffle_rows(Chunk.concatenate(buffer))


def _attach_times(chunk: Chunk, time: Hashable, label_time: Hashable | None) -> Chunk:
    """Extract the event times from the features, unless a file reader already has."""
    if chunk.times is None:
        chunk = dataclasses.replace(chunk, times=_extract_times(chunk, time))
        if np.isnan(chunk.times).any():  # type: ignore[arg-type]
            raise ValueError(f"a row has no time in {time!r}")
    if label_time is None or chunk.label_times is not None:
        return chunk

    def drop_label_time(features: Any) -> Any:  # It can leak the label.
        return {name: value for name, value in features.items() if name != label_time}

    return dataclasses.replace(
        chunk,
        label_times=_extract_times(chunk, label_time),
        columns=chunk.columns and drop_label_time(chunk.columns),
        records=[drop_label_time(x) for x in chunk.records],
    )


def _extract_times(chunk: Chunk, name: Hashable) -> Array:
    if chunk.columns is None:
        return parse_time_array(name, [x.get(name) for x in chunk.records])
    if name not in chunk.columns:
        raise ValueError(f"there is no column {name!r}")
    return parse_time_array(name, chunk.columns[name])
