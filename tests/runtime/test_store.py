"""The durability, the size and the validation of a run's SQLite state."""

import os
import random
import shutil
import sqlite3
import threading
from contextlib import closing

import pytest

import streamart
from streamart.runtime import Run, event_parser, journal, open_state, wal_sync
from tests.contract.streams import get_learned_state
from tests.runtime.helpers import (
    TIMEOUT_SECONDS,
    collect_responses,
    create_processor,
    encode_events,
    generate_events,
    get_estimator,
    snapshot_processor,
    snapshot_saved_state,
)

LAST_EVENT = b'{"a": 1, "y": "last"}'


@pytest.fixture
def state_path(tmp_path):
    """A state as after a crash: a checkpoint, pending rows, and three later journal blocks."""
    lines = generate_events(300)
    with Run(tmp_path / "state") as run:
        run.start(create_processor())
        run.process_events(lines[:200])
        run.write_checkpoint()
        for block in (lines[200:250], lines[250:300], lines[300:]):
            run.process_events(block)
    return tmp_path / "state"


def execute_sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute(statement)


def begin_read_transaction(db):
    db.execute("BEGIN")
    db.execute("SELECT count(*) FROM journal").fetchall()


def test_reader_recovers_every_committed_event(tmp_path):
    lines, rng, reference = generate_events(600), random.Random(0), create_processor(max_waiting=30)
    with Run(tmp_path / "state") as run:
        run.start(create_processor(max_waiting=30))
        while block := lines[reference.counts.seq :][: rng.randrange(1, 40)]:
            run.process_events(block)
            collect_responses(reference, block)
            if rng.random() < 0.3:
                run.write_checkpoint()
            assert snapshot_saved_state(run.path) == snapshot_processor(reference)


def test_load_replays_the_journal(state_path):
    reference = create_processor()
    collect_responses(reference, generate_events(300))
    expected = get_learned_state(get_estimator(reference))
    assert get_learned_state(streamart.load(state_path)) == expected


def test_state_size_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "MAX_RETAINED_EVENTS", 3000)
    file_sizes = []
    with Run(tmp_path / "state") as run:
        run.start(create_processor(max_waiting=500))
        for start in range(0, 40_000, 2000):
            run.process_events(encode_events({"id": start + i, "a": 1.5} for i in range(2000)))
            run.compact_journal()
            run.finalize_state()
            file_sizes.append(run.path.stat().st_size)
        assert run.processor.model_cache.totals.expired == 39_500
    assert file_sizes[-1] <= 1.1 * file_sizes[3]


def test_event_rejected_before_an_upgrade_stays_rejected(tmp_path, monkeypatch):
    with monkeypatch.context() as old_release, Run(tmp_path / "state") as run:
        old_release.setattr(event_parser, "MAX_EVENT_BYTES", 20)
        run.start(create_processor())
        run.process_events([b'{"a": 1, "y": "over the limit"}', b'{"a": 1, "y": 1}'])
    with open_state(run.path) as processor:
        assert (get_estimator(processor).classes, processor.counts.n_rejected) == ([1], 1)


def test_event_accepted_before_an_upgrade_is_never_dropped(state_path, monkeypatch):
    expected = snapshot_saved_state(state_path)
    with monkeypatch.context() as new_release:
        new_release.setattr(event_parser, "MAX_EVENT_BYTES", 20)
        with pytest.raises(ValueError, match=f"run streamart {streamart.__version__} on the state"):
            Run(state_path)
    with Run(state_path) as run:
        assert snapshot_processor(run.recovered_processor) == expected


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 99", "newer format, version 99"),
        ("PRAGMA application_id = 1", "not the state of"),
        ("DELETE FROM checkpoint", "damaged: it has no checkpoint"),
        ("DELETE FROM journal WHERE seq = 300", "damaged: its journal has a gap"),
        ("DELETE FROM models", "models are missing"),
        ("DELETE FROM parts", "is missing"),
        ("UPDATE journal SET seq = seq + 1000", "damaged: a checksum"),
        ("UPDATE journal SET record = substr(record, 1, 50)", "damaged: a checksum"),
        ("UPDATE models SET record = substr(record, 1, 500)", "damaged: a checksum"),
        ("DROP TABLE models", "damaged"),
    ],
)
def test_invalid_state_is_rejected_by_readers_and_writers(state_path, statement, message):
    execute_sql(state_path, statement)
    with pytest.raises(ValueError, match=message):
        snapshot_saved_state(state_path)
    with pytest.raises(ValueError, match=message):
        Run(state_path)


def test_truncated_state_is_rejected(state_path):
    data = state_path.read_bytes()
    for length in (50, 4096, len(data) // 2, len(data) - 4096):
        state_path.write_bytes(data[:length])
        with pytest.raises(ValueError, match="cut off"):
            Run(state_path)


def test_bit_flip_is_detected_or_has_no_effect(state_path):
    data, expected, n_detected = state_path.read_bytes(), snapshot_saved_state(state_path), 0
    for offset in random.Random(0).sample(range(len(data)), 50):
        state_path.write_bytes(data[:offset] + bytes([data[offset] ^ 4]) + data[offset + 1 :])
        try:
            assert snapshot_saved_state(state_path) == expected
        except ValueError:
            n_detected += 1
    assert n_detected > 10


@pytest.mark.parametrize("file_type", ["text", "saved model", "database"])
def test_file_of_another_type_is_rejected_and_unmodified(tmp_path, file_type):
    path = tmp_path / "file"
    if file_type == "text":
        path.write_text("a,b\n1,2\n")
    elif file_type == "saved model":
        streamart.save(streamart.StreamARTMAP(), path)
    else:
        execute_sql(path, "CREATE TABLE orders (id)")
    original = path.read_bytes()
    with pytest.raises(ValueError, match="not the state of"):
        Run(path)
    assert path.read_bytes() == original
    assert list(tmp_path.iterdir()) == [path]


def test_wal_is_flushed_during_an_open_read_transaction(state_path, monkeypatch):
    monkeypatch.setattr(wal_sync, "SYNC_INTERVAL_SECONDS", 0.01)
    with Run(state_path) as run, closing(sqlite3.connect(state_path)) as reader:
        run.start(run.recovered_processor)
        run.sync()
        begin_read_transaction(reader)
        is_flushed, initial_stat = threading.Event(), os.stat(f"{state_path}-wal")

        def record_fsync(fd):
            stat = os.fstat(fd)  # The size excludes a concurrent flush of an earlier commit.
            if os.path.samestat(stat, initial_stat) and stat.st_size > initial_stat.st_size:
                is_flushed.set()

        monkeypatch.setattr(os, "fsync", record_fsync)
        run.process_events([LAST_EVENT])
        assert is_flushed.wait(TIMEOUT_SECONDS)


def test_finalized_state_is_a_single_file_despite_an_idle_connection(state_path, tmp_path):
    with closing(sqlite3.connect(state_path)) as idle_connection:
        with Run(state_path) as run:
            run.start(run.recovered_processor)
            idle_connection.execute("SELECT count(*) FROM journal").fetchall()
            run.process_events([LAST_EVENT])
            assert run.finalize_state() is None
        copy_path = shutil.copy(state_path, tmp_path / "copy")
        assert snapshot_saved_state(copy_path) == snapshot_processor(run.processor)


def test_finalize_warns_if_a_reader_blocks_the_wal_checkpoint(state_path, monkeypatch):
    monkeypatch.setattr("streamart.runtime.store._CLOSE_BUSY_TIMEOUT_MS", 10)
    with Run(state_path) as run, closing(sqlite3.connect(state_path)) as reader:
        run.start(run.recovered_processor)
        begin_read_transaction(reader)
        run.process_events([LAST_EVENT])
        assert f"still in {state_path}-wal" in run.finalize_state()


def test_backup_of_an_active_state_is_complete(state_path, tmp_path):
    with Run(state_path) as run:
        run.start(run.recovered_processor)
        run.process_events([LAST_EVENT])
        execute_sql(state_path, f"VACUUM INTO '{tmp_path}/copy'")
        assert snapshot_saved_state(tmp_path / "copy") == snapshot_processor(run.processor)
