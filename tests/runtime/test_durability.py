"""Durable before visible, group commit and backpressure."""

import asyncio
import gc
import weakref

import pytest

from tests.runtime.harness import CPU, grant, hold, launch, outcomes, spin, units
from yunicore import AcquireTimeout, Allocation, Ask, Config, Conflict, Ended, Granted, Retention, Scheduler
from yunicore.runtime import committer

JOB = [Ask("etl", "job", CPU)]


async def subscribe(scheduler, name):
    async with scheduler.subscribe(name):
        pass


@pytest.mark.parametrize(
    ("call", "outcome"),
    [
        pytest.param(lambda s: s.add_app("web"), str, id="a change"),
        pytest.param(lambda s: s.submit(JOB), int, id="a retry that changes nothing"),
        pytest.param(lambda s: s.submit([Ask("etl", "job", {"cpu": 2})]), Conflict, id="an error"),
        pytest.param(lambda s: s.allocations(), list, id="a read"),
        pytest.param(lambda s: s.run(lambda engine: 1 / 0), ZeroDivisionError, id="the host's own error"),
        pytest.param(lambda s: s.settle(), type(None), id="settle"),
        pytest.param(lambda s: hold(s), Allocation, id="a grant to acquire"),
        pytest.param(lambda s: hold(s, {"cpu": 4}, timeout=0), AcquireTimeout, id="a timeout of acquire"),
        pytest.param(lambda s: s.wait_revoked("gone"), Ended, id="wait_revoked"),
        pytest.param(lambda s: subscribe(s, "launcher"), type(None), id="subscribing"),
    ],
)
async def test_no_answer_comes_before_the_commit_of_what_it_saw(scheduler, journal, call, outcome):
    async with journal.holding(scheduler.submit(JOB)) as submit:
        (later,) = await launch(call(scheduler))
        assert not submit.done()
        assert not later.done()
    assert await outcomes([submit, later]) == [int, outcome]


@pytest.mark.parametrize("name", [None, "launcher"])
async def test_no_event_comes_before_its_commit(scheduler, journal, name):
    async with scheduler.subscribe(name) as events:
        async with journal.holding(scheduler.submit(JOB)):
            (read,) = await launch(anext(events))
            assert not read.done()
        assert type(await read) is Granted


async def test_a_holder_hears_of_its_revocation_only_after_the_commit(scheduler, journal):
    (id,) = await grant(scheduler, "job")
    (watch,) = await launch(scheduler.wait_revoked(id))
    async with journal.holding(scheduler.revoke([id], reason="drain")):
        await spin()
        assert not watch.done()
    assert (await watch).reason == "drain"


async def test_reads_retries_and_idling_write_nothing(scheduler, journal, clock):
    await scheduler.submit(JOB)
    commits = journal.commits
    await scheduler.submit(JOB)
    await clock.advance(1_000)
    await scheduler.allocations()
    await scheduler.audit()
    assert journal.commits == commits


async def test_one_commit_serves_all_who_came_during_the_last(scheduler, journal):
    commits, callers = journal.commits, []
    async with journal.holding(scheduler.submit(JOB)):
        for wave in range(10):
            callers += await launch(*[scheduler.add_app(f"app-{wave}-{number}") for number in range(50)])
    assert await outcomes(callers) == [str] * 500
    assert journal.commits == commits + 2


async def test_calls_run_in_the_order_in_which_they_were_made(scheduler):
    order = []
    await asyncio.gather(*[scheduler.run(lambda engine, n=n: order.append(n)) for n in range(1_000)])
    assert order == list(range(1_000))


async def test_the_host_runs_between_the_turns_of_a_long_pass():
    async with Scheduler(paused=True) as scheduler:
        await scheduler.add_node("big", {"cpu": 20_000})
        await scheduler.add_app("etl")
        await scheduler.submit([Ask("etl", "job", CPU, count=20_000)])
        await scheduler.resume()
        seen = [0]
        while seen[-1] < 20_000:
            seen.append((await scheduler.usage())["cpu"])
    assert len(seen) > 3


@pytest.mark.parametrize(("bound", "most"), [("_UNCOMMITTED_TURNS_MAX", 5), ("_UNCOMMITTED_BYTES_MAX", 5_000)])
async def test_behind_a_stuck_disk_the_writer_stops_taking_calls(scheduler, journal, monkeypatch, bound, most):
    monkeypatch.setattr(committer, bound, most)
    ran, callers = [], []

    def write(engine):
        ran.append(key := f"key-{len(ran)}")
        engine.set_records("notes", {key: "x" * 1_000})

    async with journal.holding(scheduler.submit(JOB)):
        for _ in range(20):
            callers += await launch(scheduler.run(write))
        assert len(ran) == 5
    await asyncio.gather(*callers)
    assert len(await scheduler.run(lambda engine: engine.records("notes"))) == 20


async def test_calls_given_up_behind_a_stuck_disk_never_run_and_are_not_kept(scheduler, journal, monkeypatch):
    monkeypatch.setattr(committer, "_UNCOMMITTED_TURNS_MAX", 0)

    def add(engine):
        engine.add_app("late")

    function = weakref.ref(add)
    async with journal.holding(scheduler.submit(JOB)):
        (patient,) = await launch(scheduler.add_app("patient"))
        callers = await launch(*[scheduler.run(add) for _ in range(5_000)])
        for caller in callers:
            caller.cancel()
        await asyncio.wait(callers)
        del add, caller, callers
        await spin()
        gc.collect()
        assert function() is None
        assert len(scheduler._writer._inbox) < 2_500
    await patient
    assert [app.id for app in await scheduler.apps()] == ["etl", "patient"]


async def test_a_call_cancelled_during_its_commit_stands_and_is_safe_to_repeat(scheduler, journal):
    async with journal.holding(scheduler.submit(JOB)) as submit:
        submit.cancel()
        assert await outcomes([submit]) == [asyncio.CancelledError]
    assert await scheduler.submit(JOB) == 0
    assert await units(scheduler) == {"job": (0, 1, 0)}


async def test_ended_keys_and_ids_are_remembered_across_snapshots_and_restarts(journal):
    config, ids = Config(retention=Retention(snapshot_after_bytes=200)), []
    for opening in range(4):
        async with Scheduler(config, journal=journal) as scheduler:
            await scheduler.add_node("box", CPU)
            await scheduler.add_app("etl")
            assert await scheduler.submit([Ask("etl", f"job-{earlier}", CPU) for earlier in range(opening)]) == 0
            ids += await grant(scheduler, f"job-{opening}")
            await scheduler.release(ids)
    assert len(set(ids)) == 4
    assert journal.read_snapshot() is not None
