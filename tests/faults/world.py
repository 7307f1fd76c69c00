"""What the actors of one run share. Delays are counted in ticks: iterations of the event loop."""

import asyncio
import random
import zlib
from collections import Counter, defaultdict

import anyio

from yunicore import ManualClock

TICKS_MAX = 30_000


class Violation(Exception):
    """A broken promise. `kind` is "lost", "twice", "uncommitted", "totals", "stuck" or "crashed"."""

    def __init__(self, kind, detail):
        super().__init__(f"{kind}: {detail}")


class World:
    def __init__(self, seed):
        self.seed = seed
        self.clock = ManualClock()
        # How often each fault was injected, and how often each policy was seen at work.
        self.faults, self.effects = Counter(), Counter()
        self.is_faulty = True
        self.violation = None
        # A checksum of everything stored and answered, and when. Two runs of one seed must agree on it.
        self.trace = 0
        self.tick = 0
        self._is_over = False
        self._sleepers = defaultdict(list)
        self._tasks = {}
        self._open = None
        self._waiting_for_open = []

    def chance(self, actor):
        """Each actor draws from its own sequence."""
        return random.Random(f"{self.seed} {actor}")

    def jump(self, seconds):
        """Like real time, and unlike `advance`, this waits for no writer and stops at no deadline."""
        self.clock._now_ns += int(seconds * 10**9)

    def note(self, *facts):
        self.trace = zlib.crc32(repr((self.tick, facts)).encode(), self.trace)

    def require(self, condition, kind, detail):
        """Never raises: the caller may be inside the scheduler, which would take that for a failed commit."""
        if not condition and self.violation is None and not self._is_over:
            self.violation = Violation(kind, f"{detail} (tick {self.tick})")

    def pause(self, ticks):
        if self._is_over or ticks <= 0:
            return asyncio.sleep(0)
        future = asyncio.get_running_loop().create_future()
        self._sleepers[self.tick + ticks].append(future)
        return future

    def spawn(self, coroutine):
        task = asyncio.create_task(coroutine)
        self._tasks[task] = None
        task.add_done_callback(self._reap)
        return task

    def _reap(self, task):
        del self._tasks[task]
        if not task.cancelled() and (error := task.exception()) is not None and self.violation is None:
            self.violation = Violation("crashed", f"{error!r} (tick {self.tick})")
            self.violation.__cause__ = error

    async def impatiently(self, chance, work, ticks_max):
        """Run `work` and cancel it, in either way that there is, unless it ends first. Returns whether it did."""
        scope, is_native = anyio.CancelScope(), chance.random() < 0.5

        async def scoped():
            with scope:
                await work()

        task = self.spawn(scoped())
        try:
            await self.pause(chance.randint(0, ticks_max))
        except asyncio.CancelledError:
            task.cancel()
            await asyncio.wait([task])
            raise
        if task.done():
            return True
        self.faults["cancellations by asyncio" if is_native else "cancellations by anyio"] += 1
        task.cancel() if is_native else scope.cancel()
        await asyncio.wait([task])
        return False

    def offer(self, scheduler):
        """Let clients reach this scheduler, or with None, no scheduler."""
        self._open = scheduler
        _wake(self._waiting_for_open)
        self._waiting_for_open = []

    async def connect(self):
        while self._open is None:
            self._waiting_for_open.append(future := asyncio.get_running_loop().create_future())
            await future
        return self._open

    async def drive(self, main):
        task = self.spawn(main)
        while task in self._tasks and self.violation is None:
            await asyncio.sleep(0)
            self.tick += 1
            _wake(self._sleepers.pop(self.tick, ()))
            if self.tick > TICKS_MAX:
                self.require(False, "stuck", "the run does not end")
        self._is_over = True
        for sleepers in self._sleepers.values():
            _wake(sleepers)
        for each in list(self._tasks):
            each.cancel()
        for _ in range(1_000):
            if self._tasks:
                await asyncio.sleep(0)


def _wake(futures):
    for future in futures:
        if not future.done():
            future.set_result(None)
