"""Reads the two inputs of Hadoop's Scheduler Load Simulator: its own JSON, and job histories in Rumen's."""

from collections.abc import Iterator, Mapping
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from yunicore.datafiles.amounts import check_request
from yunicore.datafiles.cells import Cells, Unusable, parse_rows, read_name, refuse
from yunicore.datafiles.errors import DataError
from yunicore.datafiles.node_lists import NODES_MAX, ListedNode
from yunicore.datafiles.objects import Objects
from yunicore.datafiles.sls_resources import CONTAINER_DEFAULTS, NODE_DEFAULTS, as_cells
from yunicore.model.bounds import SECONDS_MAX
from yunicore.model.requests import RACK_LABEL
from yunicore.simulation.readers.collector import TASKS_MAX, Collector
from yunicore.simulation.workload import Job, Tasks, Workload

COPIES_MAX = 1_000_000

_DEFAULT_USER = "default"
_STAGES = {"map": 0, "reduce": 1}
# The numbers that MapReduce gives to YARN.
_PRIORITIES = {"default": 0, "very_low": 1, "low": 2, "normal": 3, "high": 4, "very_high": 5}
_UNIX_TIMES_S = (10**9, SECONDS_MAX)
_CONTAINER = "container."
_IGNORED = ("container.request.delay", "job.label.expression")
_NOT_RESOURCES = (
    *("host", "start.ms", "end.ms", "duration.ms", "priority", "type"),
    *("execution.type", "allocation.id", "request.delay"),
)


def read_sls(objects: Objects) -> Workload:
    return _SlsReader().read(objects)


def read_rumen(objects: Objects) -> Workload:
    reader = _RumenReader()
    return reader.finish(reader.collector.parse(objects, reader.job))


class _Reader:
    """Both formats count in milliseconds, and imply a cluster: the hosts that they name."""

    def __init__(self, format: str) -> None:
        self.collector = Collector(format)
        self._hosts: dict[str, ListedNode] = {}
        self._node_size = self.collector.amounts.read(NODE_DEFAULTS)

    def finish(self, jobs: list[Job]) -> Workload:
        nodes = sorted(self._hosts.values(), key=attrgetter("id"))
        if nodes:
            cause = "hosts have no size, so without a list of nodes each gets SLS's default of 10 cores and 10 GiB"
            self.collector.notes.add(cause, min(node.line for node in nodes))
        return self.collector.finish(jobs, nodes)

    def _ms(self, entry: Cells, key: str) -> float:
        return self.collector.numbers.read(entry.get(key), key, SECONDS_MAX * 1_000)

    def _span_s(self, entry: Cells, start: str, end: str) -> float:
        if (span_ms := self._ms(entry, end) - self._ms(entry, start)) < 0:
            raise Unusable(f"{end} is before {start}")
        return span_ms / 1_000

    def _container(self, resources: Mapping[str, Any]) -> Mapping[str, float]:
        return check_request(self.collector.amounts.read(as_cells(resources, CONTAINER_DEFAULTS)))

    def _meet_host(self, path: object, line: int) -> None:
        """A host is written /rack/name."""
        if path:
            rack, _, name = read_name(path, "a host").strip("/").rpartition("/")
            if name and name not in self._hosts:
                self._hosts[name] = ListedNode(name, self._node_size, {RACK_LABEL: rack} if rack else {}, line=line)


class _SlsReader(_Reader):
    def __init__(self) -> None:
        super().__init__("sls")
        self._copies = 0
        self._has_node_count = False

    def read(self, objects: Objects) -> Workload:
        parsed = parse_rows(self._job_objects(objects), self._jobs, self.collector.numbers, self.collector.skipped.add)
        jobs = sorted((job for copies in parsed for job in copies), key=attrgetter("line"))
        return self.finish([job if job.id else replace(job, id=str(number)) for number, job in enumerate(jobs)])

    def _job_objects(self, objects: Objects) -> Objects:
        for line, entry in objects:
            if "num.nodes" in entry:
                parse_rows([(line, entry)], self._add_nodes, self.collector.numbers, refuse)
            if "num.nodes" not in entry or "job.tasks" in entry:
                yield line, entry

    def _add_nodes(self, line: int, entry: Cells) -> None:
        if self._has_node_count:
            raise Unusable("num.nodes is given again")
        self._has_node_count = True
        nodes = self.collector.numbers.read_whole(entry["num.nodes"], "num.nodes", NODES_MAX)
        racks = self.collector.numbers.read_whole(entry.get("num.racks", 1), "num.racks", NODES_MAX) or 1
        for number in range(nodes):
            self._meet_host(f"/rack{number % racks}/node{number}", line)

    def _jobs(self, line: int, entry: Cells) -> list[Job]:
        containers = _objects_in(entry, "job.tasks")
        if not containers:
            raise Unusable("job.tasks is missing or empty")
        tasks = sorted((self._tasks(container, line) for container in containers), key=attrgetter("stage"))
        id, user, queue = (_name_in(entry, key) for key in ("job.id", "job.user", "job.queue.name"))
        submit_s = self._ms(entry, "job.start.ms") / 1_000
        count = self._count(entry, "job.count", COPIES_MAX)
        self._copies += count - 1
        if self._copies > COPIES_MAX:
            raise DataError(f"line {line}: job.count makes more than the limit of {COPIES_MAX:,} copies of jobs")
        for key in _IGNORED:
            if any(part.get(key) for part in (entry, *containers)):
                self.collector.notes.add(f"{key} is ignored", line)
        id = id if id and count == 1 else ""
        return [Job(line, id, submit_s, tuple(tasks), user=user or _DEFAULT_USER, queue=queue)] * count

    def _tasks(self, container: Cells, line: int) -> Tasks:
        self._meet_host(container.get("container.host"), line)
        key = next((key for key in ("container.duration.ms", "duration.ms") if key in container), None)
        span = "container.start.ms", "container.end.ms"
        run_s = self._ms(container, key) / 1_000 if key else self._span_s(container, *span)
        kind = (_name_in(container, "container.type") or "map").lower()
        if kind not in _STAGES and kind != "stream":
            raise Unusable("container.type is not map, reduce or stream", kind)
        named = {key.removeprefix(_CONTAINER): value for key, value in container.items() if key.startswith(_CONTAINER)}
        resources = self._container({name: value for name, value in named.items() if name not in _NOT_RESOURCES})
        return Tasks(resources, run_s, self._count(container, "count", TASKS_MAX), stage=_STAGES.get(kind, 0))

    def _count(self, entry: Cells, key: str, most: int) -> int:
        return self.collector.numbers.read_whole(entry.get(key, 1), key, most) or 1


class _RumenReader(_Reader):
    def __init__(self) -> None:
        super().__init__("rumen")

    def job(self, line: int, entry: Cells) -> Job:
        submit_s = self._ms(entry, "submitTime") / 1_000
        tasks = tuple(tasks for kind in _STAGES for tasks in self._stage(entry, kind, line))
        if not tasks:
            raise Unusable("none of its maps and reduces ran")
        priority = _PRIORITIES.get((_name_in(entry, "priority") or "default").lower())
        if priority is None:
            raise Unusable("priority is not one of MapReduce's", entry["priority"])
        if _UNIX_TIMES_S[0] <= submit_s * 1_000 <= _UNIX_TIMES_S[1]:
            self.collector.notes.add("submitTime looks like seconds, but Rumen's times are milliseconds", line)
        id, user = read_name(entry.get("jobID"), "jobID"), _name_in(entry, "user") or _DEFAULT_USER
        return Job(line, id, submit_s, tasks, user=user, queue=_name_in(entry, "queue"), priority=priority)

    def _stage(self, entry: Cells, kind: str, line: int) -> Iterator[Tasks]:
        properties = entry.get("jobProperties")
        keys = {"memory-mb": f"mapreduce.{kind}.memory.mb", "vcores": f"mapreduce.{kind}.cpu.vcores"}
        sizes = {name: properties.get(key) for name, key in keys.items()} if isinstance(properties, dict) else {}
        resources = self._container({name: size for name, size in sizes.items() if size not in ("-1", -1)})
        for task in _objects_in(entry, f"{kind}Tasks"):
            attempts = _objects_in(task, "attempts")
            timed = [one for one in attempts if not any(one.get(key) in (-1, 0) for key in ("startTime", "finishTime"))]
            if not timed:
                self.collector.notes.add("a task with no attempt that ran was left out", line)
                continue
            # A speculative attempt that lost the race may come after the one that succeeded.
            attempt = next((one for one in reversed(timed) if str(one.get("result")).upper() == "SUCCESS"), timed[-1])
            self._meet_host(attempt.get("hostName"), line)
            yield Tasks(resources, self._span_s(attempt, "startTime", "finishTime"), stage=_STAGES[kind])


def _objects_in(entry: Cells, key: str) -> list[Cells]:
    items = entry.get(key) or []
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise Unusable(f"{key} is not a list of objects")
    return items


def _name_in(entry: Cells, key: str) -> str | None:
    return None if entry.get(key) in (None, "") else read_name(entry[key], key)
