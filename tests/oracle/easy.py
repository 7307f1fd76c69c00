"""EASY backfilling on one pool of processors, as it is usually stated."""

from typing import NamedTuple


class Job(NamedTuple):
    key: str
    cpus: int
    estimate_s: int


def jobs_to_start(now_s, free, running, waiting):
    """`running` pairs each job with its expected end, which is after `now_s`. `waiting` is in order of arrival."""
    started, running, waiting = [], list(running), list(waiting)
    while waiting and waiting[0].cpus <= free:
        started.append(job := waiting.pop(0))
        running.append((job, now_s + job.estimate_s))
        free -= job.cpus
    if not waiting:
        return started

    def free_at(time_s):
        return free + sum(job.cpus for job, end_s in running if end_s <= time_s)

    head = waiting.pop(0)
    head_start_s = min(end_s for _, end_s in running if free_at(end_s) >= head.cpus)
    spare = free_at(head_start_s) - head.cpus
    for job in waiting:
        needs_spare = job.cpus if now_s + job.estimate_s > head_start_s else 0
        if job.cpus <= free and needs_spare <= spare:
            started.append(job)
            free, spare = free - job.cpus, spare - needs_spare
    return started
