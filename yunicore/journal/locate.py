"""Finds the store that the `journal` argument of a scheduler names."""

import os

from yunicore.journal.memory import MemoryJournal
from yunicore.journal.store import Store
from yunicore.model.errors import InvalidInput, show

JournalLocation = str | os.PathLike[str] | MemoryJournal


def store_at(location: JournalLocation) -> Store:
    if isinstance(location, MemoryJournal):
        return location
    path = os.fspath(location) if isinstance(location, os.PathLike) else location
    if not isinstance(path, str) or not path or "\0" in path:
        raise InvalidInput(f"journal is {show(location)}; give a path, a MemoryJournal, or None")
    if path == ":memory:":
        return MemoryJournal()
    from yunicore.journal.sqlite import SqliteJournal  # So that importing yunicore loads no database driver.

    return SqliteJournal(path)
