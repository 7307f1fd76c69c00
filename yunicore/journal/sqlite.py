"""The journal in one SQLite file."""

import contextlib
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from yunicore.journal.file_lock import try_lock
from yunicore.journal.store import FORMAT_VERSION, Frame, StoredSnapshot
from yunicore.model.errors import JournalDamaged, JournalError, JournalLocked

_APPLICATION_ID = 0x59554E49  # "YUNI"
_ROWS_PER_STATEMENT = 300
_SNAPSHOT_WRITE_BYTES = 1 << 20

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE batches (seq INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, payload BLOB NOT NULL);
CREATE TABLE snapshots (seq INTEGER PRIMARY KEY, part_count INTEGER NOT NULL);
CREATE TABLE snapshot_parts (
    seq INTEGER NOT NULL, position INTEGER NOT NULL, checksum INTEGER NOT NULL, payload BLOB NOT NULL,
    PRIMARY KEY (seq, position)
);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class SqliteJournal:
    def __init__(self, path: str) -> None:
        self.name = f"journal {path!r}"
        # Resolved, so that two names for one file meet at one lock.
        self._path = os.path.realpath(path)
        self._mutex = threading.Lock()
        self._resources = contextlib.ExitStack()

    @contextlib.contextmanager
    def _reporting(self, doing: str) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_NOTADB:
                raise JournalError(f"{self.name} is not a yunicore journal; give a new path, or that of one") from None
            failure = JournalDamaged if code == sqlite3.SQLITE_CORRUPT else JournalError
            raise failure(f"{self.name} cannot be {doing}: {error}") from error
        except OSError as error:
            raise JournalError(f"{self.name} cannot be {doing}: {error.strerror}") from error

    def open(self) -> None:
        with self._reporting("opened"), contextlib.ExitStack() as resources:
            if not os.path.isdir(os.path.dirname(self._path)) or os.path.isdir(self._path):
                raise JournalError(f"{self.name} cannot be opened: give the path of a file in a folder that exists")
            self._db = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
            resources.callback(self._db.close)
            self._is_new()  # A file that is no journal is refused before anything is put beside it.
            lock = try_lock(self._path + ".lock")
            if lock is None:
                raise JournalLocked(f"{self.name} is open in another scheduler; a journal has one writer")
            resources.pop_all()
            resources.callback(os.close, lock)
            resources.callback(self._db.close)
            self._db.execute("PRAGMA synchronous = FULL")
            if self._is_new():
                self._db.executescript(_SCHEMA)
            self._db.execute("PRAGMA journal_mode = WAL")
            self._resources = resources.pop_all()

    def _is_new(self) -> bool:
        (application,) = self._db.execute("PRAGMA application_id").fetchone()
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if not application and not self._db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            return True
        if application != _APPLICATION_ID:
            raise JournalError(f"{self.name} is a SQLite database, but not a yunicore journal; give a new path")
        if version != FORMAT_VERSION:
            raise JournalError(
                f"{self.name} has format {version}, and this yunicore reads {FORMAT_VERSION}; upgrade it"
            )
        return False

    def read_snapshot(self) -> StoredSnapshot | None:
        with self._reporting("read"):
            newest = self._db.execute("SELECT seq, part_count FROM snapshots ORDER BY seq DESC LIMIT 1").fetchone()
        if newest is None:
            return None
        query = "SELECT position, checksum, payload FROM snapshot_parts WHERE seq = ? ORDER BY position"
        seq, part_count = newest
        return StoredSnapshot(seq, part_count, self._frames(query, seq))

    def read_batches(self, after_seq: int) -> Iterator[Frame]:
        return self._frames("SELECT seq, checksum, payload FROM batches WHERE seq > ? ORDER BY seq", after_seq)

    def _frames(self, query: str, seq: int) -> Iterator[Frame]:
        with self._reporting("read"):
            yield from map(Frame._make, self._db.execute(query, (seq,)))

    def append(self, batches: Sequence[Frame]) -> None:
        with self._mutex, self._reporting("written"):
            self._insert("batches", batches)

    def _insert(self, table: str, rows: Sequence[tuple[object, ...]]) -> None:
        # One statement where possible: after each, this thread must win the interpreter's lock back from the writer.
        if len(rows) <= _ROWS_PER_STATEMENT:
            row = "(" + ",".join("?" * len(rows[0])) + ")"
            self._db.execute(f"INSERT INTO {table} VALUES {','.join([row] * len(rows))}", list(chain(*rows)))
            return
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            for start in range(0, len(rows), _ROWS_PER_STATEMENT):
                self._insert(table, rows[start : start + _ROWS_PER_STATEMENT])

    def write_snapshot(self, seq: int, parts: Iterable[Frame]) -> None:
        """Parts go in a few at a time, between commits. They count only once the snapshot's own row is there."""
        with self._reporting("written"):
            with self._mutex:
                self._db.execute("DELETE FROM snapshot_parts WHERE seq NOT IN (SELECT seq FROM snapshots)")
            count = 0
            for group in _in_groups(parts):
                with self._mutex:
                    self._insert("snapshot_parts", [(seq, *part) for part in group])
                count += len(group)
            with self._mutex, self._db:
                self._db.execute("BEGIN IMMEDIATE")
                self._db.execute("INSERT INTO snapshots VALUES (?, ?)", (seq, count))
                self._db.execute("DELETE FROM snapshots WHERE seq < ?", (seq,))
                self._db.execute("DELETE FROM snapshot_parts WHERE seq < ?", (seq,))
                self._db.execute("DELETE FROM batches WHERE seq <= ?", (seq,))

    def close(self) -> None:
        with self._mutex, self._reporting("closed"):
            self._resources.close()


def _in_groups(parts: Iterable[Frame]) -> Iterator[list[Frame]]:
    group: list[Frame] = []
    size = 0
    for part in parts:
        group.append(part)
        size += len(part.payload)
        if size >= _SNAPSHOT_WRITE_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group
