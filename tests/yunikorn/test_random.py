"""Seeded scenarios, played in two ways that must give the same decisions. YUNICORE_SEEDS sets how many."""

import os

import pytest

from tests.conformance.yunikorn_scenarios import Player
from tests.yunikorn.random_scenarios import scenario
from yunicore import MemoryJournal
from yunicore_yunikorn.scheduling import burst, cycle

SEEDS = range(int(os.environ.get("YUNICORE_SEEDS", "12")))


async def history(case, *, journal=None):
    """What is seen after each step. With a journal, the scheduler restarts after each."""
    seen = []
    async with Player(case["yaml"], journal=journal) as player:
        for step in case["steps"]:
            await player.play(step)
            if journal is not None:
                await player.restart()
            seen.append(await player.observe())
    return seen


def assert_same(case, expected, found):
    for number, (step, one, other) in enumerate(zip(case["steps"], expected, found, strict=True)):
        assert one == other, f"step {number}: {step}"


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_restart_after_every_step_changes_no_decision(seed):
    case = scenario(seed)
    assert_same(case, await history(case), await history(case, journal=MemoryJournal()))


@pytest.mark.parametrize("seed", SEEDS)
async def test_scripts_and_remembered_failures_decide_as_cycles_that_start_from_nothing(seed, monkeypatch):
    case = scenario(seed, scale=4, steps=30)
    # Nodes come last or in pieces, so that many applications wait at once.
    case["steps"].insert(0, {"op": "add_node", "node": "late", "resources": {"vcore": 60_000, "memory": 9_000}})
    case["steps"][0]["draining"] = True
    case["steps"].insert(35, {"op": "undrain", "node": "late"})
    monkeypatch.setattr(burst, "GRANTS_PER_STEP", 7)
    monkeypatch.setattr(burst, "_ASKS_MAX", (6, 65_536)[seed % 2])
    monkeypatch.setattr(burst, "_ASKS_MIN", 3)
    monkeypatch.setattr(burst, "_cost_in_results", lambda partition: 1)
    quick = await history(case)

    run = cycle.run
    monkeypatch.setattr(burst, "is_worth_a_script", lambda partition: False)
    monkeypatch.setattr(cycle, "run", lambda partition: partition.start_pass() or run(partition))
    assert_same(case, await history(case), quick)


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_backlog_that_meets_a_cluster_is_granted_by_script_as_by_cycles(seed, monkeypatch):
    case = scenario(seed, scale=8, steps=25, features=[("priority",), ("limits",), ("priority", "limits")][seed % 3])
    nodes = [step for step in case["steps"] if step["op"] == "add_node"]
    asks = [step for step in case["steps"] if step["op"] in ("add_app", "ask")]
    gate = {"op": "add_app", "app": "gate", "user": "nobody", "queue": "root.far.z"}
    hold = [{**step, "op": "recover", "app": "gate", "keys": [step["node"]]} for step in nodes]
    case["steps"] = [*nodes, gate, *hold, *asks, {"op": "remove_app", "app": "gate"}]
    scripted, perform = [], burst.perform
    monkeypatch.setattr(burst, "perform", lambda partition, script: scripted.append(perform(partition, script)))
    monkeypatch.setattr(burst, "_cost_in_results", lambda partition: 1)
    quick = await history(case)
    assert scripted

    monkeypatch.setattr(burst, "is_worth_a_script", lambda partition: False)
    assert_same(case, await history(case), quick)
