import asyncio
import itertools

import anyio
import pytest

from tests.runtime.harness import CPU, grant, hold, launch, outcomes, spin, take, units
from yunicore import (
    AcquireTimeout,
    Allocation,
    Config,
    Ended,
    Granted,
    InvalidInput,
    Liveness,
    Preemption,
    Queue,
    Revoked,
    Scheduler,
    Where,
)
from yunicore.runtime import committer

WHOLE_BOX = {"cpu": 4}


async def assert_nothing_is_left(scheduler):
    assert await units(scheduler) == {}
    assert await scheduler.usage() == {}
    assert [app.id for app in await scheduler.apps()] == ["etl"]
    await scheduler.audit()


async def test_the_unit_is_running_for_the_body_and_gone_for_the_next_call(scheduler):
    await scheduler.configure(Config(queues=[Queue("default"), Queue("ci")]))
    await scheduler.add_node("other", {"cpu": 64})
    terms = {"queue": "root.ci", "user": "bob", "groups": ["ops"], "where": Where(nodes=["box"]), "data": 7}
    async with scheduler.acquire(CPU, **terms) as held:
        assert (held.queue, held.user, held.node, held.data, held.state) == ("root.ci", "bob", "box", 7, "running")
        assert await scheduler.allocations() == [held]
        assert [app.groups for app in await scheduler.apps(user="bob")] == [("ops",)]
    assert await scheduler.allocations() == []
    await assert_nothing_is_left(scheduler)


async def test_an_error_of_the_body_gives_back_and_comes_out_as_it_is(scheduler):
    with pytest.raises(KeyError):
        async with scheduler.acquire(CPU):
            raise KeyError
    await assert_nothing_is_left(scheduler)


async def test_waiters_are_served_by_priority_and_then_in_order(scheduler):
    async with scheduler.acquire(WHOLE_BOX):
        tasks = await launch(*[hold(scheduler, WHOLE_BOX, priority=priority) for priority in (0, 5, 0, 5)])
    serials = [int(each.id.partition("-")[0]) for each in await asyncio.gather(*tasks)]
    assert sorted(range(4), key=serials.__getitem__) == [1, 3, 0, 2]


async def test_many_holders_never_share_a_device(scheduler):
    await scheduler.add_node("dgx", {"gpu": 3})
    busy, most_busy = set(), []

    async def train():
        async with scheduler.acquire({"gpu": 1}) as allocation:
            (gpu,) = allocation.devices["gpu"]
            assert gpu not in busy
            busy.add(gpu)
            await scheduler.settle()
            most_busy.append(len(busy))
            busy.remove(gpu)

    await asyncio.gather(*[train() for _ in range(60)])
    assert max(most_busy) == 3


@pytest.mark.parametrize(
    "wrong",
    [{"resources": {"cpu": -1}}, {"timeout": -1}, {"timeout": "1"}, {"queue": "root.nowhere"}, {"groups": "ops"}],
    ids=str,
)
async def test_bad_input_is_named_and_leaves_nothing(scheduler, wrong):
    with pytest.raises(InvalidInput, match=next(iter(wrong))):
        await hold(scheduler, **wrong)
    await assert_nothing_is_left(scheduler)


async def test_one_acquire_is_entered_once_at_a_time(scheduler):
    request = scheduler.acquire(CPU)
    async with request as first:
        with pytest.raises(InvalidInput, match="already in use"):
            await request.__aenter__()
        assert await scheduler.allocations() == [first]
    async with request as second:
        assert await scheduler.allocations() == [second] != [first]


# Timeouts


@pytest.mark.parametrize(
    ("resources", "queue", "reason"),
    [(CPU, "root.default", "no_room"), ({"cpu": 5}, "root.default", "never_fits"), (CPU, "root.shut", "over_limit")],
)
async def test_a_timeout_says_why_it_waited(scheduler, clock, resources, queue, reason):
    await scheduler.configure(Config(queues=[Queue("default"), Queue("shut", max={"cpu": 0})]))
    blockers = await grant(scheduler, "blocker", WHOLE_BOX)
    (task,) = await launch(hold(scheduler, resources, queue=queue, timeout=10))
    await clock.advance(9.999)
    assert not task.done()
    await clock.advance(0.001)
    error = task.exception()
    assert isinstance(error, AcquireTimeout)
    assert isinstance(error, TimeoutError)
    assert error.explanation.reason == reason
    assert str(error) == f"nothing was granted in 10 s. {error.explanation}"
    await scheduler.release(blockers)
    await assert_nothing_is_left(scheduler)


async def test_a_timeout_of_zero_takes_only_what_is_free_now(scheduler):
    async with scheduler.acquire(WHOLE_BOX, timeout=0):
        with pytest.raises(AcquireTimeout):
            await hold(scheduler, timeout=0)
    assert await hold(scheduler, WHOLE_BOX, timeout=0)


async def test_a_timeout_of_zero_is_served_in_a_crowd_that_takes_several_turns(scheduler):
    await scheduler.add_node("big", {"cpu": 1_000})
    assert await outcomes([hold(scheduler, timeout=0) for _ in range(1_000)]) == [Allocation] * 1_000


async def test_no_timeout_bounds_the_body(scheduler, clock):
    await scheduler.configure(Config(liveness=Liveness(start_timeout_s=1, app_timeout_s=1)))
    async with scheduler.acquire(CPU, timeout=1) as allocation:
        await clock.advance(1_000)
        assert await scheduler.allocations() == [allocation]


async def test_time_spent_waiting_for_the_writer_is_part_of_the_wait(scheduler, journal, clock, monkeypatch):
    monkeypatch.setattr(committer, "_UNCOMMITTED_TURNS_MAX", 0)
    async with journal.holding(scheduler.add_app("web")):
        (task,) = await launch(hold(scheduler, {"cpu": 5}, timeout=10))
        clock._now_ns += 6 * 10**9  # `advance` would wait for the disk.
    await clock.advance(4)
    assert task.done()
    assert await outcomes([task]) == [AcquireTimeout]


async def test_many_waiters_expire_in_batches_with_the_host_running_in_between(clock):
    async with Scheduler(clock=clock) as scheduler:
        await scheduler.add_app("etl")
        tasks = await launch(*[hold(scheduler, timeout=10) for _ in range(6_000)])
        await scheduler.settle()
        advancing, waiting = asyncio.create_task(clock.advance(10)), {6_000}
        while not advancing.done():
            waiting.add(sum(not task.done() for task in tasks))
            await asyncio.sleep(0)
        assert 3 <= len(waiting) <= 10
        assert set(await outcomes(tasks)) == {AcquireTimeout}
        await assert_nothing_is_left(scheduler)


async def test_the_deadlines_of_those_who_were_served_are_not_kept(scheduler, clock):
    (patient,) = await launch(hold(scheduler, {"cpu": 5}, timeout=10))
    for _ in range(200):
        await hold(scheduler, timeout=1_000)
    assert len(scheduler._writer.waiters._deadlines) < 100
    await clock.advance(10)
    assert await outcomes([patient]) == [AcquireTimeout]


# Revocation and recovery


@pytest.mark.parametrize("terms", [{}, {"preemptible": True}], ids=str)
async def test_a_holder_is_preempted_only_if_it_agreed_and_is_never_cancelled(scheduler, clock, terms):
    await scheduler.configure(Config(preemption=Preemption(grace_s=30)))
    async with scheduler.acquire(WHOLE_BOX, **terms) as allocation:
        watch, urgent = await launch(scheduler.wait_revoked(allocation.id), hold(scheduler, priority=9, user="bob"))
        await clock.advance(1_000)
        assert watch.done() == bool(terms)
        assert not urgent.done()
    assert await outcomes([watch, urgent]) == [Revoked if terms else Ended, Allocation]


async def test_every_watcher_is_told_of_its_own_allocation_however_late_it_asks(scheduler):
    first, second = await grant(scheduler, "job", count=2)
    cancelled, *watches = await launch(*[scheduler.wait_revoked(first) for _ in range(3)])
    cancelled.cancel()
    await scheduler.revoke([first, second], reason="drain", grace_s=5)
    for event in [*await asyncio.gather(*watches), await scheduler.wait_revoked(first)]:
        assert ([each.id for each in event.allocations], event.reason, event.deadline) == ([first], "drain", 5)
    await scheduler.release([first])
    assert await scheduler.wait_revoked(first) == Ended((), "ended")


async def test_a_holder_whose_node_is_lost_is_told_and_is_not_granted_again(scheduler):
    async with scheduler.acquire(CPU) as allocation:
        (watch,) = await launch(scheduler.wait_revoked(allocation.id))
        await scheduler.add_node("spare", CPU)
        await scheduler.remove_node("box", requeue=True)
        assert (await watch).reason == "lost"
        await assert_nothing_is_left(scheduler)


async def test_recovery_ends_what_was_held_or_awaited(scheduler, journal):
    async with scheduler.subscribe("launcher") as events, scheduler.acquire(WHOLE_BOX) as allocation:
        await events.ack(await anext(events))
        waiting = await launch(hold(scheduler))
        await scheduler.__aexit__(None, None, None)
        await outcomes(waiting)
    async with Scheduler(journal=journal) as scheduler, scheduler.subscribe("launcher") as events:
        event = await anext(events)
        assert (type(event), event.reason, event.allocations[0].id) == (Ended, "holder_lost", allocation.id)
        await assert_nothing_is_left(scheduler)


# Cancellation


class Holder:
    """A task that acquires the whole box and stays, until it is cancelled in one of the ways that there are."""

    def __init__(self, scheduler, way):
        self.has_entered = False
        self._way, self._scope = way, anyio.CancelScope()
        self._task = asyncio.create_task(self._hold(scheduler))

    async def _hold(self, scheduler):
        with self._scope:
            async with scheduler.acquire(WHOLE_BOX, timeout=60):
                self.has_entered = True
                await anyio.sleep_forever()

    async def cancel(self):
        self._scope.cancel() if self._way == "anyio" else self._task.cancel()
        while self._way == "asyncio again and again" and not self._task.done():
            await asyncio.sleep(0)
            self._task.cancel()
        assert await outcomes([self._task]) == [type(None) if self._way == "anyio" else asyncio.CancelledError]


every_way = pytest.mark.parametrize("way", ["asyncio", "asyncio again and again", "anyio"])


@every_way
@pytest.mark.parametrize("is_blocked", [False, True])
async def test_cancellation_at_any_iteration_of_the_loop_leaks_nothing(way, is_blocked):
    """Without a journal no thread takes part, so this meets every order of cancellation, release and grant."""
    entered = set()
    async with Scheduler() as scheduler:
        await scheduler.add_node("box", WHOLE_BOX)
        await scheduler.add_app("etl")

        async def release_after(iterations, ids):
            await spin(iterations)
            await scheduler.release(ids)

        for cancel_at, release_at in itertools.product(range(10), range(5)):
            ids = await grant(scheduler, f"blocker-{cancel_at}-{release_at}", WHOLE_BOX) if is_blocked else []
            holder, release = Holder(scheduler, way), asyncio.create_task(release_after(release_at, ids))
            await spin(cancel_at)
            await holder.cancel()
            await release
            await assert_nothing_is_left(scheduler)
            entered.add(holder.has_entered)
    assert entered == {False, True}


@every_way
async def test_cancellation_while_the_grant_is_being_committed_gives_it_back(scheduler, journal, way):
    ids = await grant(scheduler, "blocker", WHOLE_BOX)
    holder = Holder(scheduler, way)
    await spin()
    async with scheduler.subscribe() as events:
        async with journal.holding(scheduler.release(ids)):
            await holder.cancel()
        assert [kind for kind, _ in await take(events, 3)] == [Ended, Granted, Ended]
    assert not holder.has_entered
    await assert_nothing_is_left(scheduler)


@every_way
@pytest.mark.parametrize("iterations", range(8))
async def test_cancellation_that_races_with_the_timeout_leaks_nothing(clock, way, iterations):
    async with Scheduler(clock=clock) as scheduler:
        await scheduler.add_app("etl")
        holder = Holder(scheduler, way)
        await spin()
        advancing = asyncio.create_task(clock.advance(60))
        await spin(iterations)
        holder._scope.cancel() if way == "anyio" else holder._task.cancel()
        await outcomes([holder._task, advancing])
        await assert_nothing_is_left(scheduler)


async def test_a_holder_that_leaves_while_the_writer_runs_is_given_back_with_no_further_call():
    """The garbage collector can close a coroutine, and so leave its `async with`, at any moment."""
    async with Scheduler() as scheduler:
        await scheduler.add_node("box", WHOLE_BOX)
        request = scheduler.acquire(WHOLE_BOX)
        await request.__aenter__()
        (waiter,) = await launch(hold(scheduler))
        await scheduler.run(lambda engine: next(request.__aexit__(None, None, None).__await__(), None))
        await spin()
        assert waiter.done()
