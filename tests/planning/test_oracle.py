"""Every fast path gives the grants of the plain loop: the same asks, indexes, nodes and devices, in the same order."""

from collections import Counter

import pytest

from tests.planning.scenarios import BASICS, POLICIES, Scenario, seeds
from yunicore.planning import planner, script


@pytest.fixture
def paths(monkeypatch):
    """Counts the grants in all, and those made from a bulk script."""
    counts = Counter()
    perform = script.Performer.perform

    def counting(self, *args):
        before = self.done
        result = perform(self, *args)
        counts["bulk"] += self.done - before
        return result

    monkeypatch.setattr(script.Performer, "perform", counting)
    return counts


def never_bulk(monkeypatch):
    monkeypatch.setattr(planner, "_SCRIPT_COST_GRANTS", 10**9)


def eager_bulk(monkeypatch, horizon):
    monkeypatch.setattr(planner, "_SCRIPT_COST_GRANTS", 1)
    monkeypatch.setattr(planner, "_LANES_PER_GRANT", 10**9)
    monkeypatch.setattr(planner, "_HORIZON_MIN", horizon)
    monkeypatch.setattr(planner, "_HORIZON_MAX", 2 * horizon)


def compare(seed, rounds=6, **options):
    """Returns the number of grants."""
    scenario = Scenario(seed, **options)
    scenario.populate()
    rng, count = scenario.random, 0
    for number in range(rounds):
        # Some passes are left unfinished, for the next commands to interrupt.
        grants, is_over = scenario.run_engine(rng.choice([None, None, 1, 3, 17]), rng.choice([2, 10_000, 10_000]))
        expected = scenario.oracle.schedule() if is_over else scenario.oracle.schedule(len(grants))
        assert grants == expected, f"seed {seed}, round {number}, features {sorted(scenario.features)}"
        count += len(grants)
        scenario.engine.audit()
        scenario.disturb()
        if not is_over:
            scenario.submit()
    return count


@pytest.mark.parametrize("features", [BASICS, BASICS | POLICIES], ids=["basics", "policies"])
def test_lines_and_heaps_match_the_plain_loop(features, monkeypatch, paths):
    never_bulk(monkeypatch)
    grants = sum(compare(seed, sometimes=features) for seed in seeds(30))
    assert grants > 500
    assert paths["bulk"] == 0


@pytest.mark.parametrize("horizon", [6, 1_000])
@pytest.mark.parametrize("features", [BASICS, BASICS | POLICIES], ids=["basics", "policies"])
def test_bulk_scripts_match_the_plain_loop(features, horizon, monkeypatch, paths):
    eager_bulk(monkeypatch, horizon)
    grants = sum(compare(1_000_000 * horizon + seed, sometimes=features) for seed in seeds(25))
    assert grants / 5 < paths["bulk"] < grants


def test_a_large_cluster_enters_bulk_with_stock_settings(paths):
    features = {"max", "weights", "guarantees", "priorities", "huge"}
    grants = sum(compare(seed, rounds=2, sometimes=features, size=12) for seed in seeds(3))
    assert grants / 5 < paths["bulk"] < grants


def test_totals_beyond_the_digits_of_a_float(monkeypatch, paths):
    eager_bulk(monkeypatch, 1_000)
    scenario = Scenario(0, always={"huge"})
    scenario.populate()
    scenario.run_engine()
    assert scenario.engine.usage()["memory"] > 2**53
    for seed in seeds(10):
        compare(seed, sometimes={"weights", "guarantees", "max"}, always={"huge"})
    assert paths["bulk"] > 200
