"""Submitting, repeating, cancelling, and how long an ended key is remembered."""

from itertools import permutations

import pytest

from tests.engine.harness import CPU, ids, keys
from yunicore import Ask, Config, Conflict, Gang, InvalidInput, NotFound, Retention, Revoked, Where

OTHER_CONTENT = [
    Ask("app", "k", {"cpu": 2}),
    Ask("app", "k", CPU, count=2),
    Ask("app", "k", CPU, priority=1),
    Ask("app", "k", CPU, gang=True),
    Ask("app", "k", CPU, where=Where(nodes=["n"])),
    Ask("app", "k", CPU, duration_s=1),
    Ask("app", "k", CPU, preemptible=False),
    Ask("app", "k", CPU, data=0),
]
STAGES = ["pending", "granted", "running", "ended", "restarted"]


def bring_to(stage, engine):
    steps = [
        engine.schedule,
        lambda: engine.started(ids(engine.allocations())),
        lambda: engine.release(ids(engine.allocations())),
    ]
    for step in steps[: STAGES.index(stage)]:
        step()
    return engine.restarted() if stage == "restarted" else engine


def run_to_the_end(engine, *names):
    engine.submit([Ask("app", name, CPU) for name in names])
    engine.release(ids(engine.grant()))


def test_a_unit_is_pending_then_granted_then_running_then_gone(start):
    engine = start(node={"cpu": 2})
    assert engine.submit([Ask("app", "k", CPU, count=3)]) == 1
    assert engine.units("app", "k") == (3, 0, 0)
    first, second = engine.grant()
    assert engine.units("app", "k") == (1, 2, 0)
    engine.started([first.id])
    assert engine.units("app", "k") == (1, 1, 1)
    engine.release([first.id, second.id])
    assert engine.units("app", "k") == (1, 0, 0)
    (third,) = engine.grant()
    assert [first.index, second.index, third.index] == [0, 1, 2]
    engine.release([third.id])
    assert engine.asks() == []
    assert engine.explain("app", "k").reason == "ended"


@pytest.mark.parametrize("stage", STAGES)
def test_a_repeat_does_nothing_however_it_is_spelt(engine, stage):
    engine.submit([Ask("app", "k", {"cpu": 0.5}, data={"a": 1, "b": [2]}, where=Where(nodes=["n", "m"]))])
    engine = bring_to(stage, engine)
    again = Ask("app", "k", {"memory": 0, "cpu": "500m"}, data={"b": (2,), "a": 1}, where=Where(nodes=("m", "n")))
    with engine.unchanged():
        assert engine.submit([again]) == 0


@pytest.mark.parametrize("stage", STAGES)
def test_a_key_with_other_content_is_refused_with_its_whole_call(engine, stage):
    engine.submit([Ask("app", "k", CPU)])
    engine = bring_to(stage, engine)
    for other in OTHER_CONTENT:
        with engine.refusing(Conflict, "key 'k' of 'app'", "choose a new key"):
            engine.submit([Ask("app", "fresh", CPU), other])


@pytest.mark.parametrize("between", [[], [Ask("app", "between", {"cpu": 3})]])
def test_a_key_twice_in_one_call_is_a_repeat_or_a_conflict(engine, between):
    for other in OTHER_CONTENT:
        with engine.refusing(Conflict, "earlier in this call"):
            engine.submit([Ask("app", "k", CPU), *between, other])
    assert engine.submit([Ask("app", "k", CPU), *between, Ask("app", "k", CPU)]) == 1 + len(between)


def test_asks_that_differ_in_one_value_of_one_field_are_told_apart(engine):
    others = [
        *OTHER_CONTENT,
        Ask("app", "k", CPU, count=3),
        Ask("app", "k", {"cpu": 2}, count=3),
        Ask("app", "k", CPU, priority=2),
        Ask("app", "k", CPU, gang="named"),
        Ask("app", "k", CPU, where=Where(nodes=["m"])),
        Ask("app", "k", CPU, duration_s=2),
    ]
    for pair in permutations(others, 2):
        with pytest.raises(Conflict, match="earlier in this call"):
            engine.submit(pair)


def test_new_asks_among_repeats_keep_their_order_and_data(engine):
    asks = [Ask("app", f"k{number}", CPU, data=data) for number, data in enumerate(["a", None, 0, "", None, b""])]
    engine.submit(asks[1::3])
    assert engine.submit(iter(asks)) == 4
    assert [(ask.key, ask.data) for ask in engine.asks()] == [(asks[n].key, asks[n].data) for n in (1, 4, 0, 2, 3, 5)]


def test_a_key_belongs_to_its_application(engine):
    engine.add_app("other")
    assert engine.submit([Ask("app", "k", CPU), Ask("other", "k", CPU), Ask("other", "j", {"cpu": 2})]) == 3
    assert [(ask.app, ask.key) for ask in engine.asks()] == [("app", "k"), ("other", "k"), ("other", "j")]


def test_an_empty_call_does_nothing(engine):
    with engine.unchanged():
        assert engine.submit([]) == 0


def test_changing_an_ask_after_the_call_changes_nothing(engine):
    resources, data = {"cpu": 1}, {"argv": ["run"]}
    engine.submit([Ask("app", "first", resources, data=data)])
    resources["cpu"], data["argv"] = 2, None
    engine.submit([Ask("app", "second", resources)])
    first, second = engine.grant()
    first.data["argv"].clear()
    assert (first.resources, second.resources) == ({"cpu": 1}, {"cpu": 2})
    assert engine.allocations()[0].data == {"argv": ["run"]}


def test_an_ask_that_no_node_could_hold_is_marked_and_waits_for_one(engine):
    engine.submit([Ask("app", "huge", {"cpu": 5}), Ask("app", "plain", {"cpu": 4}, count=2)])
    engine.schedule()
    assert [ask.never_fits for ask in engine.asks()] == [True, False]
    engine.add_node("big", {"cpu": 5})
    assert [ask.never_fits for ask in engine.asks()] == [False, False]
    assert keys(engine.grant()) == ["huge"]


def test_an_ended_key_is_remembered_for_a_day_across_restarts(engine):
    run_to_the_end(engine, "k")
    engine.advance_to(86_399)
    engine = engine.restarted()
    engine.advance_to(86_399)
    assert engine.submit([Ask("app", "k", CPU)]) == 0
    engine.advance_to(86_400)
    assert engine.restarted().submit([Ask("app", "k", {"cpu": 2})]) == 1


def test_the_oldest_ended_keys_are_forgotten_past_their_number(start):
    engine = start(Config(retention=Retention(ended_keys=2)))
    run_to_the_end(engine, "a", "b", "c")
    engine.schedule()
    assert [engine.submit([Ask("app", key, CPU)]) for key in "abc"] == [1, 0, 0]


def test_a_late_repeat_does_nothing_after_its_application_has_gone(engine):
    run_to_the_end(engine, "k")
    engine.remove_app("app")
    with engine.unchanged():
        assert engine.submit([Ask("app", "k", CPU)]) == 0
        engine.cancel("app", ["k"])
    with engine.refusing(NotFound, "no application 'app'"):
        engine.submit([Ask("app", "new", CPU)])


def test_cancel_withdraws_and_revokes_in_one_step(engine):
    engine.submit([Ask("app", "k", CPU, count=6)])
    live = engine.grant()
    engine.cancel("app", ["k", "never submitted"])
    assert engine.news() == [(Revoked, "cancelled", ids(live))]
    assert (engine.units("app", "k"), engine.usage()) == ((0, 4, 0), {"cpu": 4})
    with engine.unchanged():
        engine.cancel("app", ["k"])
        assert engine.submit([Ask("app", "k", CPU, count=6)]) == 0
    engine.release(ids(live), requeue=True)
    assert engine.asks() == engine.grant() == []


def test_cancelling_one_member_cancels_its_gang(engine):
    engine.submit([Ask("app", "chief", CPU, gang="g"), Ask("app", "worker", CPU, gang="g"), Ask("app", "lone", CPU)])
    engine.cancel("app", ["worker"])
    assert keys(engine.asks()) == ["lone"]


def test_all_members_of_a_gang_come_in_one_call_and_agree(engine):
    engine.submit([Ask("app", "chief", CPU, gang="g")])
    with engine.refusing(Conflict, "gang 'g'", "one call"):
        engine.submit([Ask("app", "chief", CPU, gang="g"), Ask("app", "late", CPU, gang="g")])
    with engine.refusing(InvalidInput, "disagree on `same`"):
        engine.submit([Ask("app", "a", CPU, gang=Gang("h", same="rack")), Ask("app", "b", CPU, gang="h")])


def test_a_waiting_ask_moves_up_with_its_priority_and_its_submit_stays_repeatable(start):
    engine = start(node=CPU)
    asks = [Ask("app", key, CPU) for key in ("first", "second", "third")]
    engine.submit(asks)
    running = engine.grant()
    engine.set_priority("app", "third", 1)
    with engine.unchanged():
        engine.set_priority("app", "third", 1)
        engine.submit(asks)
    engine.release(ids(running))
    assert keys(engine.grant()) == ["third"]
    with engine.refusing(NotFound, "no pending or live ask 'first'"):
        engine.set_priority("app", "first", 1)


def test_a_gang_changes_priority_whole(engine):
    engine.submit([Ask("app", "chief", CPU, gang="g"), Ask("app", "worker", CPU, gang="g"), Ask("app", "lone", CPU)])
    engine.set_priority("app", "worker", -3)
    assert [ask.priority for ask in engine.asks()] == [-3, -3, 0]
