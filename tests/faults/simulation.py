"""One run: clients work through restarts and faults; then the faults stop, and everything must come right."""

import asyncio
import itertools
import logging
from contextlib import ExitStack, suppress
from unittest import mock

from tests.faults import calls
from tests.faults.books import Books
from tests.faults.clients import Clients
from tests.faults.disk import Disk, Injected
from tests.faults.settings import APPS, LABELS, NODES, draw_config, draw_policies
from tests.faults.world import World
from yunicore import Scheduler, SchedulerStopped
from yunicore.runtime import committer, writer

try:
    from uvloop import new_event_loop
except ImportError:
    from asyncio import new_event_loop

_CALLERS = 7
_NS_PER_S = 10**9


def simulate(seed, *, audits=True):
    """The world after the run: see its `violation`. Without `audits`, only the simulator's own model judges."""
    world = World(seed)
    simulation, chance, epochs = _Simulation(world, audits), world.chance("limits"), itertools.count()
    replacements = [
        (committer.Committer, "_in_thread", lambda self, function: simulation.disk.in_thread(function)),
        (committer.time, "time_ns", lambda: 0),
        (writer.secrets, "token_hex", lambda size: f"e{next(epochs)}"),
        (logging.getLogger("yunicore"), "disabled", True),
        # Small bounds bring about split passes and backpressure in a small run.
        (writer, "_GRANTS_PER_TURN", chance.choice([1, 3, 2_500])),
        (writer, "_WEIGHT_PER_TURN", chance.choice([1, 2_500])),
        (committer, "_UNCOMMITTED_TURNS_MAX", chance.choice([2, 1_000])),
    ]
    with ExitStack() as stack:
        for owner, name, value in replacements:
            stack.enter_context(mock.patch.object(owner, name, value))
        loop = new_event_loop()
        stack.callback(loop.close)
        loop.run_until_complete(world.drive(simulation.run()))
    return world


class _Simulation:
    def __init__(self, world, audits):
        self._world, self._audits = world, audits
        self._chance = world.chance("host")
        self._books = Books(world)
        self._clients = Clients(world, self._books)
        self._policies = draw_policies(world)
        # Tasks that die with the scheduler's process.
        self._residents = []
        self._believed_live = set()
        self.disk = Disk(world, self._books, self._kill_residents)

    async def run(self):
        world = self._world
        world.spawn(self._clients.follow("launcher", self._believed_live))
        callers = world.spawn(self._call_all())
        while not callers.done():
            await self._live_once(callers)
        world.is_faulty = False
        config = draw_config(self._chance, is_calm=True)
        async with self._new_scheduler(config) as scheduler:
            await self._check_recovery(scheduler)
            world.offer(scheduler)
            await self._drain(scheduler)

    async def _call_all(self):
        world, clients = self._world, self._clients
        for draw, id in [*[(calls.add_node, id) for id in NODES], *[(calls.add_app, id) for id in APPS]]:
            world.spawn(clients.deliver(world.chance(id), draw(self._chance, self._books, id)))
        await world.connect()
        calls_each = self._chance.choice([3, 3, 4, 4, 5, 10])
        await asyncio.gather(*[clients.call(f"caller {number}", calls_each) for number in range(_CALLERS)])

    def _new_scheduler(self, config):
        self.disk.has_crashed = False
        return Scheduler(config, journal=self.disk, clock=self._world.clock, policies=self._policies, paused=True)

    def _kill_residents(self):
        self._world.offer(None)
        for task in self._residents:
            task.cancel()

    async def _live_once(self, callers):
        """From one opening to the next. Only an injected fault may stop the scheduler."""
        world, chance, clients = self._world, self._chance, self._clients
        is_reloaded = self._books.config is None or chance.random() < 0.3
        try:
            async with self._new_scheduler(draw_config(chance) if is_reloaded else None) as scheduler:
                await self._check_recovery(scheduler)
                world.offer(scheduler)
                self._residents = [
                    world.spawn(resident(scheduler, world.chance(chance.random())))
                    for resident in (clients.hold, clients.hold, clients.listen, clients.vanish, self._pass_time)
                ]
                stopped = world.spawn(_until_stopped(scheduler))
                timer = world.spawn(self._pause(chance.randint(50, 600)))
                await asyncio.wait([stopped, timer, callers], return_when=asyncio.FIRST_COMPLETED)
                if not stopped.done() and chance.random() < 0.5:
                    world.faults["crash at any moment"] += 1
                    self.disk.crash()
                elif not stopped.done():
                    world.faults["closes under load"] += 1
                    if chance.random() < 0.5:
                        await self._evict_holders(scheduler)
            await scheduler.wait_closed()
        except Injected:
            pass
        except SchedulerStopped as error:
            if not isinstance(error.__cause__, Injected):
                raise
        self._kill_residents()
        await asyncio.gather(*self._residents, return_exceptions=True)
        self._residents = []
        await world.clock.advance(chance.choice([0, 10_000]))

    async def _pause(self, ticks):
        await self._world.pause(ticks)

    async def _pass_time(self, scheduler, chance):
        """Like real time, it mostly moves whether or not the writer keeps up. Only `advance` stops at deadlines."""
        world = self._world
        while True:
            await world.pause(chance.randint(5, 25))
            roll = chance.random()
            if roll < 0.07:
                world.faults["clock jumps"] += 1
                world.clock._now_ns += chance.choice([30, 30, 1_000]) * _NS_PER_S
            elif roll < 0.9:
                world.clock._now_ns += chance.randrange(3 * _NS_PER_S)
            else:
                await world.clock.advance(6)

    async def _evict_holders(self, scheduler):
        for task in self._residents:
            task.cancel()
        await asyncio.wait(self._residents)
        await scheduler.settle()
        self._require_nothing_held()

    def _require_nothing_held(self):
        held = [name for name, want in self._books.wants.items() if want.mode == "transient"]
        self._world.require(not held, "totals", f"nobody holds or awaits {held}")

    async def _check_recovery(self, scheduler):
        self._require_nothing_held()
        await self._check_books(scheduler)
        await scheduler.resume()

    async def _check_books(self, scheduler):
        await self._clients.check(scheduler, calls.read_rows())
        await self._clients.check(scheduler, calls.read_totals())
        if self._audits:
            await scheduler.audit()

    async def _drain(self, scheduler):
        """With the cluster whole again, all that waits must be granted as what runs is released."""
        world, books = self._world, self._books
        for id, resources in NODES.items():
            if id in books.nodes:
                await scheduler.update_node(id, resources, draining=False)
            else:
                await scheduler.add_node(id, resources, labels=LABELS[id])
        await scheduler.settle()
        for _ in range(1_000):
            if self._believed_live != (live := {id for id, unit in books.live.items() if unit.want}):
                await world.pause(1)
        world.require(self._believed_live == live, "lost", f"the launcher is wrong on {self._believed_live ^ live}")
        await self._check_books(scheduler)

        while books.wants or books.live:
            if not books.live:
                await world.clock.advance(60)
            if not books.live:
                explanations = [str(await scheduler.explain(*name)) for name in list(books.wants)]
                return world.require(False, "stuck", f"an empty cluster grants nothing: {explanations}")
            await scheduler.run(_finish_what_runs)
            await scheduler.settle()
        return await self._check_books(scheduler)


def _finish_what_runs(engine):
    for ask in engine.asks():
        if ask.target and ask.granted + ask.running:
            engine.cancel(ask.app, [ask.key])
    engine.release([allocation.id for allocation in engine.allocations()])


async def _until_stopped(scheduler):
    with suppress(SchedulerStopped):
        await scheduler.wait_closed()
