"""Callers, holders and consumers, and all that goes wrong with them."""

import asyncio
from contextlib import suppress

from tests.faults import calls
from tests.faults.settings import GROUPS, QUEUES, SHAPES, USERS, is_survivor
from yunicore import (
    AcquireTimeout,
    ConsumerLagged,
    DoesNotFit,
    Ended,
    Explanation,
    Granted,
    InvalidInput,
    Revoked,
    SchedulerStopped,
)


class Clients:
    def __init__(self, world, books):
        self._world, self._books = world, books
        self._issued = self._newest_sent = 0

    async def check(self, scheduler, call):
        """Send a call, and hold its answer against the durable books."""
        world, books = self._world, self._books
        with books.watching(call.probe) as seen, books.watching(call.may_refuse) as grounds:
            try:
                answer = await call.send(scheduler)
            except (InvalidInput, DoesNotFit) as error:
                world.note(call.name, str(error))
                world.effects[f"refused: {type(error).__name__}"] += 1
                world.require(any(grounds), "uncommitted", f"{call.name} was refused without grounds: {error}")
                return
        world.note(call.name)
        if isinstance(answer, Explanation):
            world.effects[gist(answer)] += 1
        if (expected := call.expect(answer)) not in seen:
            world.require(False, call.promise, f"{call.name} answered {expected}, but the books showed {seen[-1]}")

    # Callers are remote: they outlive the scheduler, and repeat whatever was not answered.

    async def call(self, name, count):
        world, chance = self._world, self._world.chance(name)
        strays = []
        for number in range(count):
            await world.pause(chance.randint(0, 12))
            (draw,) = chance.choices(list(calls.WEIGHTS), calls.WEIGHTS.values())
            call, roll = draw(chance, self._books), chance.random()
            self._issued += 1
            if draw in (calls.reload, calls.lose_node):
                world.faults["reloads" if draw is calls.reload else "nodes lost"] += 1
            if roll < 0.35:
                world.faults["late calls" if roll < 0.1 else "duplicate calls"] += 1
                stray = self.deliver(world.chance((name, number)), call, self._issued, chance.choice([1, 30, 120]))
                strays.append(world.spawn(stray))
            if roll >= 0.1:
                await self.deliver(chance, call, self._issued)
        await asyncio.gather(*strays)

    async def deliver(self, chance, call, place=0, delay_ticks=0):
        world = self._world

        async def send():
            while True:
                scheduler = await world.connect()
                if place < self._newest_sent:
                    world.faults["reordered calls"] += 1
                self._newest_sent = max(self._newest_sent, place)
                with suppress(SchedulerStopped):
                    return await self.check(scheduler, call)
                world.faults["calls repeated after a stop"] += 1
                await world.pause(8)

        if delay_ticks:
            await world.pause(delay_ticks)
        if chance.random() > 0.15 or not await self._world.impatiently(chance, send, 10):
            await send()

    # Holders live in the scheduler's process.

    async def hold(self, scheduler, chance):
        for _ in range(2):
            await self._world.pause(chance.randint(0, 40))
            await self._world.impatiently(chance, lambda: self._hold_once(scheduler, chance), chance.choice([8, 80]))

    async def _hold_once(self, scheduler, chance):
        world, books = self._world, self._books
        user = chance.choice(USERS)
        request = scheduler.acquire(
            chance.choice(SHAPES),
            queue=chance.choice([queue for queue in QUEUES if queue != "root.ci"]),
            user=user,
            groups=GROUPS[user],
            priority=chance.choice([0, 9]),
            timeout=chance.choice([None, 0, 5]),
            preemptible=chance.random() < 0.5,
        )
        try:
            async with request as allocation:
                self._require_durable(Granted((allocation,)))
                if chance.random() < 0.5:
                    await scheduler.wait_revoked(allocation.id)
                    unit = books.units[allocation.id]
                    world.require(unit.revoked or unit.ended, "uncommitted", f"the revocation of {allocation.id}")
                await world.pause(chance.randint(0, 20))
        except AcquireTimeout:
            world.effects["an acquire times out"] += 1
        except SchedulerStopped:
            pass

    # Consumers

    def _require_durable(self, event):
        self._world.note(type(event).__name__, event.seq, [each.id for each in event.allocations])
        for each in event.allocations:
            unit = self._books.units.get(each.id)
            is_durable = (
                unit and {Granted: unit.node == each.node, Revoked: unit.revoked, Ended: unit.ended}[type(event)]
            )
            # A survivor's name may be used again once it is forgotten.
            if not (unit and is_survivor(each.id)):
                self._world.require(is_durable, "uncommitted", f"{type(event).__name__} of {each.id} was seen early")

    async def _dawdle(self, chance):
        if self._world.is_faulty and chance.random() < 0.08:
            self._world.faults["slow consumers"] += 1
            await self._world.pause(60)

    async def follow(self, name, believed_live):
        """A launcher that keeps its own list of what is live, from events alone. In the end it must be right."""
        world, chance = self._world, self._world.chance(name)
        acknowledged_seq = 0

        async def read(events):
            nonlocal acknowledged_seq
            async for event in events:
                self._require_durable(event)
                world.require(event.seq > acknowledged_seq, "lost", f"the ack of event {event.seq}")
                ids = {each.id for each in event.allocations}
                if type(event) is Ended:
                    believed_live.difference_update(ids)
                else:
                    world.require(ids <= self._books.live.keys(), "twice", f"some of {sorted(ids)} were over")
                if type(event) is Granted:
                    believed_live.update(ids)
                await self._dawdle(chance)
                if chance.random() < 0.5:
                    await events.ack(event)
                    acknowledged_seq = event.seq

        async def subscribe():
            with suppress(SchedulerStopped):
                async with (await world.connect()).subscribe(name) as events:
                    while True:
                        try:
                            return await read(events)
                        except ConsumerLagged:
                            world.faults["named consumers lagged"] += 1
                            believed_live.clear()
                            if chance.random() < 0.5:
                                return None

        while True:
            if world.is_faulty and chance.random() < 0.4:
                await self._world.impatiently(chance, subscribe, 60)
            else:
                await subscribe()
            await world.pause(chance.randint(1, 12))

    async def listen(self, scheduler, chance):
        """An unnamed subscriber hears of nothing twice, unless it has lagged."""
        heard = set()
        with suppress(SchedulerStopped):
            async with scheduler.subscribe() as events:
                while True:
                    try:
                        event = await anext(events)
                    except StopAsyncIteration:
                        return
                    except ConsumerLagged:
                        self._world.faults["unnamed consumers lagged"] += 1
                        heard.clear()
                        continue
                    self._require_durable(event)
                    news = {(type(event), each.id) for each in event.allocations if not is_survivor(each.id)}
                    self._world.require(heard.isdisjoint(news), "twice", f"event {event.seq} repeats an earlier one")
                    heard |= news
                    await self._dawdle(chance)

    async def vanish(self, scheduler, chance):
        """Subscribes, and then never reads, or never comes back."""
        with suppress(SchedulerStopped):
            async with scheduler.subscribe(chance.choice([None, "ghost"])):
                self._world.faults["vanished consumers"] += 1
                if chance.random() < 0.5:
                    await asyncio.Event().wait()


def gist(explanation):
    if explanation.reason != "over_limit":
        return f"explained: {explanation.reason}"
    if any(":" in kind for kind in explanation.shortfall):
        return "held back by the max of a device model"
    return "held back by " + " ".join(explanation.limit.split()[:3])
