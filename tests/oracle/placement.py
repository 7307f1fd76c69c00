"""Which node, and which devices."""

from collections import Counter

from tests.oracle.books import NS, WHOLE, Unit, total
from tests.oracle.order import dominant_share


def allows(ask, node):
    where, labels = ask.where, node.labels
    return (
        (not where.nodes or node.id in where.nodes)
        and node.id not in where.avoid_nodes
        and all(labels.get(name) in values for name, values in where.labels.items())
        and not any(labels.get(name) in values for name, values in where.not_labels.items())
        and all(name in labels for name in where.has_labels)
    )


def free_on(node, units):
    """By resource, and for GPUs by ("gpu", device)."""
    free = Counter({name: amount for name, amount in node.capacity.items() if name != "gpu"})
    free.update({("gpu", name): WHOLE for name in node.gpus})
    for unit in units:
        if unit.node is node:
            free.subtract({name: amount for name, amount in unit.ask.needs.items() if name != "gpu"})
            free.subtract({("gpu", name): min(WHOLE, unit.ask.needs["gpu"]) for name in unit.gpus})
    return free


def fit(ask, node, free):
    """The GPUs that a unit would take, or None if it does not fit: the first free ones, or the fullest with room."""
    if any(amount > free[name] for name, amount in ask.needs.items() if name != "gpu"):
        return None
    amount = ask.needs.get("gpu", 0)
    roomy = [name for name in node.gpus if free["gpu", name] >= min(amount, WHOLE)]
    count = -(-amount // WHOLE)
    return tuple(sorted(roomy, key=lambda name: free["gpu", name])[:count]) if len(roomy) >= count else None


def is_crowded(ask, node, units):
    most = ask.where.max_per_node
    return most is not None and sum(unit.ask is ask and unit.node is node for unit in units) >= most


def best_first(books, nodes, units):
    on = {node: [] for node in books.nodes.values()}
    for unit in units:
        on[unit.node].append(unit)
    order, present = books.config.node_order, books.capacity()

    def score(node):
        used = total(on[node])
        if order != "best_fit":
            return dominant_share(used, node.capacity) * (1 if order == "spread" else -1)
        free = 0.0
        for name, amount in node.capacity.items():
            largest = max(other.capacity.get(name, 0) for other in on)
            sharers = len(present) - 1 if "gpu" in present and name != "gpu" else 1
            free += float(amount - used[name]) / float(largest * sharers)
        return free

    return sorted(nodes, key=lambda node: (score(node), node.age))


def tiers(books, ask):
    """Tests of a node, to try in turn: preferred nodes, then racks, then any. Each wait adds one."""
    where = ask.where
    tests = [lambda node: node.id in where.prefer_nodes] if where.prefer_nodes else []
    tests += [lambda node: node.labels.get("rack") in where.prefer_racks] if where.prefer_racks else []
    tests.append(lambda node: True)
    return tests[: 1 + (books.now_ns - ask.submitted_ns) // (where.prefer_wait_s * NS) if where.prefer_wait_s else 3]


def hardest_first(books, asks):
    """One entry for each unit of the grant: those with a selector first, then the largest."""

    def ease(ask):
        where = ask.where
        selects = where.nodes or where.avoid_nodes or where.labels or where.not_labels or where.has_labels
        return not selects, -dominant_share(ask.needs, books.capacity())

    return [ask for ask in sorted(asks, key=ease) for _ in range(ask.pending if ask.gang else 1)]


def domains(books, asks, nodes):
    """The sets of nodes that the grant may use. A gang that shares a label and is partly running stays there."""
    same = asks[0].gang and asks[0].gang.same
    if not same:
        return [nodes]
    members = books.members(asks[0])
    running = [unit.node for unit in books.units if unit.ask in members and same in unit.node.labels]
    leaders = [min(running, key=lambda node: node.age)] if running else nodes
    values = dict.fromkeys(node.labels[same] for node in leaders if same in node.labels)
    return [[node for node in nodes if node.labels.get(same) == value] for value in values]


def search(books, wanted, nodes, try_on, placed=()):
    """The first of all arrangements that fits. `try_on(ask, node, placed)` gives the GPUs, or None."""
    if len(placed) == len(wanted):
        return list(placed)
    ask = wanted[len(placed)]
    repeats = placed and placed[-1].ask is ask
    for node in nodes[nodes.index(placed[-1].node) if repeats else 0 :]:
        if (gpus := try_on(ask, node, list(placed))) is not None:
            found = search(books, wanted, nodes, try_on, (*placed, Unit(ask, node, gpus, books.now_ns)))
            if found or wanted[0] is wanted[-1]:  # Equal units fit in no other arrangement either.
                return found
    return None
