"""Fair share that remembers past use."""

import pytest

from tests.planning.cluster import Cluster, by_app
from yunicore import Ask, Config, ManualClock, Queue, Retention, Scheduler

HALF_LIFE_S = 100


def after_a_monopoly(**settings):
    """Ada has had all 32 cpu for one half-life, so 16 are remembered."""
    cluster = Cluster(32, **{"usage_half_life_s": HALF_LIFE_S, **settings})
    cluster.start("ada", "all", 32)
    cluster.advance_to(HALF_LIFE_S)
    cluster.finish("all")
    return cluster


def contest(cluster, ada="ada"):
    for app in (ada, "bob"):
        cluster.ask(app, "next", 1, 32)
    return by_app(cluster.run())[ada]


@pytest.mark.parametrize("queues", [[], [Queue("ada"), Queue("bob")]], ids=["users", "queues"])
@pytest.mark.parametrize(("half_lives", "share"), [(0, 8), (1, 12), (2, 14), (100, 16)])
def test_past_use_counts_for_half_as_much_after_each_half_life(queues, half_lives, share):
    cluster = after_a_monopoly(queues=queues)
    cluster.advance_to(HALF_LIFE_S * (1 + half_lives))
    assert contest(cluster) == share


def test_without_a_half_life_nothing_is_remembered():
    assert contest(after_a_monopoly(usage_half_life_s=None)) == 16


def test_a_new_application_carries_the_past_of_its_user():
    cluster = after_a_monopoly()
    cluster.remove_app("ada")
    cluster.add_app("fresh", user="ada")
    assert contest(cluster, "fresh") == 8


def test_the_past_fades_for_asks_that_are_already_waiting():
    cluster = after_a_monopoly()
    cluster.start("cy", "blocker", 32)
    assert contest(cluster) == 0
    cluster.advance_to(3 * HALF_LIFE_S)
    cluster.finish("blocker")
    assert by_app(cluster.run())["ada"] == 14


def test_past_use_costs_no_queue_its_guarantee():
    assert contest(after_a_monopoly(queues=[Queue("ada", guaranteed={"cpu": 20}), Queue("bob")])) == 20


@pytest.mark.parametrize("snapshot_after_bytes", [0, 1 << 20], ids=["snapshot", "replay"])
async def test_the_past_survives_a_restart(tmp_path, snapshot_after_bytes):
    config = Config(usage_half_life_s=HALF_LIFE_S, retention=Retention(snapshot_after_bytes=snapshot_after_bytes))
    clock = ManualClock()
    async with Scheduler(config, journal=tmp_path / "journal.db", clock=clock) as scheduler:
        await scheduler.add_node("n1", {"cpu": 32})
        for user in ("ada", "bob"):
            await scheduler.add_app(user, user=user)
        await scheduler.submit([Ask("ada", "all", {"cpu": 32})])
        await scheduler.settle()
        await clock.advance(HALF_LIFE_S)
        await scheduler.release([each.id for each in await scheduler.allocations()])

    async with Scheduler(journal=tmp_path / "journal.db", clock=ManualClock()) as scheduler:
        await scheduler.submit([Ask(user, "next", {"cpu": 1}, count=32) for user in ("ada", "bob")])
        await scheduler.settle()
        assert by_app(await scheduler.allocations()) == {"ada": 8, "bob": 24}
