"""Adding, draining, resizing, removing and reconciling nodes, and withdrawing their devices."""

import pytest

from tests.engine.harness import CPU, ids, keys
from yunicore import Ask, Conflict, Ended, NotFound, Survivor, Where

GPU = {"gpu": 1}


def devices(allocations):
    return [name for each in allocations for name in each.devices["gpu"]]


def test_adding_a_node_again_is_a_repeat_or_a_conflict(engine):
    engine.update_node("n", draining=True)
    with engine.unchanged():
        engine.add_node("n", {"cpu": "4000m", "gpu": 0})
    for resources, labels in (({"cpu": 5}, None), ({"cpu": 4}, {"rack": "a"})):
        with engine.refusing(Conflict, "node 'n'", "update_node"):
            engine.add_node("n", resources, labels=labels)


def test_a_draining_node_keeps_its_work_and_gets_no_more(engine):
    engine.submit([Ask("app", "old", CPU)])
    old = engine.grant()
    engine.update_node("n", draining=True)
    engine.submit([Ask("app", "new", CPU)])
    assert (engine.grant(), engine.restarted().grant(), engine.allocations()) == ([], [], old)
    engine.update_node("n", draining=False)
    assert keys(engine.grant()) == ["new"]


def test_a_node_shrunk_below_its_use_ends_nothing_and_pays_the_difference_back_first(engine):
    engine.submit([Ask("app", "k", CPU, count=9)])
    live = engine.grant()
    engine.update_node("n", {"cpu": 2})
    (node,) = engine.nodes()
    assert (node.capacity, node.used, engine.news()) == ({"cpu": 2}, {"cpu": 4}, [])
    granted = []
    for each in live:
        engine.release([each.id])
        granted.append(len(engine.grant()))
    assert granted == [0, 0, 1, 1]
    engine.update_node("n", {"cpu": 5})
    assert len(engine.grant()) == 3


def test_a_node_that_is_overfull_in_one_kind_still_serves_the_others(engine):
    engine.submit([Ask("app", "old", {"cpu": 4})])
    engine.schedule()
    engine.update_node("n", {"cpu": 1, "disk": 10})
    engine.submit([Ask("app", "compute", CPU), Ask("app", "store", {"disk": 10})])
    assert keys(engine.grant()) == ["store"]


def test_new_labels_admit_an_ask_that_waited_for_them(engine):
    engine.submit([Ask("app", "k", CPU, where=Where(has_labels=["ssd"]))])
    assert engine.grant() == []
    engine.update_node("n", labels={"ssd": ""})
    assert keys(engine.grant()) == ["k"]


@pytest.mark.parametrize("requeue", [False, True])
def test_removing_a_node_ends_its_allocations_as_lost(engine, requeue):
    engine.submit([Ask("app", "k", CPU, count=2)])
    lost = engine.grant()
    engine.remove_node("n", requeue=requeue)
    assert engine.news() == [(Ended, "lost", ids(lost))]
    assert (engine.nodes(), engine.usage()) == ([], {})
    with engine.unchanged():
        engine.remove_node("n")
        engine.release(ids(lost))
    engine.add_node("n", {"cpu": 8})
    assert len(engine.grant()) == (2 if requeue else 0)


def test_reconcile_names_the_differences_spares_unstarted_grants_and_changes_nothing(engine):
    engine.submit([Ask("app", "k", CPU, count=4)])
    reported, vanished, _unstarted, ended = engine.grant()
    engine.started([reported.id, vanished.id])
    engine.release([ended.id])
    engine.add_node("other", CPU, running=[Survivor("elsewhere", CPU)])
    with engine.unchanged():
        unknown, missing = engine.reconcile("n", [reported, ended.id, Survivor("stray", CPU), "elsewhere"])
    assert (unknown, missing) == ([ended.id, "stray", "elsewhere"], [vanished.id])


def test_an_unknown_node_is_named_with_the_nearest_one(engine):
    engine.add_node("worker-1", CPU)
    for call in (lambda: engine.update_node("worker1", draining=True), lambda: engine.reconcile("worker1", [])):
        with engine.refusing(NotFound, "no node 'worker1'", "did you mean 'worker-1'"):
            call()


def test_two_half_free_devices_never_host_a_larger_fraction(start):
    engine = start(node={"gpu": 2})
    engine.submit([Ask("app", "serve", {"gpu": 0.6}, count=2), Ask("app", "tune", {"gpu": 0.8})])
    assert devices(engine.grant()) == ["0", "1"]
    assert engine.explain("app", "tune").reason == "fragmented"


def test_a_withdrawn_device_keeps_its_work_and_gets_no_more_until_it_is_put_back(start):
    engine = start(node={"gpu": ["a", "b", "c"]})
    engine.submit([Ask("app", "old", GPU)])
    (old,) = engine.grant()
    engine.update_node("n", withdrawn=old.devices)
    (node,) = engine.nodes()
    assert (node.capacity, node.used, node.withdrawn) == ({"gpu": 2}, GPU, {"gpu": ("a",)})
    assert (engine.allocations(), engine.news()) == ([old], [])

    engine.submit([Ask("app", "new", GPU, count=3)])
    assert devices(engine.grant()) == ["b", "c"]
    engine.release([old.id])
    engine.update_node("n", labels={"rack": "a"})
    assert engine.grant() == engine.restarted().grant() == []
    engine.update_node("n", withdrawn={})
    assert devices(engine.grant()) == ["a"]


def test_the_rest_of_a_shared_device_is_withdrawn_with_it(start):
    engine = start(node=GPU)
    engine.set_target("app", "pool", {"gpu": 0.25}, 1)
    engine.schedule()
    engine.update_node("n", withdrawn={"gpu": ["0"]})
    engine.set_target("app", "pool", {"gpu": 0.25}, 2)
    assert engine.grant() == []


def test_a_device_that_leaves_and_returns_under_running_work_is_not_given_out_twice(start):
    engine = start(node={"gpu": ["a", "b"]})
    engine.submit([Ask("app", "k", GPU, count=4)])
    engine.schedule()
    engine.update_node("n", {"gpu": ["b", "c"]})
    assert devices(engine.grant()) == ["c"]
    engine.update_node("n", {"gpu": ["a", "b", "c"]})
    assert engine.grant() == []


def test_resizing_by_count_keeps_the_names_of_devices(start):
    engine = start(node={"gpu": ["a", "b"]})
    engine.update_node("n", {"gpu": 3})
    assert engine.nodes()[0].devices == {"gpu": ("a", "b", "0")}


def test_only_a_device_that_the_node_has_can_be_withdrawn(start):
    engine = start(node={"gpu": ["a"]})
    with engine.refusing(NotFound, "no 'gpu' device 'b'", "['a']"):
        engine.update_node("n", draining=True, withdrawn={"gpu": ["b"]})
