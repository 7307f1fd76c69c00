"""Who is served next."""

import pytest

from tests.planning.cluster import Cluster, by_app, keys
from yunicore import Queue


def both(cpu, memory):
    return {"cpu": cpu, "memory": memory}


@pytest.mark.parametrize("queues", [[], [Queue("a"), Queue("b")]], ids=["applications", "queues"])
@pytest.mark.parametrize(
    ("capacity", "task_a", "task_b", "tasks"),
    [
        ((9, 18), (1, 4), (3, 1), (3, 2)),
        ((30, 30), (1, 3), (1, 1), (5, 15)),
        ((21, 21), (3, 2), (4, 1), (3, 3)),
        ((100, 100), (16, 1), (1, 2), (4, 36)),
    ],
)
def test_the_worked_examples_of_dominant_resource_fairness(queues, capacity, task_a, task_b, tasks):
    cluster = Cluster(both(*capacity), queues=queues)
    cluster.ask("a", "task", both(*task_a), 100)
    cluster.ask("b", "task", both(*task_b), 100)
    assert by_app(cluster.run()) == dict(zip("ab", tasks))


def saturate(cluster, *apps):
    for app in apps:
        cluster.ask(app, "work", 1, 100)
    return by_app(cluster.run())


def test_weights_divide_the_cluster():
    cluster = Cluster(12, queues=[Queue("a", weight=3), Queue("b", weight=2), Queue("c")])
    assert saturate(cluster, "a", "b", "c") == {"a": 6, "b": 4, "c": 2}


def test_shares_are_divided_level_by_level():
    cluster = Cluster(12, queues=[Queue("team", queues=[Queue("a"), Queue("b"), Queue("c")]), Queue("d")])
    assert saturate(cluster, "a", "b", "c", "d") == {"a": 2, "b": 2, "c": 2, "d": 6}


def test_freed_room_goes_to_whoever_has_least():
    cluster = Cluster(4)
    saturate(cluster, "early")
    saturate(cluster, "late")
    cluster.finish("work", 3)
    assert by_app(cluster.run()) == {"late": 2, "early": 1}


def test_a_guarantee_is_served_before_weight_and_priority():
    cluster = Cluster(10, queues=[Queue("a", weight=100), Queue("b", guaranteed={"cpu": 8})])
    cluster.ask("a", "urgent", 1, 10, priority=9)
    assert saturate(cluster, "b") == {"a": 2, "b": 8}


def test_guarantees_that_do_not_all_fit_are_met_in_proportion():
    cluster = Cluster(6, queues=[Queue("a", guaranteed={"cpu": 8}), Queue("b", guaranteed={"cpu": 4})])
    assert saturate(cluster, "a", "b") == {"a": 4, "b": 2}


def test_a_guarantee_counts_at_the_levels_above_it():
    cluster = Cluster(10, queues=[Queue("a"), Queue("team", queues=[Queue("b", guaranteed={"cpu": 8})])])
    assert saturate(cluster, "a", "b") == {"a": 2, "b": 8}


def test_a_guarantee_of_gpus_gives_no_claim_on_cpu():
    cluster = Cluster({"cpu": 10, "gpu": 4}, queues=[Queue("a"), Queue("b", guaranteed={"gpu": 4})])
    assert saturate(cluster, "a", "b") == {"a": 5, "b": 5}


def test_what_a_max_leaves_goes_to_others():
    team = Queue("team", max={"cpu": 4}, queues=[Queue("a", max={"cpu": 1}), Queue("b")])
    assert saturate(Cluster(12, queues=[team, Queue("c")]), "a", "b", "c") == {"a": 1, "b": 3, "c": 8}


def test_priority_outranks_shares_and_crosses_queues():
    cluster = Cluster(4, queues=[Queue("a"), Queue("b")])
    cluster.ask("a", "usual", 1, 4)
    cluster.ask("b", "idle", 1, priority=-1)
    cluster.ask("b", "urgent", 1, 3, priority=1)
    assert keys(cluster.run()) == ["urgent"] * 3 + ["usual"]


def test_a_parent_has_the_highest_priority_below_it_although_a_guarantee_goes_first_there():
    team = Queue("team", queues=[Queue("a", guaranteed={"cpu": 2}), Queue("b")])
    cluster = Cluster(5, queues=[Queue("c"), team])
    cluster.start("b", "running", 2)
    for app, priority in [("a", 0), ("b", 2), ("c", 1)]:
        cluster.ask(app, app, 1, priority=priority)
    assert keys(cluster.run()) == ["a", "b", "c"]


def test_a_waiting_ask_can_be_given_another_priority():
    cluster = Cluster(1)
    cluster.start("app", "running", 1)
    cluster.ask("app", "first", 1)
    cluster.ask("app", "second", 1)
    cluster.run()
    cluster.set_priority("app", "second", 1)
    cluster.finish("running")
    assert keys(cluster.run()) == ["second"]


@pytest.mark.parametrize(
    ("order", "served"),
    [("fair", ["a1", "b1", "a2"]), ("fifo", ["a1", "a2", "b1"]), ("fcfs", ["a1", "a2"])],
)
def test_the_order_within_a_leaf(order, served):
    cluster = Cluster(4, order=order)
    for app, key, cpu in [("a", "a1", 1), ("a", "a2", 1), ("a", "large", 3), ("b", "b1", 1)]:
        cluster.ask(app, key, cpu)
    assert keys(cluster.run()) == served


def test_a_strict_queue_blocks_only_itself_and_goes_on_when_its_first_is_gone():
    cluster = Cluster(4, queues=[Queue("a", order="fcfs"), Queue("b")])
    cluster.ask("a", "huge", 9)
    cluster.ask("a", "small", 1)
    cluster.start("b", "other", 1)
    cluster.cancel("a", ["huge"])
    assert keys(cluster.run()) == ["small"]


def test_a_requeued_unit_keeps_its_place():
    cluster = Cluster(1, order="fifo")
    (first,) = cluster.start("app", "first", 1)
    cluster.ask("app", "second", 1)
    cluster.release([first.id], requeue=True)
    assert keys(cluster.run()) == ["first"]
