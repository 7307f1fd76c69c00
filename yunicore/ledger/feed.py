"""What subscribers are told. The part that a named subscriber has not acknowledged is state like any other."""

from collections import deque
from collections.abc import Callable, Sequence

from msgspec import Struct

from yunicore.ledger.rows import AllocationRow
from yunicore.model.views import Event


class Notice(Struct, frozen=True):
    event: Event
    # How many allocations the feed had announced before this notice. Lag is measured in these.
    position: int
    # The stored form of each allocation's data, since a consumer could change the decoded one.
    data: list[bytes | None] | None


class Cursor(Struct):
    acked_seq: int
    # What was live when it started, until that is acknowledged.
    introduction: list[Notice]
    lagged: bool = False


class Feed:
    def __init__(self) -> None:
        self.seq = 0
        self.position = 0
        self.cursors: dict[str, Cursor] = {}
        self.backlog: deque[Notice] = deque()
        # Events are built only for those who will read them. `fresh` collects them while `listening`.
        self.listening = False
        self.fresh: list[Event] = []
        self._keeping = False

    def announce(self, rows: Sequence[AllocationRow], build: Callable[[int], Event]) -> None:
        if self._keeping:
            self.backlog.append(notice := self.notice(rows, build))
            if self.listening:
                self.fresh.append(notice.event)
        else:
            self.seq += 1
            if self.listening:
                self.fresh.append(build(self.seq))
        self.position += len(rows)

    def notice(self, rows: Sequence[AllocationRow], build: Callable[[int], Event]) -> Notice:
        self.seq += 1
        data = [None if row.ask is None else row.ask.data for row in rows]
        return Notice(build(self.seq), self.position, data if any(data) else None)

    def unacknowledged(self, name: str) -> list[Event]:
        cursor = self.cursors[name]
        after = _needs_after(cursor)
        return [n.event for n in cursor.introduction] + [n.event for n in self.backlog if n.event.seq > after]

    def lagging(self, lag_max: int) -> list[str]:
        """The names that have more than `lag_max` announced allocations left to acknowledge."""
        overdue_seq = 0
        for notice in self.backlog:
            if self.position - notice.position <= lag_max:
                break
            overdue_seq = notice.event.seq
        return [
            name for name, cursor in self.cursors.items() if not cursor.lagged and _needs_after(cursor) < overdue_seq
        ]

    def trim(self) -> None:
        """Call after any change to the cursors."""
        needed = [_needs_after(cursor) for cursor in self.cursors.values() if not cursor.lagged]
        self._keeping = bool(needed)
        done_seq = min(needed, default=self.seq)
        while self.backlog and self.backlog[0].event.seq <= done_seq:
            self.backlog.popleft()


def _needs_after(cursor: Cursor) -> int:
    return cursor.introduction[-1].event.seq if cursor.introduction else cursor.acked_seq
