"""What a journal's store must do. Every method may block, and is called off the event loop."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from yunicore.model.errors import JournalError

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


class Unreachable(JournalError):
    """The database does not answer just now."""


class Compacted(JournalError):
    """A snapshot has replaced the batches that were asked for."""


class Reader(Protocol):
    @property
    def name(self) -> str:
        """How messages name it. Never holds a secret."""

    def read_snapshot(self) -> StoredSnapshot | None:
        """The newest complete snapshot."""

    def read_batches(self, after_seq: int) -> Iterator[Frame]: ...


class Store(Reader, Protocol):
    def open(self) -> None:
        """Become the one writer, creating the journal if there is none. Raises `JournalError`."""

    def append(self, batches: Sequence[Frame]) -> None:
        """Store all of them durably, or none."""

    def write_snapshot(self, seq: int, parts: Iterable[Frame]) -> None:
        """Store a snapshot, then drop what it replaces. Runs beside `append`, and must not hold it up for long."""

    def close(self) -> None: ...


@runtime_checkable
class SharedStore(Store, Protocol):
    """A store whose writer can be replaced while it lives. `open` only connects; `try_lead` makes the writer."""

    is_standby: bool

    def try_lead(self) -> bool:
        """Become the writer if there is none. Unless `is_standby`, raises `JournalLocked` on seeing a live one."""

    def checksum_of(self, seq: int) -> int | None:
        """None if that batch is not there. The last one that the newest snapshot covers still is."""

    def confirm(self) -> None:
        """Raises `JournalLocked` if another writer has taken over."""


def check_format(name: str, version: int) -> None:
    if version != FORMAT_VERSION:
        advice = "upgrade yunicore" if version > FORMAT_VERSION else "no release wrote that"
        raise JournalError(f"{name} has format {version}, and this yunicore reads {FORMAT_VERSION}; {advice}")


def in_groups(frames: Iterable[Frame], group_bytes: int) -> Iterator[list[Frame]]:
    group: list[Frame] = []
    size = 0
    for frame in frames:
        group.append(frame)
        size += len(frame.payload)
        if size >= group_bytes:
            yield group
            group, size = [], 0
    if group:
        yield group
