"""The seeded generator that feeds every system the same nodes, queues and asks."""

import random

import msgspec

ASKS_PER_CALL = 2_500
ZONES = ("a", "b", "c", "d")
NODE_SIZES = ((64, 256), (96, 384), (128, 1024))
SHAPES = tuple((cpu, memory_gib) for cpu in (1, 2, 3, 4) for memory_gib in (1, 2, 4, 6, 8, 12, 16, 24))


class Node(msgspec.Struct, frozen=True):
    id: str
    cpu: int
    memory_gib: int
    zone: str


class Leaf(msgspec.Struct, frozen=True):
    path: str
    max_cpu: int | None = None
    user_max_cpu: int | None = None


class App(msgspec.Struct, frozen=True):
    """An application with `asks` separately keyed asks of one shape."""

    id: str
    queue: str
    user: str
    asks: int
    cpu: int
    memory_gib: int
    zone: str | None = None


class Workload(msgspec.Struct, frozen=True):
    """Asks go in application order, `asks_per_call` at a time. `round_trips` follow them, one by one."""

    name: str
    nodes: list[Node]
    leaves: list[Leaf]
    apps: list[App]
    asks_per_call: int = ASKS_PER_CALL
    round_trips: int = 0


def uniform(seed: int, size: float = 1.0) -> Workload:
    nodes = [Node(f"node-{n}", 3, 12, ZONES[n % len(ZONES)]) for n in range(scaled(5_000, size))]
    leaves = [Leaf("root.q0"), Leaf("root.q1")]
    apps = [App(f"app-{n}", leaf.path, f"user-{n}", len(nodes), 1, 1) for n, leaf in enumerate(leaves)]
    return Workload("uniform", nodes, leaves, apps)


def mixed(seed: int, size: float = 1.0) -> Workload:
    return _tenants("mixed", seed, scaled(5_000, size), scaled(1_000, size))


def contended(seed: int, size: float = 1.0) -> Workload:
    base = _tenants("contended", seed, scaled(1_000, size), scaled(1_000, size))
    cap = max(4, round(800 * size))
    leaves = [Leaf(leaf.path, cap if n % 2 else None) for n, leaf in enumerate(base.leaves)]
    return msgspec.structs.replace(base, leaves=leaves)


def constrained(seed: int, size: float = 1.0) -> Workload:
    """`contended`, with a zone required by every eighth shape and a limit on each user in each leaf."""
    base = contended(seed, size)
    zones = {shape: ZONES[n % len(ZONES)] for n, shape in enumerate(SHAPES[3::8])}
    apps = [msgspec.structs.replace(app, zone=zones.get((app.cpu, app.memory_gib))) for app in base.apps]
    leaves = [msgspec.structs.replace(leaf, user_max_cpu=160) for leaf in base.leaves]
    return msgspec.structs.replace(base, name="constrained", leaves=leaves, apps=apps)


def single(seed: int, size: float = 1.0) -> Workload:
    """On the cluster that `mixed` leaves, the first application asks, waits and releases, one at a time."""
    return msgspec.structs.replace(mixed(seed, size), name="single", round_trips=scaled(5_000, size))


def churn(seed: int, size: float = 1.0) -> Workload:
    """`contended`, with enough asks that about 100,000 are left waiting."""
    base = contended(seed, size)
    return msgspec.structs.replace(base, name="churn", apps=[msgspec.structs.replace(a, asks=140) for a in base.apps])


def scale(seed: int, size: float = 1.0) -> Workload:
    return _tenants("scale", seed, scaled(50_000, size), scaled(20_000, size))


def _tenants(name: str, seed: int, node_count: int, app_count: int) -> Workload:
    chance = random.Random(seed)
    nodes = [Node(f"node-{n}", *chance.choice(NODE_SIZES), chance.choice(ZONES)) for n in range(node_count)]
    leaves = [Leaf(f"root.p{parent}.q{child}") for parent in range(10) for child in range(10)]
    apps = [
        App(f"app-{n}", leaves[n % len(leaves)].path, f"user-{chance.randrange(200)}", 50, *chance.choice(SHAPES))
        for n in range(app_count)
    ]
    return Workload(name, nodes, leaves, apps)


def scaled(count: int, size: float) -> int:
    return max(1, round(count * size))
