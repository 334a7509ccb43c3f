"""Binds a processor to its store, so that no response is returned before its event is committed."""

import contextlib
import math
import os
import sqlite3
import time
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import orjson

from streamart import storage
from streamart.runtime import journal, recovery
from streamart.runtime.batch_processor import process_batch
from streamart.runtime.deduplication import DeduplicationCache
from streamart.runtime.event_parser import parse_events
from streamart.runtime.journal import JournalBlock
from streamart.runtime.keyed_processor import KeyedProcessor
from streamart.runtime.model_cache import NO_KEY
from streamart.runtime.settings import ResponseOptions, Settings
from streamart.runtime.store import Store
from streamart.version import __version__


class ErrorResponse(bytes):
    """The serialized response to a rejected event."""


class Run:
    """The only writer of a state. Use it in a `with` block, and call `start` first.

    Close it after an error from any method, because its memory may then be ahead of the store.

    Attributes
    ----------
    recovered_processor
        The processor of an existing state, with its journal replayed, or None for a new state.
    offsets
        The values that a source or a sink needs to commit together with the next events.
    response_seqs
        The seq of each response from the last `process_events`. A duplicate has its original seq.
    """

    processor: KeyedProcessor

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = path
        self.recovered_processor: KeyedProcessor | None = None
        self.offsets: dict[str, Any] = {}
        self.response_seqs: Sequence[int] = ()
        self._deduplication_cache: DeduplicationCache | None = None
        self._saved_release_and_settings: tuple[str, Settings] | None = None
        self._recovered_journal: list[tuple[int, bytes]] = []  # migrated, and held until `start`
        self._retention = journal.JournalRetention()
        with _prefix_errors_with_path(path), contextlib.ExitStack() as cleanup:
            self._store = Store(path, create=True)
            cleanup.callback(self._store.close)
            self._store.acquire_writer_lock()
            if snapshot := recovery.read_snapshot(self._store):
                processor, self.offsets = recovery.recover_run(snapshot, self._store)
                self.recovered_processor = processor
                self._saved_release_and_settings = snapshot.summary["release"], processor.settings
                self._recovered_journal = snapshot.journal
                self._retention = journal.JournalRetention(snapshot.journal, processor.counts.seq)
            cleanup.pop_all()

    def __enter__(self) -> Run:
        return self

    def __exit__(self, *error: object) -> None:
        self._store.close()

    @property
    def name(self) -> str:
        """A unique and permanent name for the state, which identifies it to a broker."""
        return str(self.offsets["name"])

    def start(self, processor: KeyedProcessor) -> None:
        """Adopt a new `processor`, or `recovered_processor`, whose settings may have changed."""
        self.processor, cache, settings = processor, processor.model_cache, processor.settings
        cache.store = self._store
        self.offsets.setdefault("name", uuid.uuid4().hex[:12])
        self._store.upgrade_format(self._recovered_journal)
        self._recovered_journal = []
        self._store.write_artifact("template", storage.dumps(cache.template_model))
        if settings.key is None:
            cache.get_or_create_model(NO_KEY)
            cache.mark_dirty(NO_KEY, processor.counts.seq)
        cache.warm_up()
        # An event must be replayed under its original rules, so a change needs a checkpoint.
        if settings.key is None or self._saved_release_and_settings != (__version__, settings):
            self.write_checkpoint()
        else:
            self._commit()

    def enable_deduplication(self) -> None:
        """From now on, a repeated line that has an id gets its original response and no new seq."""
        self._deduplication_cache = DeduplicationCache(self._read_blocks())

    def process_events(
        self,
        lines: Sequence[bytes],
        fields: Sequence[dict[str, Any] | None] | None = None,
        response_options: Sequence[ResponseOptions | None] | None = None,
    ) -> list[bytes]:
        """Process and commit `lines`, and return their responses.

        `fields` and `response_options` are the arguments of `KeyedProcessor.process_event` by line.
        An event is journaled after it is applied, so one that crashes the process is not replayed.
        """
        first_seq, timestamp = self.processor.counts.seq + 1, time.time()
        fields, options = fields or parse_events(lines), response_options or [None] * len(lines)
        result = None if any(options) else self._process_as_batch(lines, fields)
        responses, columns = result or self._process_individually(lines, fields, options)
        if columns:
            block = JournalBlock(first_seq, timestamp, self.offsets, *columns)
            if result and self._deduplication_cache and block.ids[0] is not None:
                self._deduplication_cache.add_block(block)
            recovery.record_last_label_time(self.processor, block)
            record = block.pack()
            self._store.append_journal_block(block.last_seq, record)
            self._retention.add_block(block.last_seq, len(record))
            if self._store.has_uncommitted_changes:
                self._commit()
        return responses

    def _process_as_batch(
        self, lines: Sequence[bytes], fields: Sequence[Any]
    ) -> tuple[list[bytes], list[Any]] | None:
        """Return what `_process_individually` would, or None if the events are not batchable."""
        if self._deduplication_cache and self._deduplication_cache.may_have_duplicates(lines):
            return None
        if (result := process_batch(self.processor, fields)) is None:
            return None
        (batch, responses, rejected_indexes), accepted_lines = result, list(lines)
        for index in rejected_indexes:
            accepted_lines[index], responses[index] = b"", ErrorResponse(responses[index])
        self.response_seqs = range(batch.first_seq, batch.first_seq + len(lines))
        ids, keys = batch.ids or [None] * len(lines), [NO_KEY] * len(lines)
        return responses, [accepted_lines, responses, np.asarray(batch.is_row).tolist(), ids, keys]

    def _process_individually(
        self, lines: Sequence[bytes], fields: Sequence[Any], options: Sequence[Any]
    ) -> tuple[list[bytes], list[Any]]:
        """Return the responses, and the per-event fields of a `JournalBlock` for any new events."""
        processor, models = self.processor, self.processor.model_cache
        duplicates, responses, seqs = self._deduplication_cache, [], []
        entries: list[tuple[bytes, bytes, bool, str | None, str]] = []
        for line, event_fields, event_options in zip(lines, fields, options, strict=True):
            if duplicates and (cached := duplicates.get_seq_and_response(line)):
                seq, payload = cached
            else:
                response, metadata = processor.process_event(line, event_fields, event_options)
                seq = response["seq"]
                payload = orjson.dumps(response, None, orjson.OPT_NON_STR_KEYS)
                if metadata is None:
                    payload = ErrorResponse(payload)
                    entries.append((b"", payload, False, None, NO_KEY))
                else:
                    is_row, id, key = metadata
                    entries.append((line, payload, is_row, id, key))
                    if duplicates and id is not None:
                        duplicates.add_event(seq, line, payload, is_row, id, key)
                if models.n_bytes > models.max_bytes:
                    models.evict_models()
            responses.append(payload)
            seqs.append(seq)
        self.response_seqs = seqs
        return responses, list(zip(*entries, strict=True))

    @property
    def needs_compaction(self) -> bool:
        """Whether `compact_journal` would drop any blocks."""
        return self._retention.needs_compaction(self.processor.model_cache.max_record_bytes)

    def compact_journal(self) -> None:
        """If `needs_compaction`, drop the oldest blocks after saving the models that need them."""
        if self.needs_compaction:
            self._retention.drop_oldest_blocks(self.processor.model_cache.max_record_bytes)
            self.write_checkpoint(through_seq=self._retention.last_dropped_seq)
            if self._deduplication_cache:
                self._deduplication_cache.evict_through_seq(self._retention.last_dropped_seq)

    def write_checkpoint(self, through_seq: float = math.inf) -> None:
        """Save each model that has an unsaved event up to `through_seq`, and commit."""
        cache = self.processor.model_cache
        for key in [key for key, seq in cache.dirty_keys.items() if seq <= through_seq]:
            cache.save_model(key)
        self._commit()

    def read_responses_after(self, seq: int) -> list[bytes]:
        """Return the responses after `seq`, or raise `ValueError` if the journal lacks any."""
        start, stop = self._retention.last_dropped_seq, self.processor.counts.seq
        if not start <= seq <= stop:
            raise ValueError(f"the state has the responses after seq {start}, up to seq {stop}")
        responses = [response for block in self._read_blocks() for response in block.responses]
        return responses[seq - start :]

    def sync(self) -> None:
        """Flush the committed events to the disk."""
        self._store.sync()

    def finalize_state(self) -> str | None:
        """Move all data into the main file of the state. Return a warning if that is blocked."""
        self.write_checkpoint()
        if self._store.checkpoint_wal():
            return None
        return (
            f"Another program is reading {self.path}, so the last lines are still in "
            f"{self.path}-wal. Keep the two files together."
        )

    def _read_blocks(self) -> list[JournalBlock]:
        return journal.unpack_blocks(self._store.read_records("journal"))

    def _commit(self) -> None:
        for name, record in self.processor.monitor.dump_artifacts().items():
            self._store.write_artifact(name, record)
        summary = recovery.build_checkpoint_summary(self.processor, self.offsets)
        self._store.commit(summary, self._retention.last_dropped_seq)


@contextlib.contextmanager
def open_state(path: str | os.PathLike[str]) -> Iterator[KeyedProcessor]:
    """Open a state for reading, up to its last committed event. Its run may be active or killed."""
    with _prefix_errors_with_path(path), contextlib.closing(Store(path)) as store:
        if (snapshot := recovery.read_snapshot(store)) is None:
            raise ValueError("no run has stored anything in this state yet")
        yield recovery.recover_run(snapshot, store)[0]


@contextlib.contextmanager
def _prefix_errors_with_path(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    except sqlite3.Error as error:
        raise OSError(f"{path}: {error}") from None
