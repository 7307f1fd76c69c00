"""Group commit. While one commit is on the disk the writer goes on, and the next commit takes all that it did."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import anyio
import anyio.abc
import anyio.to_thread

from yunicore.journal import codec
from yunicore.journal.store import Store
from yunicore.ledger import snapshot
from yunicore.ledger.state import Ledger
from yunicore.model.events import LedgerEvent
from yunicore.model.views import Event
from yunicore.runtime.backend import Backend, Signal
from yunicore.runtime.calls import Call, Turn

# Backpressure: with this much waiting for the disk, the writer takes no more calls and makes no more grants.
_UNCOMMITTED_BYTES_MAX = 8 << 20
_UNCOMMITTED_TURNS_MAX = 1_000

_Result = TypeVar("_Result")


class Committer:
    def __init__(self, store: Store, backend: Backend, publish: Callable[[Turn], None]) -> None:
        self.store = store
        self.uncommitted: deque[Turn] = deque()
        self._backend = backend
        self._publish = publish
        # Its own limiter, so that the host's use of threads cannot hold up a commit.
        self._threads = anyio.CapacityLimiter(2)
        self._wake: Signal | None = None
        self._seq = 0
        self._uncommitted_bytes = 0
        self._snapshot_bytes = 0
        self._bytes_since_snapshot = 0
        self._is_snapshotting = False
        self._is_finishing = False
        self._is_open = False

    async def _in_thread(self, function: Callable[[], _Result]) -> _Result:
        return await anyio.to_thread.run_sync(function, limiter=self._threads)

    async def open(self, is_unwanted: Callable[[], bool]) -> Ledger:
        """Become the writer, and replay. A store that can make its opener wait gives up once `is_unwanted`."""
        await self._in_thread(self._open_store)
        recovered = await self._in_thread(partial(codec.recover, self.store))
        ledger, self._seq, self._snapshot_bytes, self._bytes_since_snapshot = recovered
        return ledger

    def _open_store(self) -> None:
        self.store.open()
        self._is_open = True

    async def close(self) -> None:
        if self._is_open:
            await self._in_thread(self.store.close)

    @property
    def is_behind(self) -> bool:
        return self._uncommitted_bytes > _UNCOMMITTED_BYTES_MAX or len(self.uncommitted) > _UNCOMMITTED_TURNS_MAX

    def submit(self, ledger: Ledger, unsaved: list[LedgerEvent], answered: list[Call], events: list[Event]) -> None:
        if not unsaved:
            if self.uncommitted:
                self.uncommitted.append(Turn(None, answered, events))
            else:
                self._publish(Turn(None, answered, events))
            return
        self._seq += 1
        frame = codec.batch_frame(self._seq, time.time_ns(), unsaved)
        self._uncommitted_bytes += len(frame.payload)
        self._bytes_since_snapshot += len(frame.payload)
        state = None
        due_bytes = max(ledger.config.retention.snapshot_after_bytes, self._snapshot_bytes // 2)
        if self._bytes_since_snapshot > due_bytes and not self._is_snapshotting:
            state, self._is_snapshotting, self._bytes_since_snapshot = snapshot.capture(ledger), True, 0
        self.uncommitted.append(Turn(frame, answered, events, state))
        self._rouse()

    def finish(self) -> None:
        """`run` returns once everything is committed."""
        self._is_finishing = True
        self._rouse()

    def _rouse(self) -> None:
        if self._wake is not None:
            self._wake.set()

    async def run(self, tasks: anyio.abc.TaskGroup) -> None:
        while self.uncommitted or not self._is_finishing:
            if not self.uncommitted:
                self._wake = self._backend.signal()
                await self._wake.wait()
                continue
            count = len(self.uncommitted)
            if frames := [turn.frame for turn in self.uncommitted if turn.frame is not None]:
                await self._in_thread(partial(self.store.append, frames))
            self._uncommitted_bytes -= sum([len(frame.payload) for frame in frames])
            while self.uncommitted and (count > 0 or self.uncommitted[0].frame is None):
                count -= 1
                turn = self.uncommitted.popleft()
                self._publish(turn)
                if turn.snapshot is not None and turn.frame is not None:
                    tasks.start_soon(self._write_snapshot, turn.frame.number, turn.snapshot)

    async def _write_snapshot(self, seq: int, chunks: Iterator[bytes]) -> None:
        sizes = []

        def measured() -> Iterator[bytes]:
            for chunk in chunks:
                sizes.append(len(chunk))
                yield chunk

        await self._in_thread(partial(self.store.write_snapshot, seq, codec.snapshot_frames(seq, measured())))
        self._snapshot_bytes, self._is_snapshotting = sum(sizes), False
