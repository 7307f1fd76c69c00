"""The figures of a replay. The field names are the keys of the JSON output."""

from collections import defaultdict
from collections.abc import Sequence
from math import fsum
from statistics import fmean

from msgspec import Struct

from yunicore.simulation.replay import Outcome, Run
from yunicore.simulation.workload import Finding, Workload

# Keeps very short jobs from dominating the mean slowdown.
SLOWDOWN_BOUND_S = 10.0


class Figures(Struct, frozen=True, kw_only=True):
    """Over the jobs that finished; None if there is none. `utilization` leaves out work lost to preemption."""

    jobs: int
    mean_wait_s: float | None
    max_wait_s: float | None
    mean_bounded_slowdown: float | None
    utilization: float


class Summary(Figures, frozen=True, kw_only=True):
    cpus: int
    makespan_s: float
    preemptions: int
    lost_cpu_s: float
    skipped_rows: int
    never_ran_jobs: int
    users_were_dealt: bool
    queues: dict[str, Figures]
    skipped: list[Finding]
    never_ran: list[Finding]
    notes: list[Finding]


def summarize(workload: Workload, outcome: Outcome) -> Summary:
    runs = outcome.finished
    makespan_s = max(run.end_s for run in runs) - min(run.job.submit_s for run in runs) if runs else 0.0
    offered_cpu_s = outcome.cpus * makespan_s
    by_queue: defaultdict[str, list[Run]] = defaultdict(list)
    for run in runs:
        by_queue[run.queue].append(run)
    whole = _figures(runs, offered_cpu_s)
    return Summary(
        jobs=whole.jobs,
        mean_wait_s=whole.mean_wait_s,
        max_wait_s=whole.max_wait_s,
        mean_bounded_slowdown=whole.mean_bounded_slowdown,
        utilization=whole.utilization,
        cpus=outcome.cpus,
        makespan_s=makespan_s,
        preemptions=len(outcome.preempted),
        lost_cpu_s=_cpu_s(outcome.preempted),
        skipped_rows=sum(finding.count for finding in workload.skipped),
        never_ran_jobs=sum(finding.count for finding in outcome.never_ran),
        users_were_dealt=outcome.users_were_dealt,
        queues={queue: _figures(by_queue[queue], offered_cpu_s) for queue in sorted(by_queue)},
        skipped=workload.skipped,
        never_ran=outcome.never_ran,
        notes=workload.notes + outcome.notes,
    )


def _figures(runs: Sequence[Run], offered_cpu_s: float) -> Figures:
    waits_s = [run.start_s - run.job.submit_s for run in runs]
    slowdowns = [max(1.0, (run.end_s - run.job.submit_s) / max(run.job.run_s, SLOWDOWN_BOUND_S)) for run in runs]
    return Figures(
        jobs=len(runs),
        mean_wait_s=fmean(waits_s) if runs else None,
        max_wait_s=max(waits_s, default=None),
        mean_bounded_slowdown=fmean(slowdowns) if runs else None,
        utilization=_cpu_s(runs) / offered_cpu_s if offered_cpu_s else 0.0,
    )


def _cpu_s(runs: Sequence[Run]) -> float:
    return fsum(run.job.cpus * (run.end_s - run.start_s) for run in runs)
