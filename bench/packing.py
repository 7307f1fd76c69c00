"""How much of a GPU cluster each node order fills: the experiment of Weng et al., through the real engine."""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import msgspec

from bench import alibaba
from yunicore import Config, Engine, InvalidInput
from yunicore.model.config import NodeOrder

# Percent of GPUs allocated: the means of the authors' own result file, for BestFit and for FGD.
PUBLISHED = {
    "best_fit": {"default": 93.08, "gpuspec33": 93.09, "multigpu50": 95.74, "gpushare100": 85.01},
    "least_fragmentation": {"default": 95.39, "gpuspec33": 94.55, "multigpu50": 97.18, "gpushare100": 86.90},
}
_APP = "pods"


class Result(msgspec.Struct, frozen=True):
    """Percentages of the cluster's GPUs. One seed gives no `deviation`."""

    pods: str
    order: str
    mean: float
    deviation: float | None
    published: float | None
    by_seed: dict[int, float]
    cpu_s_per_run: float


def allocated_percent(nodes: Sequence[alibaba.Node], pods: Sequence[alibaba.Pod], order: NodeOrder) -> float:
    """Submit the pods one at a time, cancel each that fits nowhere, and say how much GPU the others got."""
    engine = Engine(Config(node_order=order))
    for node in nodes:
        engine.add_node(node.id, node.resources, labels=node.labels)
    engine.add_app(_APP)
    for number, pod in enumerate(pods):
        key = f"pod-{number}"
        engine.submit([pod.ask(_APP, key)])
        if not engine.schedule():
            engine.cancel(_APP, [key])
        engine.take_events()
    engine.audit()
    return 100 * engine.usage().get("gpu", 0) / sum(node.gpus for node in nodes)


def measure(folder: Path, name: str, order: NodeOrder, seeds: Sequence[int]) -> Result:
    nodes, pods = alibaba.read_nodes(folder), alibaba.read_pods(name, folder)
    if not any(node.gpus for node in nodes):
        raise alibaba.TraceError(f"no node in {folder} has a GPU")
    began_s = time.process_time()
    by_seed = {seed: allocated_percent(nodes, alibaba.arrivals(pods, nodes, seed), order) for seed in seeds}
    return Result(
        name,
        order,
        statistics.fmean(by_seed.values()),
        statistics.stdev(by_seed.values()) if len(by_seed) > 1 else None,
        PUBLISHED.get(order, {}).get(name),
        by_seed,
        (time.process_time() - began_s) / len(seeds),
    )


def _line(result: Result) -> str:
    spread = "" if result.deviation is None else f" ± {result.deviation:.2f}"
    line = f"{result.pods:<12} {result.order:<20} {result.mean:.2f}%{spread}  {result.cpu_s_per_run:.1f} s of CPU a run"
    if result.published is None:
        return line
    return f"{line}  published {result.published:.2f}% ({result.mean - result.published:+.2f})"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench packing", description=__doc__)
    parser.add_argument("--data", type=Path, default=alibaba.DEFAULT_FOLDER, help="the folder of the openb_*.csv files")
    parser.add_argument("--lists", nargs="+", choices=(*alibaba.POD_LISTS, "all"), default=["default"])
    parser.add_argument("--orders", nargs="+", choices=get_args(NodeOrder), default=list(PUBLISHED))
    parser.add_argument("--seeds", type=int, default=10, help="how many seeds to run (default: 10)")
    parser.add_argument("--first-seed", type=int, default=1_000, help="default: 1000")
    parser.add_argument("--json", action="store_true", help="print one JSON array, with each seed's figure")
    return parser


def main(argv: list[str]) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    if options.seeds < 1:
        parser.error(f"--seeds is {options.seeds}; give at least 1")
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    results = []
    try:
        for name in alibaba.POD_LISTS if "all" in options.lists else options.lists:
            for order in options.orders:
                results.append(measure(options.data, name, order, seeds))
                if not options.json:
                    print(_line(results[-1]), flush=True)
    except (alibaba.TraceError, InvalidInput) as error:
        print(f"error: {error} (--data names the folder of Alibaba's cluster-trace-gpu-v2023)", file=sys.stderr)
        return 1
    if options.json:
        print(json.dumps(msgspec.to_builtins(results), indent=2))
    return 0
