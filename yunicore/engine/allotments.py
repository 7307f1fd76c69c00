"""`Allotments`: the books as a pass sees them that has no asks, and works out for itself how much each gets."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import islice
from urllib.parse import unquote

from msgspec import Struct
from msgspec.structs import replace

from yunicore.engine import allocations, nodes
from yunicore.engine.books import Books
from yunicore.ledger.pools import NodePools
from yunicore.ledger.rows import AllocationRow, NodeRow
from yunicore.model import bounds, events
from yunicore.model.bounds import AMOUNT_MAX, check_int, check_name, check_names
from yunicore.model.errors import Conflict, DoesNotFit, InvalidInput, LimitExceeded, NotFound, show
from yunicore.model.items import NO_ITEMS, Items
from yunicore.model.plain_kinds import kind_name
from yunicore.model.pools import Lot, Portion, Portions

_RESPELT_MAX = 16_384


class Allotment(Struct, frozen=True, gc=False):
    """What one allocation of `app` has, or is to have, from the pools of `node`: a `Portion` of each."""

    app: str
    node: str
    portions: Portions


class Allotments:
    """Nodes made of pools, and allocations that name what they take from each. A refused command changes nothing.

    It is for a pass that has no asks, and works out for itself how much each gets. Applications, accounts, records and
    `release` are those of `books`. These nodes are in no `NodeGroup`, and their ids have no slash. A kind needs
    `Books.declare` before its first use in a portion.
    """

    def __init__(self, books: Books) -> None:
        self._books, self._core, self._ledger = books, books._core, books._core.ledger

    def set_node(self, node: str, portions: Portions) -> None:
        """Add a node, or change it. Its allocations stay, even above a lower capacity. A held shared pool must stay."""
        described = self._describe(node, portions := self._stored(portions))
        if (row := self._ledger.nodes.get(node)) is not None:
            nodes.require_held_pools(node, self._pools(row), portions)
        if row is None or described != row.described:
            self._core.emit(described)

    def remove_node(self, node: str) -> None:
        """Take a node away, and end its allocations with it."""
        nodes.remove_node(self._core, _check_id(node), False)

    def allot(self, wanted: Sequence[Allotment], *, running: bool = False) -> list[str]:
        """Make an allocation of each, and return their ids. Work that is already `running` needs no room."""
        trials: dict[NodeRow, NodePools] = {}
        event, rows, lots = self._check_wanted(wanted := self._all_stored(wanted))
        event.started = running
        is_crowded = len(set(event.nodes)) < len(rows)
        for each, row, number in zip(wanted, rows, event.lot):
            pools = self._pools(row)
            if running:
                lot = lots[number]
                _check_portions(row.id, [part for part in lot.portions if part.shared], pools.capacity.portions)
                nodes.check_totals(
                    self._core, row.described, Counter({k: n * len(wanted) for k, n in lot.shape.stored})
                )
            elif is_crowded:
                self._take(row, trials.get(row) or trials.setdefault(row, pools.copy()), each.portions)
            elif each.portions != (free := pools.free(self._ledger.kinds)):
                _check_portions(row.id, each.portions, free)
        return self._emit(event)

    def exchange(self, node: str, end: Iterable[str], start: Sequence[Allotment], portions: Portions) -> list[str]:
        """On one node and in one step: end allocations, give it the capacity `portions`, and start others.

        Only what is free by then can leave a pool. Returns the ids of the new allocations.
        """
        row, ids = self._core.node(node), check_names(end, "end")
        start, portions = self._all_stored(start), self._stored(portions)
        described, (event, rows, _lots) = self._describe(node, portions), self._check_wanted(start)
        ending = [self._row(id) for id in ids]
        if any(other is not row for other in (*rows, *[each.node for each in ending])):
            raise InvalidInput(f"an exchange on node {show(node)} names an allocation on another node")
        pools = self._pools(row).copy()
        for old in ending:
            pools.charge(old.lot or self._ledger.lot(()), -1)
        if described != row.described:
            nodes.require_held_pools(node, pools, portions)
            remaining = NodePools(pools.capacity)
            remaining.charge(self._ledger.lot(portions), +1)
            leaving = [each for each in remaining.free(self._ledger.kinds) if not each.shared]
            _check_portions(node, leaving, pools.free(self._ledger.kinds))
            pools.resize(self._ledger.lot(portions))
        _check_portions(node, _together(node, start), pools.free(self._ledger.kinds))
        allocations.release(self._core, ids, False, "exchanged")
        if described != row.described:
            self._core.emit(described)
        return self._emit(event)

    # Reading

    def capacity(self, node: str) -> Portions:
        """The portions that the node was last given."""
        return self._plain(self._core.node(node).described.pools)

    def free(self, node: str) -> Portions:
        """What is left of each pool, with every shared pool whether or not it is held."""
        return self._plain(self._pools(self._ledger.nodes.get(node) or self._core.node(node)).free(self._ledger.kinds))

    def get(self, id: str) -> Allotment:
        """One live allocation, or `NotFound`."""
        row = self._row(id)
        portions = self._plain(row.lot.portions if row.lot else ())
        return Allotment("" if row.ask is None else row.ask.app.id, row.node.id, portions)

    def on_node(self, node: str) -> list[str]:
        """The ids of the node's allocations, oldest first."""
        return list(self._ledger.ids_on(self._core.node(node)))

    def of_app(self, app: str) -> list[str]:
        """The ids of the application's allocations, oldest first."""
        row = self._ledger.apps.get(app)
        return [] if row is None else [id for ask in row.asks.values() for id in ask.live_ids()]

    def holds_any(self, app: str) -> bool:
        """Whether `of_app` has any, without listing them."""
        return app in self._ledger.apps and self._ledger.apps[app].live > 0

    def total(self, *, tag: str | None = None) -> dict[str, int]:
        """The capacity of all nodes, or of their pools with this tag. Zeros are left out."""
        return self._books._kinds.read(
            self._ledger.capacity if tag is None else self._ledger.tagged_capacity.get(tag, 0)
        )

    def used_in(self, tag: str, account: str | None = None) -> dict[str, int]:
        """The part of `Books.used` that is in unshared pools with this tag."""
        row = self._ledger.root if account is None else self._ledger.root.tenants.get(("group", account))
        return {} if row is None or tag not in row.tagged else self._books._kinds.read(row.tagged[tag])

    # Helpers

    # The ledger spells a few kinds otherwise than their users. Most adapters have none of those, and pay nothing.

    def _stored(self, portions: Portions) -> Portions:
        return _respelt(portions, kind_name) if self._books._has_renamed_kinds else portions

    def _plain(self, portions: Portions) -> Portions:
        return _respelt(portions, unquote) if self._books._has_renamed_kinds else portions

    def _all_stored(self, wanted: Sequence[Allotment]) -> Sequence[Allotment]:
        if not self._books._has_renamed_kinds:
            return wanted
        return [Allotment(each.app, each.node, _respelt(each.portions, kind_name)) for each in wanted]

    def _row(self, id: str) -> AllocationRow:
        if id not in self._ledger.allocations:
            raise NotFound(f"there is no live allocation {show(id)}")
        return self._ledger.allocations[id]

    def _pools(self, row: NodeRow) -> NodePools:
        return row.pools or NodePools(self._ledger.lot(()))

    def _lot(self, portions: Portions) -> Lot:
        if len({portion.pool for portion in portions}) < len(portions):
            raise Conflict(f"a pool is listed twice among {show([portion.pool for portion in portions])}")
        if len(portions) > bounds.POOLS_PER_NODE_MAX:
            raise LimitExceeded(f"a node may have {bounds.POOLS_PER_NODE_MAX:,} pools, not {len(portions):,}")
        # The ledger's own `cpu` is not an adapter's.
        known = self._ledger.kinds.by_name if self._books._has_renamed_kinds else self._books._kinds.shifts
        for portion in portions:
            for kind, amount in portion.amounts:
                if kind not in known:
                    raise NotFound(f"the resource kind {show(unquote(kind))} has not been declared")
                if type(amount) is not int or not 0 < amount <= AMOUNT_MAX:
                    check_int(amount, f"the amount of {show(kind)}", 1, AMOUNT_MAX)
        return self._ledger.lot(portions)

    def _describe(self, node: str, portions: Portions) -> events.NodeSet:
        described = events.NodeSet(_check_id(node), self._lot(portions).shape.stored, {}, {}, {}, False, portions)
        if node not in self._ledger.nodes or described != self._ledger.nodes[node].described:
            nodes.check_totals(self._core, described, Counter())
        return described

    def _check_wanted(self, wanted: Sequence[Allotment]) -> tuple[events.Allotted, list[NodeRow], list[Lot]]:
        """Keep the lots until the event is applied, or they would be dropped and made again."""
        numbers: dict[Portions, int] = {}
        positions = [numbers.setdefault(each.portions, len(numbers)) for each in wanted]
        lots = list(map(self._lot, numbers))
        apps = [each.app for each in wanted]
        for app in set(apps):
            self._core.app(app)
        rows = [self._ledger.nodes.get(each.node) or self._core.node(each.node) for each in wanted]
        return events.Allotted(list(numbers), apps, [row.serial for row in rows], positions), rows, lots

    def _take(self, row: NodeRow, pools: NodePools, portions: Portions) -> None:
        if portions != (free := pools.free(self._ledger.kinds)):
            _check_portions(row.id, portions, free)
        pools.charge(self._ledger.lot(portions), +1)

    def _emit(self, event: events.Allotted) -> list[str]:
        if event.apps:
            self._core.emit(event)
        return list(islice(reversed(self._ledger.allocations), len(event.apps)))[::-1]


def _check_id(node: str) -> str:
    if "/" in check_name(node, "node"):
        raise InvalidInput(f"node is {show(node)}; give an id without a slash")
    return node


@lru_cache(maxsize=_RESPELT_MAX)
def _respelt(portions: Portions, spell: Callable[[str], str]) -> Portions:
    return tuple(
        [replace(each, amounts=tuple(sorted([(spell(kind), n) for kind, n in each.amounts]))) for each in portions]
    )


def _together(node: str, wanted: Sequence[Allotment]) -> list[Portion]:
    """What they take from each pool, so that what is free is worked out once for all of them."""
    shared: set[Portion] = set()
    amounts: dict[tuple[str, tuple[str, ...]], Counter[str]] = {}
    items: dict[tuple[str, tuple[str, ...], str], list[Items]] = {}
    for portion in [portion for each in wanted for portion in each.portions]:
        if portion.shared:
            shared.add(portion)
            continue
        amounts.setdefault((portion.pool, portion.tags), Counter()).update(dict(portion.amounts))
        for kind, some in portion.items:
            items.setdefault((portion.pool, portion.tags, kind), []).append(some)
    together = [*shared, *[Portion(pool, tuple(sums.items()), (), tags) for (pool, tags), sums in amounts.items()]]
    for (pool, tags, kind), sets in items.items():
        if (union := Items.union(sets)).count < sum(each.count for each in sets):
            raise DoesNotFit(f"some {kind} of pool {show(pool)} of node {show(node)} is asked for twice")
        together.append(Portion(pool, (), ((kind, union),), tags))
    return together


def _check_portions(node: str, wanted: Sequence[Portion], free: Portions) -> None:
    by_pool = {portion.pool: portion for portion in free}
    for portion in wanted:
        there = by_pool.get(portion.pool)
        if there is None or not _covers(there, portion):
            raise DoesNotFit(f"pool {show(portion.pool)} of node {show(node)} does not have what is asked of it free")


def _covers(there: Portion, wanted: Portion) -> bool:
    if there.shared or wanted.shared or there.tags != wanted.tags:
        return there == wanted
    amounts, items = dict(there.amounts), dict(there.items)
    return all(amount <= amounts.get(kind, 0) for kind, amount in wanted.amounts) and all(
        some <= items.get(kind, NO_ITEMS) for kind, some in wanted.items
    )
