"""The cluster, its configs and the host's policies. Any ask fits on a whole, empty cluster under a calm config."""

from yunicore import (
    Acl,
    Backfill,
    Choice,
    Config,
    Limit,
    Liveness,
    Policies,
    Preemption,
    Queue,
    Retention,
    Rule,
    Template,
)

ENDED_KEYS_S = 600
NODES = {
    "n0": {"cpu": 8, "memory": 16, "gpu": 2},
    "n1": {"cpu": 4, "memory": 8, "gpu": 2},
    "n2": {"cpu": 6, "memory": 8},
}
LABELS = {
    "n0": {"rack": "east", "gpu.model": "A100"},
    "n1": {"rack": "east", "gpu.model": "T4"},
    "n2": {"rack": "west"},
}
SHAPES = [{"cpu": 1}, {"cpu": 2, "memory": 4}, {"cpu": 3}, {"cpu": 1, "gpu": 1}, {"cpu": 0.5, "gpu": 0.5}]
# The queue and user of each application.
APPS = {
    "etl": ("root.lab.nlp", "ada"),
    "train": ("root.lab.vision", "bob"),
    "build": ("root.ci", "ada"),
    "notes": ("root.home.cy", "cy"),
}
QUEUES = [queue for queue, _ in APPS.values()]
GROUPS = {"ada": ["staff"], "bob": ["staff"], "cy": []}
USERS = list(GROUPS)
CI_PENDING_MAX = 10


def is_survivor(id):
    return id.startswith("survivor")


def draw_config(chance, *, is_calm=False):
    """A calm one expires nothing and keeps every queue, so that the end of a run is certain."""

    def timeout_s():
        return None if is_calm else chance.choice([None, None, 8, 25, 200])

    def mostly(setting):
        return setting if chance.random() < 0.85 else None

    # Limited lending turns the planner's fast paths off, so it must often be absent.
    lend = chance.choice([{}, {}, {"cpu": 3}, {"cpu": 4}])
    lab = [Queue("nlp", order=chance.choice(["fair", "fifo", "fcfs"])), Queue("vision", weight=2)]
    queues = [
        Queue("lab", guaranteed={"cpu": chance.choice([4, 10])}, lend=lend, queues=lab),
        Queue("home", template=Template(max={"cpu": 10}, max_running_apps=1)),
        Queue(
            "ci",
            guaranteed={"cpu": 4},
            max={"cpu": chance.choice([9, 14] if is_calm else [4, 9])},
            max_pending=CI_PENDING_MAX,
            submit=Acl(groups=["staff"]),
        ),
    ]
    limits = [Limit(user="*", max={"cpu": chance.choice([10, 16])})]
    if not is_calm:
        limits.append(Limit(group="staff", max=chance.choice([{"cpu": 9}, {"cpu": 16}, {"gpu:A100": 1}])))
    return Config(
        queues=queues if is_calm or chance.random() < 0.85 else queues[:2],
        order=chance.choice(["fair", "fair", "fifo", "fcfs"]),
        node_order=chance.choice(["spread", "pack", "best_fit", "least_fragmentation"]),
        limits=limits,
        rules=[Rule("root.home.{user}")],
        backfill=mostly(Backfill(after_s=chance.choice([0, 5]))),
        preemption=mostly(Preemption(after_s=chance.choice([0, 5]), grace_s=10, min_runtime_s=chance.choice([0, 3]))),
        usage_half_life_s=mostly(chance.choice([10, 1_000])),
        liveness=Liveness(
            start_timeout_s=timeout_s(),
            gang_start_timeout_s=timeout_s(),
            app_timeout_s=timeout_s(),
            node_timeout_s=timeout_s(),
            withhold=chance.random() < 0.5,
        ),
        retention=Retention(
            ended_keys_s=ENDED_KEYS_S,
            ended_keys=chance.randrange(10**5, 10**8),  # Never reached. It tells one config from another.
            consumer_lag=chance.choice([6, 20, 1_000]),
            snapshot_after_bytes=chance.choice([500, 2_000]),
        ),
    )


def draw_policies(world):
    """Some of the host's own. While faults last, they may raise, or propose a node that does not exist."""
    chance = world.chance("policies")
    fault_rate = chance.choice([0, 0.04])

    def flaky(name, policy):
        def decide(*args):
            world.effects[f"the host's {name} policy is asked"] += 1
            if world.is_faulty and chance.random() < fault_rate:
                world.faults["policies that raise"] += 1
                raise RuntimeError("a bug in the host")
            return policy(*args)

        return decide

    def last_node(request, nodes, feasible):
        if world.is_faulty and chance.random() < fault_rate:
            world.faults["policies that propose the impossible"] += 1
            return Choice(len(nodes.ids))
        return Choice(int(feasible[-1]))

    policies = {
        "node": last_node,
        "order": lambda contender: contender.used["cpu"],
        "limit": lambda request: None,
        "queue": lambda app, user, groups: None,
        "victims": lambda request, candidates: candidates[::-1],
        "duration": lambda request: request.duration_s or 30,
    }
    return Policies(**{name: flaky(name, policy) for name, policy in policies.items() if chance.random() < 0.25})
