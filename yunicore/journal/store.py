"""What a journal's store must do. Every method may block, and is called off the event loop."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

FORMAT_VERSION = 1


class Frame(NamedTuple):
    """A numbered blob. For a batch, `number` is its sequence number; for a snapshot's part, its position."""

    number: int
    checksum: int
    payload: bytes


class StoredSnapshot(NamedTuple):
    """The state after batch `seq`, in `part_count` parts."""

    seq: int
    part_count: int
    parts: Iterator[Frame]


class Store(Protocol):
    @property
    def name(self) -> str:
        """How messages name it. Never holds a secret."""

    def open(self) -> None:
        """Become the one writer, creating the journal if there is none. Raises `JournalError`."""

    def read_snapshot(self) -> StoredSnapshot | None:
        """The newest complete snapshot."""

    def read_batches(self, after_seq: int) -> Iterator[Frame]: ...

    def append(self, batches: Sequence[Frame]) -> None:
        """Store all of them durably, or none."""

    def write_snapshot(self, seq: int, parts: Iterable[Frame]) -> None:
        """Store a snapshot, then drop what it replaces. Runs beside `append`, and must not hold it up for long."""

    def close(self) -> None: ...
