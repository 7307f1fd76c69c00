"""Seeded scenarios in the format of the recorded ones, without expectations. Each seed turns on some features."""

import json
import random

FEATURES = ("priority", "limits", "gangs", "preemption", "pinned", "churn", "reload", "created", "quota", "backoff")
USERS = {"ann": ["dev", "ops"], "bob": ["dev"], "cy": ["lab"]}
TREE = {"a": None, "b": None, "org": {"x": None, "y": None}, "far": {"z": None}}
LEAVES = ("root.a", "root.b", "root.org.x", "root.org.y", "root.far.z")


def scenario(seed, *, steps=40, scale=1, features=None):
    """`scale` multiplies the number of nodes, the quotas, and the asks in a step."""
    story = _Story(random.Random(seed), scale, features)
    yaml = story.config()
    for _ in range(story.chance.randint(1, 3) * scale):
        story.add_node()
    while len(story.steps) < steps + 3 * scale:
        story.go_on()
    return {"name": f"seed {seed}", "features": sorted(story.on), "yaml": yaml, "steps": story.steps}


class _Story:
    def __init__(self, chance, scale, features):
        self.chance, self.scale = chance, scale
        self.on = {name for name in FEATURES if chance.random() < 0.35} if features is None else set(features)
        self.steps, self.nodes, self.foreign, self.count = [], [], [], 0
        # By application: the step that made each key, and a gang's size of member.
        self.apps, self.gangs = {}, {}

    def maybe(self, feature, odds):
        return feature in self.on and self.chance.random() < odds

    def names(self, prefix, count=1):
        self.count += count
        return [f"{prefix}{number}" for number in range(self.count - count, self.count)]

    def size(self, most):
        resources = {"vcore": self.chance.randint(1, most) * 500 + self.chance.choice((0, 0, 7, 31))}
        if self.chance.random() < 0.7:
            resources["memory"] = self.chance.randint(1, most) * 100 + self.chance.choice((0, 0, 3))
        return resources

    # The config

    def config(self):
        chance = self.chance
        root = {**self.queue("root", TREE), "submitacl": "*"}
        sort = {"type": chance.choice(("fair", "fair", "binpacking"))}
        if chance.random() < 0.3:
            sort["resourceweights"] = {"vcore": chance.randint(0, 3), "memory": 1}
        partition = {"name": "default", "nodesortpolicy": sort, "queues": [root]}
        partition["preemption"] = {"quotapreemptionenabled": "quota" in self.on}
        if "created" in self.on:
            partition["placementrules"] = [
                {"name": "provided", "create": chance.random() < 0.7, "filter": {"type": "deny", "users": ["cy"]}},
                {"name": "user", "create": True, "parent": {"name": "tag", "value": "team", "create": True}},
            ]
        return json.dumps({"partitions": [partition]})

    def queue(self, name, children):
        chance, scale = self.chance, self.scale
        queue = {"name": name, "properties": self.properties(), "resources": {}}
        if children is not None:
            listed = [child for child in children if not self.maybe("reload", 0.1)] or list(children)
            queue["queues"] = [self.queue(child, children[child]) for child in listed]
            if self.maybe("created", 0.5):
                queue["childtemplate"] = {"resources": {"max": {"vcore": chance.randint(2, 6) * scale}}}
        low = 7 if children else 3
        if name != "root" and chance.random() < (0.7 if "quota" in self.on else 0.3):
            queue["resources"]["max"] = {"vcore": chance.randint(low, low + 4) * scale}
        if name != "root" and chance.random() < (0.7 if "preemption" in self.on else 0.3):
            guaranteed = queue["resources"]["guaranteed"] = {"vcore": chance.randint(low - 1, low) * scale}
            if chance.random() < 0.3:
                guaranteed["memory"] = chance.randint(low - 1, low) * 250 * scale
        if children is None and self.maybe("limits", 0.3):
            queue["maxapplications"] = chance.randint(1, 2)
        if self.maybe("limits", 0.4):
            holders = (("users", "ann"), ("users", "*"), ("groups", "ops"), ("groups", "dev"), ("groups", "*"))
            most, most_apps = (9, 3) if name == "root" else (low, queue.get("maxapplications", 2))
            limit = {"maxresources": {"vcore": most * scale}, "maxapplications": most_apps}
            chosen = [each for each in holders if chance.random() < 0.5 or each == ("groups", "dev")]
            queue["limits"] = [{kind: [who], **limit} for kind, who in chosen]
        return queue

    def properties(self):
        chance = self.chance
        wanted = {
            "application.sort.policy": chance.random() < 0.25 and "fair",
            "application.sort.priority": self.maybe("priority", 0.2) and "disabled",
            "priority.offset": self.maybe("priority", 0.3) and str(chance.randint(-2, 2)),
            "priority.policy": self.maybe("priority", 0.2) and "fence",
            "preemption.policy": self.maybe("preemption", 0.1) and chance.choice(("fence", "disabled")),
            "preemption.delay": self.maybe("preemption", 0.8) and chance.choice(("1s", "3s")),
            "quota.preemption.delay": self.maybe("quota", 0.5) and chance.choice(("2s", "5s")),
            "application.unschedasks.backoff": self.maybe("backoff", 0.5) and str(chance.randint(1, 3)),
            "application.unschedasks.backoff.delay": self.maybe("backoff", 0.5) and "4s",
        }
        return {name: value for name, value in wanted.items() if value}

    # The steps

    def add(self, op, **fields):
        self.steps.append({"op": op, **fields})
        return self.steps[-1]

    def go_on(self):
        moves = {self.add_app: 3, self.wait: 3, self.add_node: 0.5, lambda: self.add("confirm_releases"): 2}
        if self.apps:
            moves |= {self.ask: 7, self.release: 3, self.remove_app: 0.3}
        if self.nodes and self.apps and self.on & {"churn", "quota"}:
            moves |= {self.change_node: 1.5, self.change_foreign: 1, self.resize: 1, self.recover: 1}
        if self.on & {"reload", "quota"}:
            moves[lambda: self.add("reload", yaml=self.config())] = 1
        self.chance.choices(list(moves), list(moves.values()))[0]()

    def wait(self):
        self.add("wait", seconds=self.chance.choice((1, 3, 3, 6, 16, 31)))

    def capacity(self):
        return {"vcore": self.chance.randint(3, 9) * 1_000, "memory": self.chance.randint(8, 24) * 100}

    def add_node(self):
        self.nodes += self.names("n")
        self.add("add_node", node=self.nodes[-1], resources=self.capacity())

    def change_node(self):
        node, op = (
            self.chance.choice(self.nodes),
            self.chance.choice(("update_node", "drain", "undrain", "remove_node")),
        )
        self.add(op, node=node, **({"resources": self.capacity()} if op == "update_node" else {}))
        if op == "remove_node":
            self.nodes.remove(node)

    def change_foreign(self):
        if self.foreign and self.chance.random() < 0.5:
            self.add("release_foreign", keys=[self.foreign.pop()])
        else:
            self.foreign += self.names("f")
            self.add("foreign", keys=self.foreign[-1:], node=self.chance.choice(self.nodes), resources=self.size(4))

    def add_app(self):
        chance = self.chance
        (app,), user = self.names("app"), chance.choice(list(USERS))
        step = self.add("add_app", app=app, user=user, groups=USERS[user], queue=chance.choice(LEAVES))
        self.apps[app] = {}
        if self.maybe("created", 0.5):
            step["queue"] = chance.choice(("new", "root.org.New", "root.deep.er", "root.a.under", "root.org", ""))
            step["tags"] = {"team": chance.choice(("red", "org", "b"))} if chance.random() < 0.7 else {}
            step["tags"]["application.create.force"] = chance.choice(("true", "false"))
        if self.maybe("gangs", 0.5):
            member, count = self.gangs.setdefault(app, self.size(4)), chance.randint(1, 4)
            total = {name: amount * count for name, amount in member.items()}
            style, timeout = chance.choice(("Hard", "Soft")), chance.choice((4, 20, 100))
            step["gang"] = {"resources": total, "style": style, "timeout_seconds": timeout}
            self.note(self.add("ask", app=app, keys=self.names("p", count), resources=member, task_group="g"))
            self.steps[-1]["placeholder"] = True

    def remove_app(self):
        app = self.chance.choice(list(self.apps))
        self.add("remove_app", app=app)
        del self.apps[app]

    def note(self, step):
        self.apps[step["app"]].update(dict.fromkeys(step["keys"], step))

    def ask(self):
        chance = self.chance
        app = chance.choice(list(self.apps))
        keys = self.names("k", chance.randint(1, 4 * self.scale))
        step = self.add("ask", app=app, keys=keys, resources=self.size(chance.choice((2, 4, 9))))
        if app in self.gangs:
            step["task_group"] = "g"
            step["resources"] = self.gangs[app] if chance.random() < 0.7 else step["resources"]
        if self.maybe("priority", 0.6):
            step["priority"] = chance.randint(-2, 3)
        if "preemption" in self.on:
            step.update(preempt_others=chance.random() < 0.8, preemptible=chance.random() < 0.8)
            step["originator"] = chance.random() < 0.1
        if self.nodes and self.maybe("pinned", 0.25):
            step.update(required_node=chance.choice(self.nodes), keys=keys[:1], resources=self.size(5))
        self.note(step)

    def recover(self):
        app, node = self.chance.choice(list(self.apps)), self.chance.choice(self.nodes)
        self.note(self.add("recover", app=app, keys=self.names("r"), node=node, resources=self.size(4)))

    def some_keys(self, most):
        app = self.chance.choice(list(self.apps))
        return app, self.chance.sample(list(self.apps[app]), min(most, len(self.apps[app])))

    def resize(self):
        app, keys = self.some_keys(1)
        if keys:
            self.steps.append({**self.apps[app][keys[0]], "keys": keys, "resources": self.size(4)})

    def release(self):
        app, keys = self.some_keys(self.chance.randint(1, 4 * self.scale))
        self.add("release", app=app, keys=keys)
        for key in keys:
            del self.apps[app][key]
