"""The limits that docs/limits.md states are those that apply."""

import functools
import re

import pytest

from tests.engine.harness import CPU, RecordedEngine
from tests.journal.places import ROOT
from yunicore import Ask, Config, InvalidInput, Queue, Resource, Where
from yunicore.model import bounds


def names(count):
    return [f"n{number}" for number in range(count)]


def nested(depth, wrap, innermost):
    return functools.reduce(lambda inner, _: wrap(inner), range(depth), innermost)


def submit(**fields):
    return lambda engine: engine.submit([Ask("app", "key", CPU, **fields)])


# Each gives the call that uses this much of the limit.
USES = {
    "NAME_CHARS_MAX": lambda n: lambda engine: engine.add_app("x" * n),
    "DATA_BYTES_MAX": lambda n: submit(data=bytes(n - 5)),  # MessagePack adds five.
    "DATA_DEPTH_MAX": lambda n: submit(data=nested(n, lambda inner: [inner], 0)),
    "BATCH_ITEMS_MAX": lambda n: lambda engine: engine.release(["ended"] * n),
    "UNITS_MAX": lambda n: submit(count=n),
    "GANG_UNITS_MAX": lambda n: submit(count=n, gang=True),
    "PRIORITY_MAX": lambda n: submit(priority=n),
    "LABELS_MAX": lambda n: lambda engine: engine.add_node("box", CPU, labels=dict.fromkeys(names(n), "x")),
    "GROUPS_MAX": lambda n: lambda engine: engine.add_app("etl", groups=names(n)),
    "SELECTOR_NAMES_MAX": lambda n: submit(where=Where(avoid_nodes=names(n))),
    "DEVICES_PER_NODE_MAX": lambda n: lambda engine: engine.add_node("box", {"gpu": n}),
    "RESOURCE_KINDS_MAX": lambda n: lambda engine: engine.configure(Config(resources=[*map(Resource, names(n - 4))])),
    "QUEUE_DEPTH_MAX": lambda n: (
        lambda engine: engine.configure(Config(queues=nested(n, lambda inner: [Queue("q", queues=inner)], [])))
    ),
    "SECONDS_MAX": lambda n: submit(duration_s=n),
    "AMOUNT_MAX": lambda n: lambda engine: engine.add_node("box", {"memory": n}),
}


def number_in(text):
    if power := re.fullmatch(r"2\^(\d+) - 1", text):
        return 2 ** int(power[1]) - 1
    return int(text.removesuffix(" MiB").replace(",", "")) << (20 if text.endswith("MiB") else 0)


def test_the_table_states_every_limit():
    rows = re.findall(r"\| ([^|]+) \| `(\w+_MAX)` \|", (ROOT / "docs" / "limits.md").read_text(encoding="utf-8"))
    limits = {name: value for name, value in vars(bounds).items() if name.endswith("_MAX")}
    assert {name: number_in(text) for text, name in rows} == limits


@pytest.mark.parametrize("name", USES)
def test_one_past_a_limit_is_refused_and_the_limit_itself_is_replayed(name):
    engine, limit = RecordedEngine(), getattr(bounds, name)
    engine.add_app("app")
    with engine.refusing(InvalidInput):
        USES[name](limit + 1)(engine)
    USES[name](limit)(engine)
    engine.check()


@pytest.mark.parametrize(
    ("call", "phrase"),
    [
        (lambda e: e.submit([Ask("app", key, CPU, data=bytes(1_000_000)) for key in names(269)]), "256 MiB"),
        (lambda e: e.configure(Config(queues=[*map(Queue, names(bounds.QUEUES_MAX))])), "100,000"),
        (lambda e: e.configure(Config(queues=[Queue(name.ljust(500, "x")) for name in names(40_000)])), "16 MiB"),
    ],
)
def test_a_call_or_config_that_is_too_large_as_a_whole_is_refused(call, phrase):
    engine = RecordedEngine()
    engine.add_app("app")
    with engine.refusing(InvalidInput, phrase):
        call(engine)
