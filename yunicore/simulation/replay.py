"""Plays a workload through the real engine on a virtual clock.

At each instant, everything that happens then (ends, evictions, arrivals) is applied, and there is one pass.
"""

import math
from collections.abc import Callable
from heapq import heappop, heappush

from msgspec import Struct
from msgspec.structs import replace

from yunicore import Ask, Config, Granted, InvalidInput, LimitExceeded, Liveness, Revoked
from yunicore.simulation.admission import Admission, Refusal, deals_users, engine_with_pool
from yunicore.simulation.workload import Finding, Findings, Job, TraceError, Workload

_JOBS_PER_PROGRESS_REPORT = 500


class Run(Struct, frozen=True, gc=False):
    """A job's time on the processors, on the trace's own clock."""

    job: Job
    queue: str
    start_s: float
    end_s: float


class Outcome(Struct, frozen=True, kw_only=True):
    """Every job of the workload is either `finished` or counted in `never_ran`. `preempted` runs were cut short."""

    cpus: int
    finished: list[Run]
    preempted: list[Run]
    never_ran: list[Finding]
    notes: list[Finding]
    users_were_dealt: bool


def replay(workload: Workload, config: Config, cpus: int, on_progress: Callable[[int], None] | None = None) -> Outcome:
    """`on_progress` is told now and then how many jobs are done with."""
    return _Replay(workload, config, cpus).play(on_progress)


class _Replay:
    def __init__(self, workload: Workload, config: Config, cpus: int) -> None:
        # Nothing in a trace goes silent, so timeouts could only fire for want of heartbeats.
        self._config = replace(config, liveness=Liveness())
        self._cpus = cpus
        self._engine = engine_with_pool(self._config, cpus)
        self._admission = Admission(self._engine, self._config, cpus)
        self._jobs = workload.jobs
        self._arrived = 0
        # The engine's clock starts at the first arrival, since some traces count from 1970.
        self._origin_s = self._now_s = self._jobs[0].submit_s if self._jobs else 0.0
        self._running: dict[str, Run] = {}
        # (time, allocation id). A preempted run has two entries; the later finds it gone.
        self._stops: list[tuple[float, str]] = []
        self._finished: list[Run] = []
        self._preempted: list[Run] = []
        self._never_ran, self._notes = Findings(), Findings()
        self._refused = 0

    def play(self, on_progress: Callable[[int], None] | None) -> Outcome:
        report_at = 0
        while (now_s := self._next_instant_s()) < math.inf:
            self._advance_to(now_s)
            self._stop_due()
            self._submit_due()
            self._engine.schedule()
            self._follow_events()
            if on_progress is not None and (done := len(self._finished) + self._refused) >= report_at:
                on_progress(done)
                report_at = done + _JOBS_PER_PROGRESS_REPORT
        self._note_stranded()
        self._engine.audit()
        return Outcome(
            cpus=self._cpus,
            finished=self._finished,
            preempted=self._preempted,
            never_ran=self._never_ran.commonest_first(),
            notes=self._notes.commonest_first(),
            users_were_dealt=deals_users(self._config),
        )

    def _next_instant_s(self) -> float:
        stops = self._stops
        while stops and stops[0][1] not in self._running:
            heappop(stops)
        next_s = stops[0][0] if stops else math.inf
        if self._arrived < len(self._jobs):
            next_s = min(next_s, self._jobs[self._arrived].submit_s)
        deadline_s = self._engine.next_deadline
        if deadline_s is not None:
            due_s = self._origin_s + deadline_s
            # Rounding must not leave the engine just short of its deadline.
            next_s = min(next_s, due_s if due_s - self._origin_s >= deadline_s else math.nextafter(due_s, math.inf))
        return next_s

    def _advance_to(self, now_s: float) -> None:
        self._now_s = now_s
        try:
            self._engine.advance_to(now_s - self._origin_s)
        except InvalidInput as error:
            raise TraceError(f"the replay outlasts the scheduler's clock: {error}") from None

    def _stop_due(self) -> None:
        stops, now_s = self._stops, self._now_s
        finished, evicted = [], []
        while stops and stops[0][0] <= now_s:
            _, id = heappop(stops)
            run = self._running.pop(id, None)
            if run is None:
                continue
            if run.end_s <= now_s:
                finished.append(id)
                self._finished.append(run)
            else:
                evicted.append(id)
                self._preempted.append(replace(run, end_s=now_s))
        if finished:
            self._engine.release(finished)
        if evicted:
            self._engine.release(evicted, requeue=True)

    def _submit_due(self) -> None:
        jobs, asks = self._jobs, []
        while self._arrived < len(jobs) and (job := jobs[self._arrived]).submit_s <= self._now_s:
            verdict = self._admission.admit(job)
            if isinstance(verdict, Refusal):
                self._refuse(job, verdict.cause, verdict.example)
            else:
                asks.append(Ask(verdict.app, str(self._arrived), {"cpu": job.cpus}, duration_s=self._duration_s(job)))
            self._arrived += 1
        if asks:
            try:
                self._engine.submit(asks)
            except LimitExceeded:
                self._submit_singly(asks)

    def _submit_singly(self, asks: list[Ask]) -> None:
        for ask in asks:
            try:
                self._engine.submit([ask])
            except LimitExceeded as error:
                self._refuse(self._jobs[int(ask.key)], "refused by a limit on pending jobs", str(error))

    def _duration_s(self, job: Job) -> float | None:
        if self._config.backfill is None:
            return None
        if job.estimate_s is None:
            self._notes.add("no estimate, so backfilled by the true run time", job.line)
            return max(job.run_s, 1.0)
        if job.run_s > job.estimate_s:
            self._notes.add("longer than the estimate, and left to finish", job.line)
        return job.estimate_s

    def _follow_events(self) -> None:
        now_s = self._now_s
        for event in self._engine.take_events():
            if isinstance(event, Granted):
                for allocation in event.allocations:
                    job = self._jobs[int(allocation.key)]
                    run = self._running[allocation.id] = Run(job, allocation.queue, now_s, now_s + job.run_s)
                    heappush(self._stops, (run.end_s, allocation.id))
                self._engine.started([allocation.id for allocation in event.allocations])
            elif isinstance(event, Revoked):
                # A victim uses all of its grace, and may finish within it.
                stop_s = now_s if event.deadline is None else max(now_s, self._origin_s + event.deadline)
                for allocation in event.allocations:
                    heappush(self._stops, (stop_s, allocation.id))

    def _note_stranded(self) -> None:
        example = None
        for ask in self._engine.asks():
            example = example or self._engine.explain(ask.app, ask.key).message
            self._refuse(self._jobs[int(ask.key)], "still waiting when nothing more could happen", example)

    def _refuse(self, job: Job, cause: str, example: str) -> None:
        self._never_ran.add(cause, job.line, example)
        self._refused += 1
