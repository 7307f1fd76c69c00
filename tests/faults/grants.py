"""What the books show of a unit that has just been granted."""

from tests.faults.settings import GROUPS, USERS


def objections(books, unit, *, is_exchange):
    want, node = unit.want, books.nodes[unit.node]
    neighbours = [each for each in books.live.values() if each.node == unit.node]
    used, capacity = books.usage(node=unit.node), dict(node.capacity)
    if any(used[kind] > capacity.get(kind, 0) for kind in want.amounts):
        yield "the node is overfull"
    for device in unit.devices.get("gpu", ()):
        if sum(min(each.amounts["gpu"], 1_000) for each in neighbours if device in each.devices.get("gpu", ())) > 1_000:
            yield f"gpu {device} is overfull"
        if device in node.withdrawn.get("gpu", ()):
            yield f"gpu {device} is withdrawn"
    if node.draining:
        yield "the node is draining"
    if (selector := want.terms.selector) and (
        unit.node in selector.avoid_nodes or any(node.labels[key] not in values for key, values in selector.labels)
    ):
        yield "it may not run there"
    if want.terms.max_per_node and sum(each.want is want for each in neighbours) > want.terms.max_per_node:
        yield "it has enough units there"
    if want.gang and any(each.pending for each in books.wants.values() if each.gang == want.gang):
        yield "the rest of its gang was not"
    # An exchange is judged on its net effect, so it may leave a lowered limit exceeded.
    if not is_exchange:
        yield from _exceeded_limits(books, unit)


def _exceeded_limits(books, unit):
    owner = books.apps[unit.want.app]
    caps = [
        (queue.max, [{"queue": owner.queue}]) for queue in books.config.queues if owner.queue == f"root.{queue.name}"
    ]
    for limit in books.config.limits:
        users = [owner.user] if limit.user else [user for user in USERS if limit.group in GROUPS[user]]
        if owner.user in users:
            caps.append((limit.max, [{"user": user} for user in users]))
    for most, accounts in caps:
        for kind in most.keys() & unit.amounts.keys():
            if sum(books.usage(**account).get(kind, 0) for account in accounts) > 1_000 * most[kind]:
                yield f"{accounts} may use only {most}"


def effects(books, unit):
    config, terms = books.config, unit.want.terms
    yield f"granted in the order {config.order}"
    yield f"granted with the node order {config.node_order}"
    if config.usage_half_life_s:
        yield "granted by decayed usage"
    if terms.gang:
        yield "granted to a gang of several asks" if terms.gang.name else "granted to a gang"
    if unit.devices:
        yield "granted a whole device" if unit.amounts["gpu"] >= 1_000 else "granted a fraction of a device"
    if terms.preference:
        yield "granted where it prefers" if unit.node in terms.preference.nodes else "granted after a wait for locality"
    if unit.want.mode in ("target", "transient"):
        yield f"granted to a {unit.want.mode} ask"
