"""Limits on users, groups and applications, what queues lend, and quotas for device models."""

import pytest

from tests.planning.cluster import Cluster, by_app, keys, nodes
from yunicore import Config, Limit, LimitExceeded, Queue, Template, Where

GPU = {"gpu": 1}


def test_a_wildcard_limits_each_user_who_has_no_entry():
    cluster = Cluster(20, limits=[Limit(user="*", max={"cpu": 2}), Limit(user="ada", max={"cpu": 5})])
    for user in ("ada", "bob", "cy"):
        cluster.ask(user, "work", 1, 9)
    assert by_app(cluster.run()) == {"ada": 5, "bob": 2, "cy": 2}


def test_a_limit_counts_all_queues_below_it_and_none_beside_it():
    team = Queue("team", limits=[Limit(user="ada", max={"cpu": 4})], queues=[Queue("a"), Queue("b")])
    cluster = Cluster(20, queues=[team, Queue("c")])
    for queue in ("root.team.a", "root.team.b", "root.c"):
        cluster.add_app(queue[-1], queue=queue, user="ada")
        cluster.ask(queue[-1], "work", 1, 9)
    assert by_app(cluster.run()) == {"a": 2, "b": 2, "c": 9}


def test_a_group_shares_its_limit_and_every_group_of_an_application_binds():
    cluster = Cluster(20, limits=[Limit(group="*", max={"cpu": 6}), Limit(group="interns", max={"cpu": 1})])
    for user, groups in [("ada", ["dev"]), ("bob", ["dev", "interns"]), ("cy", ["ops"]), ("di", [])]:
        cluster.add_app(user, user=user, groups=groups)
        cluster.ask(user, "work", 1, 7)
    assert by_app(cluster.run()) == {"ada": 5, "bob": 1, "cy": 6, "di": 7}


def test_a_max_of_zero_forbids_only_that_resource():
    cluster = Cluster({"cpu": 2, "gpu": 2}, queues=[Queue("a", max={"gpu": 0})])
    cluster.ask("a", "train", GPU)
    cluster.start("a", "test", 1)


def test_an_application_waits_until_a_running_one_has_nothing_left():
    cluster = Cluster(9, queues=[Queue("default", max_running_apps=1)])
    cluster.start("a", "first", 1, 2)
    cluster.ask("b", "second", 1)
    cluster.start("a", "more", 1)
    cluster.finish("first")
    assert cluster.run() == []
    cluster.finish("more")
    assert keys(cluster.run()) == ["second"]


def test_pending_units_are_limited_and_grants_make_room_for_more():
    cluster = Cluster(2, limits=[Limit(user="*", max_pending=3)])
    cluster.ask("ada", "first", 1, 3)
    with pytest.raises(LimitExceeded, match="ada"):
        cluster.ask("ada", "second", 1, 2)
    cluster.run()
    cluster.ask("ada", "second", 1, 2)
    assert [ask.pending for ask in cluster.asks()] == [1, 2]


def test_a_lowered_max_ends_nothing_and_grants_nothing_until_use_is_below_it():
    cluster = Cluster(9)
    cluster.start("app", "old", 1, 4)
    cluster.configure(Config(queues=[Queue("default", max={"cpu": 2})]))
    cluster.ask("app", "new", 1, 4)
    assert (cluster.run(), cluster.revoked) == ([], [])
    cluster.finish("old", 3)
    assert keys(cluster.run()) == ["new"]


def test_a_moved_application_takes_its_use_and_its_asks_along():
    cluster = Cluster(20, queues=[Queue("a", max={"cpu": 2}), Queue("b", max={"cpu": 5})])
    cluster.ask("a", "work", 1, 9)
    cluster.run()
    cluster.move_app("a", "root.b")
    assert len(cluster.run()) == 3
    assert (cluster.usage(queue="root.a"), cluster.usage(queue="root.b")) == ({}, {"cpu": 5})


def test_each_queue_from_a_template_has_its_own_max():
    cluster = Cluster(9, template=Template(max={"cpu": 2}))
    for user in ("ada", "bob"):
        cluster.add_app(user, queue=f"root.{user}")
        cluster.ask(user, "work", 1, 9)
    assert by_app(cluster.run()) == {"ada": 2, "bob": 2}


@pytest.mark.parametrize(("lend", "borrowed"), [({}, 10), ({"cpu": 1}, 7), ({"cpu": 0}, 6)])
def test_an_idle_guarantee_is_lent_up_to_its_cap(lend, borrowed):
    cluster = Cluster(10, queues=[Queue("owner", guaranteed={"cpu": 4}, lend=lend), Queue("other")])
    cluster.ask("other", "work", 1, 20)
    assert len(cluster.run()) == borrowed
    cluster.ask("owner", "back", 1, 4)
    assert len(cluster.run()) == 10 - borrowed


def test_what_the_owner_uses_is_not_kept_a_second_time():
    cluster = Cluster(10, queues=[Queue("owner", guaranteed={"cpu": 4}, lend={"cpu": 0}), Queue("other")])
    cluster.start("owner", "own", 3)
    cluster.ask("other", "work", 1, 20)
    assert len(cluster.run()) == 6


def test_what_is_not_lent_is_also_kept_under_a_shared_max():
    inner = [Queue("owner", guaranteed={"cpu": 2}, lend={"cpu": 0}), Queue("sibling")]
    cluster = Cluster(20, queues=[Queue("team", max={"cpu": 6}, queues=inner)])
    cluster.ask("sibling", "work", 1, 20)
    assert len(cluster.run()) == 4


def two_models(**quota):
    cluster = Cluster(queues=[Queue("default", max={f"gpu:{model}": most for model, most in quota.items()})])
    cluster.grow({"gpu": 4}, model="A100")
    cluster.grow({"gpu": 4}, model="T4")
    return cluster


def test_an_ask_for_any_model_goes_on_to_the_next_when_a_quota_is_spent():
    cluster = two_models(A100=1, T4=3)
    cluster.ask("app", "any", GPU, 8)
    assert sorted(nodes(cluster.run())) == ["n1", "n2", "n2", "n2"]


def test_fractions_count_against_the_quota_of_their_model():
    cluster = two_models(A100=1)
    cluster.ask("app", "serve", {"gpu": 0.4}, 8, where=Where(labels={"gpu.model": "A100"}))
    assert nodes(cluster.run()) == ["n1", "n1"]
    cluster.finish("serve", 1)
    assert nodes(cluster.run()) == ["n1"]


def test_a_gang_is_checked_whole_against_model_quotas():
    cluster = two_models(A100=1, T4=2)
    cluster.ask("app", "four", GPU, 4, gang=True)
    assert sorted(nodes(cluster.start("app", "three", GPU, 3, gang=True))) == ["n1", "n2", "n2"]
