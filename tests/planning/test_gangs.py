"""Gangs start whole or not at all."""

import pytest

from tests.planning.cluster import Cluster, by_app, keys, nodes
from yunicore import Ask, Conflict, Ended, Gang, Liveness, Queue, Retention, Revoked, Where


def submit_gang(cluster, same=None, **members):
    """Each member is given as (cpu, count)."""
    cluster.add_app("app")
    gang = Gang("gang", same)
    cluster.submit([Ask("app", key, {"cpu": cpu}, count=count, gang=gang) for key, (cpu, count) in members.items()])


def test_a_gang_takes_nothing_until_all_of_it_fits():
    cluster = Cluster(4, 4)
    cluster.start("other", "busy", 1)
    submit_gang(cluster, worker=(3, 2), chief=(1, 2))
    assert cluster.run() == []
    cluster.finish("busy")
    assert sorted(keys(cluster.run())) == ["chief", "chief", "worker", "worker"]


def test_enough_in_all_is_not_enough():
    cluster = Cluster(3, 3)
    submit_gang(cluster, worker=(2, 3))
    assert cluster.run() == []


def test_a_gang_is_checked_whole_against_a_max():
    cluster = Cluster(9, queues=[Queue("default", max={"cpu": 4})])
    cluster.start("other", "busy", 1)
    submit_gang(cluster, worker=(1, 2), chief=(2, 1))
    assert cluster.run() == []
    cluster.finish("busy")
    assert len(cluster.run()) == 3


def test_two_gangs_take_turns_instead_of_half_each():
    cluster = Cluster(2, 2, 2)
    for app in ("a", "b"):
        cluster.ask(app, f"{app}-gang", 1, 4, gang=True)
    assert by_app(cluster.run()) == {"a": 4}
    cluster.finish("a-gang", 1)
    assert cluster.run() == []
    cluster.finish("a-gang", 1)
    assert by_app(cluster.run()) == {"b": 4}


def test_a_short_turn_does_not_split_a_gang():
    cluster = Cluster(9)
    submit_gang(cluster, worker=(1, 5))
    assert cluster.schedule(2) == 5


def test_shapes_are_rearranged_where_the_best_node_for_each_would_strand_one():
    cluster = Cluster(6, 6)
    submit_gang(cluster, large=(3, 2), small=(2, 3))
    assert {(each.key, each.node) for each in cluster.run()} == {("large", "n1"), ("small", "n2")}


def test_a_gang_honours_a_maximum_per_node():
    cluster = Cluster(9, 9, node_order="pack")
    cluster.ask("app", "three", 1, 3, gang=True, where=Where(max_per_node=1))
    assert nodes(cluster.start("app", "two", 1, 2, gang=True, where=Where(max_per_node=1))) == ["n1", "n2"]


@pytest.fixture
def racks():
    cluster = Cluster(4)
    for rack in "abb":
        cluster.grow(2, rack=rack)
    return cluster


def test_a_gang_goes_in_the_one_rack_that_holds_it(racks):
    submit_gang(racks, "rack", worker=(1, 3), chief=(1, 1))
    assert sorted(nodes(racks.run())) == ["n3", "n3", "n4", "n4"]


def test_a_requeued_member_returns_to_the_rack_of_the_others(racks):
    submit_gang(racks, "rack", worker=(2, 2))
    racks.run()
    racks.remove_node("n3", requeue=True)
    assert racks.run() == []
    racks.add_node("spare", {"cpu": 2}, labels={"rack": "b"})
    assert nodes(racks.run()) == ["spare"]


def test_a_revoked_gang_that_is_requeued_bit_by_bit_starts_again_whole():
    cluster = Cluster(4)
    ids = [each.id for each in cluster.start("app", "gang", 1, 3, gang=True)]
    cluster.revoke(ids)
    cluster.release(ids[:1], requeue=True)
    assert cluster.run() == []
    assert "waits for its revoked members" in cluster.explain("app", "gang").message
    assert len(cluster.give_way()) == 3


def test_a_gang_with_a_member_that_never_starts_times_out_whole():
    cluster = Cluster(3, liveness=Liveness(gang_start_timeout_s=60))
    first, second, late = cluster.start("app", "gang", 1, 3, gang=True)
    cluster.started([first.id, second.id])
    assert cluster.next_deadline == 60
    cluster.advance_to(60)
    news = {type(event): {each.id for each in event.allocations} for event in cluster.take_events()}
    assert news == {Revoked: {first.id, second.id}, Ended: {late.id}}
    assert cluster.give_way() == []
    assert cluster.usage() == {}


def test_a_gang_that_has_started_does_not_time_out():
    cluster = Cluster(3)
    cluster.started([each.id for each in cluster.start("app", "gang", 1, 3, gang=True)])
    cluster.advance_to(1e6)
    assert cluster.take_events() == []


def test_a_repeat_cannot_add_to_a_gang_once_the_key_of_an_ended_member_is_forgotten():
    cluster = Cluster(4, retention=Retention(ended_keys=1))
    submit_gang(cluster, chief=(1, 1), worker=(1, 1))
    cluster.run()
    cluster.finish("chief")
    submit_gang(cluster, chief=(1, 1), worker=(1, 1))
    cluster.start("other", "later", 1)
    cluster.finish("later")
    assert cluster.run() == []
    with pytest.raises(Conflict, match="gang 'gang' of 'app' exists"):
        submit_gang(cluster, chief=(1, 1), worker=(1, 1))
