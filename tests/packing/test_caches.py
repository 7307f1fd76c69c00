"""Whatever is asked, and for however long, "least_fragmentation" remembers a bounded amount."""

import random

import pytest

from yunicore import Ask, Config, Engine
from yunicore.planning import fragmentation

NODES = 3


def run_ever_new_shapes(asks, after_each=lambda policy: None):
    """Returns where each went. Every second ask has a new shape, so nodes keep coming into new states."""
    chance, engine, places = random.Random(0), Engine(Config(node_order="least_fragmentation")), []
    for number in range(NODES):
        engine.add_node(f"n{number}", {"cpu": 32, "gpu": 4})
    engine.add_app("app")
    engine.submit([Ask("app", "usual", {"cpu": 64, "gpu": 0.3}, count=1_000)])
    for number in range(asks):
        novel = {"cpu": f"{number + 1}m", "gpu": f"{chance.randint(1, 999)}m"}
        engine.submit([Ask("app", str(number), novel if number % 2 else {"cpu": 1, "gpu": 0.2})])
        assert engine.schedule() == 1
        live = engine.allocations()
        places.append((live[-1].node, live[-1].devices["gpu"]))
        if len(live) > 8:
            engine.release([chance.choice(live).id])
        after_each(engine._core.planner._fragmentation)
    return places


def test_the_history_and_the_mix_are_bounded(monkeypatch):
    monkeypatch.setattr(fragmentation, "_RECENT_ASKS_MAX", 40)
    monkeypatch.setattr(fragmentation, "_PROFILES_MAX", 10)
    sizes = []
    run_ever_new_shapes(100, lambda policy: sizes.append((len(policy._recent), len(policy._mix))))
    assert max(sizes) == sizes[-1] == (40, 10)


@pytest.fixture
def one_mix(monkeypatch):
    """A new mix empties the caches, which would hide their own bounds."""
    monkeypatch.setattr(fragmentation, "_NEW_PART", 1e9)


def test_shapes_and_node_states_are_forgotten(one_mix, monkeypatch):
    monkeypatch.setattr(fragmentation, "_CACHED_SHAPES_MAX", 20)
    sizes = []
    run_ever_new_shapes(400, lambda policy: sizes.append((len(policy._scores._by_shape), len(policy._scores._numbers))))
    shapes, states = zip(*sizes)
    assert max(shapes) == 20
    assert 250 < max(states) <= 2 * NODES + 256
    assert min(states[200:]) == NODES


def test_forgetting_changes_no_choice(one_mix):
    def forget(policy):
        policy._scores = None

    assert run_ever_new_shapes(400) == run_ever_new_shapes(400, forget)
