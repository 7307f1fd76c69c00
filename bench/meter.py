"""What one run measures."""

import asyncio
import contextlib
import gc
import resource
import sys
import time
from collections.abc import AsyncIterator

from msgspec import Struct


class Sample(Struct):
    """`count` is of grants, unless the workload's unit says otherwise."""

    count: int
    wall_s: float
    cpu_s: float
    peak_mib: float
    stalls_ms: list[float] = []


class Stopwatch:
    def __init__(self) -> None:
        gc.collect()  # So that the run does not pay for the garbage of its set-up. The collector stays on.
        self._wall_s, self._cpu_s = time.perf_counter(), time.process_time()

    def read(self, count: int) -> Sample:
        return Sample(count, time.perf_counter() - self._wall_s, time.process_time() - self._cpu_s, peak_mib())


def peak_mib() -> float:
    # On Linux, getrusage would report the peak of the parent that this process was forked from.
    with contextlib.suppress(OSError), open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1_024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1_024)


@contextlib.asynccontextmanager
async def watching_stalls() -> AsyncIterator[list[float]]:
    """The milliseconds by which a task that sleeps for one, again and again, is woken late."""
    stalls_ms: list[float] = []

    async def watch() -> None:
        while True:
            before_s = time.perf_counter()
            await asyncio.sleep(0.001)
            stalls_ms.append(max(0.0, (time.perf_counter() - before_s) * 1_000 - 1))

    task = asyncio.create_task(watch())
    await asyncio.sleep(0)
    try:
        yield stalls_ms
    finally:
        task.cancel()
