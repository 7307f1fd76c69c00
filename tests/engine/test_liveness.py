"""Unstarted grants, silent applications and silent nodes expire, unless they are renewed."""

import pytest

from tests.engine.harness import CPU, ids, keys
from yunicore import Ask, Config, Conflict, Ended, Grant, Liveness, NotFound, Revoked


def expiring(**settings):
    return Config(liveness=Liveness(**settings))


def test_by_default_nothing_but_a_gang_expires(engine):
    engine.submit([Ask("app", "k", CPU)])
    live = engine.grant()
    assert engine.next_deadline is None
    engine.advance_to(10**9)
    assert engine.allocations() == live


def test_a_grant_that_is_not_started_ends_at_its_deadline(start):
    engine = start(expiring(start_timeout_s=10))
    engine.advance_to(5)
    engine.submit([Ask("app", "k", CPU, count=2)])
    started, idle = engine.grant()
    engine.started([started.id])
    assert engine.next_deadline == 15
    engine.advance_to(14.999)
    assert engine.news() == []
    engine.advance_to(15)
    assert engine.news() == [(Ended, "start_timeout", [idle.id])]
    assert (engine.units("app", "k"), engine.next_deadline) == ((0, 0, 1), None)


def test_a_stale_holder_cannot_act_on_what_was_given_to_another(start):
    engine = start(expiring(start_timeout_s=10), node={"gpu": 1})
    engine.set_target("app", "pool", {"gpu": 1}, 1)
    (stale,) = engine.grant()
    engine.advance_to(10)
    (heir,) = engine.grant()
    assert (heir.node, heir.devices) == (stale.node, stale.devices)
    with engine.unchanged():
        assert engine.started([stale.id]) == engine.renew(allocations=[stale.id]) == [stale.id]
        engine.revoke([stale.id])
        engine.release([stale.id], requeue=True)
        engine.add_node("n", {"gpu": 1}, running=[stale])
        assert engine.reconcile("n", [stale]).unknown == [stale.id]
    with engine.refusing(Conflict, "has ended"):
        engine.exchange([stale.id], [Grant("app", "pool", "n")])
    assert engine.allocations() == [heir]


def test_a_gang_whose_member_never_starts_fails_whole(engine):
    engine.submit([Ask("app", key, CPU, gang="g") for key in ("up", "down")])
    up, down = engine.grant()
    engine.started([up.id])
    engine.advance_to(900)
    assert engine.news() == [(Revoked, "start_timeout", [up.id]), (Ended, "start_timeout", [down.id])]
    engine.release([up.id], requeue=True)
    assert engine.asks() == []


def test_a_silent_application_is_removed_with_all_that_it_has(start):
    engine = start(expiring(app_timeout_s=10))
    engine.advance_to(9)
    engine.set_target("app", "pool", CPU, 9)
    live = ids(engine.grant())
    engine.advance_to(10)
    assert engine.news() == [(Revoked, "app_timeout", live), (Ended, "app_timeout", live)]
    assert (engine.apps(), engine.usage(), engine.renew(apps=["app"])) == ([], {}, ["app"])
    with engine.refusing(NotFound):
        engine.set_target("app", "pool", CPU, 9)


def test_a_silent_node_is_removed_and_its_targets_move(start):
    engine = start(expiring(node_timeout_s=10))
    engine.set_target("app", "pool", CPU, 1)
    lost = ids(engine.grant())
    engine.advance_to(5)
    engine.add_node("younger", CPU)
    engine.advance_to(10)
    assert engine.news() == [(Ended, "node_timeout", lost)]
    assert engine.renew(nodes=["n", "younger"]) == ["n"]
    assert [each.node for each in engine.grant()] == ["younger"]


@pytest.mark.parametrize(
    ("timeout", "renewed"),
    [("start_timeout_s", "allocations"), ("app_timeout_s", "apps"), ("node_timeout_s", "nodes")],
)
class TestEachTimeout:
    @pytest.fixture
    def engine(self, start, timeout):
        engine = start(expiring(**{timeout: 10}))
        engine.submit([Ask("app", "first", {"cpu": 4})])
        engine.schedule()
        return engine

    def test_renewal_starts_it_afresh_and_survives_a_restart(self, engine, renewed):
        engine.advance_to(9)
        names = {"allocations": ids(engine.allocations()), "apps": ["app"], "nodes": ["n"]}
        assert engine.renew(**{renewed: names[renewed]}) == []
        engine = engine.restarted()
        engine.advance_to(18.9)
        assert (engine.usage(), engine.next_deadline) == ({"cpu": 4}, 19)
        engine.advance_to(19)
        assert engine.usage() == {}

    def test_a_reload_turns_it_off_and_a_new_one_counts_from_the_reload(self, engine, timeout, renewed):
        engine.configure(Config())
        engine.advance_to(100)
        engine.configure(expiring(**{timeout: 10}))
        assert (engine.usage(), engine.next_deadline) == ({"cpu": 4}, 110)

    def test_with_withhold_what_expires_is_only_revoked(self, engine, timeout, renewed):
        engine.configure(expiring(withhold=True, **{timeout: 10}))
        live = ids(engine.allocations())
        engine.take_events()
        engine.advance_to(10)
        engine.advance_to(1_000)
        assert engine.news() == [(Revoked, timeout.removesuffix("_s"), live)]
        assert (engine.usage(), engine.next_deadline) == ({"cpu": 4}, None)
        engine.release(live)
        assert engine.usage() == {}


def test_a_withheld_node_drains_until_the_host_says_otherwise(start):
    engine = start(expiring(node_timeout_s=10, withhold=True))
    engine.advance_to(10)
    engine.submit([Ask("app", "k", CPU)])
    assert (engine.renew(nodes=["n"]), engine.next_deadline, engine.grant()) == ([], 20, [])
    engine.update_node("n", draining=False)
    assert keys(engine.grant()) == ["k"]


def test_advancing_to_the_next_deadline_always_reaches_it(start):
    engine = start(expiring(start_timeout_s=0.123456789))
    engine.advance_to(10**9)
    engine.set_target("app", "pool", CPU, 1)
    for _round in range(20):
        assert len(engine.grant()) == 1
        engine.advance_to(engine.next_deadline)
