"""Runs a workload on each system in turn, and sums the runs up."""

import statistics
from collections.abc import Callable, Sequence
from functools import partial

from msgspec import Struct

from bench import worker
from bench.meter import Sample
from bench.peers import Peer
from bench.suite import SUITE
from bench.workloads import Workload

# On a full cluster each system breaks ties its own way, and so fits a few more or fewer.
COUNT_TOLERANCE = 0.05


class Result(Struct):
    """Medians over the runs, but for the two extreme rates and the stalls, which are of all runs together."""

    workload: str
    system: str
    unit: str
    runs: int
    count: int
    per_s: float
    slowest_per_s: float
    fastest_per_s: float
    wall_s: float
    cpu_s: float
    peak_mib: float
    # For a peer: how many times its rate yunicore reached.
    yunicore_ratio: float | None = None
    stall_p99_ms: float | None = None
    stall_max_ms: float | None = None


def run(name: str, peers: Sequence[Peer], seed: int, size: float, runs: int) -> list[Result]:
    entry = SUITE[name]
    systems: dict[str, Callable[[], Sample]] = {
        case.label: partial(worker.measure, name, case, seed, size) for case in entry.cases
    }
    if entry.for_peers is not None and peers:
        workload = entry.for_peers(seed, size)
        systems |= {peer.name: partial(_on_peer, peer, workload) for peer in peers if peer.supports(workload)}
    samples: dict[str, list[Sample]] = {system: [] for system in systems}
    # Alternating spreads a slow spell of the machine over all systems.
    for _ in range(runs):
        for system, measure in systems.items():
            samples[system].append(measure())
    results = [sum_up(name, system, entry.unit, each) for system, each in samples.items()]
    for result in results[len(entry.cases) :]:
        result.yunicore_ratio = results[0].per_s / result.per_s
    return results


def _on_peer(peer: Peer, workload: Workload) -> Sample:
    measured = peer.run(workload)
    return Sample(measured["grants"], measured["wall_s"], measured["cpu_s"], measured["peak_mib"])


def sum_up(workload: str, system: str, unit: str, samples: list[Sample]) -> Result:
    rates = [sample.count / sample.wall_s for sample in samples]
    result = Result(
        workload,
        system,
        unit,
        len(samples),
        statistics.median_low([sample.count for sample in samples]),
        statistics.median(rates),
        min(rates),
        max(rates),
        statistics.median([sample.wall_s for sample in samples]),
        statistics.median([sample.cpu_s for sample in samples]),
        statistics.median([sample.peak_mib for sample in samples]),
    )
    if stalls_ms := sorted(stall_ms for sample in samples for stall_ms in sample.stalls_ms):
        result.stall_p99_ms, result.stall_max_ms = stalls_ms[len(stalls_ms) * 99 // 100], stalls_ms[-1]
    return result


def unequal_work(results: list[Result]) -> list[str]:
    """A complaint for each peer that made too different a number of grants for its rate to be compared."""
    ours = results[0]
    return [
        f"{peer.workload}: {peer.system} made {peer.count:,} grants and yunicore {ours.count:,}"
        for peer in results
        if peer.yunicore_ratio is not None and abs(peer.count - ours.count) > COUNT_TOLERANCE * ours.count
    ]
