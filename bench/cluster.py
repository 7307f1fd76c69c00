"""Sets a workload up on yunicore, through the public API."""

import asyncio
from collections.abc import Iterator
from itertools import islice

from bench.workloads import App, Leaf, Workload
from yunicore import Ask, Config, Limit, Queue, Retention, Scheduler, Where


def config_of(workload: Workload, retention: Retention | None = None) -> Config:
    return Config(queues=_queues_under("root", workload.leaves), retention=retention or Retention())


def _queues_under(parent: str, leaves: list[Leaf]) -> list[Queue]:
    below = [leaf for leaf in leaves if leaf.path.startswith(parent + ".")]
    queues = []
    for name in dict.fromkeys(leaf.path.removeprefix(parent + ".").partition(".")[0] for leaf in below):
        leaf = next((leaf for leaf in below if leaf.path == f"{parent}.{name}"), None)
        if leaf is None:
            queues.append(Queue(name, queues=_queues_under(f"{parent}.{name}", below)))
        else:
            limits = [] if leaf.user_max_cpu is None else [Limit(user="*", max={"cpu": leaf.user_max_cpu})]
            queues.append(Queue(name, max={} if leaf.max_cpu is None else {"cpu": leaf.max_cpu}, limits=limits))
    return queues


async def register(scheduler: Scheduler, workload: Workload) -> None:
    for start in range(0, len(workload.nodes), 1_000):
        await asyncio.gather(
            *(
                scheduler.add_node(
                    node.id, {"cpu": node.cpu, "memory": node.memory_gib << 30}, labels={"zone": node.zone}
                )
                for node in workload.nodes[start : start + 1_000]
            )
        )
    await asyncio.gather(*(scheduler.add_app(app.id, queue=app.queue, user=app.user) for app in workload.apps))
    await scheduler.settle()


def ask_of(app: App, number: int) -> Ask:
    """Each ask has objects of its own, as it would if it came from a request."""
    where = None if app.zone is None else Where(labels={"zone": app.zone})
    return Ask(app.id, f"{app.id}-{number}", {"cpu": app.cpu, "memory": app.memory_gib << 30}, where=where)


def calls_of(workload: Workload) -> Iterator[list[Ask]]:
    asks = (ask_of(app, number) for app in workload.apps for number in range(app.asks))
    while call := list(islice(asks, workload.asks_per_call)):
        yield call
