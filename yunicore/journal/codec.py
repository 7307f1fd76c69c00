"""Turns events and snapshots into checksummed frames, and frames back into a ledger."""

import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from yunicore.journal.store import Frame, Store, StoredSnapshot
from yunicore.ledger import snapshot
from yunicore.ledger.apply import apply
from yunicore.ledger.state import Ledger
from yunicore.model.errors import JournalDamaged, JournalError
from yunicore.model.events import LedgerEvent, Record


class Batch(Record):
    """The events of one turn of the writer. `wall_ns` is the time of day, for people; replay ignores it."""

    wall_ns: int
    events: list[LedgerEvent]


class Recovered(NamedTuple):
    ledger: Ledger
    seq: int
    # The size of the snapshot, and of the batches since.
    snapshot_bytes: int
    replayed_bytes: int


_encode = msgspec.msgpack.Encoder().encode


def _checksum(payload: bytes, place: str) -> int:
    """Covers the frame's place too, so that a sound frame in the wrong one is caught."""
    return zlib.crc32(payload, zlib.crc32(place.encode()))


def batch_frame(seq: int, wall_ns: int, events: list[LedgerEvent]) -> Frame:
    payload = _encode(Batch(wall_ns, events))
    return Frame(seq, _checksum(payload, f"batch {seq}"), payload)


def snapshot_frames(seq: int, chunks: Iterable[bytes]) -> Iterator[Frame]:
    for position, chunk in enumerate(chunks):
        yield Frame(position, _checksum(chunk, f"snapshot {seq} part {position}"), chunk)


def recover(store: Store) -> Recovered:
    """The ledger as of the last batch. Refuses rather than open as a different state."""
    sizes: list[int] = []
    stored = store.read_snapshot()
    seq = 0 if stored is None else stored.seq
    place = f"the snapshot after batch {seq}"
    decoder = msgspec.msgpack.Decoder(Batch)
    replayed_bytes = 0
    try:
        ledger = Ledger() if stored is None else snapshot.restore(_checked_parts(store, stored, sizes))
        for frame in store.read_batches(seq):
            seq += 1
            place = f"batch {seq}"
            _verify(store, frame, seq, place)
            for event in decoder.decode(frame.payload).events:
                apply(ledger, event)
            ledger.changes.clear()
            replayed_bytes += len(frame.payload)
    except JournalError:
        raise
    except Exception as error:
        raise JournalDamaged(f"{store.name}: {place} cannot be replayed: {error!r}") from error
    ledger.changes.everything = True
    return Recovered(ledger, seq, sum(sizes), replayed_bytes)


def _checked_parts(store: Store, stored: StoredSnapshot, sizes: list[int]) -> Iterator[bytes]:
    for frame in stored.parts:
        _verify(store, frame, len(sizes), f"snapshot {stored.seq} part {len(sizes)}")
        sizes.append(len(frame.payload))
        yield frame.payload
    if len(sizes) != stored.part_count:
        raise JournalDamaged(f"{store.name}: snapshot {stored.seq} has {len(sizes)} of its {stored.part_count} parts")


def _verify(store: Store, frame: Frame, number: int, place: str) -> None:
    if frame.number != number:
        raise JournalDamaged(f"{store.name}: {place} is missing")
    if not isinstance(frame.payload, bytes) or frame.checksum != _checksum(frame.payload, place):
        raise JournalDamaged(f"{store.name}: {place} fails its checksum")
