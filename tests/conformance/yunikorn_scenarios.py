"""Plays YuniKorn's scenarios: a resource manager that sends each step's message, and keeps what it is told."""

from collections import Counter
from contextlib import AsyncExitStack

from yunicore import ConfigError, ManualClock
from yunicore_yunikorn import ResourceManagerCallback, YuniKorn
from yunicore_yunikorn import messages as si

RM = "rm"
STEP_S = 0.001
_NODE_ACTIONS = {
    "add_node": si.NodeAction.CREATE,
    "update_node": si.NodeAction.UPDATE,
    "drain": si.NodeAction.DRAIN_NODE,
    "undrain": si.NodeAction.DRAIN_TO_SCHEDULABLE,
    "remove_node": si.NodeAction.DECOMISSION,
}


class Listener(ResourceManagerCallback):
    def __init__(self):
        self.granted = []
        self.released = []
        self.unconfirmed = []
        self.updates = []
        self.states = {}
        self.rejected_apps = []
        self.rejected_asks = []
        self.rejected_nodes = []

    async def update_node(self, response):
        self.rejected_nodes += response.rejected

    async def update_application(self, response):
        self.rejected_apps += response.rejected
        self.updates += response.updated
        self.states.update({each.application_id: "New" for each in response.accepted})
        self.states.update({each.application_id: each.state for each in response.updated})

    async def update_allocation(self, response):
        self.granted += response.new
        self.released += response.released
        self.unconfirmed += [r for r in response.released if r.termination_type != si.TerminationType.STOPPED_BY_RM]
        self.rejected_asks += response.rejected_allocations


def allocations_of(step):
    tags = dict(step.get("tags", {}))
    if step["op"] == "foreign":
        tags["foreign"] = "default"
    if step.get("required_node"):
        tags["yunikorn.apache.org/requiredNode"] = step["required_node"]
    return [
        si.Allocation(
            allocation_key=key,
            application_id=step.get("app", ""),
            resource_per_alloc=step.get("resources") or {},
            node_id=step.get("node", ""),
            task_group_name=step.get("task_group", ""),
            placeholder=step.get("placeholder", False),
            originator=step.get("originator", False),
            preemption_policy=si.PreemptionPolicy(step.get("preemptible", True), step.get("preempt_others", False)),
            priority=step.get("priority", 0),
            allocation_tags=tags,
        )
        for key in step["keys"]
    ]


def application_of(step):
    gang = step.get("gang") or {}
    return si.AddApplicationRequest(
        application_id=step["app"],
        queue_name=step.get("queue") or "",
        ugi=si.UserGroupInformation(step.get("user") or "", step.get("groups") or []),
        tags=step.get("tags") or {},
        execution_timeout_milli_seconds=round(1_000 * gang.get("timeout_seconds", 0)),
        placeholder_ask=gang.get("resources", {}),
        gang_scheduling_style=gang.get("style", ""),
    )


class Player:
    """Use it in `async with`. Every step ends with the scheduler settled and audited."""

    def __init__(self, yaml, *, journal=None, listener=None):
        self.yaml, self.journal, self.heard = yaml, journal, listener or Listener()
        self.clock = ManualClock()
        self.apps = {}
        self.rejected_reloads = 0
        self._stack = AsyncExitStack()

    async def __aenter__(self):
        await self.reopen()
        try:
            await self.register()
        except BaseException:
            await self._stack.aclose()
            raise
        return self

    async def __aexit__(self, *error):
        await self._stack.aclose()

    async def reopen(self):
        await self._stack.aclose()
        scheduler = YuniKorn(journal=self.journal, clock=self.clock, reservations=True)
        self.scheduler = await self._stack.enter_async_context(scheduler)

    async def register(self):
        request = si.RegisterResourceManagerRequest(rm_id=RM, config=self.yaml)
        await self.scheduler.register_resource_manager(request, self.heard)

    async def restart(self):
        await self.reopen()
        assert await self.scheduler.resume(self.heard) == RM

    async def play(self, step):
        await self.clock.advance(STEP_S)
        if step["op"] == "expect":
            observed = await self.observe()
            # An application that was only ever rejected has been told no state; a case may list it as Rejected.
            for id in observed["rejected_apps"]:
                if step.get("states", {}).get(id) == "Rejected":
                    observed["states"].setdefault(id, "Rejected")
            wrong = [f"{key} is {observed[key]}, not {step[key]}" for key in step if observed[key] != step[key]]
            assert not wrong, "; ".join(wrong)
        else:
            await self.send(step)
        await self.scheduler.settle()
        await self.scheduler.audit()

    async def send(self, step):
        op, scheduler = step["op"], self.scheduler
        if op in _NODE_ACTIONS:
            action = si.NodeAction.CREATE_DRAIN if op == "add_node" and step.get("draining") else _NODE_ACTIONS[op]
            info = si.NodeInfo(step["node"], action, schedulable_resource=step.get("resources"))
            await scheduler.update_node(si.NodeRequest([info], RM))
        elif op == "add_app":
            self.apps[step["app"]] = None
            await scheduler.update_application(si.ApplicationRequest(new=[application_of(step)], rm_id=RM))
        elif op == "remove_app":
            removal = si.RemoveApplicationRequest(step["app"])
            await scheduler.update_application(si.ApplicationRequest(remove=[removal], rm_id=RM))
        elif op in ("ask", "recover", "foreign"):
            await scheduler.update_allocation(si.AllocationRequest(allocations_of(step), rm_id=RM))
        elif op in ("release", "release_foreign"):
            kind = si.TerminationType[step.get("type", "STOPPED_BY_RM")]
            await self.release([si.AllocationRelease("", step.get("app", ""), kind, "", key) for key in step["keys"]])
        elif op == "confirm_releases":
            releases, self.heard.unconfirmed = self.heard.unconfirmed, []
            await self.release(releases)
        elif op == "reload":
            try:
                await scheduler.update_configuration(si.UpdateConfigurationRequest(RM, config=step["yaml"]))
                self.yaml = step["yaml"]
            except ConfigError:
                self.rejected_reloads += 1
        elif op == "wait":
            await scheduler.settle()  # The cycles of the wait count from here.
            await self.clock.advance(step["seconds"])
        else:
            raise ValueError(f"unknown op {op!r}")

    async def release(self, releases):
        request = si.AllocationRequest(releases=si.AllocationReleasesRequest(releases), rm_id=RM)
        await self.scheduler.update_allocation(request)

    async def observe(self):
        """Everything that an `expect` step can name."""
        heard, nodes = self.heard, await self.scheduler.nodes()
        live = {app.application_id: app for app in await self.scheduler.applications()}
        queues = [await self.scheduler.queues()]
        for queue in queues:
            queues += queue.children

        def count(items_of):
            return {id: len(items_of(live[id])) if id in live else 0 for id in self.apps}

        return {
            "op": "expect",
            "allocations": count(lambda app: [each for each in app.allocations if not each.placeholder]),
            "placeholders": count(lambda app: [each for each in app.allocations if each.placeholder]),
            "pending": count(lambda app: app.requests),
            "states": dict(heard.states),
            "app_queues": {id: live[id].queue_name if id in live else None for id in self.apps},
            "node_counts": sorted(len(node.allocations) for node in nodes),
            "reservations": sum(len(node.reservations) for node in nodes),
            "queue_usage": {queue.queuename: queue.allocated_resource for queue in queues},
            "queue_states": {queue.queuename: queue.status for queue in queues},
            "user_usage": {
                user.user_name: user.queues.resource_usage
                for user in await self.scheduler.users()
                if user.queues.resource_usage
            },
            "releases": dict(Counter(release.termination_type.name for release in heard.released)),
            "rejected_apps": [rejection.application_id for rejection in heard.rejected_apps],
            "rejected_asks": len(heard.rejected_asks),
            "rejected_nodes": len(heard.rejected_nodes),
            "rejected_reloads": self.rejected_reloads,
            "placed": {each.allocation_key: node.node_id for node in nodes for each in node.allocations},
            "reserved": {key: node.node_id for node in nodes for key in node.reservations},
            "unconfirmed": sorted(release.allocation_key for release in heard.unconfirmed),
        }


async def play_scenario(case, *, journal=None, after_step=None):
    async with Player(case["yaml"], journal=journal) as player:
        for number, step in enumerate(case["steps"], 1):
            try:
                await player.play(step)
            except AssertionError as error:
                raise AssertionError(f"step {number}: {error}") from None
            if after_step is not None:
                await after_step(player)
