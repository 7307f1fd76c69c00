"""Commands that change asks, other than `submit`."""

from collections.abc import Iterable

import msgspec

from yunicore.engine import tenants
from yunicore.engine.core import Core
from yunicore.engine.submission import check_pending, known_terms, require_pending_room, require_same_resources
from yunicore.ledger.rows import AllocationRow, AskRow
from yunicore.model import bounds, events
from yunicore.model.bounds import check_int, check_name, check_names, data_column, encode_data
from yunicore.model.config import WILDCARD
from yunicore.model.errors import Conflict, show
from yunicore.model.requests import Ask
from yunicore.model.terms import check_priority


def cancel(core: Core, app: str, keys: Iterable[str]) -> None:
    keys = check_names(keys, "keys")
    if check_name(app, "app") not in core.ledger.apps and app in core.ledger.ended_keys.by_app:
        return
    known = tenants.require_explicit(core.app(app)).asks
    asks: dict[AskRow, None] = {}
    for key in keys:
        if key in known and known[key] not in asks:
            asks.update(dict.fromkeys(known[key].gang_members()))
    core.revoke([row for ask in asks for row in core.ledger.rows_of(ask)], "cancelled")
    if serials := [ask.serial for ask in asks if ask.mode != "cancelled" and ask.count]:
        core.emit(events.AsksCancelled(serials))


def set_target(core: Core, request: Ask, n: int) -> None:
    """`request` has the terms of one unit."""
    app, key = tenants.open_app(core, request.app), check_name(request.key, "key")
    n = check_int(n, "n", 0, bounds.UNITS_MAX)
    terms, _ = known_terms(core, request, "target")
    data = None if request.data is None else encode_data(request.data, "data")
    ask = app.asks.get(key)
    if key in core.ledger.ended_keys.by_app.get(app.id, ()) or (ask and ask.mode not in ("target", "adopted")):
        raise Conflict(f"key {show(key)} of {show(app.id)} was used with submit; choose a new key for the target")
    if ask is None:
        check_pending({app: n})
        if n:
            column: list[bytes | None] | None = None if data is None else [data]
            core.emit(events.AsksAdded([events.AskRun(app.id, terms.spec, n, "target", [key], column)]))
        return

    require_same_resources(core, ask, terms)
    pending = max(0, n - ask.live)
    check_pending({app: pending - ask.pending})
    revoke_surplus(core, ask, n, "target_lowered")
    if (ask.terms, ask.count, ask.mode, ask.data) != (terms, n, "target", data):
        core.emit(events.AskRestated(ask.serial, terms.spec, n, "target", pending, data, 0))


def revoke_surplus(core: Core, ask: AskRow, n: int, reason: str) -> None:
    """Leave at most `n` of its live units unrevoked."""
    if n < ask.live:
        kept = [row for row in core.ledger.rows_of(ask) if row.id not in core.ledger.revocations]
        core.revoke(sorted(kept, key=_value_of_keeping)[n:], reason)


def _value_of_keeping(row: AllocationRow) -> tuple[bool, tuple[int, int, str]]:
    """Running before unstarted, and older before newer."""
    return not row.started, row.age_key()


def set_priority(core: Core, app: str, key: str, priority: int) -> None:
    priority = check_priority(priority, "priority")
    for ask in list(core.ask(app, key).gang_members()):
        if ask.terms.spec.priority != priority:
            spec = msgspec.structs.replace(ask.terms.spec, priority=priority)
            # The digest stays, so that a late repeat of the original submit still does nothing.
            core.emit(events.AskRestated(ask.serial, spec, ask.count, ask.mode, ask.pending, ask.data, ask.digest))


def open_transient(core: Core, request: Ask, queue: str | None, user: str, groups: Iterable[str]) -> AskRow:
    """One unit for a holder inside this process. The application and key of `request` are ignored."""
    ledger = core.ledger
    terms, _ = known_terms(core, request, "acquire")
    data = data_column(request.data, "data")
    owner = tenants.implicit_app(core, queue, user, groups)
    if owner.id in ledger.apps:
        check_pending({ledger.apps[owner.id]: 1})
    else:
        _check_first_pending(core, owner)
    tenants.ensure_app(core, owner)
    serial = ledger.next_ask
    core.emit(events.AsksAdded([events.AskRun(owner.id, terms.spec, 1, "transient", [str(serial)], data)]))
    return ledger.asks[serial]


def _check_first_pending(core: Core, owner: events.AppAdded) -> None:
    """The limits on pending units, for an application, and perhaps a queue, that does not exist yet."""
    queues = core.ledger.queues
    holders = [("user", owner.user), *[("group", group) for group in owner.groups]]
    nearest = queues.get(owner.queue) or queues[owner.queue.rpartition(".")[0]]
    template = nearest.settings.template
    if template is not None:
        require_pending_room(f"queue {owner.queue}", template.max_pending, 0, 1)
        limits = {("user", each.user) if each.user else ("group", each.group): each for each in template.limits}
        for kind, name in holders:
            if limit := limits.get((kind, name)) or limits.get((kind, WILDCARD)):
                require_pending_room(f"{kind} {show(name)} in {owner.queue}", limit.max_pending, 0, 1)
    for queue in nearest.lineage():
        if queue.cap is not None:
            require_pending_room(f"queue {queue.path}", queue.cap.pending, queue.pending, 1)
        for kind, name in holders if queue.tenant_caps else ():
            if (cap := queue.cap_for(kind, name)) is not None:
                pending = queue.tenants[kind, name].pending if (kind, name) in queue.tenants else 0
                require_pending_room(f"{kind} {show(name)} in {queue.path}", cap.pending, pending, 1)


def close_transients(core: Core, asks: Iterable[AskRow], reason: str) -> None:
    """End them, whatever state they are in."""
    asks = [ask for ask in asks if ask.serial in core.ledger.asks]
    waiting = [ask.serial for ask in asks if ask.pending]
    if ids := [id for ask in asks for id in ask.live_ids()]:
        core.emit(events.AllocationsEnded(ids, reason, False))
    if waiting:
        core.emit(events.AsksCancelled(waiting))
