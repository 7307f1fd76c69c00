"""The context manager behind `Scheduler.acquire`."""

from collections.abc import Iterable
from functools import partial
from types import TracebackType

from yunicore.model.errors import InvalidInput
from yunicore.model.requests import Ask
from yunicore.model.views import Allocation
from yunicore.runtime.calls import Call
from yunicore.runtime.waiters import Acquisition
from yunicore.runtime.writer import Writer


class Acquire:
    __slots__ = ("_acquisition", "_entry", "_timeout_ns", "_writer")

    def __init__(
        self, writer: Writer, request: Ask, queue: str | None, user: str, groups: Iterable[str], timeout_ns: int | None
    ) -> None:
        self._writer = writer
        self._entry = request, queue, user, groups
        self._timeout_ns = timeout_ns
        self._acquisition: Acquisition | None = None

    async def __aenter__(self) -> Allocation:
        if self._acquisition is not None:
            raise InvalidInput("this acquire is already in use; call scheduler.acquire again for another allocation")
        writer = self._writer
        acquisition = self._acquisition = Acquisition(self._timeout_ns, writer.now_ns())
        acquisition.call = Call(partial(writer.waiters.enter, acquisition, *self._entry), writer.backend.signal())
        try:
            allocation: Allocation = await writer.send(acquisition.call)
        except BaseException:
            self._leave()
            raise
        return allocation

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._leave()

    def _leave(self) -> None:
        """There is nothing to wait for: later calls run after the giving back, and a crash gives back too."""
        assert self._acquisition is not None
        self._writer.waiters.leave(self._acquisition)
        self._acquisition = None
        self._writer.rouse()
