"""Checks decisions that the plain loop cannot foretell, those made under holds and preemption, and books them."""

from collections import Counter

from tests.oracle import limits, placement
from tests.oracle.books import NS, Unit, total


def book_grants(books, grants):
    """The grants of one event, each as (app, key, index, node, gpus)."""
    grants = list(grants)
    while grants:
        asks = [ask for ask in books.members(books.asks[grants[0][:2]]) if ask.pending]
        wanted = Counter({(ask.app.id, ask.key): ask.pending if ask.gang else 1 for ask in asks})
        step, grants = grants[: wanted.total()], grants[wanted.total() :]
        assert asks
        assert Counter(grant[:2] for grant in step) == wanted, "a gang starts whole"
        assert books.objection(asks) is None
        for app, key, index, node, gpus in step:
            _book_unit(books, unit := Unit(books.asks[app, key], books.nodes[node], gpus, books.now_ns))
            assert unit.index == index
        if same := asks[0].gang and asks[0].gang.same:
            assert len({books.nodes[node].labels[same] for *_, node, _ in step}) == 1


def _book_unit(books, unit):
    ask, node = unit.ask, unit.node
    assert placement.allows(ask, node)
    assert not (node.draining or placement.is_crowded(ask, node, books.units))
    assert not any(limits.exceeds(cap.max, cap.used(books.units), unit.charge) for cap in limits.caps_of(ask.app))
    assert len(set(unit.gpus)) == -(-ask.needs.get("gpu", 0) // 1_000)
    books.book(unit)
    free = placement.free_on(node, books.units)
    assert all(free[name] >= 0 for name in [*ask.needs, *[("gpu", name) for name in unit.gpus]])


def book_victims(books, names):
    """The allocations of one revocation, each as (app, key, index)."""
    victims = [unit for unit in books.units if unit.name in names]
    for unit in victims:
        assert not unit.revoked, "no victim is picked twice"
        assert unit.ask.preemptible
        assert books.now_ns - unit.granted_ns >= books.config.preemption.min_runtime_s * NS
    before = _staying_by_queue(books)
    for unit in victims:
        unit.revoked = True
    gangs = {member for unit in victims if unit.ask.gang for member in books.members(unit.ask)}
    assert all(unit.revoked for unit in books.units if unit.ask in gangs), "a gang is taken whole"
    for queue, used in _staying_by_queue(books).items():
        # Work may give way to other work in its own queue, whatever that does to the guarantee.
        if not books.children(queue) and not _has_higher_priority(books, queue, victims):
            for name, amount in books.guarantee(queue).items():
                assert used[name] >= amount or before[queue][name] < amount, "no queue is taken below its guarantee"


def _staying_by_queue(books):
    return {queue: total(unit for unit in books.units_of(queue) if not unit.revoked) for queue in books.queues.values()}


def _has_higher_priority(books, queue, victims):
    waiting = [ask.priority for ask in books.asks.values() if ask.pending and ask.app.queue is queue]
    return any(unit.ask.priority < priority for unit in victims if unit.ask.app.queue is queue for priority in waiting)
