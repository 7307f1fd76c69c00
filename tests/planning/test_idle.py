"""A pass with nothing to do costs the same however much is waiting. Lines of Python are counted, not seconds."""

import sys

import pytest

from tests.planning.cluster import Cluster
from yunicore import Ask, Backfill, Limit, Preemption, Queue

SETTINGS = {
    "full": {},
    "fifo": {"order": "fifo"},
    "capped": {"queues": [Queue("default", max={"cpu": 6})]},
    "backfill": {"backfill": Backfill()},
    "capped backfill": {"backfill": Backfill(), "queues": [Queue("default", max={"cpu": 6})]},
    "user limits and backfill": {"backfill": Backfill(), "limits": [Limit(user="*", max={"cpu": 9})]},
    "preemption": {"preemption": Preemption()},
    "guarantee": {"preemption": Preemption(), "queues": [Queue("default", guaranteed={"cpu": 2})]},
    "history": {"usage_half_life_s": 3_600},
}


def lines_run_by(action):
    count = 0

    def tracer(frame, event, argument):
        nonlocal count
        count += 1
        return tracer

    former = sys.gettrace()
    sys.settrace(tracer)
    try:
        action()
    finally:
        sys.settrace(former)
    return count


def backlog(apps, asks_each, name):
    """Of the six cpu that may be used one is free, and every waiting ask needs two."""
    cluster = Cluster(16 if "capped" in name else 6, **SETTINGS[name])
    cluster.start("busy", "large", 4)
    cluster.start("busy", "small", 0.25, 4)
    for number in range(apps):
        cluster.add_app(f"app{number}")
        cluster.submit([Ask(f"app{number}", f"key{key}", {"cpu": 2}) for key in range(asks_each)])
    assert cluster.run() == []
    return cluster


def time_passes(cluster):
    cluster.advance_to(cluster.now + 1)


def too_little_is_freed(cluster):
    cluster.finish("small", 1)


def another_ask_comes(cluster):
    cluster.submit([Ask("app0", f"late{len(cluster.asks())}", {"cpu": 2})])


@pytest.mark.parametrize("change", [time_passes, too_little_is_freed, another_ask_comes])
@pytest.mark.parametrize("name", SETTINGS)
def test_the_cost_of_a_fruitless_pass_does_not_grow_with_the_backlog(name, change):
    costs = []
    for apps, asks_each in [(4, 2), (4, 100), (100, 2)]:
        cluster = backlog(apps, asks_each, name)
        change(cluster)
        costs.append(lines_run_by(cluster.schedule))
        assert len(cluster.allocations()) <= 5
    assert max(costs) <= 1.2 * costs[0], costs
