"""Holds for blocked asks, and what may run around them."""

import pytest

from tests.planning.cluster import Cluster, gpus, keys, nodes
from yunicore import Backfill, Queue, Survivor, Where

GPU = {"gpu": 1}


def easy(*sizes, **settings):
    return Cluster(*sizes, **{"order": "fifo", "backfill": Backfill(), **settings})


def is_let_in(cluster, size, **terms):
    """Whether one more ask is granted now. It is taken back either way."""
    key = f"probe-{len(cluster.records('probes'))}"
    cluster.set_records("probes", {key: True})
    cluster.ask("app", key, size, **terms)
    granted = key in keys(cluster.run())
    cluster.finish(key)
    cluster.cancel("app", [key])
    return granted


def test_without_backfill_small_asks_take_what_a_large_one_waits_for():
    cluster = Cluster(2, order="fifo")
    cluster.start("app", "old", 1, 2)
    cluster.ask("app", "large", 2)
    cluster.ask("app", "small", 1)
    cluster.finish("old", 1)
    assert keys(cluster.run()) == ["small"]


def test_the_head_gets_a_hold_even_on_a_full_cluster():
    cluster = easy(2, order="fair")
    cluster.start("a", "old", 1, 2)
    cluster.ask("a", "large", 2)
    cluster.run()
    cluster.ask("b", "needier", 1)
    cluster.finish("old", 1)
    assert cluster.run() == []
    cluster.finish("old")
    assert keys(cluster.run()) == ["large"]


@pytest.mark.parametrize(
    ("cpu", "duration_s", "backfills"),
    [(4, 90, True), (4, 91, False), (2, 91, True), (3, 91, False), (2, None, True), (3, None, False)],
)
def test_backfill_ends_before_the_head_starts_or_takes_only_what_is_spare(cpu, duration_s, backfills):
    cluster = easy(10)
    cluster.start("app", "running", 6, duration_s=100)
    cluster.ask("app", "head", 8)
    cluster.run(at=10)
    assert is_let_in(cluster, cpu, duration_s=duration_s) == backfills


def test_what_is_spare_is_given_out_once():
    cluster = easy(10)
    cluster.start("app", "running", 6, duration_s=100)
    cluster.ask("app", "head", 8)
    cluster.ask("app", "long", 1, 4)
    assert keys(cluster.run()) == ["long", "long"]
    assert cluster.run(at=50) == []
    cluster.finish("running")
    assert keys(cluster.run()) == ["head"]


def test_the_window_closes_sooner_when_work_ends_early():
    cluster = easy(6)
    cluster.start("app", "soon", 2, duration_s=50)
    cluster.start("app", "late", 2, duration_s=100)
    cluster.ask("app", "head", 6)
    assert is_let_in(cluster, 1, duration_s=80)
    cluster.finish("late")
    assert not is_let_in(cluster, 1, duration_s=80)


def test_the_window_widens_at_once_when_a_higher_priority_delays_the_head():
    cluster = easy(4)
    cluster.start("app", "running", 2, duration_s=10)
    cluster.ask("app", "head", 4)
    cluster.run()
    cluster.ask("app", "short", 1, duration_s=50)
    cluster.ask("app", "urgent", 1, duration_s=100, priority=1)
    assert keys(cluster.run()) == ["urgent", "short"]


@pytest.mark.parametrize("duration_s", [None, 5], ids=["no duration", "overrun"])
def test_work_that_may_end_at_any_moment_opens_no_window(duration_s):
    cluster = easy(8)
    cluster.start("app", "unknown", 3, duration_s=duration_s)
    cluster.start("app", "timed", 3, duration_s=500)
    cluster.ask("app", "head", 5)
    cluster.run(at=10)
    assert not is_let_in(cluster, 1, duration_s=1)
    assert cluster.revoked == []
    cluster.finish("unknown")
    assert keys(cluster.run()) == ["head"]


def test_a_stream_of_asks_that_overrun_does_not_starve_the_head():
    cluster = easy(8)
    cluster.start("app", "liar", 1, 8, duration_s=1)
    cluster.ask("app", "head", 6)
    cluster.ask("app", "more", 1, 100, duration_s=1)
    granted = []
    for turn in range(1, 7):
        cluster.finish("liar", 1)
        granted += keys(cluster.run(at=10 * turn))
    assert granted == ["head"]


def test_a_head_that_waits_for_gpus_leaves_the_cpu_that_it_will_not_need():
    cluster = easy({"cpu": 8, "gpu": 2})
    cluster.start("app", "running", GPU)
    cluster.ask("app", "head", {"cpu": 5, "gpu": 2})
    assert [is_let_in(cluster, size) for size in (3, 4, {"gpu": 0.1})] == [True, False, False]


def test_idle_gpus_that_the_head_will_not_need_are_spare():
    cluster = easy({"gpu": 6})
    cluster.start("app", "first", {"gpu": 2})
    cluster.start("app", "running", {"gpu": 4}, duration_s=100)
    cluster.finish("first")
    cluster.ask("app", "head", {"gpu": 5})
    cluster.ask("app", "long", GPU, 2)
    assert gpus(cluster.run()) == [("1",)]


def test_only_the_node_that_will_be_free_first_is_held():
    cluster = easy(4, 4)
    cluster.start("app", "late", 3, duration_s=100)
    cluster.start("app", "soon", 3, duration_s=50)
    cluster.ask("app", "head", 4)
    cluster.ask("app", "long", 1, 2)
    assert nodes(cluster.run()) == ["n1"]


def test_the_head_takes_another_node_if_that_is_free_first():
    cluster = easy(4, 4)
    cluster.start("app", "late", 4, duration_s=100)
    cluster.start("app", "soon", 3, duration_s=50)
    cluster.ask("app", "head", 4)
    cluster.ask("app", "long", 1)
    cluster.run()
    cluster.finish("late")
    assert [(each.key, each.node) for each in cluster.run()] == [("head", "n1"), ("long", "n2")]


def test_the_head_does_not_count_on_foreign_work_to_leave():
    cluster = easy()
    cluster.add_node("n1", {"cpu": 4}, running=[Survivor("daemon", {"cpu": 1})])
    cluster.grow(4)
    cluster.advance_to(1)
    cluster.start("app", "running", 1)
    cluster.ask("app", "head", 4)
    cluster.ask("app", "long", 1, 6)
    assert nodes(cluster.run()) == ["n1"] * 3


def test_a_gang_holds_all_of_its_nodes_until_the_last_is_free():
    cluster = easy(4, 4)
    cluster.start("app", "soon", 4, duration_s=10)
    cluster.start("app", "late", 4, duration_s=100)
    cluster.ask("app", "gang", 4, 2, gang=True)
    cluster.run()
    cluster.finish("soon")
    assert [is_let_in(cluster, 4, duration_s=seconds) for seconds in (100, 101)] == [True, False]


def test_a_hold_is_earned_by_waiting():
    cluster = easy(4, backfill=Backfill(after_s=30))
    cluster.start("app", "running", 2)
    cluster.ask("app", "head", 4)
    cluster.run()
    assert cluster.next_deadline == 30
    assert is_let_in(cluster, 1)
    cluster.run(at=30)
    assert not is_let_in(cluster, 1)


@pytest.fixture(params=["nodes", "max", "model quota", "lending"])
def held(request):
    """Four GPUs may be used, two are, and a hold keeps the others for an ask of four."""
    queues = {
        "nodes": [Queue("default")],
        "max": [Queue("default", max={"gpu": 4})],
        "model quota": [Queue("default", max={"gpu:A100": 4})],
        "lending": [Queue("default"), Queue("owner", guaranteed={"gpu": 4}, lend={"gpu": 0})],
    }
    cluster = easy(queues=queues[request.param])
    cluster.grow({"gpu": 4 if request.param == "nodes" else 8}, model="A100")
    cluster.start("app", "running", GPU, 2)
    cluster.ask("app", "head", {"gpu": 4})
    assert cluster.run() == []
    return cluster


def test_a_hold_stands_whatever_it_is_that_the_head_lacks(held):
    held.ask("app", "small", GPU, 9)
    assert (held.run(), held.reason("app", "small")) == ([], "held")
    held.finish("running", 1)
    assert held.run() == []
    held.finish("running")
    assert keys(held.run()) == ["head"]


def test_a_higher_priority_may_use_held_room(held):
    assert is_let_in(held, GPU, priority=1)
    assert not is_let_in(held, GPU)


def test_a_higher_priority_that_is_blocked_takes_over_the_hold(held):
    held.ask("app", "urgent", {"gpu": 4}, priority=1)
    held.run()
    held.finish("running")
    assert keys(held.run()) == ["urgent"]


def test_a_hold_goes_with_its_ask(held):
    held.cancel("app", ["head"])
    assert is_let_in(held, GPU)


def test_a_hold_on_a_quota_keeps_no_node_from_other_queues():
    cluster = easy(8, queues=[Queue("a", max={"cpu": 4}), Queue("b")])
    cluster.start("a", "running", 2)
    cluster.ask("a", "head", 4)
    cluster.start("b", "other", 6)


def test_a_hold_moves_when_its_node_drains():
    cluster = easy(4, 4)
    cluster.start("app", "running", 3, 2)
    cluster.ask("app", "head", 4)
    cluster.run()
    cluster.update_node("n1", draining=True)
    assert not is_let_in(cluster, 1)


@pytest.mark.parametrize(
    ("queues", "terms"),
    [
        ([], {"size": {"gpu": 9}}),
        ([], {"size": GPU, "where": Where(labels={"rack": "none"})}),
        ([], {"size": GPU, "count": 9, "gang": True}),
        ([Queue("default", max={"gpu": 3})], {"size": {"gpu": 4}}),
        ([Queue("default", max={"gpu:A100": 2, "gpu:T4": 2})], {"size": GPU, "count": 8, "gang": True}),
        ([Queue("default"), Queue("owner", guaranteed={"gpu": 5}, lend={"gpu": 0})], {"size": {"gpu": 4}}),
    ],
    ids=["too large", "no such node", "too many", "above a max", "above model quotas", "above what is lent"],
)
def test_an_ask_that_can_never_start_holds_nothing(queues, terms):
    cluster = easy(queues=queues)
    cluster.grow({"gpu": 4}, model="A100")
    cluster.grow({"gpu": 4}, model="T4")
    cluster.start("app", "running", GPU, 2)
    cluster.ask("app", "hopeless", **terms)
    assert is_let_in(cluster, GPU)
