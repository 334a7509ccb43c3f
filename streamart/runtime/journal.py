"""The journal's blocks, each of which has the events of one commit and their responses."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import orjson

from streamart.runtime.store import CorruptStateError

# These limit the duration of a restart, and the age of the responses that can be resent.
MAX_RETAINED_EVENTS = 50_000
MAX_RETAINED_BYTES = 16 << 20
_COMPACTION_THRESHOLD_FACTOR = 1.05  # near 1, so that each compaction saves few models


class JournalBlock(NamedTuple):
    """Consecutive events. The last five fields have an element for each."""

    first_seq: int
    timestamp: float  # in Unix seconds
    offsets: dict[str, Any]
    lines: Sequence[bytes]  # empty for a rejected event, whose type, id and key are then unused
    responses: Sequence[bytes]
    is_row: Sequence[bool]  # False for a delayed label
    ids: Sequence[Any]  # JSON text, or None
    keys: Sequence[str]

    @property
    def last_seq(self) -> int:
        return self.first_seq + len(self.lines) - 1

    def iter_entries(self) -> Iterator[tuple[int, bytes, bytes, bool, str | None, str]]:
        """Yield the seq, the line, the response, `is_row`, the id and the key of each event."""
        metadata = self.is_row, self.ids, self.keys
        return zip(itertools.count(self.first_seq), self.lines, self.responses, *metadata)

    def pack(self) -> bytes:
        header = orjson.dumps((self.timestamp, self.offsets, self.is_row, self.ids, self.keys))
        return b"\n".join([header, *self.lines, *self.responses])


def unpack_blocks(records: Iterable[tuple[int, bytes]]) -> list[JournalBlock]:
    """Invert `JournalBlock.pack` for pairs of a last seq and a record."""
    blocks = []
    for last_seq, record in records:
        header, *body = record.split(b"\n")
        timestamp, offsets, *metadata = orjson.loads(header)
        n_events = len(body) // 2
        first_seq, lines, responses = last_seq - n_events + 1, body[:n_events], body[n_events:]
        blocks.append(JournalBlock(first_seq, timestamp, offsets, lines, responses, *metadata))
    if any(b.first_seq != a.last_seq + 1 for a, b in itertools.pairwise(blocks)):
        raise CorruptStateError("its journal has a gap")
    return blocks


class JournalRetention:
    """Tracks the size of the journal, and decides which blocks to drop.

    Each model is saved once per journal length, so the size limit is at least `model_bytes`.
    """

    def __init__(self, records: Sequence[tuple[int, bytes]] = (), last_seq: int = 0) -> None:
        """`records` are those of an existing journal, and `last_seq` is that of its state."""
        self.last_dropped_seq = unpack_blocks(records[:1])[0].first_seq - 1 if records else last_seq
        self._blocks: deque[tuple[int, int]] = deque()  # the last seq and the size in bytes
        self._n_bytes = 0
        for seq, record in records:
            self.add_block(seq, len(record))

    def add_block(self, last_seq: int, n_bytes: int) -> None:
        self._blocks.append((last_seq, n_bytes))
        self._n_bytes += n_bytes

    def needs_compaction(self, model_bytes: int) -> bool:
        return self._exceeds_limits(model_bytes, _COMPACTION_THRESHOLD_FACTOR)

    def drop_oldest_blocks(self, model_bytes: int) -> None:
        """Advance `last_dropped_seq` until the remaining blocks are within the limits."""
        while self._exceeds_limits(model_bytes, 1):
            self.last_dropped_seq, n_bytes = self._blocks.popleft()
            self._n_bytes -= n_bytes

    def _exceeds_limits(self, model_bytes: int, factor: float) -> bool:
        """The last block is always retained, because its responses may be undelivered."""
        return len(self._blocks) > 1 and (
            self._blocks[-1][0] - self.last_dropped_seq > factor * MAX_RETAINED_EVENTS
            or self._n_bytes > factor * max(MAX_RETAINED_BYTES, model_bytes)
        )
