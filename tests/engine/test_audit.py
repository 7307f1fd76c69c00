"""`audit` can fail: each cached total and index is corrupted in turn, and must be named."""

import pytest

from tests.engine.harness import CPU, RecordedEngine
from yunicore import Ask, Config, InvariantBroken, Limit, Liveness, Queue, Survivor


@pytest.fixture
def busy():
    team = Queue("team", max={"cpu": 9}, limits=[Limit(group="*", max={"cpu": 8})], queues=[Queue("x", guaranteed=CPU)])
    engine = RecordedEngine(Config(queues=[team], liveness=Liveness(start_timeout_s=60)))
    engine.add_node("n", {"cpu": 4, "gpu": 2}, running=[Survivor("sshd", CPU)])
    engine.add_app("app", queue="root.team.x", user="ada", groups=["ml"])
    engine.submit([Ask("app", "gang", {"gpu": 0.5}, count=2, gang=True)])
    engine.set_target("app", "pool", CPU, 5)
    engine.schedule()
    engine.audit()
    return engine


ROWS = {
    "ledger": lambda ledger: ledger,
    "node": lambda ledger: ledger.nodes["n"],
    "app": lambda ledger: ledger.apps["app"],
    "target": lambda ledger: ledger.apps["app"].asks["pool"],
    "root": lambda ledger: ledger.root,
    "leaf": lambda ledger: ledger.queues["root.team.x"],
    "user": lambda ledger: ledger.root.tenants["user", "ada"],
    "group": lambda ledger: ledger.queues["root.team"].tenants["group", "ml"],
}
ACCOUNTS = {
    "app": "application 'app'",
    "root": "queue root is",
    "leaf": "queue root.team.x",
    "user": "user 'ada' in root",
    "group": "group 'ml' in root.team",
}
TOTALS = [
    ("ledger", "capacity", "the cluster's capacity"),
    ("ledger", "foreign_used", "foreign use"),
    ("node", "used", "the use of node 'n'"),
    ("node", "capacity", "the capacity of node 'n'"),
    ("app", "live", "the live count of application 'app'"),
    ("target", "pending", "ask 'pool' of 'app' does not add up"),
    ("user", "apps", "the count of applications of user 'ada'"),
    *[(row, "used", f"the use of {name}") for row, name in ACCOUNTS.items()],
    *[(row, "pending", f"the pending count of {name}") for row, name in ACCOUNTS.items()],
    *[(row, "running_apps", f"running applications of {name}") for row, name in ACCOUNTS.items()],
]


@pytest.mark.parametrize("error", [1, -1])
@pytest.mark.parametrize(("row", "total", "named"), TOTALS)
def test_a_total_that_is_off_by_the_smallest_amount_is_named(busy, row, total, named, error):
    row = ROWS[row](busy.ledger)
    setattr(row, total, getattr(row, total) + error)
    with pytest.raises(InvariantBroken, match=named):
        busy.audit()


INDEXES = {
    "the use of devices on node 'n'": lambda ledger: ledger.nodes["n"].device_used.popitem(),
    "the set of allocations on node 'n'": lambda ledger: ledger.nodes["n"].indexed.popitem(),
    "the index of nodes": lambda ledger: ledger.nodes_by_serial.clear(),
    "lists other allocations": lambda ledger: ledger.apps["app"].asks["pool"].more_live.popitem(),
    "is not listed by its application": lambda ledger: ledger.apps["app"].asks.pop("pool"),
    "the gangs of 'app'": lambda ledger: ledger.apps["app"].gangs.clear(),
    "charged to the wrong accounts": lambda ledger: ledger.root.tenants.clear(),
    "the set of applications of queue root.team.x": lambda ledger: ledger.queues["root.team.x"].apps.clear(),
    "the set of children of queue root": lambda ledger: ledger.root.children.clear(),
    "the guarantee of queue root.team": lambda ledger: ledger.queues["root.team"].guarantee.clear(),
    "revocations outlive their rows": lambda ledger: ledger.revocations.update(gone=None),
    "survivors outlive their rows": lambda ledger: ledger.survivors.update(gone=None),
    "node deadlines outlive their rows": lambda ledger: ledger.watches.nodes.heard_ns.update(gone=0),
    "start deadlines are not those": lambda ledger: ledger.watches.starts.heard_ns.popitem(),
    "the number of ended keys": lambda ledger: ledger.ended_keys.by_app.update(other={"key": 0}),
    "is remembered as ended": lambda ledger: ledger.ended_keys.remember("app", "gang", 0, 0),
}


@pytest.mark.parametrize("named", INDEXES)
def test_an_index_that_disagrees_with_the_rows_is_named(busy, named):
    INDEXES[named](busy.ledger)
    with pytest.raises(InvariantBroken, match=named):
        busy.audit()


def test_the_planners_copy_of_a_node_is_audited(busy):
    busy.core.planner.nodes.slots[busy.ledger.nodes["n"]].used += 1
    with pytest.raises(InvariantBroken, match="the planner's copy of node 'n'"):
        busy.audit()


def test_the_planners_room_under_a_limit_is_audited(busy):
    busy.core.planner.tree.gates[busy.ledger.queues["root.team"]].room += 1
    with pytest.raises(InvariantBroken, match=r"the planner's room under a limit of root\.team"):
        busy.audit()


def test_the_planners_line_is_audited(busy):
    busy.core.planner.tree.root.line.clear()
    with pytest.raises(InvariantBroken, match="the planner's line"):
        busy.audit()


def test_after_a_failed_audit_the_engine_answers_nothing_even_if_the_total_is_put_back(busy):
    busy.ledger.root.used += 1
    with pytest.raises(InvariantBroken):
        busy.audit()
    busy.ledger.root.used -= 1
    for call in (busy.usage, busy.schedule, busy.audit, busy.take_events, lambda: busy.add_app("other")):
        with pytest.raises(InvariantBroken, match=r"has stopped.*the use of queue root"):
            call()
