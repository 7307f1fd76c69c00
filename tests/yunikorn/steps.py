"""Short ways to write a config and the steps of a scenario. Sizes are in cores."""

import json

from tests.conformance.yunikorn_scenarios import Player

CONFIRM = {"op": "confirm_releases"}


def cores(count):
    return {"vcore": round(count * 1_000)}


def queue(name, *, guaranteed=None, max=None, **settings):
    resources = {kind: {"vcore": size} for kind, size in (("guaranteed", guaranteed), ("max", max)) if size}
    return {"name": name, "resources": resources, **settings}


def partition(*queues, name="default", **settings):
    root = {"name": "root", "submitacl": "*", "properties": {"preemption.delay": "1s"}}
    return {"name": name, "queues": [{**root, "queues": list(queues) or [queue("lab")]}], **settings}


def config(*queues, **settings):
    return json.dumps({"partitions": [partition(*queues, **settings)]})


def node(id, size):
    return {"op": "add_node", "node": id, "resources": cores(size)}


def app(id, leaf="lab", *, user="ann", gang=None, style="Soft", **fields):
    step = {"op": "add_app", "app": id, "user": user, "groups": ["staff"], "queue": f"root.{leaf}", **fields}
    return step if gang is None else {**step, "gang": {"resources": cores(gang), "style": style, "timeout_seconds": 60}}


def ask(app, keys, size=1, **fields):
    return {"op": "ask", "app": app, "keys": keys.split(), "resources": cores(size), **fields}


def placeholders(app, keys, size=1, **fields):
    return ask(app, keys, size, task_group="workers", placeholder=True, **fields)


def members(app, keys, size=1, **fields):
    return ask(app, keys, size, task_group="workers", **fields)


def release(app, *keys, type="STOPPED_BY_RM"):
    return {"op": "release", "app": app, "keys": list(keys), "type": type}


def remove_app(id):
    return {"op": "remove_app", "app": id}


def remove_node(id):
    return {"op": "remove_node", "node": id}


def wait(seconds):
    return {"op": "wait", "seconds": seconds}


def expect(**facts):
    return {"op": "expect", **facts}


class Script(Player):
    def __init__(self, yaml=None, **options):
        super().__init__(yaml or config(), **options)

    async def __call__(self, *steps):
        for step in steps:
            await self.play(step)

    async def app(self, id):
        return next(each for each in await self.scheduler.applications() if each.application_id == id)

    async def assert_nothing_is_charged(self):
        seen = await self.observe()
        assert not any(seen["queue_usage"].values())
        assert seen["user_usage"] == {}
        assert all(node.available == node.capacity for node in await self.scheduler.nodes())
