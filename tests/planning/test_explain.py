"""Why an ask waits."""

import pytest

from tests.planning.cluster import Cluster, keys, nodes
from yunicore import Ask, Backfill, Gang, Limit, Policies, Preemption, Queue, Scheduler, Where

GPU = {"gpu": 1}


def why(cluster, size, count=1, app="app", **terms):
    """What is said of a new ask that a pass leaves waiting. A dry run must have foretold the reason."""
    cluster.add_app(app, user=app)
    foretold = cluster.dry_run(Ask(app, "it", size if isinstance(size, dict) else {"cpu": size}, count=count, **terms))
    cluster.ask(app, "it", size, count, **terms)
    assert cluster.explain(app, "it") == foretold
    assert cluster.run() == []
    return cluster.explain(app, "it")


def test_never_fits_says_how_far_off_the_nearest_node_is():
    cluster = Cluster(4, 6)
    cluster.grow(16, pool="private")
    answer = why(cluster, 8, where=Where(not_labels={"pool": "private"}))
    assert (answer.reason, answer.shortfall, answer.nodes) == ("never_fits", {"cpu": 2}, {"labels": 1, "too_small": 2})
    assert str(answer) == (
        "Ask 'it' of 'app' can never fit on the registered nodes: none can hold 8 cpu."
        " Nodes ruled out: 1 by labels, 2 too small. It is number 1 in line."
    )
    assert cluster.asks()[0].never_fits


def test_never_fits_lasts_only_until_a_node_comes():
    cluster = Cluster()
    assert "no node is registered" in why(cluster, 1).message
    cluster.grow(1)
    assert (cluster.reason("app", "it"), cluster.asks()[0].never_fits) == ("ready", False)


@pytest.mark.parametrize("terms", [{"count": 3, "gang": True}, {"count": 2, "gang": Gang(same="rack")}])
def test_a_gang_never_fits_although_each_member_would(terms):
    cluster = Cluster()
    cluster.grow(4, rack="a")
    cluster.grow(4, rack="b")
    assert why(cluster, 3, **terms).reason == "never_fits"


def test_an_ask_that_would_fit_an_empty_node_must_wait():
    cluster = Cluster(4, 4)
    cluster.start("app", "busy", 3, 2)
    answer = why(cluster, 3)
    assert (answer.reason, answer.shortfall, answer.nodes) == ("no_room", {"cpu": 1}, {"short_of_cpu": 2})
    assert "must wait" in answer.message
    assert not cluster.asks()[-1].never_fits


def test_free_in_all_but_on_no_one_node_is_fragmented():
    cluster = Cluster(4, 4)
    cluster.start("app", "busy", 2, 2)
    answer = why(cluster, 3)
    assert (answer.reason, answer.shortfall, answer.limit) == ("fragmented", {"cpu": 1}, None)


def test_free_on_a_node_but_on_no_one_device_is_fragmented():
    cluster = Cluster({"gpu": 2})
    cluster.start("app", "busy", {"gpu": 0.6}, 2)
    answer = why(cluster, {"gpu": 0.7})
    assert (answer.reason, answer.shortfall) == ("fragmented", {"gpu": 0.3})


def test_each_node_is_counted_under_the_first_thing_that_rules_it_out():
    cluster = Cluster(1, 4, 4, 4, {"cpu": 4})
    cluster.grow(4, pool="private")
    cluster.update_node("n2", draining=True)
    cluster.start("app", "busy", 3, where=Where(nodes=["n4"]))
    cluster.ask("app", "it", 2, 2, where=Where(avoid_nodes=["n3"], not_labels={"pool": "private"}, max_per_node=1))
    assert nodes(cluster.run()) == ["n5"]
    causes = ["too_small", "draining", "node", "short_of_cpu", "max_per_node", "labels"]
    assert cluster.explain("app", "it").nodes == dict.fromkeys(causes, 1)


@pytest.mark.parametrize(
    ("settings", "limit", "shortfall"),
    [
        ({"max": {"gpu": 3}}, "max", {"gpu": 1}),
        ({"max": {"gpu:A100": 3}}, "max", {"gpu:A100": 1}),
        ({"limits": [Limit(user="*", max={"gpu": 3})]}, "max of user app", {"gpu": 1}),
        ({"limits": [Limit(group="dev", max={"gpu": 2.5})]}, "max of group dev", {"gpu": 1.5}),
        ({"max_running_apps": 1}, "max_running_apps", {}),
    ],
)
def test_over_quota_names_the_queue_the_limit_and_the_shortfall(settings, limit, shortfall):
    cluster = Cluster(queues=[Queue("team", queues=[Queue("leaf")], **settings)])
    cluster.grow({"gpu": 8}, model="A100")
    for app in ("first", "second"):
        cluster.add_app(app, queue="root.team.leaf", user="app", groups=["dev"])
        cluster.ask(app, "work", {"gpu": 2})
    cluster.run()
    answer = cluster.explain("second", "work")
    assert (answer.reason, answer.queue, answer.limit) == ("over_limit", "root.team", limit)
    assert answer.shortfall == shortfall


def test_a_quota_is_named_before_a_lack_of_nodes():
    cluster = Cluster(4, 4, queues=[Queue("default", max={"cpu": 5})])
    cluster.start("app", "busy", 2, 2)
    assert why(cluster, 3).reason == "over_limit"


def test_an_ask_above_its_max_is_told_that_waiting_will_not_help():
    assert (
        "more than queue root.default may ever use"
        in why(Cluster(9, queues=[Queue("default", max={"cpu": 2})]), 3).message
    )


@pytest.mark.parametrize("terms", [{"size": {"gpu": 3}}, {"size": GPU, "count": 5, "gang": True}])
def test_spent_model_quotas_are_not_mistaken_for_fragmentation(terms):
    cluster = Cluster(queues=[Queue("default", max={"gpu:A100": 2, "gpu:T4": 2})])
    cluster.grow({"gpu": 4}, model="A100")
    cluster.grow({"gpu": 4}, model="T4")
    answer = why(cluster, **terms)
    assert (answer.reason, list(answer.shortfall)) == ("over_limit", ["gpu:A100"])


def test_idle_room_that_is_not_lent():
    cluster = Cluster(8, queues=[Queue("default"), Queue("owner", guaranteed={"cpu": 4}, lend={"cpu": 1})])
    answer = why(cluster, 7)
    assert (answer.reason, answer.queue, answer.limit, answer.shortfall) == ("over_limit", "root", "lend", {"cpu": 2})


def test_the_head_and_those_that_it_keeps_out():
    cluster = Cluster(4, backfill=Backfill())
    cluster.start("app", "busy", 2)
    assert "Room is being kept for it" in why(cluster, 4).message
    answer = why(cluster, 1, app="other")
    assert (answer.reason, answer.nodes) == ("held", {"held": 1})


def test_behind_the_first_of_a_strict_queue():
    cluster = Cluster(4, order="fcfs")
    cluster.ask("other", "huge", 9)
    answer = why(cluster, 1)
    assert (answer.reason, answer.queue, answer.position) == ("behind", "root.default", 2)
    assert "'huge' of 'other'" in answer.message


def test_waiting_for_a_preferred_node():
    assert why(Cluster(4), 1, where=Where(prefer_nodes=["absent"], prefer_wait_s=5)).reason == "locality"


def test_waiting_for_victims():
    cluster = Cluster(4, preemption=Preemption())
    cluster.start("app", "busy", 4)
    assert why(cluster, 1, priority=1).reason == "preempting"


def test_the_objection_of_a_policy_is_quoted():
    answer = why(Cluster(4, policies=Policies(limit=lambda request: "out of budget")), 1)
    assert (answer.reason, "out of budget" in answer.message) == ("policy", True)


async def test_paused():
    async with Scheduler(paused=True) as scheduler:
        await scheduler.add_node("n1", {"cpu": 1})
        await scheduler.add_app("app")
        await scheduler.submit([Ask("app", "it", {"cpu": 1})])
        answer = await scheduler.explain("app", "it")
    assert (answer.reason, answer.node) == ("paused", "n1")


def test_ready_then_granted_then_ended():
    cluster = Cluster(1, 4)
    cluster.ask("app", "it", 2)
    answer = cluster.explain("app", "it")
    assert (answer.reason, [answer.node]) == ("ready", nodes(cluster.run()))
    assert cluster.reason("app", "it") == "granted"
    cluster.finish("it")
    assert cluster.reason("app", "it") == "ended"


def test_the_place_in_line_is_the_order_in_which_asks_are_then_served():
    cluster = Cluster(2, queues=[Queue("a", weight=2), Queue("b")])
    cluster.start("a", "busy", 2)
    asks = [(app, f"{app}{number}") for app in "ab" for number in range(4)]
    for app, key in asks:
        cluster.ask(app, key, 1, priority=int(key == "b3"))
    cluster.run()
    places = {key: cluster.explain(app, key).position for app, key in asks}
    cluster.update_node("n1", {"cpu": 16})
    assert [places[key] for key in keys(cluster.run())] == list(range(1, 9))


def test_a_dry_run_leaves_nothing_behind():
    cluster = Cluster(4)
    cluster.add_app("app")
    answer = cluster.dry_run(Ask("app", "it", {"cpu": 2}, count=2, gang=True))
    assert (answer.reason, answer.node) == ("ready", "n1")
    assert (cluster.asks(), cluster.run()) == ([], [])
    cluster.start("app", "it", 4)


def test_questions_neither_hide_nor_add_a_deadline():
    cluster = Cluster(4, backfill=Backfill())
    cluster.start("app", "busy", 2, duration_s=99)
    cluster.ask("app", "choosy", 1, duration_s=1, where=Where(prefer_nodes=["absent"], prefer_wait_s=30))
    why(cluster, 4)
    cluster.dry_run(Ask("app", "try", {"cpu": 1}, where=Where(prefer_nodes=["absent"], prefer_wait_s=5)))
    cluster.demand()
    assert cluster.next_deadline == 30


def test_a_unit_is_not_called_ready_on_the_room_that_is_kept_for_the_next():
    cluster = Cluster(16, queues=[Queue("default", max={"cpu": 4})], preemption=Preemption())
    cluster.start("low", "victims", 2, 2)
    cluster.ask("high", "it", 2, 2, priority=5)
    cluster.run()
    cluster.finish("victims", 1)
    assert (keys(cluster.run()), cluster.reason("high", "it")) == (["it"], "preempting")
