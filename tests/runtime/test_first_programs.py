"""The two programs that the API was designed around, word for word."""

import asyncio

import anyio
import pytest

from tests.runtime.harness import outcomes
from yunicore import Ask, Config, Granted, Queue, Revoked, Scheduler


async def smallest_use(train):
    async with Scheduler() as scheduler:
        await scheduler.add_node("box", {"cpu": 32, "memory": "256Gi", "gpu": 4})
        async with scheduler.acquire({"cpu": 8, "gpu": 2}, user="ada", timeout=600) as allocation:
            await train(allocation.node, allocation.devices["gpu"])


async def resource_manager(fleet):
    config = Config(
        queues=[
            Queue("research", guaranteed={"gpu": 8}, queues=[Queue("vision", weight=2), Queue("nlp")]),
            Queue("ci", max={"gpu": 4}),
        ]
    )

    async with Scheduler(config, journal="cluster.db") as scheduler, anyio.create_task_group() as tasks:
        tasks.start_soon(release_on_exit, scheduler, fleet)
        await scheduler.add_app("etl", queue="root.research.nlp", user="ada")
        await scheduler.submit([Ask("etl", "map-1", {"cpu": 1}), Ask("etl", "reduce", {"cpu": 4}, count=8)])
        await scheduler.set_target("etl", "executors", {"cpu": 4, "memory": "16Gi"}, 10)
        async with scheduler.subscribe("launcher") as events:
            async for event in events:
                match event:
                    case Granted(allocations=allocations):
                        launched, failed = await fleet.start(allocations)
                        await scheduler.release(failed, requeue=True)
                        await fleet.stop(await scheduler.started(launched))
                    case Revoked(allocations=allocations):
                        await fleet.stop([a.id for a in allocations])
                await events.ack(event)


async def release_on_exit(scheduler, fleet):
    fleet.scheduler = scheduler
    await scheduler.add_node("box", {"cpu": 56, "memory": "256Gi"})
    while True:
        while not fleet.exited:
            await asyncio.sleep(0.001)
        ids = list(fleet.exited)
        await scheduler.release(ids)
        fleet.exited.difference_update(ids)


class Fleet:
    """It outlives the resource manager. The first launch of each ask fails, and only executors run for long."""

    def __init__(self):
        self.scheduler = None
        self.launched, self.exited, self.stopped, self._tried = {}, set(), set(), set()

    async def start(self, allocations):
        failed = []
        for each in allocations:
            if each.key not in self._tried:
                self._tried.add(each.key)
                failed.append(each.id)
            elif each.id not in self.launched:
                self.launched[each.id] = each.key, each.index
                if each.key != "executors":
                    self.exited.add(each.id)
        return [each.id for each in allocations if each.id not in failed], failed

    async def stop(self, ids):
        self.stopped.update(ids)
        self.exited.update(ids)

    async def until_only_executors_run(self, count, manager):
        while True:
            assert not manager.done(), manager.exception()
            await asyncio.sleep(0.001)
            asks = await self.scheduler.asks() if self.scheduler else []
            if [(ask.key, ask.pending, ask.granted, ask.running) for ask in asks] == [("executors", 0, 0, count)]:
                return


async def test_the_smallest_use_needs_no_config_queue_or_application():
    trained = []

    async def train(node, gpus):
        trained.append((node, gpus))

    await smallest_use(train)
    assert trained == [("box", ("0", "1"))]


@pytest.mark.parametrize("restarts", [0, 2])
async def test_the_resource_manager_runs_each_unit_once_and_stops_what_is_revoked(restarts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fleet = Fleet()
    for launches in [1, 8][:restarts]:
        manager = asyncio.create_task(resource_manager(fleet))
        while len(fleet.launched) < launches and not manager.done():
            await asyncio.sleep(0)
        manager.cancel()
        assert await outcomes([manager]) == [asyncio.CancelledError]
        fleet.scheduler = None

    manager = asyncio.create_task(resource_manager(fleet))
    try:
        await fleet.until_only_executors_run(10, manager)
        jobs = sorted(unit for unit in fleet.launched.values() if unit[0] != "executors")
        assert jobs == [("map-1", 0), *[("reduce", index) for index in range(8)]]
        executors = {id for id, (key, _) in fleet.launched.items() if key == "executors"}
        assert len(executors) == 10

        await fleet.scheduler.set_target("etl", "executors", {"cpu": 4, "memory": "16Gi"}, 3)
        await fleet.until_only_executors_run(3, manager)
        assert len(fleet.stopped & executors) == 7
    finally:
        manager.cancel()
        await outcomes([manager])
