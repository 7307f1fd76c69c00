"""Whole devices and fractions of one."""

from tests.planning.cluster import Cluster, gpus, keys, nodes
from yunicore import Resource


def test_grants_name_devices_that_no_other_grant_has():
    cluster = Cluster({"gpu": ["a", "b", "c"]})
    assert gpus(cluster.start("app", "pair", {"gpu": 2})) == [("a", "b")]
    cluster.ask("app", "single", {"gpu": 1}, 3)
    assert gpus(cluster.run()) == [("c",)]
    cluster.finish("pair")
    assert gpus(cluster.run()) == [("a",), ("b",)]


def half_free_pair():
    cluster = Cluster({"gpu": 2})
    for key in ("left", "gap", "right"):
        cluster.start("app", key, {"gpu": 0.5})
    cluster.finish("gap")
    return cluster


def test_two_half_free_gpus_host_neither_a_large_fraction_nor_a_whole():
    cluster = half_free_pair()
    cluster.ask("app", "large", {"gpu": 0.8})
    cluster.ask("app", "whole", {"gpu": 1})
    assert cluster.run() == []
    cluster.finish("right")
    assert [(each.key, each.devices["gpu"]) for each in cluster.run()] == [("large", ("1",))]


def test_a_gang_of_fractions_is_fitted_device_by_device():
    cluster = half_free_pair()
    cluster.ask("app", "three", {"gpu": 0.3}, 3, gang=True)
    assert gpus(cluster.start("app", "four", {"gpu": 0.25}, 4, gang=True)) == [("0",), ("0",), ("1",), ("1",)]


def test_a_fraction_goes_on_the_fullest_device_with_room():
    cluster = Cluster({"gpu": 3})
    placed = [gpus(cluster.start("app", str(share), {"gpu": share})) for share in (0.5, 0.7, 0.3, 0.4)]
    assert placed == [[("0",)], [("1",)], [("1",)], [("0",)]]


def test_a_withdrawn_device_keeps_its_work_and_gets_no_more():
    cluster = Cluster({"gpu": 2})
    cluster.start("app", "old", {"gpu": 0.5})
    cluster.update_node("n1", withdrawn={"gpu": ["0"]})
    cluster.ask("app", "new", {"gpu": 0.5}, 4)
    assert gpus(cluster.run()) == [("1",), ("1",)]
    assert (keys(cluster.allocations())[0], cluster.revoked) == ("old", [])
    cluster.finish("old")
    assert cluster.run() == []
    cluster.update_node("n1", withdrawn={})
    assert gpus(cluster.run()) == [("0",), ("0",)]


def test_a_free_device_is_of_no_use_without_the_cpu_beside_it():
    cluster = Cluster({"cpu": 1, "gpu": 4}, {"cpu": 8, "gpu": 1})
    cluster.ask("app", "train", {"cpu": 2, "gpu": 1}, 2)
    assert nodes(cluster.run()) == ["n2"]


def test_a_unit_may_take_devices_of_several_kinds():
    cluster = Cluster({"gpu": 2, "nic": ["eth0", "eth1"]}, resources=[Resource("nic", "device")])
    granted = cluster.start("app", "rank", {"gpu": 1, "nic": 0.5}, 2)
    assert [each.devices for each in granted] == [{"gpu": ("0",), "nic": ("eth0",)}, {"gpu": ("1",), "nic": ("eth0",)}]
