"""Alerts wait on disk until they are delivered."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from detection.alerts.message import Message
from stereo.support.errors import InputError, RigsightError
from stereo.support.files import PathLike

VERSION = 2
DEFAULT_LIMIT_BYTES = 256 * 2**20


class SpoolError(RigsightError):
    """An alert can't be stored."""


class Spool:
    """A first-in, first-out queue in SQLite, safe across threads, processes and power cuts.

    One file holds a queue for each kind of sink. A full spool refuses new alerts. It never discards one.
    """

    def __init__(self, path: PathLike, queue: str, limit_bytes: int = DEFAULT_LIMIT_BYTES) -> None:
        self.path, self.queue, self.limit_bytes = Path(path), queue, limit_bytes
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._lock = threading.Lock()
        with self._guarded():
            database = self._database = sqlite3.connect(self.path, timeout=30, check_same_thread=False)
            with database:
                database.execute("BEGIN IMMEDIATE")
                self._bring_up_to_date()
            page_bytes = database.execute("PRAGMA page_size").fetchone()[0]
            database.executescript(f"""
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = FULL;
                PRAGMA max_page_count = {max(8, limit_bytes // page_bytes)};
            """)

    def _bring_up_to_date(self) -> None:
        run = self._database.execute
        version = run("PRAGMA user_version").fetchone()[0]
        tables = {name for (name,) in run("SELECT name FROM sqlite_master WHERE type = 'table'")} - {"sqlite_sequence"}
        if tables and (version, tables) not in [(1, {"alerts"}), (VERSION, {"messages"})]:
            raise InputError(f"{self.path} is not an alert spool of version {VERSION} or less. Choose another file.")
        run("""
            CREATE TABLE IF NOT EXISTS messages (
                number INTEGER PRIMARY KEY AUTOINCREMENT, queue TEXT, id TEXT, payload BLOB, topic TEXT,
                UNIQUE (queue, id)
            )
        """)
        run("CREATE INDEX IF NOT EXISTS in_order ON messages (queue, number)")
        if "alerts" in tables:
            run("INSERT INTO messages SELECT number, 'mqtt', id, payload, topic FROM alerts")
            run("DROP TABLE alerts")
        run(f"PRAGMA user_version = {VERSION}")

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except sqlite3.Error as error:
                if isinstance(error, sqlite3.OperationalError) and error.sqlite_errorcode == sqlite3.SQLITE_FULL:
                    raise SpoolError(
                        f"The alert spool {self.path} has reached its limit of {self.limit_bytes / 2**20:.3g} MB, or "
                        "its disk is full. The alerts in it are kept. Restore delivery, or free some space."
                    ) from error
                raise SpoolError(
                    f"The alert spool {self.path} can't be used: {error}. Check its disk, or choose another file."
                ) from error

    def put(self, alert_id: str, payload: bytes) -> None:
        """Store an alert, unless one with its id is still waiting."""
        with self._guarded(), self._database:
            query = "INSERT OR IGNORE INTO messages (queue, id, payload) VALUES (?, ?, ?)"
            self._database.execute(query, (self.queue, alert_id, payload))

    def waiting(self, after: int, limit: int) -> list[Message]:
        """The oldest alerts numbered above `after`."""
        with self._guarded():
            query = """
                SELECT number, id, payload, topic FROM messages WHERE queue = ? AND number > ? ORDER BY number LIMIT ?
            """
            return [Message(*row) for row in self._database.execute(query, (self.queue, after, limit))]

    def remove(self, messages: Iterable[Message]) -> None:
        with self._guarded(), self._database:
            self._database.executemany("DELETE FROM messages WHERE number = ?", [(one.number,) for one in messages])

    def __len__(self) -> int:
        with self._guarded():
            query = "SELECT count(*) FROM messages WHERE queue = ?"
            return int(self._database.execute(query, (self.queue,)).fetchone()[0])

    def close(self) -> None:
        with self._lock:
            self._database.close()
