"""The CapacityScheduler's rules that the conformance cases do not reach."""

import gc
import weakref

import anyio
import pytest

from tests.yarn.harness import DOMINANT, HALVES, PREEMPTION, Site, ask, config, gib
from yunicore import ConfigError
from yunicore_yarn import errors
from yunicore_yarn import messages as yarn
from yunicore_yarn.messages import ApplicationState, Caller

MONITOR = {
    "yarn.resourcemanager.scheduler.monitor.enable": "true",
    PREEMPTION + "total_preemption_per_round": 1,
    PREEMPTION + "natural_termination_factor": 1,
}
GPU_LABEL = {
    "yarn.node-labels.enabled": "true",
    "root.accessible-node-labels.gpu.capacity": 100,
    "root.a.accessible-node-labels": "gpu",
    "root.a.accessible-node-labels.gpu.capacity": 100,
    "root.b.accessible-node-labels": " ",
}
AUTOMATIC = {"root.queues": "a", "root.a.capacity": "1w", "root.auto-queue-creation-v2.enabled": "true"}


@pytest.mark.parametrize(
    ("parts", "queue", "cause"),
    [
        ({}, "c", "c"),
        ({}, "root", "leaf"),
        ({"root.state": "STOPPED"}, "b", "STOPPED"),
        ({"root.a.maximum-applications": 1}, "a", "already has 1 applications"),
        ({"root.a.maximum-applications": 2, "root.a.user-limit-factor": 0.5}, "a", "for one user"),
        ({"maximum-applications": 1, "root.a.maximum-applications": 9}, "a", "the cluster already has"),
    ],
)
async def test_an_application_that_no_queue_takes_fails_with_the_cause(parts, queue, cause):
    async with Site(HALVES, parts) as site:
        await site.submit("a")
        view = await site.submit(queue)
        assert view.state is ApplicationState.FAILED and cause in view.diagnostics


async def test_acls_guard_submission_administration_and_priorities():
    acls = {
        "yarn.acl.enable": "true",
        "yarn.admin.acl": "boss",
        "yarn.cluster.max-application-priority": 9,
        "root.acl_submit_applications": " ",
        "root.acl_administer_queue": " ",
        "root.a.acl_submit_applications": " staff",
        "root.a.acl_administer_queue": "ops",
        "root.a.acl_application_max_priority": "[user=ada max_priority=3 default_priority=2]",
    }
    async with Site(HALVES, acls) as site:
        view = await site.submit("a", groups=("staff",))
        assert view.priority == 2
        for refused in (
            site.submit("a"),
            site.submit("b", groups=("staff",)),
            site.rm.kill_application(view.id, caller=Caller("bob")),
            site.rm.set_application_priority(view.id, 4, caller=Caller("ada")),
            site.rm.set_application_priority(view.id, 4, caller=Caller("boss")),
        ):
            with pytest.raises(errors.NotAuthorized):
                await refused
        assert await site.rm.set_application_priority(view.id, 50) == 9
        await site.rm.kill_application(view.id, caller=Caller("ops"))
        assert (await site.rm.application(view.id)).state is ApplicationState.KILLED


@pytest.mark.parametrize("limit", ["root.max-parallel-apps", "root.a.max-parallel-apps", "user.ada.max-parallel-apps"])
async def test_a_limit_on_parallel_applications_holds_one_back_until_another_ends(limit):
    async with Site(HALVES, {limit: 1}) as site:
        await site.node("n")
        first, second = await site.app("a"), await site.app("a")
        assert await second.get(ask(1)) == []
        await site.rm.finish_master(first.attempt)
        assert len(await second.get()) == 1


async def test_an_unmanaged_master_counts_as_a_minimum_allocation_until_nodes_raise_the_limit():
    async with Site({"maximum-am-resource-percent": 0.1}) as site:
        await site.node("n1")
        await site.submit()
        await site.submit()
        assert (await site.queue("root.default")).pending_applications == 1
        await site.node("n2")
        assert (await site.queue("root.default")).pending_applications == 0


@pytest.mark.parametrize(("ordering", "counts"), [("fifo", [1, 3]), ("fair", [2, 2])])
async def test_a_leaf_serves_by_priority_or_by_least_use(ordering, counts):
    async with Site({"root.default.ordering-policy": ordering, "yarn.cluster.max-application-priority": 5}) as site:
        await site.node("n", 4)
        masters = [await site.app(), await site.app()]
        await site.rm.set_application_priority(masters[1].id, 3)
        for master in masters:
            await master.allocate(ask(1, 3))
        await site.beat()
        assert [(await master.view()).containers for master in masters] == counts


async def test_a_further_resource_type_limits_grants_under_the_dominant_calculator():
    async with Site(DOMINANT, {"yarn.resource-types": "yarn.io/gpu"}) as site:
        site.running["n"] = {}
        await site.rm.register_node(yarn.NodeRegistration("n", yarn.Resource(8192, 8, {"yarn.io/gpu": 2})))
        size = yarn.Resource(1024, 1, {"yarn.io/gpu": 1})
        assert [each.resource for each in await (await site.app()).get(yarn.ResourceRequest(size, 3))] == [size] * 2


async def test_a_queue_that_a_mapping_creates_takes_its_weight_and_goes_when_idle():
    async with Site(AUTOMATIC, {"queue-mappings": "u:%user:root.users.%user"}) as site:
        await site.node("n")
        master = await site.app()
        assert (await site.queue("root.users.ada")).partitions[0].guaranteed.memory_mb == 4096
        await site.rm.configure(config(AUTOMATIC, {"root.a.capacity": "3w"}))
        assert len(await master.get(ask(1, 8))) == 8
        with pytest.raises(ConfigError, match=r"root\.users\.ada"):
            await site.rm.configure(config(AUTOMATIC, {"root.auto-queue-creation-v2.enabled": "false"}))
        await site.rm.finish_master(master.attempt)
        await site.wait(299)
        assert await site.queue("root.users.ada") is not None
        await site.wait(301)
        assert await site.queue("root.users") is None


async def test_leaves_from_a_template_have_its_capacity_while_the_parent_has_some_left():
    managed = {"root.a.auto-create-child-queue.enabled": "true", "root.a.leaf-queue-template.capacity": 50}
    async with Site(HALVES, managed, {"queue-mappings": "u:%user:a.%user"}) as site:
        await site.node("n")
        first, *_ = [await site.submit(user=user) for user in "xyz"]

        async def guarantees():
            return [child.partitions[0].guaranteed.memory_mb for child in (await site.queue("root.a")).children]

        assert await guarantees() == [2048, 2048, 0]
        await site.rm.kill_application(first.id)
        assert await guarantees() == [0, 2048, 2048]


async def test_a_reload_deletes_only_a_queue_that_is_stopped_and_drained():
    only_b = {"root.queues": "b", "root.b.capacity": 100}
    async with Site(HALVES) as site:
        await site.node("n")
        master = await site.app("a")
        with pytest.raises(ConfigError, match="STOPPED"):
            await site.rm.configure(config(only_b))
        await site.rm.configure(config(HALVES, {"root.a.state": "STOPPED"}))
        assert ((await site.queue("root.a")).state, len(await master.get(ask(1)))) == ("DRAINING", 1)
        with pytest.raises(ConfigError, match="has applications"):
            await site.rm.configure(config(only_b))
        await site.rm.finish_master(master.attempt)
        await site.rm.configure(config(only_b))
        assert await site.queue("root.a") is None


async def test_an_application_is_killed_at_the_end_of_its_lifetime():
    lifetimes = {"root.a.maximum-application-lifetime": 30, "root.a.default-application-lifetime": 10}
    async with Site(HALVES, lifetimes) as site:
        views = [await site.submit("a", lifetime_s=seconds) for seconds in (None, 20, 99)]
        await site.clock.advance(100)
        ended = [await site.rm.application(view.id) for view in views]
        assert [(view.state, view.finished_ms - view.started_ms) for view in ended] == [
            (ApplicationState.KILLED, ms) for ms in (10_000, 20_000, 30_000)
        ]


async def test_a_label_serves_only_those_who_ask_for_it_and_may():
    async with Site(HALVES, GPU_LABEL) as site:
        await site.node("plain", 2)
        await site.node("special", label="gpu")
        allowed, barred = await site.app("a"), await site.app("b")
        with pytest.raises(errors.InvalidLabelResourceRequest):
            await barred.allocate(ask(1, label="gpu"))
        assert {each.node for each in await barred.get(ask(1, 4))} == {"plain"}
        assert {each.node for each in await allowed.get(ask(1, 3, label="gpu"))} == {"special"}
        with pytest.raises(errors.InvalidLabelResourceRequest):
            await site.rm.move_application(allowed.id, "b")
        assert (await site.used_gib("root.a"), await site.used_gib("root.a", "gpu")) == (0, 3)
        await site.rm.update_node("special", label="")
        await site.rm.audit()
        assert await site.used_gib("root.a") == 3


async def test_a_label_that_is_not_exclusive_lends_room_and_takes_it_back():
    async with Site(HALVES, GPU_LABEL, MONITOR) as site:
        await site.rm.set_label("gpu", exclusive=False)
        await site.node("plain", 1)
        await site.node("special", 4, label="gpu")
        owner, borrower = await site.app("a"), await site.app("b")
        containers = [*await borrower.run(ask(1, 5)), *await borrower.run(), *await borrower.run()]
        assert sorted(each.node for each in containers) == ["plain", *["special"] * 4]
        await owner.allocate(ask(1, 4, label="gpu"))
        await site.clock.advance(18)
        assert (len(await owner.get()), await site.used_gib("root.b")) == (4, 1)


async def crowd(site):
    await site.node("n")
    greedy, needy = await site.app("a", master=gib(1)), await site.app("b")
    containers = await greedy.run(ask(1, 7))
    await needy.allocate(ask(1, 3))
    await site.clock.advance(3)
    return greedy, needy, containers


async def test_the_newest_containers_are_announced_and_then_killed():
    async with Site(HALVES, MONITOR) as site:
        greedy, needy, containers = await crowd(site)
        victims = [each.id for each in containers[:-4:-1]]
        message = (await greedy.allocate()).preemption
        assert (message.negotiable, message.amounts[0].count) == (victims, 3)
        await site.clock.advance(14)
        assert (await greedy.allocate()).preemption == message
        await site.clock.advance(1)
        assert [(each.id, each.exit_status) for each in (await greedy.allocate()).completed] == [
            (id, -102) for id in victims
        ]
        assert len(await needy.get()) == 3


async def test_a_master_that_gives_up_other_containers_keeps_those_announced():
    async with Site(HALVES, MONITOR) as site:
        greedy, needy, containers = await crowd(site)
        await greedy.allocate(releases=[each.id for each in containers[:3]])
        await needy.run()
        await site.clock.advance(60)
        response = await greedy.allocate()
        assert (response.preemption, response.completed) == (None, [])


@pytest.mark.parametrize("parts", [{"root.a.disable_preemption": "true"}, {PREEMPTION + "observe_only": "true"}])
async def test_nothing_is_taken_from_a_shielded_queue_or_in_a_dry_run(parts):
    async with Site(HALVES, MONITOR, parts) as site:
        greedy, *_ = await crowd(site)
        await site.clock.advance(60)
        assert ((await greedy.allocate()).preemption, await site.used_gib("root.a")) == (None, 8)


async def test_a_cluster_with_neither_memory_nor_vcores_grants_nothing_and_goes_on():
    async with Site(DOMINANT, {"yarn.resource-types": "gpu"}) as site:
        await site.node("n")
        master = await site.app()
        await site.rm.update_node("n", capacity=yarn.Resource(0, 0, {"gpu": 1}))
        assert await master.get(ask(1, 3)) == []
        await site.rm.update_node("n", capacity=gib(8, 8))
        assert len(await master.get()) == 3


@pytest.mark.parametrize("node_count", [1, 70])
async def test_a_manager_that_is_closed_with_live_containers_is_freed(node_count):
    async with Site() as site:
        nodes = [f"n{number}" for number in range(node_count)]
        for node in nodes:
            await site.rm.register_node(yarn.NodeRegistration(node, gib(8)))
        await (await site.app()).allocate(ask(1, 2 * node_count))
        await site.rm.node_heartbeats([yarn.NodeHeartbeat(node) for node in nodes])
        cluster = await site.rm._run(weakref.ref)
    del site
    await anyio.lowlevel.checkpoint()
    gc.collect()
    assert cluster() is None


async def test_what_a_sibling_gets_later_in_a_batch_of_heartbeats_does_not_lower_the_limit_on_masters():
    async with Site(HALVES, {"per-node-heartbeat.maximum-offswitch-assignments": 1}) as site:
        nodes = [f"n{number}" for number in range(70)]
        for node in nodes:
            await site.rm.register_node(yarn.NodeRegistration(node, gib(8)))
        await (await site.app("a")).allocate(ask(1, 2))
        await (await site.app("b")).allocate(ask(1, 68))
        await site.rm.node_heartbeats([yarn.NodeHeartbeat(node) for node in nodes])
        assert await site.used_gib("root.b") == 68
        assert (await site.queue("root.a")).master_limit.memory_mb == (70 * 8 - 1) * 1024  # They went a, b, a.
