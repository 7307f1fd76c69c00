"""Responses on their way to the resource manager. They wait here while it has no stream of their kind open."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from yunicore_yunikorn import messages as si
from yunicore_yunikorn.callback import ResourceManagerCallback
from yunicore_yunikorn.rpc.codec import encode_in_parts

BACKLOG_BYTES_MAX = 64 << 20
# What a waiting message takes besides its content.
_OVERHEAD_BYTES = 48


class Outbox:
    """The responses of one kind. The newest open stream gets them, and the scheduler never waits for it.

    A stream is known by the event that wakes it.
    """

    def __init__(self) -> None:
        self._parts: deque[bytes] = deque()
        self._size_bytes = 0
        self._streams: list[asyncio.Event] = []
        self._has_overflowed = False

    def put(self, response: msgspec.Struct) -> None:
        for part in encode_in_parts(response):
            self._parts.append(part)
            self._size_bytes += len(part) + _OVERHEAD_BYTES
        if self._size_bytes > BACKLOG_BYTES_MAX:
            self.clear()
            self._has_overflowed = True
        self.wake()

    def clear(self) -> None:
        self._parts.clear()
        self._size_bytes = 0
        self._has_overflowed = False

    def wake(self) -> None:
        for stream in self._streams:
            stream.set()

    @contextmanager
    def opened(self) -> Iterator[asyncio.Event]:
        self._streams.append(stream := asyncio.Event())
        try:
            yield stream
        finally:
            self._streams.remove(stream)
            self.wake()

    def take_overflow(self, stream: asyncio.Event) -> bool:
        """Whether this stream is the one to tell that responses were lost."""
        is_due = self._has_overflowed and stream is self._streams[-1]
        self._has_overflowed &= not is_due
        return is_due

    def next_part(self, stream: asyncio.Event) -> bytes | None:
        """It stays until `discard`, so that a write that fails is made again on the next stream."""
        return self._parts[0] if self._parts and stream is self._streams[-1] else None

    def discard(self, part: bytes) -> None:
        if self._parts and self._parts[0] is part:
            self._size_bytes -= len(self._parts.popleft()) + _OVERHEAD_BYTES


class RemoteManager:
    """The three outboxes. They hold only what was said since the latest registration."""

    def __init__(self) -> None:
        self.outboxes = self.nodes, self.applications, self.allocations = Outbox(), Outbox(), Outbox()
        self.callback = Callback(self, 0)

    def next_callback(self) -> "Callback":
        return Callback(self, self.callback.generation + 1)


class Callback(ResourceManagerCallback):
    def __init__(self, manager: RemoteManager, generation: int) -> None:
        self._manager = manager
        self.generation = generation

    def take_over(self) -> None:
        if self.generation > self._manager.callback.generation:
            self._manager.callback = self
            for outbox in self._manager.outboxes:
                outbox.clear()

    def _put(self, outbox: Outbox, response: msgspec.Struct) -> None:
        self.take_over()  # The scheduler may call back before the registration has returned.
        if self is self._manager.callback:
            outbox.put(response)

    async def update_node(self, response: si.NodeResponse) -> None:
        self._put(self._manager.nodes, response)

    async def update_application(self, response: si.ApplicationResponse) -> None:
        self._put(self._manager.applications, response)

    async def update_allocation(self, response: si.AllocationResponse) -> None:
        self._put(self._manager.allocations, response)
