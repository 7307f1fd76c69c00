"""Plays a workload on the YuniKorn adapter's in-process interface, with the messages that the Go peer sends."""

import json
from collections.abc import Callable
from typing import Any

from bench.drivers import Driver, Setting
from bench.meter import Sample, Stopwatch
from bench.workloads import App, Leaf, Workload
from yunicore_yunikorn import ResourceManagerCallback, YuniKorn
from yunicore_yunikorn import messages as si

RM = "bench"


class _Client(ResourceManagerCallback):
    """Its predicate enforces zones, which the interface leaves to the resource manager."""

    has_stateless_predicates = True

    def __init__(self, workload: Workload) -> None:
        self.held: list[si.Allocation] = []
        self.stopwatch = Stopwatch()
        self.sample = self.stopwatch.read(0)
        self._node_zone = {node.id: node.zone for node in workload.nodes}
        self._ask_zone = {f"{app.id}-{n}": app.zone for app in workload.apps if app.zone for n in range(app.asks)}

    async def update_allocation(self, response: si.AllocationResponse) -> None:
        self.held += response.new
        self.sample = self.stopwatch.read(len(self.held))

    def predicates(self, args: si.PredicatesArgs) -> bool:
        zone = self._ask_zone.get(args.allocation_key)
        return zone is None or zone == self._node_zone[args.node_id]


def burst(generate: Callable[[int, float], Workload]) -> Driver:
    """From the first request until the callback holds the last allocation."""

    async def drive(setting: Setting) -> Sample:
        workload = generate(setting.seed, setting.size)
        client = _Client(workload)
        asks = [_ask_of(app, number) for app in workload.apps for number in range(app.asks)]
        step = workload.asks_per_call
        requests = [si.AllocationRequest(asks[start : start + step], rm_id=RM) for start in range(0, len(asks), step)]
        async with YuniKorn(journal=setting.journal) as scheduler:
            await _register(scheduler, workload, client)
            client.stopwatch = Stopwatch()
            for request in requests:
                await scheduler.update_allocation(request)
            await scheduler.settle()
            await scheduler.audit()
            if len(client.held) != (await scheduler.partitions())[0].total_containers:
                raise RuntimeError("the resource manager does not hold every allocation")
        return client.sample

    return drive


async def _register(scheduler: YuniKorn, workload: Workload, client: _Client) -> None:
    root = {"submitacl": "*", "properties": {"application.sort.policy": "fair"}, **_queue("root", workload.leaves)}
    config = json.dumps({"partitions": [{"name": "default", "preemption": {"enabled": False}, "queues": [root]}]})
    request = si.RegisterResourceManagerRequest(RM, config=config, extra_config={"event.trackingEnabled": "false"})
    await scheduler.register_resource_manager(request, client)
    nodes = [si.NodeInfo(n.id, si.NodeAction.CREATE, {}, _resource(n.cpu, n.memory_gib)) for n in workload.nodes]
    await scheduler.update_node(si.NodeRequest(nodes, RM))
    apps = [
        si.AddApplicationRequest(a.id, a.queue, ugi=si.UserGroupInformation(a.user, [a.user])) for a in workload.apps
    ]
    await scheduler.update_application(si.ApplicationRequest(apps, rm_id=RM))
    await scheduler.settle()


def _queue(path: str, leaves: list[Leaf]) -> dict[str, Any]:
    below = [leaf for leaf in leaves if leaf.path.startswith(path + ".")]
    names = dict.fromkeys(leaf.path.removeprefix(path + ".").partition(".")[0] for leaf in below)
    queue: dict[str, Any] = {"name": path.rpartition(".")[2], "queues": [_queue(f"{path}.{n}", below) for n in names]}
    for leaf in leaves:
        if leaf.path == path and leaf.max_cpu:
            queue["resources"] = {"max": {"vcore": leaf.max_cpu}}
        if leaf.path == path and leaf.user_max_cpu and leaf.user_max_cpu <= (leaf.max_cpu or leaf.user_max_cpu):
            queue["limits"] = [{"users": ["*"], "maxresources": {"vcore": leaf.user_max_cpu}}]
    return queue


def _ask_of(app: App, number: int) -> si.Allocation:
    return si.Allocation(f"{app.id}-{number}", app.id, _resource(app.cpu, app.memory_gib), partition_name="default")


def _resource(cpu: int, memory_gib: int) -> si.Resource:
    return {"vcore": cpu * 1_000, "memory": memory_gib << 30}
