"""Allocations are indexed by node only when someone asks, whatever came and went in between."""

import random

from yunicore import Ask, Engine


def test_a_node_lists_its_allocations_after_any_mix_of_grants_releases_and_reads():
    chance, engine = random.Random(7), Engine()
    engine.add_app("etl")
    for node in "abc":
        engine.add_node(node, {"cpu": 1_000})
    for number in range(300):
        engine.submit([Ask("etl", f"k{number}", {"cpu": 1}, count=chance.randint(1, 3))])
        engine.schedule()
        engine.release([each.id for each in engine.allocations() if chance.random() < 0.1])
        if chance.random() < 0.3:
            node = chance.choice("abc")
            assert engine.allocations(node=node) == [each for each in engine.allocations() if each.node == node]
