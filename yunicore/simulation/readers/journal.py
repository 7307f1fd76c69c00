"""Reads a yunicore journal as a workload: what was asked for, when, and for how long it then ran.

A job is what one ask wanted at one time. Times are on the scheduler's clock, and a job's line is its batch.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from statistics import median_low

from msgspec import Struct

from yunicore.datafiles.errors import DataError
from yunicore.datafiles.node_lists import ListedNode
from yunicore.engine.following import Change
from yunicore.inspection.past import Past
from yunicore.journal.archive import open_archive
from yunicore.journal.postgres_url import PostgresJournal
from yunicore.ledger.rows import AllocationRow, AskRow, NodeRow
from yunicore.model import events
from yunicore.model.bounds import NS_PER_S
from yunicore.model.resources import MODEL_SEPARATOR, Stored
from yunicore.model.terms import Selector, TermsSpec
from yunicore.simulation.workload import Findings, Job, Tasks, Workload

# Other systems' names for the built-in kinds, each with its unit.
Spellings = Mapping[str, tuple[str, float]]

_MIB = 1 << 20
_USUAL_SPELLINGS: Spellings = {
    "vcore": ("cpu", 0.001),
    "vcores": ("cpu", 1),
    "cpus": ("cpu", 1),
    "memory-mb": ("memory", _MIB),
    "mem": ("memory", _MIB),
    "ephemeral-storage": ("disk", 1),
    "gpus": ("gpu", 1),
    "nvidia.com/gpu": ("gpu", 1),
    "yarn.io/gpu": ("gpu", 1),
}
_ORDINARY_ENDS = ("released", "requeued")


class _Draft(Struct):
    """A job so far. `unmeasured` counts its units that never ran."""

    line: int
    ask: AskRow
    terms: TermsSpec
    queue: str
    submit_ns: int
    runs_ns: list[int] = []
    unmeasured: int = 0


def read_journal(
    location: str | os.PathLike[str] | PostgresJournal, spellings_of: Callable[[str], Spellings] | None = None
) -> Workload:
    """`spellings_of` is given the adapter that wrote the journal, and says where it departs from the usual ones."""
    with open_archive(location) as archive:
        return _Reader(Past(archive), spellings_of).read()


class _Reader:
    def __init__(self, past: Past, spellings_of: Callable[[str], Spellings] | None) -> None:
        self._spellings_of = spellings_of
        self._past, self._replayer = past, past.from_start()
        self._ledger, self._legend = self._replayer.ledger, self._replayer.legend
        self._start_ns = self._ledger.now_ns
        self._drafts: dict[tuple[int, int], _Draft] = {}
        self._running: dict[str, _Draft] = {}
        self._nodes = dict(self._ledger.nodes)
        self._amounts: dict[Stored, Mapping[str, float]] = {}
        self._skipped, self._notes = Findings(), Findings()

    def read(self) -> Workload:
        self._begin(self._ledger.allocations.values())
        for change in self._replayer.changes_to(self._past.reach.last.batch):
            self._take(change)
        for id, draft in self._running.items():
            draft.runs_ns.append(self._run_ns(self._ledger.allocations[id]))
            self._notes.add("still running when the journal ends, so it runs only until then", draft.line, id)
        for ask in self._ledger.asks.values():
            if ask.pending:
                self._draft(ask).unmeasured += ask.pending
        if not (jobs := sorted(self._jobs(), key=lambda job: job.submit_s)):
            causes = "".join(f"; {finding.cause}" for finding in self._skipped.commonest_first())
            raise DataError(f"{self._past.archive.name} has no work to replay{causes}")
        skipped, nodes = self._skipped.commonest_first(), self._listed_nodes()
        return Workload(jobs=jobs, format="journal", nodes=nodes, skipped=skipped, notes=self._notes.commonest_first())

    def _take(self, change: Change) -> None:
        event, line = change.event, self._replayer.moment.batch
        self._begin(change.allocations)
        for row, reason in change.ended:
            draft = self._running.pop(row.id, None)
            # A unit that is requeued counts by the run that it finishes.
            if draft is not None and not (getattr(event, "requeue", False) and draft.ask.pending):
                draft.runs_ns.append(self._run_ns(row))
                if reason not in _ORDINARY_ENDS:
                    self._notes.add("ended for another reason than its release, so may be cut short", line, reason)
        for ask in change.withdrawn:
            self._skipped.add("pending units that were withdrawn, or asked for anew", line, f"{ask.app.id}/{ask.key}")
        if type(event) is events.NodeSet:
            self._nodes[event.id] = self._ledger.nodes[event.id]

    def _begin(self, rows: Iterable[AllocationRow]) -> None:
        for row in rows:
            if row.ask is None:
                self._skipped.add("foreign work, which no queue is charged for", self._replayer.moment.batch, row.id)
            elif self._legend.is_work(row):
                draft = self._running[row.id] = self._draft(row.ask)
                if row.ask.mode == "allotted":
                    self._notes.add("launched with no ask, as on an offer, so it arrives when it started", draft.line)

    def _draft(self, ask: AskRow) -> _Draft:
        is_restated = ask.mode == "target" or self._legend.adapter is not None
        submit_ns = self._replayer.follower.wanting_since_ns(ask) if is_restated else ask.submitted_ns
        if (key := (ask.serial, submit_ns)) not in self._drafts:
            line, queue = self._replayer.moment.batch, self._legend.queue_of(ask.app)
            self._drafts[key] = _Draft(line, ask, ask.terms.spec, queue, max(submit_ns, self._start_ns))
        return self._drafts[key]

    def _run_ns(self, row: AllocationRow) -> int:
        return self._ledger.now_ns - max(row.granted_ns, self._start_ns)

    def _jobs(self) -> Iterable[Job]:
        runs_ns: defaultdict[object, list[int]] = defaultdict(list)
        for draft in self._drafts.values():
            for kin in _kin(draft):
                runs_ns[kin] += draft.runs_ns
        typical_ns = {kin: median_low(each) for kin, each in runs_ns.items() if each}
        app_names: dict[tuple[int, str], str] = {}
        uses: Counter[str] = Counter()
        for draft in self._drafts.values():
            if not (runs := self._runs(draft, typical_ns)) or not self._native(draft.terms.stored):
                continue
            app, terms = draft.ask.app, draft.terms
            # An id may be used again, and an application may move, while a workload's keeps its user and queue.
            if (app.serial, draft.queue) not in app_names:
                uses[app.id] += 1
                app_names[app.serial, draft.queue] = app.id if uses[app.id] == 1 else f"{app.id} ({uses[app.id]})"
            yield Job(
                line=draft.line,
                id=f"{app.id}/{draft.ask.key}",
                submit_s=draft.submit_ns / NS_PER_S,
                tasks=self._tasks(draft, runs),
                estimate_s=None if terms.duration_ns is None else terms.duration_ns / NS_PER_S,
                user=app.user,
                groups=app.groups if self._legend.adapter is None else (),
                queue=draft.queue or None,
                priority=terms.priority,
                app=app_names[app.serial, draft.queue],
            )

    def _runs(self, draft: _Draft, typical_ns: Mapping[object, int]) -> Counter[int]:
        runs = Counter(draft.runs_ns)
        if draft.unmeasured:
            guesses_ns = [draft.terms.duration_ns, *map(typical_ns.get, _kin(draft))]
            if (guess_ns := next((each for each in guesses_ns if each is not None), None)) is None:
                self._skipped.add("never ran, and nothing ran that could say for how long it would", draft.line)
            else:
                runs[guess_ns] += draft.unmeasured
                self._notes.add("never ran, so it runs for its stated duration, or the median of its like", draft.line)
        return runs

    def _tasks(self, draft: _Draft, runs: Counter[int]) -> tuple[Tasks, ...]:
        terms, selector = draft.terms, draft.terms.selector or Selector()
        if selector != Selector(selector.labels) or terms.preference or terms.max_per_node:
            self._notes.add("placed by more than labels, which is left out", draft.line)
        if terms.mounts:
            self._notes.add("mounts shared data sets, which are left out", draft.line)
        if terms.gang is not None and (terms.gang.name or terms.gang.same):
            self._notes.add("in a named gang, of which each ask is now a gang of its own", draft.line)
        if terms.gang is not None:
            runs = Counter({max(runs): runs.total()})
        resources, labels = self._native(terms.stored), dict(selector.labels) or None
        return tuple(
            Tasks(resources, run_ns / NS_PER_S, count, terms.gang is not None, labels=labels)
            for run_ns, count in runs.items()
        )

    def _listed_nodes(self) -> list[ListedNode]:
        nodes: Iterable[NodeRow] = [node for node in self._ledger.nodes.values() if not node.draining and node.capacity]
        if not nodes:
            nodes = self._nodes.values()
            self._notes.add("no node takes work when the journal ends, so all that it names are used", 0)
        listed = (ListedNode(node.id, self._native(node.described.capacity), dict(node.labels)) for node in nodes)
        return [node for node in listed if node.resources]

    @cached_property
    def _spellings(self) -> Spellings:
        """Read only after the replay, which is when the journal's owner is known."""
        if (adapter := self._legend.adapter) is None:
            return {}
        return {**_USUAL_SPELLINGS, **(self._spellings_of(adapter) if self._spellings_of else {})}

    def _native(self, stored: Stored) -> Mapping[str, float]:
        if stored not in self._amounts:
            amounts: dict[str, float] = {}
            for name, amount in self._legend.amounts(stored).items():
                kind, unit = self._spellings.get(name, (name, 1))
                if amount and MODEL_SEPARATOR not in kind:
                    amounts[kind] = round(amounts.get(kind, 0) + amount * unit, 3)
            self._amounts[stored] = amounts
        return self._amounts[stored]


def _kin(draft: _Draft) -> list[object]:
    """Sets of jobs that it is in, the most alike first."""
    return [("application", draft.ask.app.serial), ("queue", draft.queue), "all"]
