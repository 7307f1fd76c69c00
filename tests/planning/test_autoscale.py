"""The pending work that more nodes would help."""

from tests.planning.cluster import Cluster
from yunicore import Ask, Gang, Limit, Policies, Queue, Where


def wanted(cluster):
    cluster.run()
    return [(demand.count, demand.resources) for demand in cluster.demand()]


def test_equal_shapes_add_up_and_adding_that_much_clears_the_demand():
    cluster = Cluster(2)
    cluster.ask("a", "work", 2, 3)
    cluster.ask("b", "work", 2, priority=-1)
    cluster.ask("b", "train", {"gpu": 8}, priority=-2)
    demands = wanted(cluster)
    assert demands == [(3, {"cpu": 2}), (1, {"gpu": 8})]
    for count, resources in demands:
        for _ in range(count):
            cluster.grow(dict(resources))
    assert wanted(cluster) == []


def test_constraints_are_passed_on():
    cluster = Cluster()
    where = Where(labels={"zone": ["a", "b"]}, not_labels={"spot": "yes"}, has_labels=["ssd"], max_per_node=1)
    cluster.ask("app", "replica", 1, 3, where=where)
    (demand,) = cluster.demand()
    assert (demand.labels, demand.not_labels) == ({"zone": ("a", "b")}, {"spot": ("yes",)})
    assert (demand.has_labels, demand.max_per_node) == (("ssd",), 1)


def test_a_gang_is_counted_whole_although_part_of_it_would_fit():
    cluster = Cluster()
    cluster.grow(8, rack="a")
    cluster.add_app("app")
    gang = Gang("run", same="rack")
    cluster.submit([Ask("app", "worker", {"cpu": 4}, count=3, gang=gang), Ask("app", "chief", {"cpu": 1}, gang=gang)])
    assert wanted(cluster) == [(3, {"cpu": 4}), (1, {"cpu": 1})]
    assert {(demand.gang, demand.same) for demand in cluster.demand()} == {(("app", "run"), "rack")}


def test_only_what_a_quota_allows_is_counted_and_no_room_twice():
    cluster = Cluster(1, queues=[Queue("default", max={"cpu": 6})])
    cluster.ask("a", "gang", 1, 9, gang=True)
    cluster.ask("a", "work", 1, 4)
    cluster.ask("b", "work", 1, 4)
    assert wanted(cluster) == [(5, {"cpu": 1})]


def test_a_limit_on_running_applications_is_counted():
    cluster = Cluster(queues=[Queue("default", max_running_apps=2)])
    for app in "abc":
        cluster.ask(app, "work", 1, 5)
    assert wanted(cluster) == [(10, {"cpu": 1})]


def test_model_quotas_bound_the_count_or_rule_out_the_model():
    cluster = Cluster(limits=[Limit(user="*", max={"gpu:A100": 2, "gpu:H100": 0})])
    cluster.ask("ada", "insists", {"gpu": 1}, 9, where=Where(labels={"gpu.model": "A100"}))
    cluster.ask("bob", "any", {"gpu": 2}, 9)
    assert wanted(cluster) == [(2, {"gpu": 1}), (9, {"gpu": 2})]
    assert cluster.demand()[1].not_labels == {"gpu.model": ("H100",)}


def test_what_no_new_node_would_help_is_left_out():
    cluster = Cluster(1, policies=Policies(limit=lambda request: "no" if request.key == "vetoed" else None))
    cluster.ask("app", "vetoed", 2)
    cluster.ask("app", "tied", 2, where=Where(nodes=["n1"]))
    cluster.ask("app", "choosy", 1, where=Where(prefer_nodes=["absent"], prefer_wait_s=5))
    assert wanted(cluster) == []


def test_nothing_is_counted_behind_a_first_ask_that_its_quota_blocks():
    cluster = Cluster(queues=[Queue("default", order="fcfs", max={"cpu": 4})])
    for key, cpu in [("first", 3), ("blocked", 2), ("behind", 1)]:
        cluster.ask("app", key, cpu)
    assert wanted(cluster) == [(1, {"cpu": 3})]


def test_more_nodes_help_with_what_is_not_lent_unless_it_is_kept_under_a_max():
    inner = [Queue("owner", guaranteed={"cpu": 2}, lend={"cpu": 0}), Queue("sibling")]
    cluster = Cluster(2, queues=[Queue("team", max={"cpu": 5}, queues=inner), Queue("outsider")])
    cluster.ask("outsider", "work", 2)
    cluster.ask("sibling", "work", 1, 9)
    assert sorted(wanted(cluster), key=str) == [(1, {"cpu": 2}), (3, {"cpu": 1})]
