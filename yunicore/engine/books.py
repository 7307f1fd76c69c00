"""`Books`: the ledger as an adapter's own pass sees it.

It is built from what the ledger already has. Every application is in the default queue, and its accounts are its
groups, each of which a limit that never binds gives a total. A node's id is its node group's name, a slash and its own.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from msgspec import ValidationError, convert, to_builtins
from msgspec.structs import replace

from yunicore.engine import adapter_records, allocations, nodes, records, tenants, upkeep
from yunicore.engine.core import Core
from yunicore.engine.entries import AskBatch, AskEntry, Placement
from yunicore.engine.legend import QUEUES_SPACE, UNITS_SPACE, QueueLabel
from yunicore.ledger import audit
from yunicore.ledger.rows import AllocationRow, AskRow
from yunicore.model import bounds, events
from yunicore.model.bounds import AMOUNT_MAX, check_int, check_items, check_name, check_names, decode_data, encode_data
from yunicore.model.config import DEFAULT_QUEUE, WILDCARD, Config, Limit, Retention
from yunicore.model.errors import Conflict, DoesNotFit, InvalidInput, InvariantBroken, LimitExceeded, NotFound, show
from yunicore.model.plain_kinds import PlainKinds, check_amounts, kind_name
from yunicore.model.resources import LANE_MASK, Resource, Stored
from yunicore.model.terms import TermsSpec, check_priority
from yunicore.planning.node_group import NodeGroup

_CONFIG = Config(limits=[Limit(group=WILDCARD, max_running_apps=AMOUNT_MAX)], retention=Retention(ended_keys=0))


class Books:
    """The ledger as an adapter's pass sees it: checked commands, and totals. A `Conductor` hands it to you.

    Amounts are whole numbers under any names. An *account* is any name too: each allocation is charged to its node, its
    application and that application's accounts. A refused command changes nothing.
    """

    def __init__(self, _core: Core) -> None:
        core = self._core = _core
        self._ledger = core.ledger
        if not core.ledger.config.limits:
            tenants.configure(core, _CONFIG)
        self._kinds = PlainKinds(core.ledger.kinds)
        self._note_kinds()
        self._groups: dict[str, NodeGroup] = {}
        self._holds = {hold.ask: hold for hold in core.ledger.holds.values()}
        for hold in self._holds.values():
            group, node = self._locate(hold.claims[0][1])
            group._held.setdefault(node, set()).add(hold.ask)
        by_group: dict[NodeGroup, dict[str, Any]] = {}
        for row in core.ledger.nodes.values():
            if "/" in row.id:  # Others belong to `Allotments`.
                group, node = self._locate(row.serial)
                by_group.setdefault(group, {})[node] = row
        for group, rows in by_group.items():
            group._enter(rows)

    @property
    def now_ns(self) -> int:
        """The scheduler's clock, which goes on across restarts and leaves out downtime."""
        return self._core.now_ns

    @property
    def is_journaled(self) -> bool:
        """Whether there is a journal. If not, your records are never read back, and need not be written."""
        return self._core.unsaved is not None

    def set_records(self, space: str, values: Mapping[str, Any]) -> None:
        """Keep state of your own in the journal, by key within a named space. None deletes a key.

        A value is a msgspec struct, bytes or text of any size, or other JSON-like data of up to 1 MiB, nested at most
        100 deep. A repeat writes nothing. Spaces that start with "yunicore." are the library's.
        """
        adapter_records.set_records(self._core, space, values)

    def records(self, space: str) -> dict[str, Any]:
        """All that `set_records` has left in a space. Structs come back as plain data, for `msgspec.convert`."""
        return records.records(self._core, space)

    # What metrics and inspection show

    def describe_queues(self, labels: Mapping[str, QueueLabel | None], *, only: bool = False) -> None:
        """Say which accounts are queues, when they come or change, and give None when one goes.

        With `only`, all others go. A label is only shown: nothing is enforced from it.
        """
        plain = {account: to_builtins(label, enc_hook=dict) for account, label in labels.items()}
        try:
            convert(plain, dict[str, QueueLabel | None])
        except ValidationError as error:
            raise InvalidInput(f"labels must map accounts to a QueueLabel or None: {error}") from None
        self.set_records(
            QUEUES_SPACE, dict.fromkeys(self._ledger.records.get(QUEUES_SPACE, ()) if only else ()) | plain
        )

    def describe_units(self, scales: Mapping[str, int]) -> None:
        """Say by what to divide each kind's amounts when they are shown: 1,000 if the books count thousandths."""
        self.set_records(UNITS_SPACE, {kind: check_int(scale, kind, 1, AMOUNT_MAX) for kind, scale in scales.items()})

    # Nodes

    def node_group(self, name: str) -> NodeGroup:
        """The group of this name, which has no slash. It is empty until it is given nodes."""
        if name not in self._groups:
            if "/" in check_name(name, "name"):
                raise InvalidInput(f"name is {show(name)}; give one without a slash")
            self._groups[name] = NodeGroup(name, self._kinds)
        return self._groups[name]

    def set_node(self, group: NodeGroup, node: str, capacity: Mapping[str, int], *, draining: bool = False) -> None:
        """Add a node, or change it. Its allocations stay, even above a lower capacity."""
        id = check_name(f"{group._name}/{check_name(node, 'node')}", "the node's id within its group")
        stored = check_amounts(capacity, "capacity")
        described = events.NodeSet(id, stored, {}, {}, {}, bounds.check_flag(draining, "draining"))
        nodes.check_totals(self._core, described, Counter())
        self._declare(stored)
        self._core.emit(described)
        if node in group._rows:
            group._reshape(node)
        else:
            group._enter({node: self._ledger.nodes[id]})

    def remove_node(self, group: NodeGroup, node: str) -> None:
        """Take a node away, and end its allocations and holds with it."""
        row = group._row(node)
        for ask in list(group._held.get(node, ())):
            self.drop_hold(ask)
        nodes.remove_node(self._core, row.id, False)
        group._leave(node)

    # Applications and asks

    def set_app(self, app: str, user: str, accounts: Iterable[str]) -> None:
        """Add an application, or move it with all that it holds to other accounts."""
        app, user = check_name(app, "app"), check_name(user, "user")
        names = tuple(check_names(accounts, "accounts", bounds.GROUPS_MAX))
        row = self._ledger.apps.get(app)
        if row is None:
            self._core.emit(events.AppAdded(app, DEFAULT_QUEUE, user, names, False))
        elif row.user != user:
            raise Conflict(f"application {show(app)} belongs to user {show(row.user)}")
        elif row.groups != names:
            self._core.emit(events.AppRegrouped(app, names))

    def remove_app(self, app: str) -> None:
        """Take an application away, if it is there, and end its asks and allocations with it."""
        if (row := self._ledger.apps.get(check_name(app, "app"))) is not None:
            self.release([id for ask in row.asks.values() for id in ask.live_ids()])
            self.cancel([ask.serial for ask in row.asks.values()])
            self._core.emit(events.AppClosed(row.id))

    def add_asks(self, batch: AskBatch) -> range:
        """Add the asks, and return their numbers in the order of their keys. No number is ever used again."""
        app, keys = self._core.app(batch.app), adapter_records.check_keys(batch.keys)
        if len(set(keys)) < len(keys) or not app.asks.keys().isdisjoint(keys):
            raise Conflict(f"one of the keys {show(keys)} is repeated, or is in use in {show(app.id)}")
        if not (stored := check_amounts(batch.amounts, "amounts")):
            raise InvalidInput(f"amounts is {show(batch.amounts)}; ask for more than zero of at least one resource")
        terms = TermsSpec(stored, check_priority(batch.priority, "priority"))
        count = check_int(batch.count, "count", 1, bounds.UNITS_MAX)
        data: list[bytes | None] | None = None if batch.data is None else [encode_data(batch.data, "data")] * len(keys)
        first = self._ledger.next_ask
        if keys:
            self._declare(stored)
            self._forget_ended()
            self._core.emit(events.AsksAdded([events.AskRun(app.id, terms, count, "counted", keys, data)]))
        return range(first, self._ledger.next_ask)

    def cancel(self, asks: Iterable[int]) -> None:
        """Withdraw what these asks have pending, and drop their holds. Their allocations stay."""
        known = self._ledger.asks
        numbers = [known[n].serial for n in dict.fromkeys(check_items(asks, "asks")) if n in known and known[n].pending]
        for number in numbers:
            self.drop_hold(number)
        if numbers:
            self._core.emit(events.AsksCancelled(numbers))

    def hold(self, ask: int, group: NodeGroup, node: str) -> None:
        """Keep a node for a pending ask, in place of any other: only its holders are granted anything there."""
        number, serial = self._pending(ask).serial, group._row(node).serial
        self.drop_hold(number)
        self._core.emit(events.HoldPlaced(number, "preemption", [(number, serial)]))
        self._holds[number] = self._ledger.holds[self._ledger.next_hold - 1]
        group._held.setdefault(node, set()).add(number)
        group._reopen(node)

    def drop_hold(self, ask: int) -> None:
        """Stop keeping a node for this ask, if one is kept."""
        if ask in self._holds:
            self._core.emit(events.HoldDropped(self._holds[ask].serial))
            group, node = self._locate(self._holds.pop(ask).claims[0][1])
            group._held[node].remove(ask)
            if not group._held[node]:
                del group._held[node]
            group._reopen(node)

    # Allocations

    def grant(self, asks: Sequence[int], group: NodeGroup, nodes: Sequence[str]) -> list[str]:
        """One pending unit of each ask goes to the node beside it, and its hold ends. Returns the allocations' ids.

        Room and holds are checked. Order, limits and draining are the caller's to respect.
        """
        ledger = self._ledger
        try:
            rows = [ledger.asks[ask] for ask in asks]
        except KeyError as error:
            raise NotFound(f"there is no ask number {error}") from None
        if len(rows) != len(nodes):
            raise InvalidInput(f"there are {len(rows)} asks and {len(nodes)} nodes; give a node for each")
        _check_pending(rows)
        draft = group._draft([row.terms.shape for row in rows], nodes)
        serials = self._check_room(rows, group, nodes) if draft is None else draft.serials
        if self._holds:
            for ask, node in zip(asks, nodes):
                if node in group._held and ask not in group._held[node]:
                    raise DoesNotFit(f"node {show(node)} is held for another ask")
            for ask in asks:
                self.drop_hold(ask)
        if rows:
            self._core.emit(events.UnitsGranted([row.serial for row in rows], serials, {}))
            if draft is None:
                group._reload(set(nodes))
            else:
                group._set_free(draft.columns, draft.free)
        return list(islice(reversed(ledger.allocations), len(rows)))[::-1]

    def book(self, ask: int, group: NodeGroup, node: str) -> str:
        """Like `grant`, for one unit that already runs: neither a lack of room nor a hold refuses it."""
        row = self._pending(ask)
        # No id that is granted has a dot, and foreign ones start with a letter.
        id = f"{row.serial}.{row.next_index}"
        self._book(events.Booking(id, row.serial, None, row.terms.spec.stored, {}), group, node)
        self.drop_hold(row.serial)
        return id

    def book_foreign(self, id: str, amounts: Mapping[str, int], group: NodeGroup, node: str) -> None:
        """Charge work of no application to a node, with or without room, in place of whatever has this id.

        The id must start with a letter.
        """
        if not check_name(id, "id")[0].isalpha():
            raise InvalidInput(f"id is {show(id)}; give one that starts with a letter")
        self._book(events.Booking(id, None, None, check_amounts(amounts, "amounts"), {}), group, node)

    def declare(self, amounts: Mapping[str, int]) -> None:
        """Make the kinds in `amounts` known, or raise `LimitExceeded` if the books could not count so much more.

        The other commands here do that for themselves. Call it first in a step that must not be refused halfway, and
        before a kind is used in a `Portion`.
        """
        ledger, stored = self._ledger, check_amounts(amounts, "amounts")
        taken = ledger.kinds.unpack(ledger.capacity + ledger.root.used + ledger.foreign_used)
        for name, amount in stored:
            if taken.get(name, 0) + amount > AMOUNT_MAX:
                raise LimitExceeded(f"capacity and use of {show(name)} together would pass {AMOUNT_MAX:,}")
        self._declare(stored)

    def revoke(self, ids: Iterable[str], reason: str) -> None:
        """Mark allocations as due to end. They stay charged until they are released, and the first reason stands."""
        allocations.revoke(self._core, ids, reason, None)

    def release(self, ids: Iterable[str], *, reason: str = "released") -> None:
        """End allocations, those of `Allotments` included. An id that is not live is passed over."""
        touched: dict[NodeGroup, set[str]] = {}
        if self._groups:
            ids, live = check_names(ids, "ids"), self._ledger.allocations
            for id in ids:
                if id in live and "/" in live[id].node.id:
                    group, node = self._locate(live[id].node.serial)
                    touched.setdefault(group, set()).add(node)
        allocations.release(self._core, ids, False, reason)
        for group, changed in touched.items():
            group._reload(changed)

    # Reading

    def used(self, account: str | None = None) -> dict[str, int]:
        """What is charged to an account, or to all applications together. Zeros are left out, here and below."""
        row = self._ledger.root if account is None else self._ledger.root.tenants.get(("group", account))
        return {} if row is None else self._kinds.read(row.used)

    def used_by_app(self, app: str) -> dict[str, int]:
        """What an application holds, which is nothing if it is not known."""
        row = self._ledger.apps.get(app)
        return self._kinds.read(row.used) if row is not None and row.used else {}

    def headroom(self, limits: Iterable[tuple[str, Mapping[str, int]]]) -> dict[str, int]:
        """The least room under these pairs of an account and its maximum. A kind that none names is left out."""
        accounts, shifts = self._ledger.root.tenants, self._kinds.shifts
        least: dict[str, int] = {}
        for account, most in limits:
            row = accounts.get(("group", account))
            for name, room in most.items():
                if row is not None and name in shifts:
                    room -= row.used >> shifts[name] & LANE_MASK
                if room <= least.get(name, room):
                    least[name] = room
        return least

    def revoked_use(self, reason: str) -> dict[str, dict[str, int]]:
        """By account, the part of its use that has been revoked for this reason."""
        packed: dict[str, int] = {}
        for id, revocation in self._ledger.revocations.items():
            row = self._ledger.allocations[id]
            for account in row.ask.app.groups if row.ask is not None and revocation.reason == reason else ():
                packed[account] = packed.get(account, 0) + row.shape.packed
        return {account: self._kinds.read(total) for account, total in packed.items()}

    def revocation_reason(self, id: str) -> str | None:
        """What `revoke` was told for a live allocation, or None if it has not been revoked."""
        return self._ledger.revocations[id].reason if id in self._ledger.revocations else None

    def placement(self, id: str) -> Placement:
        """One live allocation, or `NotFound`."""
        if id not in self._ledger.allocations:
            raise NotFound(f"there is no live allocation {show(id)}")
        return self._placement(self._ledger.allocations[id])

    def placements_on(self, group: NodeGroup, node: str) -> list[Placement]:
        """What is on a node, oldest first."""
        return [self._placement(row) for row in self._ledger.rows_on(group._row(node))]

    def apps(self) -> dict[str, tuple[str, ...]]:
        """Every application, with its accounts."""
        return {row.id: row.groups for row in self._ledger.apps.values()}

    def asks(self) -> Iterator[AskEntry]:
        """Every ask, oldest first."""
        for row in list(self._ledger.asks.values()):
            hold, terms = self._holds.get(row.serial), row.terms
            yield AskEntry(
                number=row.serial,
                app=row.app.id,
                key=row.key,
                amounts=self._kinds.read(terms.shape.packed),
                priority=terms.spec.priority,
                submitted_ns=row.submitted_ns,
                data=decode_data(row.data),
                pending=row.pending,
                allocations=row.live_ids(),
                held_node=None if hold is None else self._locate(hold.claims[0][1])[1],
            )

    def audit(self, differences: Iterable[str] = ()) -> None:
        """Recompute every total. A difference, or one of the caller's own, raises `InvariantBroken` for good."""
        checks = [
            audit.differences(self._ledger),
            *[group._differences() for group in self._groups.values()],
            differences,
        ]
        for check in checks:
            if found := list(islice(check, 10)):
                self._core.fail(InvariantBroken("the audit failed: " + "; ".join(found)))

    # Helpers

    def _placement(self, row: AllocationRow) -> Placement:
        app, key = ("", "") if row.ask is None else (row.ask.app.id, row.ask.key)
        node, amounts = row.node.id.partition("/")[2], self._kinds.read(row.shape.packed)
        return Placement(id=row.id, app=app, key=key, node=node, amounts=amounts, granted_ns=row.granted_ns)

    def _locate(self, serial: int) -> tuple[NodeGroup, str]:
        group, _, node = self._ledger.nodes_by_serial[serial].id.partition("/")
        return self.node_group(group), node

    def _pending(self, ask: int) -> AskRow:
        if ask not in self._ledger.asks:
            raise NotFound(f"there is no ask number {show(ask)}")
        _check_pending([self._ledger.asks[ask]])
        return self._ledger.asks[ask]

    def _check_room(self, rows: list[AskRow], group: NodeGroup, nodes: Sequence[str]) -> list[int]:
        """Returns the nodes' serials."""
        places, guards = list(map(group._row, nodes)), self._ledger.kinds.guards
        rooms = {place: guards + place.capacity - place.used for place in places}
        for row, place in zip(rows, places):
            shape = row.terms.shape
            rooms[place] = room = rooms[place] - shape.packed
            if room & shape.guards != shape.guards:
                raise DoesNotFit(f"node {show(place.id)} has no room for ask {show(row.key)} of {show(row.app.id)}")
        return [place.serial for place in places]

    def _book(self, booking: events.Booking, group: NodeGroup, node: str) -> None:
        row = group._row(node)
        nodes.check_totals(self._core, row.described, Counter(dict(booking.stored)))
        self._declare(booking.stored)
        self.release([booking.id])
        self._forget_ended()
        self._core.emit(events.SurvivorsBooked(row.serial, [booking]))
        group._reload((node,))

    def _declare(self, stored: Stored) -> None:
        known, config = self._ledger.kinds.by_name, self._ledger.config
        if new := [name for name, _ in stored if name not in known]:
            if len(known) + len(new) > bounds.RESOURCE_KINDS_MAX:
                raise LimitExceeded(f"with {show(new)} there would be over {bounds.RESOURCE_KINDS_MAX} resource kinds")
            self._core.emit(events.Configured(replace(config, resources=[*config.resources, *map(Resource, new)])))
            self._kinds.catch_up()
            self._note_kinds()

    def _note_kinds(self) -> None:
        self._has_renamed_kinds = any(kind_name(name) != name for name in self._kinds.shifts)

    def _forget_ended(self) -> None:
        if self._ledger.ended_keys.keys:
            upkeep.tidy(self._core)


def _check_pending(rows: list[AskRow]) -> None:
    if len(set(rows)) == len(rows) and all(row.pending for row in rows):
        return
    left = {row: row.pending for row in rows}
    for row in rows:
        left[row] -= 1
        if left[row] < 0:
            raise Conflict(f"ask {show(row.key)} of {show(row.app.id)} has only {row.pending} pending units")
