"""The three public bugs that gave rise to the design, told as in their reports."""

import logging

from tests.engine.harness import CPU, ids, keys
from yunicore import Ask, Config, DoesNotFit, Ended, Grant, Granted, Limit, Policies


def test_yunikorn_2284_stopping_does_not_subtract_a_completed_application_again(start, caplog):
    engine = start(Config(limits=[Limit(user="*", max={"cpu": 4})]))
    engine.add_app("neighbour", user="bob")
    engine.submit([Ask("app", "task", {"cpu": 3}), Ask("neighbour", "task", CPU)])
    last, other = sorted(engine.grant(), key=lambda allocation: allocation.app)

    engine.release([last.id])
    engine.remove_app("app")
    assert ("user", "ada") not in engine.ledger.root.tenants

    with caplog.at_level(logging.DEBUG), engine.unchanged():
        engine.remove_app("app")
        engine.release([last.id])
    assert (engine.usage(user="ada"), engine.usage()) == ({}, CPU)

    for app in ("app", "neighbour"):
        engine.remove_app(app)
    engine.release([last.id, other.id])
    assert engine.apps() == []
    assert engine.usage() == engine.usage(user="bob") == engine.usage(node="n") == engine.restarted().usage() == {}
    assert not caplog.records


def test_spark_21383_an_executor_that_is_starting_counts_towards_the_target(start):
    engine = start(node={"cpu": 2})
    engine.set_target("app", "executors", CPU, 4)
    launching = engine.grant()
    assert engine.units("app", "executors") == (2, 2, 0)

    for _heartbeat_during_the_launch in range(3):
        with engine.unchanged():
            engine.set_target("app", "executors", CPU, 4)
    engine.add_node("roomy", {"cpu": 100})
    later = engine.grant()
    assert engine.units("app", "executors") == (0, 4, 0)

    engine.started(ids(launching))
    engine.set_target("app", "executors", CPU, 4)
    assert engine.units("app", "executors") == (0, 2, 2)
    assert engine.grant() == []
    assert len(launching + later) == 4

    engine.set_target("app", "executors", CPU, 5)
    assert len(engine.grant()) == 1


def test_spark_43510_an_end_that_overtakes_the_launch_is_final(engine):
    engine.set_target("app", "executors", CPU, 1)
    (launching,) = engine.grant()
    engine.release([launching.id])
    assert engine.started([launching.id]) == [launching.id]
    assert engine.units("app", "executors") == (1, 0, 0)


def test_mesos_8778_no_pass_sees_the_room_that_is_free_halfway_through_an_exchange(start):
    seen = []

    def watch(request):
        seen.append(engine.usage(node="n")["disk"])

    engine = start(node={"disk": 4096}, policies=Policies(limit=watch))
    engine.submit([Ask("app", "volumes", {"disk": 2048}, count=2)])
    volumes = engine.grant()
    engine.add_app("rival")
    engine.submit([Ask("rival", "anything", {"disk": 1}, priority=9), Ask("app", "plain", {"disk": 4096})])
    assert engine.grant() == []

    seen.clear()
    (plain,) = engine.exchange(ids(volumes), [Grant("app", "plain", "n")])
    engine.schedule()
    assert set(seen) <= {4096}
    assert [(type(event), keys(event.allocations)) for event in engine.take_events()] == [
        (Ended, ["volumes", "volumes"]),
        (Granted, ["plain"]),
    ]

    # The late recovery that subtracted the volumes' disk a second time.
    engine.release(ids(volumes))
    assert engine.usage() == {"disk": 4096}
    engine.release([plain.id])
    assert engine.usage() == {}
    assert keys(engine.grant()) == ["anything"]


def test_mesos_8778_an_exchange_that_fails_ends_nothing(start):
    engine = start(node={"disk": 4096})
    engine.submit([Ask("app", "volumes", {"disk": 2048}, count=2), Ask("app", "plain", {"disk": 4096})])
    first, _ = engine.grant()
    with engine.refusing(DoesNotFit, "2Ki disk short"):
        engine.exchange([first.id], [Grant("app", "plain", "n")])
    assert engine.grant() == []
