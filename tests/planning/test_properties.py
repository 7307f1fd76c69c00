"""What holds for every history, with holds and preemption on. The oracle keeps the books and judges each step."""

import random
from collections import Counter

import pytest

from tests.oracle import judge
from tests.oracle.order import in_line
from tests.planning.cluster import Cluster, keys
from tests.planning.scenarios import BASICS, POLICIES, Scenario, as_grant, seeds
from yunicore import Ask, Backfill, Engine, Granted, Preemption, Queue, Revoked

EVERYTHING = BASICS | POLICIES | {"backfill", "preemption"}
LEARNING_TOO = EVERYTHING | {"learning"}

# What `explain` may say, by what blocks the ask in the oracle's eyes.
REASONS = {
    "running_apps": {"over_limit"},
    "max": {"over_limit"},
    "lending": {"over_limit"},
    "regrouping": {"preempting"},
    "locality": {"locality"},
    "nodes": {"no_room", "fragmented"},
}


def judged_pass(scenario):
    """Runs a pass, and has each of its decisions checked and booked. Returns its events."""
    scenario.engine.take_events()
    scenario.engine.schedule()
    events = scenario.engine.take_events()
    for event in events:
        if isinstance(event, Granted):
            judge.book_grants(scenario.oracle, map(as_grant, event.allocations))
            scenario.live |= {as_grant(each)[:3]: each for each in event.allocations}
        else:
            judge.book_victims(scenario.oracle, [as_grant(each)[:3] for each in event.allocations])
    scenario.engine.audit()
    return events


def give_way(scenario, share=1.0):
    revoked = [unit.name for unit in scenario.oracle.units if unit.revoked]
    scenario.release([name for name in revoked if scenario.random.random() < share], requeue=True)


def history(scenario, rounds=6):
    """Yields the events of each pass."""
    scenario.populate()
    for _ in range(rounds):
        yield judged_pass(scenario)
        scenario.disturb()
        give_way(scenario, 0.6)


@pytest.fixture
def seen():
    return Counter()


def test_no_grant_exceeds_a_node_a_device_or_a_limit_and_no_victim_is_protected(seen):
    for seed in seeds(30):
        with Scenario(seed, sometimes=LEARNING_TOO, always={"preemption", "backfill"}) as scenario:
            for events in history(scenario):
                seen.update(type(event) for event in events for _ in event.allocations)
    assert seen[Granted] > 500
    assert seen[Revoked] > 20


def test_nothing_waits_that_could_run_and_explain_says_why(seen):
    for seed in seeds(30):
        with Scenario(seed, sometimes=EVERYTHING) as scenario:
            for _ in history(scenario, rounds=4):
                seen.update(explained_waits(scenario))
    assert {"never_fits", "over_limit", "no_room", "fragmented", "held", "locality"} <= seen.keys()


def explained_waits(scenario):
    engine, oracle = scenario.engine, scenario.oracle
    has_holds = bool(engine._core.ledger.holds)
    for asks in in_line(oracle):
        answer, outcome = engine.explain(asks[0].app.id, asks[0].key), oracle.attempt(asks)
        if isinstance(outcome, str):
            allowed = {"never_fits", *REASONS[outcome]} | ({"held", "preempting"} if has_holds else set())
            allowed |= {"over_limit"} if any(":" in name for name in answer.shortfall) else set()
        else:
            allowed = {"held", "preempting", "locality"} if has_holds else set()
        assert answer.reason in allowed, answer
        yield answer.reason


def test_the_first_ask_that_explain_calls_ready_is_the_next_grant(seen):
    for seed in seeds(20):
        with Scenario(seed, sometimes=BASICS | POLICIES) as scenario:
            scenario.populate()
            for _ in range(4):
                names = [(asks[0].app.id, asks[0].key) for asks in in_line(scenario.oracle)]
                answers = {name: scenario.engine.explain(*name) for name in names}
                ready = [(*name, answer.node) for name, answer in answers.items() if answer.reason == "ready"]
                granted = [(a.app, a.key, a.node) for event in judged_pass(scenario) for a in event.allocations]
                assert ready[:1] == [each for each in granted if each[:2] in answers][:1]
                seen[bool(ready)] += 1
                scenario.disturb()
    assert min(seen[True], seen[False]) > 3


def test_neither_questions_nor_what_the_planner_remembers_change_its_decisions():
    for seed in seeds(20):
        with Scenario(seed, sometimes=EVERYTHING, always={"preemption", "backfill"}) as scenario:
            scenario.engines.append(twin := Engine(scenario.config))
            for events in history(scenario):
                twin.take_events()
                twin._core.ledger.changes.everything = True  # It plans from the rows alone, as after a restart.
                twin.schedule()
                assert decisions(twin.take_events()) == decisions(events)
                for app, key in scenario.waiting()[:3]:
                    scenario.engine.explain(app, key)
                scenario.engine.dry_run(scenario.new_asks()[0])
                scenario.engine.demand()


def decisions(events):
    return [(type(event), each) for event in events for each in event.allocations]


def test_with_steady_demand_preemption_comes_to_rest(seen):
    for seed in seeds(30):
        with Scenario(seed, sometimes=EVERYTHING, always={"preemption", "guarantees"}) as scenario:
            scenario.populate()
            for _ in range(2):
                scenario.submit()
                judged_pass(scenario)
            scenario.reload()  # Other guarantees, for the work that runs and for what comes.
            for _ in range(3):
                scenario.add_app()
                scenario.submit()
            for _ in range(25):
                give_way(scenario)
                scenario.advance(30)  # Past every minimum run time and every wait for a preferred node.
                if not (events := judged_pass(scenario)):
                    break
                seen.update(map(type, events))
            assert events == []
    assert seen[Revoked] > 10


@pytest.mark.parametrize("seed", seeds(12))
def test_under_an_endless_stream_of_small_asks_a_gang_that_needs_the_whole_cluster_starts(seed):
    assert waits_of_a_whole_cluster_gang(seed, Backfill(after_s=seed % 3)) < 100


def test_without_holds_that_stream_starves_the_gang():
    assert [waits_of_a_whole_cluster_gang(seed, None) for seed in (0, 1)] == [100, 100]


def waits_of_a_whole_cluster_gang(seed, backfill):
    """In seconds, up to 100. Small asks run for up to 9, whatever they declare, and some are always waiting."""
    rng = random.Random(seed)
    node_count, gang_queue = rng.randint(1, 4), rng.choice(["a", "b"])
    cluster = Cluster(
        *[{"cpu": 4, "gpu": 2}] * node_count,
        queues=[Queue("a", weight=rng.choice([1, 3]), guaranteed={"cpu": rng.randint(0, 2)}), Queue("b")],
        order=rng.choice(["fair", "fifo"]),
        backfill=backfill,
        preemption=rng.choice([None, Preemption()]),
        usage_half_life_s=rng.choice([None, 20]),
    )
    cluster.add_app("large", queue=f"root.{gang_queue}", user="large")
    ends = {}
    for now in range(-10, 100):
        cluster.release([each.id for each in cluster.allocations() if ends[each.id] <= now or each.revoked])
        for app in "ab":
            for number in range(3 * node_count - sum(ask.pending for ask in cluster.asks(app=app))):
                size = rng.choice([{"cpu": 1}, {"cpu": 1}, {"cpu": 2}, {"cpu": 0.5, "gpu": 0.5}])
                cluster.ask(app, f"{now}/{number}", size, duration_s=rng.choice([None, 1, 5, 9]))
        if now == 0:
            cluster.submit([Ask("large", "gang", {"cpu": 4, "gpu": 2}, count=node_count, gang=True)])
        granted = cluster.run(at=now + 10)
        if "gang" in keys(granted):
            return now
        ends |= {each.id: now + rng.randint(1, 9) for each in granted}
    return 100
