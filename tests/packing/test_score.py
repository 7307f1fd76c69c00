"""What "least_fragmentation" chooses, seen through the engine."""

import os
import random

import pytest

from tests.packing import definition
from tests.packing.definition import DEVICE_KINDS, WHOLE, Node, Profile
from yunicore import Ask, Backfill, Config, Engine, Resource, Where

SEEDS = range(int(os.environ.get("YUNICORE_SEEDS", 12)))
GIB = 1 << 30
# The engine rounds each profile's worth to 2**-44, far below the tie-break's millionth.
ROUNDING = 1e-11

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(autouse=True)
def no_policy_fails(caplog):
    yield
    assert [record.getMessage() for record in caplog.get_records("call")] == []


def engine_with(nodes, **settings):
    engine = Engine(Config(node_order="least_fragmentation", **settings))
    for id, resources in nodes.items():
        engine.add_node(id, resources)
    engine.add_app("app")
    return engine


def place(engine, key, resources, **options):
    engine.submit([Ask("app", key, resources, **options)])
    engine.schedule()
    return [(each.node, *each.devices.get("gpu", ())) for each in engine.allocations() if each.key == key]


def as_written(amounts):
    return {name: amount if name == "memory" else amount / WHOLE for name, amount in amounts}


def random_profile(chance):
    amounts = {
        "cpu": chance.choice([0, 500, 2_000, 3_152, 12_000]),
        "fpga": chance.choice([0, 0, 0, 0, 400, 1_000]),
        "gpu": chance.choice([0, 160, 320, 470, 650, 810, 1_000, 2_000]),
        "memory": chance.choice([1, 6, 40]) * GIB,
    }
    return Profile(tuple(each for each in amounts.items() if each[1]), chance.choice([(), (), (), ("A",), ("A", "B")]))


class Cluster:
    """An engine, and beside it the plain books from which the definition is worked out."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.engine = engine_with({}, resources=[Resource("fpga", "device")])
        self.profiles = [random_profile(self.chance) for _ in range(8)]
        self.learner = definition.Learner()
        self.empty_nodes = {}
        self.live = {}
        self.largest = dict.fromkeys(("cpu", "fpga", "gpu", "memory"), 1)
        for _ in range(6):
            self.add_node()

    def add_node(self):
        id, pick = f"n{len(self.empty_nodes)}", self.chance.choice
        size = {"cpu": pick([8, 32]) * WHOLE, "memory": pick([48, 256]) * GIB}
        size |= {"gpu": pick([0, 2, 4]) * WHOLE, "fpga": pick([0, 2]) * WHOLE}
        free = {name: [WHOLE] * (amount // WHOLE) if name in DEVICE_KINDS else amount for name, amount in size.items()}
        self.empty_nodes[id] = Node(pick("ABC"), free)
        self.largest = {name: max(amount, size[name]) for name, amount in self.largest.items()}
        self.engine.add_node(id, as_written(size.items()), labels={"model": self.empty_nodes[id].model})

    def nodes(self):
        nodes = dict(self.empty_nodes)
        for id, profile, devices in self.live.values():
            nodes[id] = definition.after(nodes[id], profile, devices)
        return nodes

    def ask(self, key, profile, count=1):
        where = Where(labels={"model": profile.models}) if profile.models else None
        return Ask("app", key, as_written(profile.amounts), count=count, where=where)

    def churn(self):
        if self.chance.random() < 0.05:
            self.add_node()
        if self.live and self.chance.random() < 0.6:
            self.engine.release([id := self.chance.choice(list(self.live))])
            del self.live[id]

    def submit(self, key):
        """Yields, for each unit granted, what the definition says that it lost and the least that it could have."""
        profile, count = self.chance.choice(self.profiles), self.chance.choice([1, 1, 1, 2])
        self.learner.see(profile, count)
        self.engine.submit([self.ask(key, profile, count)])
        self.engine.schedule()
        granted = [allocation for allocation in self.engine.allocations() if allocation.key == key]
        for allocation in granted:
            nodes = self.nodes()
            devices = {kind: [int(name) for name in names] for kind, names in allocation.devices.items()}
            options = [
                (node, choice)
                for node in nodes.values()
                if definition.fits(node, profile)
                for choice in definition.device_choices(node, profile)
            ]
            lost, *possible = (
                definition.loss(node, profile, choice, self.learner.mix, self.largest)
                for node, choice in [(nodes[allocation.node], devices), *options]
            )
            self.live[allocation.id] = allocation.node, profile, devices
            yield lost, min(possible)
        if len(granted) < count:
            assert not any(definition.fits(node, profile) for node in self.nodes().values())
            self.engine.cancel("app", [key])


@pytest.mark.parametrize("seed", SEEDS)
def test_each_unit_goes_where_the_definition_says_that_it_loses_least(seed):
    cluster, checked = Cluster(seed), 0
    for number in range(80):
        cluster.churn()
        for lost, least in cluster.submit(f"ask-{number}"):
            assert lost == pytest.approx(least, rel=0, abs=ROUNDING)
            checked += 1
    assert checked >= 10
    cluster.engine.audit()


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_explain_and_dry_run_name_the_node_that_the_pass_takes_and_leave_no_trace(seed):
    watched, unwatched = Cluster(seed), Cluster(seed)
    for number, profile in enumerate(random.Random(seed).choices(watched.profiles, k=40)):
        key = f"ask-{number}"
        watched.engine.dry_run(Ask("app", "other", {"gpu": 0.9}, count=1_000))
        tried = watched.engine.dry_run(watched.ask(key, profile)).node
        for cluster in watched, unwatched:
            cluster.engine.submit([cluster.ask(key, profile)])
        foretold = watched.engine.explain("app", key).node
        for cluster in watched, unwatched:
            cluster.engine.schedule()
        taken = next((each.node for each in watched.engine.allocations() if each.key == key), None)
        assert tried == foretold == taken
    assert watched.engine.allocations() == unwatched.engine.allocations()


def test_a_fraction_spares_a_gap_that_the_usual_asks_can_fill():
    engine = engine_with({"n1": {"gpu": 2}})
    assert place(engine, "half", {"gpu": 0.5}) == [("n1", "0")]
    assert place(engine, "more", {"gpu": 0.5}, count=20, where=Where(nodes=["elsewhere"])) == []
    # Beside the half, where the fullest device would put it, it would leave a gap too small for another half.
    assert place(engine, "fifth", {"gpu": 0.2}) == [("n1", "1")]


def test_work_without_a_device_keeps_off_the_cpu_that_devices_need():
    engine = engine_with({"tight": {"cpu": 16, "gpu": 4}, "roomy": {"cpu": 64, "gpu": 2}})
    place(engine, "train", {"cpu": 4, "gpu": 1}, count=10, where=Where(nodes=["elsewhere"]))
    assert place(engine, "prepare", {"cpu": 12}) == [("roomy",)]


def test_work_that_takes_any_model_spares_the_one_that_others_insist_on():
    engine = engine_with({})
    for model in ("H100", "T4"):
        engine.add_node(model, {"gpu": 2}, labels={"gpu.model": model})
    place(engine, "picky", {"gpu": 1}, where=Where(labels={"gpu.model": "H100"}))
    assert place(engine, "any", {"gpu": 1}) == [("T4", "0")]


def test_a_fraction_takes_another_device_when_the_best_is_held():
    engine = engine_with({"n1": {"gpu": 2}}, order="fifo", backfill=Backfill())
    assert place(engine, "soon", {"gpu": 0.6}, duration_s=100) == [("n1", "0")]
    assert place(engine, "late", {"gpu": 0.6}, duration_s=200) == [("n1", "1")]
    assert place(engine, "head", {"gpu": 1}) == []
    assert place(engine, "open-ended", {"gpu": 0.3}) == [("n1", "1")]


def test_a_withdrawn_device_is_not_chosen():
    engine = engine_with({"n1": {"gpu": 2}})
    assert place(engine, "first", {"gpu": 0.5}) == [("n1", "0")]
    engine.update_node("n1", withdrawn={"gpu": ["0"]})
    assert place(engine, "second", {"gpu": 0.5}) == [("n1", "1")]


def test_asks_for_what_no_node_has_do_not_disturb_the_others():
    engine = engine_with({"n1": {"cpu": 8}, "n2": {"cpu": 4}})
    assert place(engine, "impossible", {"gpu": 0.5, "disk": "1Gi"}, count=10) == []
    assert place(engine, "possible", {"cpu": 4}) == [("n2",)]


def test_a_gang_is_placed_unit_by_unit():
    engine = engine_with({"n1": {"gpu": 2}, "n2": {"gpu": 1}})
    assert place(engine, "too-many", {"gpu": 0.5}, count=7, gang=True) == []
    assert len(set(place(engine, "enough", {"gpu": 0.5}, count=4, gang=True))) == 2
    engine.audit()
