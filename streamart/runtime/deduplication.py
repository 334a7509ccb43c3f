"""Detects the events that a client retries or a broker redelivers."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence

from streamart.runtime.journal import JournalBlock


class DeduplicationCache:
    """The responses to the accepted events that have an id and are still in the journal.

    Only the latest label of an id is cached, so that a correction can be reverted.
    """

    def __init__(self, blocks: Iterable[JournalBlock]) -> None:
        self._responses: dict[bytes, tuple[int, bytes]] = {}  # the seq and the response, by line
        # The seq and the line, by key, id and `is_row`, in order of seq
        self._latest_events: OrderedDict[tuple[str, str, bool], tuple[int, bytes]] = OrderedDict()
        self.get_seq_and_response = self._responses.get
        for block in blocks:
            self.add_block(block)

    def add_block(self, block: JournalBlock) -> None:
        for seq, line, response, is_row, id, key in block.iter_entries():
            if line and id is not None:
                self.add_event(seq, line, response, is_row, id, key)

    def add_event(
        self, seq: int, line: bytes, response: bytes, is_row: bool, id: str, key: str
    ) -> None:
        """Cache a response. A label replaces the id's label, and a row its row and its label."""
        if label := self._latest_events.pop((key, id, False), None):
            self._responses.pop(label[1], None)
        if is_row and (row := self._latest_events.pop((key, id, True), None)):
            self._responses.pop(row[1], None)
        self._latest_events[key, id, is_row] = seq, line
        self._responses[line] = seq, response

    def may_have_duplicates(self, lines: Sequence[bytes]) -> bool:
        """Return whether any of `lines` is cached or equals another of them."""
        distinct = set(lines)
        return len(distinct) < len(lines) or not self._responses.keys().isdisjoint(distinct)

    def evict_through_seq(self, seq: int) -> None:
        events = self._latest_events
        while events and next(iter(events.values()))[0] <= seq:
            self._responses.pop(events.popitem(last=False)[1][1], None)
