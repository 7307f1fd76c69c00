"""Accounting faults that YuniKorn has had, or still has. Each test gives the right end state; every step is audited."""

import json
import logging

import anyio
import pytest

from tests.yunikorn.steps import (
    CONFIRM,
    Script,
    app,
    ask,
    config,
    cores,
    expect,
    members,
    node,
    partition,
    placeholders,
    queue,
    release,
    remove_app,
    remove_node,
    wait,
)
from yunicore import MemoryJournal

REPLACED = "PLACEHOLDER_REPLACED"
RIVALS = config(queue("lab"), queue("vip", guaranteed=4))


async def together(play, *steps):
    """The messages reach the writer in one turn, with no cycle between them."""
    async with anyio.create_task_group() as tasks:
        for step in steps:
            tasks.start_soon(play.send, step)
    await play.scheduler.settle()


async def test_2284_stopping_subtracts_nothing_from_a_finished_application(caplog):
    async with Script(journal=MemoryJournal()) as play:
        await play(node("n", 2), app("a"), ask("a", "k"), release("a", "k"), wait(31))
        await play(expect(states={"a": "Completed"}), remove_app("a"))
        await play.restart()
        await play(expect(releases={"STOPPED_BY_RM": 1}))
        await play.assert_nothing_is_charged()
    assert [record for record in caplog.records if record.levelno >= logging.WARNING] == []


@pytest.mark.parametrize("cancel_first", [True, False])
async def test_287_a_reservation_ends_once_and_the_others_are_still_served(cancel_first):
    async with Script() as play:
        await play(node("n1", 3), node("n2", 3), node("n3", 3), app("a"), ask("a", "s1 s2 s3"))
        await play(app("b"), ask("b", "big1 big2", 3), wait(3), expect(reserved={"big1": "n1", "big2": "n2"}))
        race = [release("b", "big1"), release("a", "s1")]
        await together(play, *(race if cancel_first else race[::-1]))
        await play(expect(reservations=0, placed={"big2": "n1", "s2": "n2", "s3": "n3"}))


async def test_528_a_second_confirmation_of_a_replacement_changes_nothing():
    async with Script() as play:
        await play(node("n", 4), app("a", gang=2), placeholders("a", "p1 p2"), members("a", "m"), CONFIRM)
        before = await play.observe()
        await play(release("a", "p1", type=REPLACED), before, expect(placed={"m": "n", "p2": "n"}))
        assert [each.allocation_key for each in play.heard.granted] == ["p1", "p2", "m"]


async def test_567_removing_a_gang_gives_back_its_placeholders():
    async with Script(config(queue("org", queues=[queue("x")]))) as play:
        await play(node("n", 4), app("a", "org.x", gang=3), placeholders("a", "p1 p2 p3"), remove_app("a"))
        await play.assert_nothing_is_charged()


@pytest.mark.parametrize(("size", "how"), [(1, REPLACED), (3, "TIMEOUT")])
async def test_982_the_books_have_the_size_of_the_real_allocation(size, how):
    async with Script() as play:
        await play(node("n", 4), app("a", gang=2), placeholders("a", "p", 2), members("a", "m", size), CONFIRM)
        await play(expect(releases={how: 1}, user_usage={"ann": cores(size)}), release("a", "m"))
        await play.assert_nothing_is_charged()


async def test_1900_a_gang_of_one_keeps_running():
    async with Script() as play:
        await play(node("n", 1), app("a", gang=1), placeholders("a", "p"), members("a", "m"), CONFIRM, wait(100))
        await play(expect(states={"a": "Running"}, placed={"m": "n"}))


@pytest.mark.parametrize("seconds", [29.99, 30.01])
async def test_1993_a_release_on_either_side_of_completion_is_credited_once(seconds):
    async with Script() as play:
        await play(node("n", 4), app("a", gang=2), placeholders("a", "p1 p2"), members("a", "m"), CONFIRM)
        await play(app("b"), ask("b", "other"), release("a", "m"), wait(seconds), release("a", "p2"), CONFIRM, wait(31))
        await play(
            expect(states={"a": "Completed", "b": "Running"}, queue_usage={"root": cores(1), "root.lab": cores(1)})
        )


async def test_2025_a_confirmed_preemption_is_announced_and_counted_once():
    async with Script(RIVALS) as play:
        await play(node("n", 1), app("a"), ask("a", "victim"), app("b", "vip"), ask("b", "k", preempt_others=True))
        await play(wait(2), CONFIRM, expect(releases={"PREEMPTED_BY_SCHEDULER": 1}), release("b", "k"))
        assert (await play.scheduler.partitions())[0].total_containers == 0


@pytest.mark.parametrize("first", [REPLACED, "PREEMPTED_BY_SCHEDULER"])
async def test_2141_the_first_claim_on_a_placeholder_wins(first):
    replace, preempt = [members("a", "m")], [ask("b", "k", preempt_others=True), wait(2)]
    async with Script(RIVALS) as play:
        await play(node("n", 1), app("a", gang=1), placeholders("a", "p"), app("b", "vip"))
        await play(*(replace + preempt if first == REPLACED else preempt + replace), expect(releases={first: 1}))
        await play(CONFIRM, expect(placed={"m" if first == REPLACED else "k": "n"}))
        await play(node("more", 1), expect(allocations={"a": 1, "b": 1}))


async def test_2171_capacity_and_use_drop_together_with_a_node():
    async with Script() as play:
        await play(node("n1", 4), app("a"), ask("a", "k1 k2 k3 k4"), node("n2", 1))
        await together(play, remove_node("n1"), ask("a", "next"))
        root = await play.scheduler.queues()
        assert root.max_resource == root.allocated_resource == cores(1)
        await play(expect(placed={"next": "n2"}, releases={"STOPPED_BY_RM": 4}))


async def test_2562_a_recovered_placeholder_is_replaced_like_any_other():
    async with Script() as play:
        await play(node("n", 2), app("a", gang=2), {**placeholders("a", "p1 p2", node="n"), "op": "recover"})
        await play(members("a", "m"), CONFIRM, expect(placed={"m": "n", "p2": "n"}, states={"a": "Running"}))
        [group] = (await play.app("a")).placeholder_data
        assert (group.count, group.replaced, group.timedout) == (2, 1, 0)


async def test_2953_each_placeholder_times_out_once():
    async with Script() as play:
        await play(node("n", 2), app("a", gang=3), placeholders("a", "p1 p2 p3"), wait(61), CONFIRM)
        await play(release("a", "p1", "p3", type="TIMEOUT"), expect(releases={"TIMEOUT": 3}, states={"a": "Accepted"}))
        [group] = (await play.app("a")).placeholder_data
        assert (group.count, group.replaced, group.timedout) == (3, 0, 3)
        await play.assert_nothing_is_charged()


async def test_3003_a_victim_is_not_chosen_twice():
    async with Script(RIVALS) as play:
        await play(node("n", 1), app("a"), ask("a", "victim"), app("b", "vip"), ask("b", "k1", preempt_others=True))
        await play(wait(2), release("b", "k1"), ask("b", "k2", preempt_others=True), wait(40))
        await play(expect(unconfirmed=["victim"]))
        assert (await play.scheduler.queues()).preempting_resource == cores(1)
        await play(CONFIRM, expect(placed={"k2": "n"}))
        assert (await play.scheduler.queues()).preempting_resource == {}


# Faults that YuniKorn still has


async def test_a_gang_times_out_with_a_pending_ask_that_has_no_task_group():
    async with Script() as play:
        await play(node("n", 1), app("a", gang=2, style="Hard"), placeholders("a", "p1 p2"), ask("a", "loose"))
        await play(wait(61), expect(unconfirmed=["loose", "p1", "p2"]), CONFIRM, expect(states={"a": "Failed"}))
        await play.assert_nothing_is_charged()


async def test_a_stray_confirmation_of_a_replacement_changes_nothing():
    async with Script() as play:
        await play(node("n", 2), app("a", gang=1), placeholders("a", "p"), ask("a", "real"))
        before = await play.observe()
        await play(release("a", "p", "real", type=REPLACED), before)


async def test_a_reload_that_drops_a_partition_returns_and_ends_what_ran_there():
    async with Script(json.dumps({"partitions": [partition(), partition(name="other")]})) as play:
        await play(node("n", 2), app("a"), ask("a", "k"))
        await play.send({"op": "reload", "yaml": config(name="other")})
        await play.scheduler.settle()
        await play.scheduler.audit()
        assert [each.name for each in await play.scheduler.partitions()] == ["other"]
        assert [(each.allocation_key, each.termination_type.name) for each in play.heard.released] == [
            ("k", "STOPPED_BY_RM")
        ]
        assert (play.heard.updates[-1].state, play.heard.updates[-1].message) == ("Failing", "PartitionRemoved")


async def test_a_second_registration_returns_and_starts_afresh():
    async with Script() as play:
        await play(node("n", 2), app("a"), ask("a", "k"))
        await play.register()
        await play(expect(node_counts=[], app_queues={"a": None}, user_usage={}, releases={}))
        await play(node("n", 2), app("a"), ask("a", "k"), expect(placed={"k": "n"}, rejected_apps=[], rejected_nodes=0))


async def test_a_release_with_an_empty_key_credits_the_user():
    async with Script() as play:
        await play(node("n", 2), app("a"), ask("a", "k1 k2 k3"), release("a", ""))
        await play(expect(pending={"a": 0}, releases={"STOPPED_BY_RM": 2}, states={"a": "Completing"}))
        await play.assert_nothing_is_charged()


async def test_an_ask_cancelled_during_its_replacement_is_not_allocated():
    async with Script() as play:
        await play(
            node("n", 1), app("a", gang=1), placeholders("a", "p"), members("a", "m"), release("a", "m"), CONFIRM
        )
        assert [each.allocation_key for each in play.heard.granted] == ["p"]
        await play.assert_nothing_is_charged()


async def test_an_ask_whose_placeholder_is_stopped_during_its_replacement_is_scheduled_again():
    async with Script() as play:
        await play(node("n", 1), app("a", gang=1), placeholders("a", "p"), members("a", "m"), release("a", "p"))
        await play(CONFIRM, wait(31), expect(placed={"m": "n"}, states={"a": "Running"}))


async def test_siblings_without_guarantees_share_by_their_maxima():
    async with Script(config(queue("x", max=10), queue("y", max=20), queue("z", max=30))) as play:
        for name in "zxy":
            await play(app(name, name), ask(name, " ".join(f"{name}{n}" for n in range(30))))
        await play(node("n", 24), expect(allocations={"x": 4, "y": 8, "z": 12}))


async def test_a_failed_gang_releases_the_ask_that_was_replacing_a_placeholder():
    async with Script() as play:
        await play(node("n", 1), app("a", gang=2, style="Hard"), placeholders("a", "p1 p2"), members("a", "m"))
        await play(wait(61), expect(unconfirmed=["m", "p1", "p1", "p2"]), CONFIRM, expect(states={"a": "Failed"}))
        await play.assert_nothing_is_charged()


async def test_a_resized_placeholder_is_credited_whole():
    async with Script() as play:
        await play(node("n", 4), app("a", gang=2), placeholders("a", "p"), placeholders("a", "p", 1.5))
        await play(expect(user_usage={"ann": cores(1.5)}), release("a", "p"), expect(states={"a": "Completing"}))
        await play.assert_nothing_is_charged()


async def test_resizing_an_ask_during_its_replacement_charges_nothing_until_it_is_allocated():
    async with Script() as play:
        await play(node("n", 2), app("a", gang=2), placeholders("a", "p", 2), members("a", "m", 2), members("a", "m"))
        await play(expect(user_usage={"ann": cores(2)}), CONFIRM, expect(user_usage={"ann": cores(1)}))


async def test_a_group_stays_charged_when_a_reload_moves_its_limit():
    limits = [{"groups": ["staff"], "maxresources": {"vcore": 2}}]
    async with Script(config(queue("org", limits=limits, queues=[queue("lab")]))) as play:
        await play(node("n", 9), app("a", "org.lab"), ask("a", "k1 k2 k3"), expect(allocations={"a": 2}))
        await play({"op": "reload", "yaml": config(queue("org", queues=[queue("lab", limits=limits)]))})
        await play(expect(allocations={"a": 2}, rejected_reloads=0))


async def test_a_key_that_was_lost_with_its_node_can_be_asked_for_again():
    async with Script() as play:
        await play(node("n", 1), app("a"), ask("a", "k"), remove_node("n"), node("m", 1), ask("a", "k"))
        await play(expect(placed={"k": "m"}, rejected_asks=0))


# As the real core does it, though no recorded scenario shows it


async def test_a_soft_timeout_asks_again_for_a_placeholder_that_is_being_replaced():
    async with Script() as play:
        await play(node("n", 1), app("a", gang=2), placeholders("a", "p1 p2"), members("a", "m"), wait(61))
        await play(expect(releases={REPLACED: 1, "TIMEOUT": 2}, unconfirmed=["p1", "p1", "p2"]))
        await play(CONFIRM, expect(placed={"m": "n"}, user_usage={"ann": cores(1)}))
