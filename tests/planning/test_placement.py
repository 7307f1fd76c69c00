"""Which node an ask gets."""

import pytest

from tests.planning.cluster import Cluster, keys, nodes
from yunicore import Where


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.grow(2, rack="a", disk="ssd")
    cluster.grow(2, rack="a", disk="hdd")
    cluster.grow(2, rack="b")
    return cluster


@pytest.mark.parametrize(
    ("where", "allowed"),
    [
        (Where(labels={"disk": "ssd"}), ["n1"]),
        (Where(labels={"disk": ["ssd", "hdd"]}), ["n1", "n2"]),
        (Where(not_labels={"disk": "ssd"}), ["n2", "n3"]),
        (Where(has_labels=["disk"]), ["n1", "n2"]),
        (Where(nodes=["n3", "absent"]), ["n3"]),
        (Where(avoid_nodes=["n1"]), ["n2", "n3"]),
        (Where(labels={"rack": "a"}, avoid_nodes=["n1"]), ["n2"]),
        (Where(labels={"rack": "b"}, has_labels=["disk"]), []),
    ],
)
def test_selectors(cluster, where, allowed):
    cluster.ask("app", "work", 2, 3, where=where)
    assert nodes(cluster.run()) == allowed


def test_a_waiting_ask_follows_changes_to_nodes(cluster):
    cluster.ask("app", "work", 2, 3, where=Where(labels={"disk": "nvme"}))
    assert cluster.run() == []
    cluster.update_node("n2", labels={"disk": "nvme"})
    cluster.update_node("n3", labels={"disk": "nvme"}, draining=True)
    assert nodes(cluster.run()) == ["n2"]
    cluster.update_node("n3", draining=False)
    assert nodes(cluster.run()) == ["n3"]


def test_a_maximum_per_node_counts_the_live_units_of_that_ask(cluster):
    cluster.ask("app", "replica", 0.5, 4, where=Where(max_per_node=1))
    assert nodes(cluster.run()) == ["n1", "n2", "n3"]
    cluster.start("app", "other", 0.5, 3, where=Where(max_per_node=1))
    cluster.release([cluster.allocations(node="n2")[0].id])
    assert nodes(cluster.run()) == ["n2"]


def test_a_preference_without_a_wait_falls_back_at_once(cluster):
    granted = cluster.start("app", "work", 2, 3, where=Where(prefer_nodes=["n2"], prefer_racks=["b"]))
    assert nodes(granted) == ["n2", "n3", "n1"]


def test_an_ask_waits_for_its_node_then_for_its_rack_then_takes_any(cluster):
    cluster.ask("app", "work", 2, 3, where=Where(prefer_nodes=["n2"], prefer_racks=["b"], prefer_wait_s=10))
    assert (nodes(cluster.run()), cluster.next_deadline) == (["n2"], 10)
    assert cluster.run(at=9.9) == []
    assert (nodes(cluster.run(at=10)), cluster.next_deadline) == (["n3"], 20)
    assert (nodes(cluster.run(at=20)), cluster.next_deadline) == (["n1"], None)


def test_an_ask_that_waits_by_choice_holds_nobody_up(cluster):
    cluster.ask("app", "choosy", 1, where=Where(prefer_nodes=["absent"], prefer_wait_s=10))
    cluster.ask("app", "easy", 1)
    assert keys(cluster.run()) == ["easy"]


def test_a_preference_never_overrides_a_requirement(cluster):
    assert nodes(cluster.start("app", "work", 1, where=Where(labels={"rack": "b"}, prefer_nodes=["n1"]))) == ["n3"]


@pytest.mark.parametrize(
    ("node_order", "chosen"),
    [("spread", "n1 n2 n3 n1 n3"), ("pack", "n1 n1 n1 n1 n2"), ("best_fit", "n2 n2 n3 n3 n3")],
)
def test_node_orders(node_order, chosen):
    assert nodes(Cluster(4, 2, 3, node_order=node_order).start("app", "work", 1, 5)) == chosen.split()


def test_in_best_fit_gpus_weigh_as_much_as_cpu_and_memory_together():
    few_gpus, little_else = {"cpu": 8, "memory": 8, "gpu": 2}, {"cpu": 4, "memory": 4, "gpu": 8}
    cluster = Cluster(little_else, few_gpus, node_order="best_fit")
    assert nodes(cluster.start("app", "work", {"cpu": 1, "gpu": 1})) == ["n2"]
