"""Alibaba's 2023 GPU trace, and the arrival sequence of the packing experiment that was published with it.

The data is not part of this project. Credit: Weng et al., "Beware of Fragmentation", USENIX ATC 2023.
"""

import csv
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from yunicore import Ask, Where

DEFAULT_FOLDER = Path(__file__).resolve().parents[2] / "shared" / "public" / "traces" / "alibaba-gpu-2023"
POD_LISTS = ("default", "gpuspec33", "multigpu50", "gpushare100")
MODEL_LABEL = "gpu.model"
# Pods arrive until they ask for this many times the cluster's GPUs.
DEMAND_RATIO = 1.3

_Row = TypeVar("_Row")


class TraceError(Exception):
    """A file of the trace is absent or malformed."""


class Node(msgspec.Struct, frozen=True):
    id: str
    cpu_milli: int
    memory_mib: int
    gpus: int
    model: str

    @property
    def resources(self) -> dict[str, float]:
        return {"cpu": self.cpu_milli / 1_000, "memory": self.memory_mib << 20, "gpu": self.gpus}

    @property
    def labels(self) -> dict[str, str]:
        return {MODEL_LABEL: self.model} if self.model else {}


class Pod(msgspec.Struct, frozen=True):
    """It takes `gpu_milli` thousandths of each of `gpus` devices, of one of `models` (any, if there are none)."""

    cpu_milli: int
    memory_mib: int
    gpus: int
    gpu_milli: int
    models: tuple[str, ...] = ()

    @property
    def total_gpu_milli(self) -> int:
        return self.gpus * self.gpu_milli

    def ask(self, app: str, key: str) -> Ask:
        resources = {
            "cpu": self.cpu_milli / 1_000,
            "memory": self.memory_mib << 20,
            "gpu": self.total_gpu_milli / 1_000,
        }
        return Ask(app, key, resources, where=Where(labels={MODEL_LABEL: self.models}) if self.models else None)


def read_nodes(folder: Path = DEFAULT_FOLDER) -> list[Node]:
    """The nodes that have GPUs, in the order of their names."""

    def node(row: dict[str, str]) -> Node:
        cpu_milli, memory_mib, gpus = _amounts(row, "cpu_milli", "memory_mib", "gpu")
        return Node(row["sn"], cpu_milli, memory_mib, gpus, row["model"])

    return sorted(_read(folder / "openb_node_list_gpu_node.csv", node), key=lambda node: node.id)


def read_pods(name: str = "default", folder: Path = DEFAULT_FOLDER) -> list[Pod]:
    """One of `POD_LISTS`."""

    def pod(row: dict[str, str]) -> Pod:
        models = tuple(sorted(set(row.get("gpu_spec", "").split("|")) - {""}))
        cpu_milli, memory_mib, gpus, gpu_milli = _amounts(row, "cpu_milli", "memory_mib", "num_gpu", "gpu_milli")
        return Pod(cpu_milli, memory_mib, gpus, gpu_milli, models)

    return _read(folder / f"openb_pod_list_{name}.csv", pod)


def arrivals(pods: Sequence[Pod], nodes: Sequence[Node], seed: int) -> list[Pod]:
    """`pods` shuffled, then thinned out or topped up at random until they ask for `DEMAND_RATIO` of the GPUs."""
    if not any(pod.total_gpu_milli for pod in pods):
        raise TraceError("no pod asks for a GPU, so no number of them would fill the cluster")
    chance = random.Random(seed)
    wanted_milli = DEMAND_RATIO * 1_000 * sum(node.gpus for node in nodes)
    sequence = list(pods)
    chance.shuffle(sequence)
    demand_milli = sum(pod.total_gpu_milli for pod in sequence)
    if demand_milli > wanted_milli:
        while demand_milli > wanted_milli:
            demand_milli -= sequence.pop().total_gpu_milli
        return sequence
    # As in the published experiment, the test counts only one of the pod's GPUs.
    while demand_milli + (pod := chance.choice(pods)).gpu_milli <= wanted_milli:
        sequence.append(pod)
        demand_milli += pod.total_gpu_milli
    return sequence


def _amounts(row: dict[str, str], *columns: str) -> list[int]:
    for column in columns:
        if not row[column].isdecimal():
            raise ValueError(f"{column} is {row[column]!r}, not a whole number of 0 or more")
    return [int(row[column]) for column in columns]


def _read(path: Path, parse: Callable[[dict[str, str]], _Row]) -> list[_Row]:
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            reader = csv.DictReader(file, restval="")
            rows = [parse(row) for row in reader]
    except OSError as error:
        raise TraceError(f"cannot read {path}: {error.strerror}") from error
    except KeyError as error:
        raise TraceError(f"{path} has no column {error}") from error
    except (ValueError, csv.Error) as error:
        raise TraceError(f"{path}, line {reader.line_num}: {error}") from error
    if not rows:
        raise TraceError(f"{path} has no rows")
    return rows
