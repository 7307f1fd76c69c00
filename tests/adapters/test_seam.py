"""The rules between the core and the adapters that a check of imports cannot hold."""

import ast
import functools
import importlib
import inspect
import re
import textwrap
from pathlib import Path

import pytest
from msgspec.structs import replace

import yunicore
from tests.mesos.rig import rig
from tests.mesos.test_offers import quota
from tests.yarn.harness import HALVES, Site, ask
from tests.yunikorn import steps
from yunicore import adapting
from yunicore.adapting import Allotment, AskBatch
from yunicore_mesos import Resources
from yunicore_mesos import messages as m
from yunicore_yarn import messages as yarn
from yunicore_yarn.scheduling.accounts import account

ROOT = Path(yunicore.__file__).parents[1]
PACKAGES = sorted(path.parent.name for path in ROOT.glob("adapters/*/__init__.py"))
SYSTEM = re.compile("|".join(name.removeprefix("yunicore_") for name in PACKAGES if name[0] != "_"), re.IGNORECASE)


@functools.cache
def nodes_under(folder):
    """Each with its file and line."""
    trees = {path.relative_to(ROOT).as_posix(): ast.parse(path.read_bytes()) for path in (ROOT / folder).rglob("*.py")}
    return [(f"{file}:{getattr(node, 'lineno', 0)}", node) for file, tree in trees.items() for node in ast.walk(tree)]


def private_names_set_by(nodes):
    names = set()
    for node in nodes:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.Attribute | ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.attr if isinstance(node, ast.Attribute) else node.id)
    return {name for name in names if is_private(name)}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


@pytest.mark.parametrize("package", PACKAGES)
def test_an_adapter_imports_only_what_a_public_module_exports(package):
    for place, node in nodes_under(f"adapters/{package}"):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "yunicore":
            exported = importlib.import_module(node.module).__all__
            assert [alias.name for alias in node.names if alias.name not in exported] == [], place
        elif isinstance(node, ast.Import):
            assert not any(alias.name.partition(".")[0] == "yunicore" for alias in node.names), place


@pytest.mark.parametrize("package", PACKAGES)
def test_an_adapter_touches_no_private_attribute_of_the_core(package):
    """One that it reads must be its own. On anything but `self`, no class of the seam may have the name too."""
    nodes = nodes_under(f"adapters/{package}")
    own = private_names_set_by(node for _, node in nodes) | {"_replace", "_asdict"}  # Those of a named tuple.
    classes = [each for name in adapting.__all__ if inspect.isclass(each := getattr(adapting, name))]
    sources = [ast.parse(textwrap.dedent(inspect.getsource(each))) for each in classes]
    of_the_core = private_names_set_by(node for source in sources for node in ast.walk(source))
    breaches = [
        f"{place} {ast.unparse(node)}"
        for place, node in nodes
        if isinstance(node, ast.Attribute) and is_private(node.attr)
        if node.attr not in own or (node.attr in of_the_core and ast.unparse(node.value) != "self")
    ]
    assert breaches == []


def test_the_core_names_no_adapter():
    """Readers of traces and node lists know other systems' files, and a resource may be called "yarn.io/gpu"."""
    readers = ("yunicore/datafiles/", "yunicore/simulation/readers/")
    own = "yunicore/simulation/readers/journal.py"
    nodes = [each for each in nodes_under("yunicore") if each[0].startswith(own) or not each[0].startswith(readers)]
    docstrings = {node.value for _, node in nodes if isinstance(node, ast.Expr)}
    named = [
        f"{place} {text}"
        for place, node in nodes
        if node not in docstrings
        for _, text in ast.iter_fields(node)
        if isinstance(text, str) and SYSTEM.search(text.replace("yarn.io/", ""))
    ]
    assert named == []


# An adapter that summed usage for itself would not notice work that is booked behind its back.


def book(books, group, node, accounts, amounts):
    books.set_app("stranger", "eve", accounts)
    (number,) = books.add_asks(AskBatch(app="stranger", keys=["work"], amounts=amounts))
    books.book(number, group, node)


async def test_yunikorn_takes_usage_from_the_books():
    async with steps.Script(steps.config(steps.queue("lab", max=4))) as play:
        await play(steps.node("n", 10), steps.app("etl"))

        def intrude(cluster):
            partition = cluster.partitions["default"]
            accounts = [queue.account for queue in partition.queues["root.lab"].lineage]
            book(cluster.books, partition.node_group, "n", accounts, steps.cores(3))

        await play.scheduler._run(None, intrude)
        await play.send(steps.ask("etl", "a b c"))
        await play.scheduler.settle()
        (lab,) = (await play.scheduler.queues()).children
        assert (lab.allocated_resource, lab.pending_resource) == (steps.cores(4), steps.cores(2))


async def test_yarn_takes_usage_from_the_books():
    async with Site(HALVES, {"root.a.maximum-capacity": "50"}) as site:
        await site.node("n", 8)
        master = await site.app("a")

        def intrude(cluster):
            accounts, amounts = cluster.accounts, {"memory-mb": 3 * 1024, "vcores": 1}
            book(accounts.books, accounts.node_group(""), "n", [account("root.a"), account("root")], amounts)

        await site.rm._run(intrude)
        await site.rm.allocate(master.attempt, yarn.AllocateRequest(0, [ask(1, 3)]))
        await site.rm.node_heartbeats([yarn.NodeHeartbeat("n")] * 3)
        assert (await site.used_gib("root.a"), (await site.rm.application(master.id)).containers) == (4, 1)


async def test_mesos_takes_usage_from_the_books():
    async with rig("cpus:10") as r:
        await r.operate(quota("r", limits={"cpus": 4}))

        def intrude(cluster):
            cluster.books.set_app("stranger", "eve", ["r"])
            (whole,) = cluster.allocator.pools.capacity("a1")
            cluster.allocator.pools.allot([Allotment("stranger", "a1", (replace(whole, amounts=(("cpus", 3_000),)),))])

        await r.mesos._run(intrude)
        async with r.mesos.subscribe(m.Subscribe(r.info("f"))) as framework:
            await r.mesos.settle()
            (offers,) = [event.offers for event in framework.take_events() if type(event) is m.Offers]
            assert [offer.resources for offer in offers] == [Resources("cpus:1")]
            assert await r.charged() == Resources("cpus:4")
        await r.mesos._run(lambda cluster: cluster.books.remove_app("stranger"))
