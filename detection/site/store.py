"""A site's folder: records in SQLite, and pictures as files beside it.

A file is named by its content, and is whole before a record that names it is committed. So a kill leaves at most a
file that nothing names. One writer works at a time, and files are written and deleted only by that one.
"""

import hashlib
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from detection.site.records import Decision, Sighting, VisitRecord
from stereo.support.errors import InputError, RigsightError, first_fault
from stereo.support.files import is_taken, write_file

VERSION = 1
DATABASE = "site.sqlite"
BASELINES, PICTURES = "baselines", "pictures"

_APPLICATION_ID = int.from_bytes(b"RgSi")
_WAIT_FOR_WRITER_S = 300
_FILE_NAME = re.compile(r"[0-9a-f]{32}\.(jpg|npz)")
_SCHEMA = [
    "CREATE TABLE decisions (number INTEGER PRIMARY KEY, asset TEXT, kind TEXT, undone INTEGER, record TEXT)",
    "CREATE INDEX decisions_of ON decisions (asset)",
    "CREATE TABLE signatures (view TEXT PRIMARY KEY, signature BLOB)",
    "CREATE TABLE visits (asset TEXT, origin TEXT, id TEXT, record TEXT, UNIQUE (asset, origin, id))",
    """CREATE TABLE sightings (
        asset TEXT, origin TEXT, defect TEXT, visit TEXT, record TEXT, UNIQUE (asset, origin, defect, visit)
    )""",
    "CREATE INDEX sightings_of ON sightings (defect)",
    "CREATE TABLE pictures (name TEXT PRIMARY KEY, users INTEGER)",
    "CREATE TABLE revision (number INTEGER)",
    "INSERT INTO revision VALUES (0)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
]
_OF_BASELINES = ("baseline", "zone", "accept")
_DECISION, _VISIT, _SIGHTING = TypeAdapter(Decision), TypeAdapter(VisitRecord), TypeAdapter(Sighting)

Record = TypeVar("Record")


class SiteError(RigsightError):
    """A site can't be read or written."""


def refuse_within(site: Path, photos: Path | None) -> None:
    """A site's pictures would be taken for photos of any folder around it."""
    if photos is not None and site.resolve().is_relative_to(photos.resolve()):
        raise InputError(f"The site {site} lies among the photos in {photos}. Keep it in a folder beside them.")


class Store:
    """Opens a site's records. It holds nothing open, so any thread or process may use it."""

    def __init__(self, folder: Path, *, create: bool) -> None:
        self.folder = folder
        if not (folder / DATABASE).is_file():
            if not create:
                raise InputError(f"{folder} is not a site. Check the path, or begin one with `stereo-detect baseline`.")
            # Another writer may have begun it since the first look.
            if is_taken(folder) and not (folder / DATABASE).is_file():
                raise InputError(f"{folder} holds other things, and is not a site. Give a new or empty folder.")
            folder.mkdir(parents=True, exist_ok=True)
        with self._transaction("IMMEDIATE" if create else "DEFERRED", mode="rwc" if create else "rw") as database:
            kind, version, tables = (
                database.execute(query).fetchone()[0]
                for query in ("PRAGMA application_id", "PRAGMA user_version", "SELECT count(*) FROM sqlite_master")
            )
            if not tables and create:
                for statement in _SCHEMA:
                    database.execute(statement)
            elif not tables:
                raise InputError(f"{folder} has no baseline yet. Record one with `stereo-detect baseline`.")
            elif kind != _APPLICATION_ID:
                raise InputError(f"{folder / DATABASE} is another program's database. Give another folder.")
            elif version != VERSION:
                raise InputError(f"{folder} is a site of version {version}, and this is {VERSION}. Upgrade Rigsight.")

    @contextmanager
    def reading(self) -> Iterator["Records"]:
        """The records as they stand at one moment."""
        with self._transaction("DEFERRED") as database:
            yield Records(self, database)

    @contextmanager
    def writing(self) -> Iterator["Records"]:
        """Wait for any other writer. What the block writes is kept whole, or not at all."""
        with self._transaction("IMMEDIATE") as database:
            yield Records(self, database)
        with self._transaction("IMMEDIATE") as database:
            for (name,) in database.execute("DELETE FROM pictures WHERE users = 0 RETURNING name").fetchall():
                self.path(PICTURES, name).unlink(missing_ok=True)

    @contextmanager
    def _transaction(self, kind: str, mode: str = "rw") -> Iterator[sqlite3.Connection]:
        # SQLite's default journal, unlike its log, works on a network share and leaves one file to copy.
        address = f"{(self.folder / DATABASE).absolute().as_uri()}?mode={mode}"
        try:
            with closing(
                sqlite3.connect(address, timeout=_WAIT_FOR_WRITER_S, isolation_level=None, uri=True)
            ) as database:
                database.execute(f"BEGIN {kind}")
                yield database
                database.execute("COMMIT")
        except sqlite3.Error as error:
            raise SiteError(
                f"{self.folder / DATABASE} can't be used: {error}. Check its disk and its permissions, or restore the "
                "site from a copy."
            ) from error

    def path(self, kind: str, name: str) -> Path:
        if not _FILE_NAME.fullmatch(name):
            raise InputError(f"{self.folder} holds no file {name!r}.")
        return self.folder / kind / name[:2] / name

    def read(self, kind: str, name: str) -> bytes:
        try:
            return self.path(kind, name).read_bytes()
        except FileNotFoundError as error:
            raise SiteError(f"{error.filename} is missing. Copy the whole site, or restore it from a copy.") from error


class Records:
    """The queries of one transaction."""

    def __init__(self, store: Store, database: sqlite3.Connection) -> None:
        self.store, self._run = store, database.execute

    def put_file(self, kind: str, content: bytes, suffix: str) -> str:
        name = hashlib.blake2b(content, digest_size=16).hexdigest() + suffix
        if not (path := self.store.path(kind, name)).exists():
            write_file(path, content)
        return name

    def revision(self) -> int:
        """Rises whenever any baseline changes."""
        return int(self._run("SELECT number FROM revision").fetchone()[0])

    def assets(self) -> list[str]:
        """Those that have a baseline, in the order in which they got it."""
        query = "SELECT asset FROM decisions WHERE kind = 'baseline' AND NOT undone GROUP BY asset ORDER BY min(number)"
        return [asset for (asset,) in self._run(query)]

    def assets_with_defects(self) -> list[str]:
        return [asset for (asset,) in self._run("SELECT DISTINCT asset FROM sightings ORDER BY asset")]

    def defects_like(self, prefix: str) -> list[tuple[str, str]]:
        """Each defect whose id begins so, with its asset."""
        query = "SELECT DISTINCT defect, asset FROM sightings WHERE substr(defect, 1, ?) = ?"
        return self._run(query, (len(prefix), prefix)).fetchall()

    def decisions(self, asset: str | None = None) -> list[Decision]:
        """Oldest first, with those that were undone."""
        where, values = ("", ()) if asset is None else ("WHERE asset = ?", (asset,))
        rows = self._run(f"SELECT number, record FROM decisions {where} ORDER BY number", values)
        return [replace(self._parsed(_DECISION, record), number=number) for number, record in rows]

    def decide(self, decision: Decision) -> Decision:
        """Store a new decision, or a changed one under its number."""
        row = decision.number or None, decision.asset, decision.kind, bool(decision.undone)
        cursor = self._run("REPLACE INTO decisions VALUES (?, ?, ?, ?, ?)", (*row, _text(_DECISION, decision)))
        if decision.kind in _OF_BASELINES:
            self._run("UPDATE revision SET number = number + 1")
        return replace(decision, number=cursor.lastrowid or 0)

    def put_signature(self, view: str, signature: bytes) -> None:
        self._run("REPLACE INTO signatures VALUES (?, ?)", (view, signature))

    def signatures(self) -> dict[str, bytes]:
        return dict(self._run("SELECT view, signature FROM signatures"))

    def visits(self, asset: str, origin: str) -> list[VisitRecord]:
        """By their time, and else by their arrival."""
        rows = self._run("SELECT record FROM visits WHERE asset = ? AND origin = ? ORDER BY rowid", (asset, origin))
        return sorted((self._parsed(_VISIT, record) for (record,) in rows), key=lambda visit: visit.time)

    def put_visit(self, asset: str, origin: str, visit: VisitRecord) -> None:
        query = "INSERT INTO visits VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET record = excluded.record"
        self._run(query, (asset, origin, visit.id, _text(_VISIT, visit)))

    def sightings(self, asset: str, origin: str) -> list[Sighting]:
        rows = self._run("SELECT record FROM sightings WHERE asset = ? AND origin = ? ORDER BY rowid", (asset, origin))
        return [self._parsed(_SIGHTING, record) for (record,) in rows]

    def put_sighting(self, origin: str, sighting: Sighting) -> None:
        """Store a sighting, in place of any of its defect at that visit."""
        key = sighting.finding.asset, origin, sighting.finding.id, sighting.visit
        query = "SELECT record FROM sightings WHERE asset = ? AND origin = ? AND defect = ? AND visit = ?"
        self._count_users([self._parsed(_SIGHTING, record) for (record,) in self._run(query, key)], -1)
        self._count_users([sighting], 1)
        query = "INSERT INTO sightings VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET record = excluded.record"
        self._run(query, (*key, _text(_SIGHTING, sighting)))

    def _count_users(self, sightings: Iterable[Sighting], more: int) -> None:
        query = "INSERT INTO pictures VALUES (?, ?) ON CONFLICT DO UPDATE SET users = users + excluded.users"
        for name in (name for one in sightings if one.pictures for name in one.pictures.names):
            self._run(query, (name, more))

    def _parsed(self, adapter: TypeAdapter[Record], record: str) -> Record:
        try:
            return adapter.validate_json(record)
        except ValidationError as error:
            raise SiteError(
                f"{self.store.folder / DATABASE} is damaged ({first_fault(error)}). Restore the site from a copy."
            ) from error


def _text(adapter: TypeAdapter[Record], record: Record) -> str:
    return adapter.dump_json(record).decode()


def now() -> datetime:
    return datetime.now().astimezone()
