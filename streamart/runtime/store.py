"""A run's state in SQLite: a summary, the model of each key, and a journal of the latest events.

The database uses a write-ahead log (WAL), in which a commit survives a crash of the process without
waiting for the disk. SQLite does not verify its rows, so each record has a checksum.
"""

import contextlib
import json
import os
import sqlite3
import zlib
from pathlib import Path
from typing import Any

import filelock
import lz4.block

from streamart.migrations import FORMAT_VERSION, RunSnapshot
from streamart.runtime.wal_sync import WalSyncer
from streamart.storage.envelope import CorruptDataError

_APPLICATION_ID = int.from_bytes(b"sART")
_SCHEMA_VERSION = 2  # the format that last changed the tables
_SCHEMA = (
    f"PRAGMA application_id = {_APPLICATION_ID}",
    "CREATE TABLE checkpoint (summary BLOB NOT NULL)",
    "CREATE TABLE parts (name TEXT PRIMARY KEY, record BLOB NOT NULL)",  # the artifacts
    "CREATE TABLE models"
    " (key TEXT PRIMARY KEY, error_rate REAL, labels INTEGER NOT NULL, record BLOB NOT NULL)",
    "CREATE INDEX worst ON models (error_rate, key, labels) WHERE error_rate IS NOT NULL",
    "CREATE TABLE journal (seq INTEGER PRIMARY KEY, record BLOB NOT NULL)",
)
_STATE_IN_USE_MESSAGE = "the state is in use by another `streamart run` or `streamart serve`"
_WAL_AUTOCHECKPOINT_PAGES = 8000  # of 4 kB; a WAL checkpoint waits for the disk
_CLOSE_BUSY_TIMEOUT_MS = 3000  # for a reader to end its transaction


class CorruptStateError(CorruptDataError):
    """The database fails a consistency check. The argument is the cause."""

    def __str__(self) -> str:
        return f"the state is damaged: {self.args[0]}"


class Store:
    """The database of a state. An invalid file raises `ValueError`.

    A reader changes nothing, can run beside the writer, and has a consistent view from `begin_read`
    until `close`. The writer's changes form one transaction until `commit`.
    """

    def __init__(self, path: str | os.PathLike[str], *, create: bool = False) -> None:
        self._path = Path(os.path.realpath(path))
        self._lock: filelock.BaseFileLock | None = None
        self._syncer: WalSyncer | None = None
        self.format_version = 0  # 0 for an empty database
        uri = f"{self._path.as_uri()}?mode={'rwc' if create else 'rw'}"
        self._db = sqlite3.connect(
            uri, uri=True, isolation_level=None, timeout=30, check_same_thread=False
        )

    def acquire_writer_lock(self) -> None:
        """Become the only writer, until `close` or the exit of this process."""
        self._check_format()  # first, so that a foreign file is unchanged and gets no lock file
        lock = filelock.FileLock(f"{self._path}-lock", timeout=0.5, thread_local=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise ValueError(_STATE_IN_USE_MESSAGE) from None
        self._lock = lock
        # An earlier release may not use the lock file, but it has an open connection.
        if 0 < self.format_version < FORMAT_VERSION and not self._try_disable_wal():
            raise ValueError(_STATE_IN_USE_MESSAGE)
        self._db.executescript(
            "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            f"PRAGMA secure_delete = OFF; PRAGMA wal_autocheckpoint = {_WAL_AUTOCHECKPOINT_PAGES};"
            f"PRAGMA journal_size_limit = {8 << 20}"
        )
        self._syncer = WalSyncer(f"{self._path}-wal")

    # Reading

    def begin_read(self) -> int:
        """Start a reader's transaction, and return `format_version`."""
        if not self._lock:
            self._db.execute("BEGIN")
        self._check_format()
        return self.format_version

    def read_snapshot(self) -> RunSnapshot:
        """Return everything except the keys' models, without migrating it."""
        (summary,), journal = self.read_checkpoint(), self.read_records("journal")
        rows = self._query("SELECT name, record FROM parts")
        artifacts = {name: _verify_checksum(name, record) for name, record in rows}
        if self._query("SELECT count(*) FROM models")[0][0] != summary["totals"]["keys"]:
            raise CorruptStateError("some of its models are missing")
        return RunSnapshot(summary, artifacts, journal)

    def read_checkpoint(self) -> tuple[Any, ...]:
        """Return the only row of the checkpoint table, with its first column parsed."""
        if len(rows := self._query("SELECT * FROM checkpoint")) != 1:
            raise CorruptStateError("it has no checkpoint")
        return json.loads(_verify_checksum(0, rows[0][0])), *rows[0][1:]

    def read_records(self, table: str) -> list[tuple[int, bytes]]:
        """Return the seq and the verified record of each row of `table`, in order."""
        rows = self._query(f"SELECT seq, record FROM {table} ORDER BY seq")
        return [(seq, _verify_checksum(seq, record)) for seq, record in rows]

    def read_model(self, key: str) -> bytes | None:
        rows = self._query("SELECT record FROM models WHERE key = ?", key)
        return lz4.block.decompress(_verify_checksum(key, rows[0][0])) if rows else None

    def read_highest_error_keys(self, count: int) -> list[tuple[str, float, int]]:
        ranked = "SELECT key, error_rate, labels FROM models WHERE error_rate IS NOT NULL"
        return self._query(f"{ranked} ORDER BY error_rate DESC, key DESC LIMIT ?", count)

    def _query(self, statement: str, *values: Any) -> list[Any]:
        try:
            return self._db.execute(statement, values).fetchall()
        except UnicodeDecodeError:  # SQLite's error message quotes the corrupt bytes.
            raise CorruptStateError("its tables cannot be read") from None
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            if code == sqlite3.SQLITE_NOTADB:
                raise ValueError("not the state of a `streamart run`") from None
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR):
                raise CorruptDataError(f"the state is cut off or damaged: {error}") from None
            raise

    def _check_format(self) -> None:
        """Set `format_version`, or raise unless the database is empty or a supported state."""
        [(application_id, version, n_tables)] = self._query(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        )
        if (application_id or n_tables) and (application_id != _APPLICATION_ID or version < 1):
            raise ValueError("an SQLite database, but not the state of a `streamart run`")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"the state is in a newer format, version {version}, and this streamart "
                f"reads up to version {FORMAT_VERSION}; upgrade streamart"
            )
        self.format_version = version if application_id else 0

    # Writing

    @property
    def has_uncommitted_changes(self) -> bool:
        return self._db.in_transaction

    def upgrade_format(self, migrated_journal: list[tuple[int, bytes]]) -> None:
        """Convert an empty or old database. The caller must write all artifacts and then commit."""
        if self.format_version == FORMAT_VERSION:
            return
        if self.format_version < _SCHEMA_VERSION:
            for table in ("checkpoint", "waiting", "journal"):
                self._write(f"DROP TABLE IF EXISTS {table}")
            for statement in _SCHEMA:
                self._write(statement)
        self._write("DELETE FROM parts")  # An artifact may have been renamed.
        for seq, block in migrated_journal:
            self._write("REPLACE INTO journal VALUES (?, ?)", seq, _add_checksum(seq, block))
        self._write(f"PRAGMA user_version = {FORMAT_VERSION}")
        self.format_version = FORMAT_VERSION

    def write_model(self, key: str, error_rate: float | None, n_labels: int, record: bytes) -> None:
        """Write a key's model. It is compressed, because a new model is mostly empty tables."""
        statement = (
            "INSERT INTO models VALUES (?1, ?2, ?3, ?4) "
            "ON CONFLICT (key) DO UPDATE SET error_rate = ?2, labels = ?3, record = ?4"
        )
        record = _add_checksum(key, lz4.block.compress(record))
        self._write(statement, key, error_rate, n_labels, record)

    def write_artifact(self, name: str, record: bytes) -> None:
        self._write("REPLACE INTO parts VALUES (?, ?)", name, _add_checksum(name, record))

    def append_journal_block(self, seq: int, block: bytes) -> None:
        """Add the block that ends at `seq`. It is committed unless `has_uncommitted_changes`."""
        self._db.execute("INSERT INTO journal VALUES (?, ?)", (seq, _add_checksum(seq, block)))
        self._notify_syncer()

    def commit(self, summary: dict[str, Any], last_dropped_seq: int) -> None:
        """Replace the summary, drop the journal up to `last_dropped_seq`, and commit."""
        record = _add_checksum(0, json.dumps(summary).encode())
        self._write("DELETE FROM journal WHERE seq <= ?", last_dropped_seq)
        self._write("DELETE FROM checkpoint")
        self._write("INSERT INTO checkpoint VALUES (?)", record)
        self._write("COMMIT")
        self._notify_syncer()

    def sync(self) -> None:
        """Flush the commits to the disk now, instead of within a second."""
        if self._syncer:
            self._syncer.sync()

    def checkpoint_wal(self) -> bool:
        """Move the WAL into the database file, and return whether that file is now complete."""
        self.sync()
        self._db.execute(f"PRAGMA busy_timeout = {_CLOSE_BUSY_TIMEOUT_MS}")
        _, n_logged, n_moved = self._db.execute("PRAGMA wal_checkpoint(FULL)").fetchone()
        return bool(0 <= n_logged == n_moved)

    def close(self) -> None:
        if self._syncer:
            self._syncer.close()
            with contextlib.suppress(sqlite3.Error):
                self._db.rollback()
                self._try_disable_wal()  # Without a WAL, the state also opens on a read-only disk.
        self._db.close()
        if self._lock:
            self._lock.release()

    def _write(self, statement: str, *values: Any) -> None:
        if not self._db.in_transaction:
            self._db.execute("BEGIN IMMEDIATE")
        self._db.execute(statement, values)

    def _notify_syncer(self) -> None:
        if self._syncer:
            self._syncer.record_commit()

    def _try_disable_wal(self) -> bool:
        """Return False if another connection is open, which prevents it."""
        try:
            self._db.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
            return False
        return True


def _compute_checksum(primary_key: object, content: bytes) -> bytes:
    """Return a CRC-32 that is seeded with a seq or a name, so that it detects a moved record."""
    seed = primary_key if isinstance(primary_key, int) else zlib.crc32(str(primary_key).encode())
    return zlib.crc32(content, seed & 0xFFFFFFFF).to_bytes(4, "little")


def _add_checksum(primary_key: int | str, content: bytes) -> bytes:
    return _compute_checksum(primary_key, content) + content


def _verify_checksum(primary_key: object, record: object) -> bytes:
    if isinstance(record, bytes) and record[:4] == _compute_checksum(primary_key, record[4:]):
        return record[4:]
    raise CorruptStateError("a checksum does not match")
