import asyncio

import pytest

from tests.runtime.harness import GatedJournal
from yunicore import ManualClock, Scheduler

try:
    import uvloop
except ImportError:
    uvloop = None


def pytest_asyncio_loop_factories(config, item):
    return {"asyncio": asyncio.new_event_loop} | ({"uvloop": uvloop.new_event_loop} if uvloop else {})


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def journal():
    return GatedJournal()


@pytest.fixture
async def scheduler(journal, clock):
    """Has the node "box" with 4 cpu and the application "etl". It is entered and left by different tasks."""
    async with Scheduler(journal=journal, clock=clock) as scheduler:
        await scheduler.add_node("box", {"cpu": 4})
        await scheduler.add_app("etl", user="ada")
        yield scheduler
        journal.let_through()
