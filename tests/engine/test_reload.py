"""A reload ends nothing. A queue that it removes drains."""

import pytest

from tests.engine.harness import CPU, ids, paths
from yunicore import Acl, Ask, Config, Conflict, InvalidInput, Limit, NotFound, Queue, Template

BOTH = Config(queues=[Queue("kept"), Queue("old", queues=[Queue("leaf", max={"cpu": 2})])])
ONE = Config(queues=[Queue("kept")])


@pytest.fixture
def draining(start):
    engine = start(BOTH, app=False)
    engine.add_app("app", queue="root.old.leaf")
    engine.configure(ONE)
    return engine


@pytest.mark.parametrize(
    "settings", [{"max": {"cpu": 2}}, {"limits": [Limit(user="ada", max={"cpu": 2})]}], ids=["queue", "user"]
)
def test_a_lowered_limit_ends_nothing_and_binds_what_comes_next(engine, settings):
    engine.submit([Ask("app", "k", CPU, count=9)])
    live = engine.grant()
    engine.configure(Config(queues=[Queue("default", **settings)]))
    assert (engine.allocations(), engine.news()) == (live, [])
    engine.release(ids(live[:3]))
    assert len(engine.grant()) == 1
    engine.configure(Config())
    assert len(engine.grant()) == 2


def test_a_removed_queue_serves_its_applications_under_its_old_limits_and_takes_no_others(draining):
    assert [queue.path for queue in draining.restarted().queues() if queue.draining] == ["root.old", "root.old.leaf"]
    draining.submit([Ask("app", "k", CPU, count=3)])
    assert len(draining.grant()) == 2
    with draining.refusing(Conflict, "'root.old.leaf' was removed from the config"):
        draining.add_app("new", queue="root.old.leaf")
    with draining.unchanged():
        draining.add_app("app", queue="root.old.leaf")


def test_a_removed_queue_goes_with_the_last_release_of_its_last_application(draining):
    draining.submit([Ask("app", "k", CPU)])
    live = draining.grant()
    draining.remove_app("app")
    assert "root.old.leaf" in paths(draining)
    draining.release(ids(live))
    assert paths(draining) == ["root", "root.kept"]


def test_a_removed_queue_goes_when_its_application_moves_out(draining):
    draining.move_app("app", "root.kept")
    assert paths(draining) == ["root", "root.kept"]


def test_a_draining_queue_that_is_written_again_takes_applications_again(draining):
    draining.configure(BOTH)
    assert draining.add_app("new", queue="root.old.leaf") == "root.old.leaf"


def test_an_empty_queue_goes_at_once(start):
    engine = start(BOTH, app=False)
    engine.configure(ONE)
    assert paths(engine) == ["root", "root.kept"]


def test_a_leaf_that_becomes_a_parent_still_serves_the_applications_that_it_had(engine):
    engine.configure(Config(queues=[Queue("default", queues=[Queue("below")])]))
    engine.add_app("new", queue="root.default.below")
    engine.submit([Ask(app, "k", CPU, count=4) for app in ("app", "new")])
    engine.schedule()
    assert engine.usage(app="app") == engine.usage(app="new") == {"cpu": 2}
    with engine.refusing(InvalidInput, "is a parent"):
        engine.add_app("late", queue="root.default")


def test_created_queues_follow_their_template_and_drain_without_it(start):
    engine = start(Config(template=Template(max=CPU)), app=False)
    engine.add_app("app", queue="root.made")
    engine.configure(Config(template=Template(max={"cpu": 3})))
    assert [(queue.max, queue.draining) for queue in engine.queues()[1:]] == [({"cpu": 3}, False)]
    engine.configure(ONE)
    assert [queue.path for queue in engine.queues() if queue.draining] == ["root.made"]
    with engine.refusing(NotFound, "no queue 'root.another'"):
        engine.add_app("new", queue="root.another")


def test_a_tightened_acl_leaves_applications_that_are_already_in(engine):
    engine.configure(Config(submit=Acl(users=["bob"])))
    engine.submit([Ask("app", "k", CPU)])
    assert len(engine.grant()) == 1
