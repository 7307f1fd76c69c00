"""Plays each workload on yunicore's public API. Every driver ends with an audit, outside the timed part."""

import asyncio
import random
from collections.abc import Callable, Coroutine
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from bench import alibaba, workloads
from bench.cluster import ask_of, calls_of, config_of, register
from bench.meter import Sample, Stopwatch, watching_stalls
from bench.workloads import ASKS_PER_CALL, Workload, scaled
from yunicore import Allocation, Ask, Config, Engine, Granted, Retention, Scheduler, Subscription
from yunicore.model.config import NodeOrder

CHURN_STEP = 100


class Setting(NamedTuple):
    seed: int
    size: float
    journal: Path | None


Driver = Callable[[Setting], Coroutine[Any, Any, Sample]]


class Unavailable(Exception):
    """A workload's data is not on this machine."""


async def _hold_every_grant(
    scheduler: Scheduler, calls: list[list[Ask]], *, watch_stalls: bool = False
) -> tuple[Sample, list[Allocation]]:
    """From the first submit until the subscriber holds the last grant."""
    held: list[Allocation] = []
    async with scheduler.subscribe() as events:
        stopwatch = Stopwatch()
        sample = stopwatch.read(0)

        async def collect() -> None:
            nonlocal sample
            async for event in events:
                held.extend(event.allocations)
                sample = stopwatch.read(len(held))

        collector = asyncio.create_task(collect())
        async with watching_stalls() if watch_stalls else nullcontext(list[float]()) as stalls_ms:
            await asyncio.gather(*map(scheduler.submit, calls))
            await scheduler.settle()
            await asyncio.sleep(0)
        collector.cancel()
    sample.stalls_ms = stalls_ms
    if len(held) != sum(app.live for app in await scheduler.apps()):
        raise RuntimeError("the subscriber does not hold every allocation")
    return sample, held


def burst(generate: Callable[[int, float], Workload]) -> Driver:
    async def drive(setting: Setting) -> Sample:
        workload = generate(setting.seed, setting.size)
        async with Scheduler(config_of(workload), journal=setting.journal) as scheduler:
            await register(scheduler, workload)
            sample, _ = await _hold_every_grant(scheduler, list(calls_of(workload)))
            await scheduler.audit()
        return sample

    return drive


async def stall(setting: Setting) -> Sample:
    """`mixed`, with snapshots far more often than by default, so that several fall inside it."""
    workload = workloads.mixed(setting.seed, setting.size)
    config = config_of(workload, Retention(snapshot_after_bytes=scaled(200_000, setting.size)))
    async with Scheduler(config, journal=setting.journal) as scheduler:
        await register(scheduler, workload)
        calls = list(calls_of(workload))
        sample, _ = await _hold_every_grant(scheduler, calls, watch_stalls=True)
        await scheduler.audit()
    return sample


def single(*, by_acquire: bool) -> Driver:
    async def drive(setting: Setting) -> Sample:
        workload = workloads.single(setting.seed, setting.size)
        app = workload.apps[0]
        asks = [ask_of(app, app.asks + number) for number in range(workload.round_trips)]
        async with Scheduler(config_of(workload), journal=setting.journal) as scheduler:
            await register(scheduler, workload)
            await _hold_every_grant(scheduler, list(calls_of(workload)))
            if by_acquire:
                stopwatch = Stopwatch()
                for ask in asks:
                    async with scheduler.acquire(ask.resources, queue=app.queue, user=app.user):
                        pass
                await scheduler.settle()
            else:
                async with scheduler.subscribe() as events:
                    stopwatch = Stopwatch()
                    for ask in asks:
                        await scheduler.submit([ask])
                        await scheduler.release([(await _next_grant(events)).id])
            sample = stopwatch.read(len(asks))
            await scheduler.audit()
        return sample

    return drive


async def _next_grant(events: Subscription) -> Allocation:
    while not isinstance(event := await anext(events), Granted):
        pass
    return event.allocations[0]


async def churn(setting: Setting) -> Sample:
    """Each round releases 100 allocations at random, submits as many new asks, and waits for what that grants."""
    workload = workloads.churn(setting.seed, setting.size)
    apps = {app.id: app for app in workload.apps}
    chance = random.Random(setting.seed)
    async with Scheduler(config_of(workload), journal=setting.journal) as scheduler:
        await register(scheduler, workload)
        _, live = await _hold_every_grant(scheduler, list(calls_of(workload)))
        chance.shuffle(live)
        rounds = min(scaled(300, setting.size), len(live) // CHURN_STEP)
        leaving = [live[start : start + CHURN_STEP] for start in range(0, rounds * CHURN_STEP, CHURN_STEP)]
        numbers = iter(range(workload.apps[0].asks, 10**9))
        steps = [([a.id for a in step], [ask_of(apps[a.app], next(numbers)) for a in step]) for step in leaving]
        held: list[Allocation] = []
        async with scheduler.subscribe() as events:

            async def collect() -> None:
                async for event in events:
                    if isinstance(event, Granted):
                        held.extend(event.allocations)

            collector = asyncio.create_task(collect())
            stopwatch = Stopwatch()
            for ids, asks in steps:
                await asyncio.gather(scheduler.release(ids), scheduler.submit(asks), scheduler.settle())
            await asyncio.sleep(0)
            sample = stopwatch.read(len(held))
            collector.cancel()
        await scheduler.audit()
    return sample


async def acquire(setting: Setting) -> Sample:
    """1,000 tasks of 10 users take turns on room for 512, each holding for one trip through the event loop."""
    tasks, turns = scaled(1_000, setting.size), 30
    async with Scheduler(journal=setting.journal) as scheduler:
        for number in range(scaled(16, setting.size)):
            await scheduler.add_node(f"node-{number}", {"cpu": 32, "memory": "128Gi"})

        async def work(user: str) -> None:
            for _ in range(turns):
                async with scheduler.acquire({"cpu": 1, "memory": "2Gi"}, user=user, timeout=600):
                    await asyncio.sleep(0)

        stopwatch = Stopwatch()
        await asyncio.gather(*(work(f"user-{number % 10}") for number in range(tasks)))
        sample = stopwatch.read(tasks * turns)
        await scheduler.audit()
    return sample


def gpu(order: NodeOrder) -> Driver:
    """Alibaba's default list of pods, all at once, on its nodes: fractions of GPUs, and about 150 shapes."""

    async def drive(setting: Setting) -> Sample:
        try:
            nodes, pods = alibaba.read_nodes(), alibaba.read_pods()
        except alibaba.TraceError as error:
            raise Unavailable(str(error)) from error
        asks = [pod.ask("pods", f"pod-{number}") for number, pod in enumerate(pods[: scaled(len(pods), setting.size)])]
        async with Scheduler(Config(node_order=order), journal=setting.journal) as scheduler:
            nodes = nodes[: scaled(len(nodes), setting.size)]
            await asyncio.gather(*(scheduler.add_node(n.id, n.resources, labels=n.labels) for n in nodes))
            await scheduler.add_app("pods")
            calls = [asks[start : start + ASKS_PER_CALL] for start in range(0, len(asks), ASKS_PER_CALL)]
            sample, _ = await _hold_every_grant(scheduler, calls)
            await scheduler.audit()
        return sample

    return drive


def scale(fraction: float) -> Driver:
    """The client makes its asks as it goes and only counts its grants, so that the peak is the scheduler's."""

    async def drive(setting: Setting) -> Sample:
        workload = workloads.scale(setting.seed, setting.size * fraction)
        async with Scheduler(config_of(workload), journal=setting.journal) as scheduler:
            await register(scheduler, workload)
            async with scheduler.subscribe() as events:
                asked = granted = 0
                stopwatch = Stopwatch()
                for call in calls_of(workload):
                    asked += await scheduler.submit(call)
                    while granted < asked:
                        granted += len((await anext(events)).allocations)
                sample = stopwatch.read(granted)
            await scheduler.audit()
        return sample

    return drive


async def recovery(setting: Setting) -> Sample:
    """Reopens the journal that `scale` left, until the first call is answered."""
    stopwatch = Stopwatch()
    async with Scheduler(journal=setting.journal) as scheduler:
        await scheduler.settle()
        sample = stopwatch.read(0)
        sample.count = sum(app.live for app in await scheduler.apps())
        await scheduler.audit()
    return sample


def idle(waiting: int, *, after_change: bool) -> Driver:
    """Passes of an `Engine` whose waiting asks cannot run: with nothing changed, or after a release that helps none."""

    async def drive(setting: Setting) -> Sample:
        engine = Engine(Config())
        passes = scaled(5_000, setting.size)
        engine.add_node("small", {"cpu": passes})
        apps = [f"app-{number}" for number in range(10)]
        for app in apps:
            engine.add_app(app)
        engine.submit([Ask(apps[0], "filler", {"cpu": 1}, count=passes)])
        engine.schedule()
        fillers = [allocation.id for allocation in engine.allocations()]
        each = scaled(waiting // len(apps), setting.size)
        for app in apps:
            engine.submit([Ask(app, f"ask-{number}", {"cpu": 1, "gpu": 1}) for number in range(each)])
        granted = engine.schedule()
        stopwatch = Stopwatch()
        for id in fillers:
            if after_change:
                engine.release([id])
            granted += engine.schedule()
        sample = stopwatch.read(passes)
        if granted:
            raise RuntimeError("a pass that should have been idle made a grant")
        return sample

    return drive
