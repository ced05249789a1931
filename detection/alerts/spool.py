"""Alerts wait on disk until they are delivered."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from stereo.support.errors import InputError, RigsightError
from stereo.support.files import PathLike

VERSION = 1
DEFAULT_LIMIT_BYTES = 256 * 2**20


class SpoolError(RigsightError):
    """An alert can't be stored."""


class Spool:
    """A first-in, first-out queue in SQLite, safe across threads, processes and power cuts.

    A full spool refuses new alerts. It never discards one.
    """

    def __init__(self, path: PathLike, limit_bytes: int = DEFAULT_LIMIT_BYTES) -> None:
        self.path, self.limit_bytes = Path(path), limit_bytes
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._lock = threading.Lock()
        with self._guarded():
            self._database = sqlite3.connect(self.path, timeout=30, check_same_thread=False)
            found = self._database.execute("PRAGMA user_version").fetchone()[0]
            if found != VERSION and self._database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                raise InputError(f"{self.path} is not a version {VERSION} alert spool. Choose another file.")
            page_bytes = self._database.execute("PRAGMA page_size").fetchone()[0]
            self._database.executescript(f"""
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = FULL;
                PRAGMA max_page_count = {max(8, limit_bytes // page_bytes)};
                BEGIN IMMEDIATE;
                CREATE TABLE IF NOT EXISTS alerts (
                    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE, topic TEXT, payload BLOB
                );
                PRAGMA user_version = {VERSION};
                COMMIT;
            """)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except sqlite3.Error as error:
                if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                    raise SpoolError(
                        f"The alert spool {self.path} has reached its limit of {self.limit_bytes / 2**20:.3g} MB, or "
                        "its disk is full. The alerts in it are kept. Restore the broker, or free some space."
                    ) from error
                raise SpoolError(
                    f"The alert spool {self.path} can't be used: {error}. Check its disk, or choose another file."
                ) from error

    def put(self, alert_id: str, topic: str, payload: bytes) -> None:
        """Store an alert, unless one with its id is still waiting."""
        with self._guarded(), self._database:
            self._database.execute(
                "INSERT OR IGNORE INTO alerts (id, topic, payload) VALUES (?, ?, ?)", (alert_id, topic, payload)
            )

    def waiting(self, after: int, limit: int) -> list[tuple[int, str, bytes]]:
        """The oldest alerts numbered above `after`, as (number, topic, payload)."""
        with self._guarded():
            query = "SELECT number, topic, payload FROM alerts WHERE number > ? ORDER BY number LIMIT ?"
            return self._database.execute(query, (after, limit)).fetchall()

    def remove(self, numbers: Iterable[int]) -> None:
        with self._guarded(), self._database:
            self._database.executemany("DELETE FROM alerts WHERE number = ?", [(number,) for number in numbers])

    def __len__(self) -> int:
        with self._guarded():
            return int(self._database.execute("SELECT count(*) FROM alerts").fetchone()[0])

    def close(self) -> None:
        with self._lock:
            self._database.close()
