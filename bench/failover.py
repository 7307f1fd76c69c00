"""Times a standby's takeover on PostgreSQL: `python -m bench.failover [--allocations N] [--rounds N]`.

A leader holds the allocations, and keeps granting and releasing a few more. It is killed or frozen, and the clock runs
until its standby, another process, has committed a grant of its own. That one is the next round's leader.
"""

import argparse
import asyncio
import contextlib
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any

from bench.postgres_server import NoPostgres, running_postgres
from yunicore import Ask, PostgresJournal, Scheduler

ALLOCATIONS_PER_APP = 100
ALLOCATIONS_PER_NODE = 20
PATIENCE_S = 600


async def fill(scheduler: Scheduler, allocations: int) -> None:
    nodes = range(allocations // ALLOCATIONS_PER_NODE + 1)
    await asyncio.gather(*(scheduler.add_node(f"node-{node}", {"cpu": 64, "memory": "256Gi"}) for node in nodes))
    for first in range(0, allocations, ALLOCATIONS_PER_APP):
        app, shape = f"app-{first}", {"cpu": 1 + first % 3, "memory": (1 + first % 7) << 30}
        await scheduler.add_app(app, user=f"user-{first % 97}")
        tasks = range(min(ALLOCATIONS_PER_APP, allocations - first))
        await scheduler.submit([Ask(app, f"task-{task}", shape) for task in tasks])
    await scheduler.settle()
    await scheduler.started([each.id for each in await scheduler.allocations()])


async def serve(url: str, allocations: int, parent: Connection) -> None:
    parent.send("standing by")
    async with asyncio.timeout(PATIENCE_S), Scheduler(journal=PostgresJournal(url, standby=True)) as scheduler:
        if not await scheduler.usage():
            await fill(scheduler, allocations)
        async with scheduler.acquire({"cpu": 1}):
            parent.send("granted")
        await scheduler.audit()
        parent.send(sum(each.state == "running" for each in await scheduler.allocations()))
        while True:
            async with scheduler.acquire({"cpu": 1}):
                await asyncio.sleep(0.005)


def _serve(url: str, allocations: int, parent: Connection) -> None:
    asyncio.run(serve(url, allocations, parent))


@contextlib.contextmanager
def _scheduler_process(url: str, allocations: int) -> Iterator[tuple[int, Connection]]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(url, allocations, theirs))
    process.start()
    theirs.close()
    try:
        assert process.pid is not None
        _expect(ours, "standing by")
        yield process.pid, ours
    finally:
        process.kill()
        process.join()


def _expect(process: Connection, expected: Any) -> None:
    heard = process.recv() if process.poll(PATIENCE_S) else "nothing"
    if heard != expected:
        raise RuntimeError(f"expected {expected!r} from the scheduler, and heard {heard!r}")


def takeovers(url: str, allocations: int, rounds: int, follow_s: float) -> Iterator[tuple[signal.Signals, float]]:
    with contextlib.ExitStack() as processes:
        leader_id, leader = processes.enter_context(_scheduler_process(url, allocations))
        _expect(leader, "granted")
        _expect(leader, allocations)
        for number in range(rounds):
            standby_id, standby = processes.enter_context(_scheduler_process(url, allocations))
            if standby.poll(follow_s):
                raise RuntimeError("the standby ended, or took over from a live leader")
            blow = signal.SIGSTOP if number % 2 else signal.SIGKILL
            started_s = time.perf_counter()
            os.kill(leader_id, blow)
            _expect(standby, "granted")
            yield blow, time.perf_counter() - started_s
            _expect(standby, allocations)
            if blow == signal.SIGSTOP:
                os.kill(leader_id, signal.SIGKILL)
            leader_id = standby_id


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.failover", description=__doc__)
    parser.add_argument("--allocations", type=int, default=100_000, help="default: 100,000")
    parser.add_argument("--rounds", type=int, default=6, help="default: 6")
    parser.add_argument("--follow-s", type=float, default=5, help="how long each standby follows first (default: 5)")
    options = parser.parse_args(argv)
    if min(options.allocations, options.rounds) < 1 or not 0 <= options.follow_s <= 60:
        parser.error("give at least 1 for --allocations and --rounds, and from 0 to 60 for --follow-s")
    try:
        with running_postgres(may_install=True) as server:
            for blow, seconds in takeovers(server.url, options.allocations, options.rounds, options.follow_s):
                print(f"{blow.name}: took over {options.allocations:,} allocations in {seconds:.2f} s", flush=True)
    except NoPostgres as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
