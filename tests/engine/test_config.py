"""A config, from Python or TOML, is accepted or refused whole, with the path to each fault."""

import pickle

import pytest

from yunicore import (
    Acl,
    Backfill,
    Config,
    ConfigError,
    Engine,
    Limit,
    Liveness,
    Preemption,
    Queue,
    Resource,
    Retention,
    Rule,
    Template,
)

TOML = """\
resources = [{ name = "license" }]
rules = [{ queue = "root.people.{user}", groups = ["équipe"] }]

[backfill]

[[queues]]
name = "ci"
order = "fifo"
max = { memory = "4Gi", license = 2, "gpu:A100" = 0.5 }
submit = { users = ["builder"] }

[[queues]]
name = "people"
template = { weight = 2, limits = [{ user = "*", max_pending = 10 }] }
"""
PYTHON = Config(
    resources=[Resource("license")],
    rules=[Rule("root.people.{user}", groups=["équipe"])],
    backfill=Backfill(),
    queues=[
        Queue("ci", order="fifo", max={"memory": "4Gi", "license": 2, "gpu:A100": 0.5}, submit=Acl(users=["builder"])),
        Queue("people", template=Template(weight=2, limits=[Limit(user="*", max_pending=10)])),
    ],
)


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "queues.toml").write_bytes(content.encode() if isinstance(content, str) else content)
        return Config.load(tmp_path / "queues.toml")

    return load


def faults_of(call, *args):
    with pytest.raises(ConfigError) as caught:
        call(*args)
    return caught.value.faults


@pytest.mark.parametrize(
    "content",
    [TOML, TOML.replace("\n", "\r\n"), TOML.encode("utf-8-sig"), TOML.encode("utf-16"), TOML.replace("fifo", "FIFO")],
    ids=["plain", "crlf", "byte-order mark", "utf-16", "keyword in capitals"],
)
def test_a_file_means_the_same_as_the_objects(start, load, content):
    engine = start(PYTHON, app=False)
    with engine.unchanged():
        engine.configure(load(content))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TOML.replace("[[queues]]", "[[queue]]"), "config: unknown key 'queue'; did you mean 'queues'?"),
        (TOML.replace("weight", "wieght"), "queues[1].template: unknown key 'wieght'; did you mean 'weight'?"),
        (TOML.replace("max_pending", "max-pending"), "template.limits[0]: unknown key 'max-pending'; did you mean"),
        (TOML.replace("memory", "memroy"), "root.ci.max names the unknown resource 'memroy'; did you mean 'memory'?"),
        (TOML.replace('"fifo"', '"lifo"'), "queues[0].order is 'lifo'; give 'fair' or"),
        (TOML.replace('["builder"]', '"builder"'), "queues[0].submit.users is 'builder'; give a list"),
        (TOML.replace("weight = 2", "weight = 2024-01-01"), "queues[1].template.weight is datetime.date"),
        (TOML.replace('name = "ci"', ""), "queues[0]: 'name' is missing"),
        (TOML.replace('"4Gi"', "4Gi"), "line 9"),
        (TOML.encode("latin-1"), "line 2 is not UTF-8"),
        ("order = " + "[" * 5_000, "nested too deeply"),
        ("usage_half_life_s = " + "9" * 5_000, "not valid TOML"),
        ("", "it is empty"),
        (" \r\n", "it is empty"),
    ],
    ids=range(14),
)
def test_a_fault_in_a_file_is_named_with_the_file_and_its_place(load, content, cause):
    (fault,) = faults_of(load, content)
    assert "queues.toml: " in fault
    assert cause in fault


def test_a_file_of_comments_gives_the_defaults(engine, load):
    with engine.unchanged():
        engine.configure(load("# Nothing yet.\n"))


def test_a_path_that_cannot_be_read_is_a_config_error(tmp_path):
    for path, cause in ((tmp_path / "absent", "No such file"), (tmp_path, "cannot be read"), (0, "give the path")):
        assert cause in faults_of(Config.load, path)[0]


def queue(**settings):
    return {"queues": [Queue("a", **settings)]}


CPU2, CPU3 = {"cpu": 2}, {"cpu": 3}
TWO_GUARANTEED = [Queue("x", guaranteed=CPU2), Queue("y", guaranteed=CPU2)]
FAULTS = {
    "root.a.guaranteed: 3 cpu is above the max of root.a, 2 cpu": queue(guaranteed=CPU3, max=CPU2),
    "root.a.x.guaranteed: 3 cpu is above the max of root.a": queue(max=CPU2, queues=[Queue("x", guaranteed=CPU3)]),
    "root.a.template.guaranteed: 3 cpu is above": queue(max=CPU2, template=Template(guaranteed=CPU3)),
    "root.a: its queues are guaranteed 4 cpu in all, more than its own": queue(guaranteed=CPU3, queues=TWO_GUARANTEED),
    "root.a: its queues are guaranteed 4 cpu in all, more than its max": queue(
        max=CPU3, queues=[Queue("between", queues=TWO_GUARANTEED)]
    ),
    "root.a.lend: a queue can lend no more cpu": queue(guaranteed=CPU2, lend=CPU3),
    "root.a.guaranteed names 'gpu:A'; only a max": queue(guaranteed={"gpu:A": 1}),
    "root.a.max['cpu'] is -1": queue(max={"cpu": -1}),
    "root.a.max['memory'] is nan": queue(max={"memory": float("nan")}),
    "root.a.weight is 0.0": queue(weight=0),
    "root.a.weight is nan": queue(weight=float("nan")),
    "root.a.max_pending is -1": queue(max_pending=-1),
    "root.a.limits[0]: name either a user or a group": queue(limits=[Limit(user="ada", group="ml")]),
    "root.a.limits[1]: 'ada' already has a limit": queue(limits=[Limit(user="ada")] * 2),
    "a name in root.a.submit is ''": queue(submit=Acl(users=[""])),
    "root: two queues are named 'a'": {"queues": [Queue("a")] * 2},
    "root.queues[0].name is 'a.b'": {"queues": [Queue("a.b")]},
    "queues[0].name is '\\ud800', which is not valid Unicode": {"queues": [Queue("\ud800")]},
    "queues[0].max_pending is True; give a whole number": queue(max_pending=True),
    "queues[0].max['disk'] is 18446744073709551616, which is out of range": queue(max={"disk": 2**64}),
    "queues[0] is 'a'; give a table, or in Python Queue(...)": {"queues": ["a"]},
    "rules[0].queue: 'root.b' is no leaf queue": {**queue(), "rules": [Rule("root.b")]},
    "rules[0].queue: 'root.a' is no leaf queue": {**queue(template=Template()), "rules": [Rule("root.a")]},
    "rules[0].queue: 'root.a.{user}' is no leaf queue": {**queue(), "rules": [Rule("root.a.{user}")]},
    "did you mean 'root.a'": {**queue(), "rules": [Rule("a")]},
    "rules[0].queue is 'root.{team}'; a part may be": {"template": Template(), "rules": [Rule("root.{team}")]},
    "resources[0]: 'cpu' already has the unit 'milli'": {"resources": [Resource("cpu")]},
    "resources[0].name is 'a:b'": {"resources": [Resource("a:b")]},
    "preemption.grace_s is -1.0": {"preemption": Preemption(grace_s=-1)},
    "backfill.after_s is inf": {"backfill": Backfill(after_s=float("inf"))},
    "liveness.node_timeout_s is 0; leave it unset": {"liveness": Liveness(node_timeout_s=0)},
    "usage_half_life_s is 0": {"usage_half_life_s": 0},
    "retention.consumer_lag is 0": {"retention": Retention(consumer_lag=0)},
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_contradictory_or_malformed_config_is_refused_with_its_path(engine, fault):
    with engine.refusing(ConfigError, fault):
        engine.configure(Config(**FAULTS[fault]))


def test_every_fault_is_reported_at_once():
    config = Config(
        queues=[Queue("a", guaranteed=CPU3, max=CPU2), Queue("b", queues=[Queue("c", max={"gpus": 1})])],
        rules=[Rule("root.a"), Rule("root.nowhere")],
        liveness=Liveness(app_timeout_s=-1),
    )
    paths = [fault.split()[0].rstrip(":") for fault in faults_of(Engine, config)]
    assert paths == ["root.a.guaranteed", "root.b.c.max", "rules[1].queue", "liveness.app_timeout_s"]


def test_every_misspelt_key_is_reported_at_once(load):
    assert len(faults_of(load, TOML.replace("weight", "wieght").replace("order", "ordre"))) == 2


def test_a_refused_config_declares_none_of_its_kinds(engine):
    with engine.refusing(ConfigError):
        engine.configure(Config(resources=[Resource("seat")], queues=[Queue("a", max={"gpu:A": 1}, weight=0)]))
    engine.configure(Config(resources=[Resource("seat", "milli")]))


def test_changing_a_config_after_the_call_changes_nothing(engine):
    most = {"cpu": 1}
    engine.configure(Config(queues=[Queue("default", max=most)]))
    with engine.unchanged():
        most["cpu"] = -1


def test_a_config_error_can_cross_processes():
    assert pickle.loads(pickle.dumps(ConfigError(["one", "two"]))).faults == ("one", "two")
