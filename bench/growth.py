"""Shows that memory and file size level off: `python -m bench.growth [--grants N]`.

Every round brings new users, applications, queues and shapes, and ends those of an earlier round.
"""

import argparse
import gc
import os
import sys
import tempfile
import time
from collections import deque
from functools import partial
from pathlib import Path

import anyio

from bench.meter import peak_mib
from yunicore import Ask, Config, Granted, Rule, Scheduler, Template

NODES = 1_000
APPS_PER_ROUND = 20
ASKS_PER_APP = 100
LIVE_ROUNDS = 10
REPORTS = 20
MIB = 1 << 20


def resident_mib() -> float:
    """Where the present figure cannot be read, the peak."""
    statm = Path("/proc/self/statm")
    if statm.exists():
        return int(statm.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / MIB
    return peak_mib()


async def submit_round(scheduler: Scheduler, number: int) -> list[str]:
    apps, asks = [], []
    for serial in range(number * APPS_PER_ROUND, (number + 1) * APPS_PER_ROUND):
        apps.append(f"app-{serial}")
        shape = {"cpu": 1 + serial % 3, "memory": (1 << 30) + serial}
        asks += [Ask(apps[-1], f"task-{task}", shape) for task in range(ASKS_PER_APP)]
    async with anyio.create_task_group() as tasks:
        for app in apps:
            tasks.start_soon(partial(scheduler.add_app, app, user=f"owner-of-{app}"))
    await scheduler.submit(asks)
    return apps


async def churn(folder: Path, grants: int) -> None:
    config = Config(template=Template(), rules=[Rule("root.{user}")])
    per_round = APPS_PER_ROUND * ASKS_PER_APP
    rounds = -(-grants // per_round)
    live: deque[tuple[list[str], list[str]]] = deque()
    print(f"{'grants':>12} {'memory MiB':>11} {'Python blocks':>14} {'files MiB':>10} {'CPU s':>7}")
    async with Scheduler(config, journal=folder / "growth.db") as scheduler, scheduler.subscribe("launcher") as events:
        async with anyio.create_task_group() as tasks:
            for node in range(NODES):
                tasks.start_soon(partial(scheduler.add_node, f"node-{node}", {"cpu": 64, "memory": "256Gi"}))
        for number in range(1, rounds + 1):
            apps = await submit_round(scheduler, number)
            ids: list[str] = []
            while len(ids) < per_round:
                event = await anext(events)
                if isinstance(event, Granted):
                    ids += [allocation.id for allocation in event.allocations]
            await events.ack(event)
            await scheduler.started(ids)
            live.append((apps, ids))
            if len(live) > LIVE_ROUNDS:
                apps, ids = live.popleft()
                await scheduler.release(ids)
                async with anyio.create_task_group() as tasks:
                    for app in apps:
                        tasks.start_soon(scheduler.remove_app, app)
            if number % max(1, rounds // REPORTS) == 0:
                gc.collect()
                files_mib = sum(file.stat().st_size for file in folder.iterdir()) / MIB
                print(
                    f"{number * per_round:>12,} {resident_mib():>11.1f} {sys.getallocatedblocks():>14,}"
                    f" {files_mib:>10.1f} {time.process_time():>7.0f}",
                    flush=True,
                )
        await scheduler.audit()


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.growth", description=__doc__)
    parser.add_argument("--grants", type=int, default=10_000_000, help="default: 10,000,000")
    grants = parser.parse_args(argv).grants
    if grants < 1:
        parser.error(f"--grants is {grants}; give at least 1")
    with tempfile.TemporaryDirectory() as folder:
        anyio.run(churn, Path(folder), grants)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
