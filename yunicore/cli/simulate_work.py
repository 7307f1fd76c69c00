"""The work and the cluster that the options of `yunicore simulate` name."""

import argparse
from collections.abc import Sequence

from msgspec.structs import replace

from yunicore.cli.adapters import spellings_of
from yunicore.cli.usage import UsageError, partition_of
from yunicore.datafiles.errors import DataError
from yunicore.datafiles.node_lists import ListedNode, read_nodes
from yunicore.journal.postgres_url import SCHEMES
from yunicore.simulation import readers
from yunicore.simulation.cluster import POOL, Cluster
from yunicore.simulation.readers.journal import read_journal
from yunicore.simulation.workload import Workload


def work_name(arguments: argparse.Namespace) -> str:
    name: str = f"the synthetic workload (seed {arguments.seed or 0})" if arguments.trace is None else arguments.trace
    if name.startswith(SCHEMES):
        name = "a PostgreSQL journal"  # Its URL may hold a password.
    return name if arguments.rate == 1 else f"{name}, at {arguments.rate:g} times the rate"


def load_workload(arguments: argparse.Namespace) -> Workload:
    partition = None if arguments.partition is None else partition_of(arguments.trace, arguments.partition)
    if (arguments.trace or "").startswith(SCHEMES) and arguments.format not in (None, "journal"):
        raise UsageError(f"a postgresql:// URL is a journal, not {arguments.format}; leave out --format")
    if arguments.trace is None:
        if arguments.format is not None:
            raise UsageError("--format says what TRACE is, and none was given")
        workload = readers.synthetic_workload(arguments.seed or 0)
    elif arguments.seed is not None:
        raise UsageError("--seed is for the synthetic workload; leave out either it or TRACE")
    elif partition is not None:
        workload = read_journal(partition, spellings_of)
    else:
        workload = readers.read_trace(arguments.trace, arguments.format, spellings_of)
    if arguments.map_user or arguments.map_group:
        workload = readers.map_queues(workload, _mapping(arguments.map_user), _mapping(arguments.map_group))
    return workload if arguments.rate == 1 else readers.scale_arrivals(workload, arguments.rate)


def _mapping(pairs: Sequence[tuple[str, str]]) -> dict[str, str]:
    mapping = dict(pairs)
    for name, queue in pairs:
        if mapping[name] != queue:
            raise UsageError(f"{name!r} is mapped to two queues, {queue!r} and {mapping[name]!r}")
    return mapping


def load_cluster(arguments: argparse.Namespace, workload: Workload) -> Cluster:
    if arguments.cpus is not None:
        return Cluster([ListedNode(POOL, {"cpu": arguments.cpus})], is_pooled=True)
    nodes = workload.nodes if arguments.nodes is None else read_nodes(arguments.nodes)
    if not nodes:
        raise DataError(
            f"{work_name(arguments)}: it does not say beyond doubt how large the cluster is;"
            " give a list of nodes with --nodes, or the size of one pool with --cpus"
        )
    if workload.is_pooled and not any("gpu" in tasks.resources for job in workload.jobs for tasks in job.tasks):
        nodes = list(map(_without_gpus, nodes))  # A pool is one node, which can have only so many.
    return Cluster(nodes, is_pooled=workload.is_pooled)


def _without_gpus(node: ListedNode) -> ListedNode:
    return replace(node, resources={kind: amount for kind, amount in node.resources.items() if kind != "gpu"})
