"""A turn of the writer is bounded by count, and the host's tasks run between turns."""

import asyncio

from tests.runtime.harness import CPU
from yunicore import Ask, Scheduler


async def test_host_tasks_see_a_burst_granted_in_steps():
    async with Scheduler() as scheduler:
        await scheduler.add_node("box", {"cpu": 10_000})
        await scheduler.add_app("etl")
        await scheduler.submit([Ask("etl", "all", CPU, count=10_000)])
        assert [(await scheduler.usage())["cpu"] for _ in range(4)] == [2_500, 5_000, 7_500, 10_000]


async def test_a_timeout_of_zero_gets_its_pass_even_in_a_crowd():
    async def try_once():
        async with scheduler.acquire(CPU, timeout=0) as allocation:
            return allocation.id

    async with Scheduler() as scheduler:
        await scheduler.add_node("box", {"cpu": 1_000})
        assert len(set(await asyncio.gather(*(try_once() for _ in range(1_000))))) == 1_000
