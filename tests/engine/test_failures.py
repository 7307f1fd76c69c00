"""A host's faulty policy costs one proposal. A fault of the engine's own stops it for good."""

import pytest

from tests.engine.harness import CPU, RecordedEngine, keys
from yunicore import Ask, Choice, InvariantBroken, Policies
from yunicore.ledger import totals
from yunicore.model import events


def raises(nodes):
    raise RuntimeError("the host's own")


@pytest.mark.parametrize(
    "propose",
    [raises, lambda nodes: Choice(list(nodes.ids).index("small")), lambda nodes: Choice(99), lambda nodes: "n"],
    ids=["raises", "overfull node", "no such node", "wrong type"],
)
def test_a_faulty_node_policy_loses_its_proposal_and_touches_nothing(start, caplog, propose):
    def policy(request, nodes, feasible):
        return propose(nodes) if request.key == "unlucky" else Choice(int(feasible[0]))

    engine = start(policies=Policies(node=policy))
    engine.add_node("small", CPU)
    engine.submit([Ask("app", "unlucky", {"cpu": 2})])
    with engine.unchanged():
        assert engine.schedule() == 0
    assert caplog.records
    engine.submit([Ask("app", "other", {"cpu": 3})])
    assert keys(engine.grant()) == ["other"]


@pytest.fixture
def doomed():
    engine = RecordedEngine()
    engine.add_node("n", {"cpu": 1, "memory": 9, "gpu": 1})
    engine.add_app("app")
    return engine


def assert_stopped(engine, cause):
    for call in (engine.allocations, engine.schedule, lambda: engine.release([])):
        with pytest.raises(InvariantBroken, match=f"has stopped.*{cause}"):
            call()
    assert not [event for event in engine.journal if isinstance(event, events.UnitsGranted)]


@pytest.mark.parametrize(
    ("resources", "count", "cause"),
    [
        ({"cpu": 0.6, "memory": 1}, 2, "overfilled node 'n'"),
        ({"gpu": 0.6}, 2, "overfilled a gpu"),
        ({"cpu": 0.1}, 1, "a unit that it does not want"),
    ],
)
def test_the_ledger_has_the_last_word_on_a_grant_that_a_faulty_pass_makes(doomed, resources, count, cause):
    doomed.submit([Ask("app", "k", resources, count=count)])
    devices = {position: {"gpu": ("0",)} for position in range(2) if "gpu" in resources}
    with pytest.raises(InvariantBroken, match=cause):
        doomed.core.emit(events.UnitsGranted([1, 1], [1, 1], devices))
    assert_stopped(doomed, cause)


@pytest.mark.parametrize(("error", "raised"), [(MemoryError, InvariantBroken), (KeyboardInterrupt, KeyboardInterrupt)])
def test_nobody_sees_a_step_that_was_interrupted_halfway(doomed, monkeypatch, error, raised):
    def interrupted(*args):
        raise error

    doomed.submit([Ask("app", "k", CPU)])
    with monkeypatch.context() as patch, pytest.raises(raised):
        patch.setattr(totals, "move", interrupted)
        doomed.schedule()
    assert_stopped(doomed, "a step failed halfway")
