"""A target counts pending, granted and running units together."""

from tests.engine.harness import CPU, ids
from yunicore import Ask, Conflict, Revoked, Where


def test_an_ended_unit_is_replaced_under_a_new_index(engine):
    engine.set_target("app", "pool", CPU, 2)
    first, _ = engine.grant()
    engine.release([first.id])
    engine.release([first.id])
    assert [each.index for each in engine.grant()] == [2]


def test_units_lost_with_their_node_are_replaced(engine):
    engine.set_target("app", "pool", CPU, 3)
    engine.schedule()
    engine.remove_node("n")
    assert engine.units("app", "pool") == (3, 0, 0)


def test_lowering_drops_pending_units_then_revokes_the_unstarted_and_the_newest(engine):
    engine.set_target("app", "pool", CPU, 6)
    oldest, unstarted, middle, newest = engine.grant()
    engine.started(ids([oldest, middle, newest]))
    engine.set_target("app", "pool", CPU, 4)
    assert (engine.units("app", "pool"), engine.news()) == ((0, 1, 3), [])

    engine.set_target("app", "pool", CPU, 2)
    assert engine.news() == [(Revoked, "target_lowered", [newest.id, unstarted.id])]
    assert engine.usage() == {"cpu": 4}
    with engine.unchanged():
        engine.set_target("app", "pool", CPU, 2)
    engine.release([newest.id, unstarted.id], requeue=True)
    assert engine.units("app", "pool") == (0, 0, 2)


def test_a_revoked_unit_counts_until_it_is_released(engine):
    engine.set_target("app", "pool", CPU, 2)
    _, revoked = engine.grant()
    engine.set_target("app", "pool", CPU, 1)
    engine.set_target("app", "pool", CPU, 2)
    assert engine.grant() == []
    engine.release([revoked.id])
    assert len(engine.grant()) == 1


def test_a_target_can_be_raised_again_after_zero_or_cancel(engine):
    with engine.unchanged():
        engine.set_target("app", "pool", CPU, 0)
    for stop in (lambda: engine.set_target("app", "pool", CPU, 0), lambda: engine.cancel("app", ["pool"])):
        engine.set_target("app", "pool", CPU, 2)
        live = engine.grant()
        assert len(live) == 2
        stop()
        engine.release(ids(live))
        assert engine.asks() == []


def test_a_restated_target_places_its_pending_units_by_the_new_terms(engine):
    engine.set_target("app", "pool", CPU, 2, where=Where(nodes=["absent"]))
    assert engine.grant() == []
    engine.set_target("app", "pool", CPU, 2, data="v2")
    assert [each.data for each in engine.grant()] == ["v2", "v2"]


def test_the_size_of_a_targets_units_cannot_change(engine):
    engine.set_target("app", "pool", CPU, 1)
    with engine.refusing(Conflict, "in use for units of 1 cpu"):
        engine.set_target("app", "pool", {"cpu": 2}, 1)


def test_a_key_is_either_a_target_or_submitted(engine):
    engine.set_target("app", "pool", CPU, 1)
    engine.submit([Ask("app", "job", CPU)])
    with engine.refusing(Conflict, "by a target"):
        engine.submit([Ask("app", "pool", CPU)])
    for _live_then_ended in range(2):
        with engine.refusing(Conflict, "was used with submit"):
            engine.set_target("app", "job", CPU, 1)
        engine.release(ids(engine.grant()))


def test_a_target_survives_a_restart(engine):
    engine.set_target("app", "pool", CPU, 3)
    first, *_ = engine.grant()
    engine = engine.restarted()
    with engine.unchanged():
        engine.set_target("app", "pool", CPU, 3)
    engine.release([first.id])
    assert len(engine.grant()) == 1
