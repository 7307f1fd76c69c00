"""The other event loop that anyio has."""

import pytest

from tests.runtime.harness import CPU, GatedJournal, grant, hold, take, units
from yunicore import AcquireTimeout, Ended, Granted, ManualClock, Scheduler, SchedulerStopped

trio = pytest.importorskip("trio")


def test_calls_events_real_timers_cancellation_and_a_restart_work_on_trio(tmp_path):
    async def main():
        async with Scheduler(journal=tmp_path / "cluster.db") as scheduler, scheduler.subscribe("launcher") as events:
            await scheduler.add_node("box", {"cpu": 2})
            await scheduler.add_app("etl")
            await grant(scheduler, "job")
            assert await take(events, 1) == [(Granted, ["job"])]
            with trio.CancelScope() as scope:
                async with scheduler.acquire(CPU):
                    with pytest.raises(AcquireTimeout):
                        await hold(scheduler, timeout=0.005)
                    scope.cancel()
                    await hold(scheduler)
            assert scope.cancelled_caught
            assert await units(scheduler) == {"job": (0, 1, 0)}
            assert type(await anext(events)) is Ended
        async with Scheduler(journal=tmp_path / "cluster.db") as scheduler:
            assert await units(scheduler) == {"job": (0, 1, 0)}

    trio.run(main)


@pytest.mark.parametrize("attempt", range(10))
def test_a_manual_clock_and_a_failed_commit_work_on_trio(attempt):
    """trio picks the order of its runnable tasks at random."""
    journal, clock, timed_out_at = GatedJournal(), ManualClock(), []

    async def wait(scheduler):
        for timeout in (10, 20):
            with pytest.raises(AcquireTimeout):
                await hold(scheduler, timeout=timeout)
            timed_out_at.append(clock.now)

    async def main():
        async with Scheduler(journal=journal, clock=clock) as scheduler, trio.open_nursery() as tasks:
            tasks.start_soon(wait, scheduler)
            await clock.advance(100)
            assert timed_out_at == [10, 30]
            journal.is_full = True
            with pytest.raises(SchedulerStopped, match="the disk is full"):
                await scheduler.add_app("etl")

    trio.run(main)
