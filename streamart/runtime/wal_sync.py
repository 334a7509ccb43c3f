"""Flushes the write-ahead log of a state to the disk, independently of its run and its readers.

SQLite's own checkpoint is not sufficient: it flushes nothing while a reader has an old transaction.
"""

import os
import threading

SYNC_INTERVAL_SECONDS = 0.5
"""With the duration of a flush, this limits the loss at a power failure to one second."""


class WalSyncer:
    """A thread that calls `sync` periodically, until `close`."""

    def __init__(self, wal_path: str) -> None:
        self._wal_path = wal_path
        self._n_commits = self._n_synced_commits = 0
        self._sync_error: OSError | None = None
        self._close_event = threading.Event()
        self._thread = threading.Thread(target=self._run_sync_loop, daemon=True)
        self._thread.start()

    def record_commit(self) -> None:
        """Count a commit. Raise the error of a failed flush, before any further response."""
        self._n_commits += 1
        if self._sync_error:
            raise self._sync_error

    def sync(self) -> None:
        n_commits = self._n_commits
        if n_commits != self._n_synced_commits:
            # Closing a file releases this process's locks on it, but SQLite has none on the log.
            with open(self._wal_path, "rb", buffering=0) as wal_file:
                os.fsync(wal_file.fileno())
            self._n_synced_commits = n_commits

    def close(self) -> None:
        self._close_event.set()
        self._thread.join()

    def _run_sync_loop(self) -> None:
        try:
            while not self._close_event.wait(SYNC_INTERVAL_SECONDS):
                self.sync()
        except OSError as error:
            self._sync_error = error
