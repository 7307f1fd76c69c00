"""Applications."""

from bisect import bisect_left, insort
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct

from yunicore_yunikorn.scheduling.asks import Ask, rank
from yunicore_yunikorn.scheduling.queues import Queue

if TYPE_CHECKING:
    from yunicore_yunikorn.scheduling.partition import Partition

State = Literal[
    "New", "Accepted", "Running", "Rejected", "Completing", "Completed", "Failing", "Failed", "Expired", "Resuming"
]


class TaskGroup(Struct):
    """How many placeholders were asked for, and how many have ended in either way."""

    min_resource: dict[str, int]
    count: int = 0
    replaced: int = 0
    timed_out: int = 0


class AppRecord(Struct, kw_only=True, omit_defaults=True):
    """Times called `due` are on the scheduler's clock, and the others on the wall clock."""

    id: str
    number: int
    queue: str
    user: str
    groups: list[str]
    tags: dict[str, str]
    submitted_ns: int
    state: State = "New"
    state_log: list[tuple[int, State]] = []
    state_due_ns: int | None = None
    started_ns: int | None = None
    finished_ns: int | None = None
    rejected_message: str = ""
    backoff_due_ns: int | None = None
    # The most that it had before some release.
    peak: dict[str, int] = {}

    placeholder_ask: dict[str, int] = {}
    is_hard: bool = False
    placeholder_timeout_ns: int = 0
    placeholders_due_ns: int | None = None
    task_groups: dict[str, TaskGroup] = {}

    # Whether it counts towards `maxapplications` of its queues though it is not Running, and of its user and group.
    holds_slot: bool = False
    is_tracked: bool = False
    # The group whose limits apply, or "" for none. It is chosen anew until it is linked.
    group: str = ""
    is_linked: bool = False

    def tag(self, name: str) -> str:
        return next((value for key, value in self.tags.items() if key.lower() == name), "")


class App:
    """In the books it is two applications, so that they keep its real allocations and its placeholders apart."""

    def __init__(self, partition: "Partition", queue: Queue, record: AppRecord) -> None:
        self.id = record.id
        self.partition = partition
        self.queue = queue
        self.record = record
        self.real_id = f"{partition.number}/{record.id}"
        self.placeholder_id = f"{partition.number}+{record.id}"
        self.asks: dict[str, Ask] = {}
        self.waiting: list[Ask] = []
        self.placeholders: dict[str, Ask] = {}
        self.real_count = 0
        # The node of each reservation, and the real ask that is replacing each placeholder.
        self.reservations: dict[Ask, str] = {}
        self.replacements: dict[str, Ask] = {}
        # Keys that the resource manager may send again, having registered after a restart.
        self.replayable: set[str] = set()

        # Its place in the order, or None if that must be worked out again.
        self.key: tuple[Any, ...] | None = None
        # In the pass of this stamp, the asks before `cursor` cannot be placed.
        self.stamp = 0
        self.cursor = 0

    @property
    def is_idle(self) -> bool:
        """Nothing pending and no real allocation."""
        return not self.waiting and not self.real_count

    def awaits_placeholder(self, ask: Ask) -> bool:
        details = ask.terms.details
        group = None if details.placeholder else self.record.task_groups.get(details.task_group)
        return group is not None and group.count > group.replaced + group.timed_out

    def enqueue(self, asks: list[Ask]) -> None:
        """`asks` are in order of arrival, and have the same terms."""
        waiting = self.waiting
        if not waiting or rank(waiting[-1]) < rank(asks[0]):
            waiting += asks
        elif len(asks) == 1:
            insort(waiting, asks[0], key=rank)
        else:
            position = bisect_left(waiting, rank(asks[0]), key=rank)
            waiting[position:position] = asks
        self.cursor = 0
        self.note_waiting(len(asks), len(asks) * asks[0].terms.size)

    def dequeue(self, ask: Ask) -> None:
        position = bisect_left(self.waiting, rank(ask), key=rank)
        del self.waiting[position]
        self.cursor -= position < self.cursor
        self.note_waiting(-1, -ask.terms.size)

    def note_waiting(self, count: int = 0, size: int = 0) -> None:
        """Call after any change that can move it or its queues in the order."""
        self.key = None
        if self.waiting:
            self.queue.line[self] = None
        else:
            self.queue.line.pop(self, None)
        for queue in self.queue.lineage:
            queue.waiting += count
            queue.waiting_size += size
            queue.key = None
