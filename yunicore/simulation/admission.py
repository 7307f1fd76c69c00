"""Turns a trace's users into applications, and keeps out the jobs that could never start."""

from collections.abc import Iterator

from msgspec import Struct

from yunicore import Ask, Config, Engine, InvalidInput, Queue, Template
from yunicore.simulation.workload import Job

POOL = "pool"


class Tenant(Struct, frozen=True):
    app: str
    queue: str


class Refusal(Struct, frozen=True):
    cause: str
    example: str


def engine_with_pool(config: Config, cpus: int) -> Engine:
    engine = Engine(config)
    engine.add_node(POOL, {"cpu": cpus})
    return engine


def deals_users(config: Config) -> bool:
    """A trace names no queue of the config. Without rules, users are dealt to its queues in turn."""
    return not config.rules and len(list(_seats(config, "root"))) > 1


class Admission:
    """A user is one application, so that fairness is among users; one for each group, if the config looks at groups."""

    def __init__(self, engine: Engine, config: Config, cpus: int) -> None:
        self._engine = engine
        self._cpus = cpus
        # What does not start on an idle cluster never will, and in a strict queue it would block all behind it.
        self._idle = engine_with_pool(config, cpus)
        self._by_group = _looks_at_groups(config)
        self._seats = [] if config.rules else list(_seats(config, "root"))
        self._next_seat = 0
        self._tenants: dict[tuple[str, str | None], Tenant | Refusal] = {}
        self._verdicts: dict[tuple[str, str | None, int], Tenant | Refusal] = {}

    def admit(self, job: Job) -> Tenant | Refusal:
        kind = job.user, job.group if self._by_group else None, job.cpus
        verdict = self._verdicts.get(kind)
        if verdict is None:
            verdict = self._verdicts[kind] = self._judge(*kind)
        return verdict

    def _judge(self, user: str, group: str | None, cpus: int) -> Tenant | Refusal:
        if cpus > self._cpus:
            return Refusal("needs more processors than the pool has", f"{cpus:,} of {self._cpus:,}")
        if (user, group) not in self._tenants:
            self._tenants[user, group] = self._enrol(user, group)
        tenant = self._tenants[user, group]
        if isinstance(tenant, Tenant):
            explanation = self._idle.dry_run(Ask(tenant.app, "job", {"cpu": cpus}))
            if explanation.reason != "ready":
                return Refusal("needs more processors than the config ever allows it", explanation.message)
        return tenant

    def _enrol(self, user: str, group: str | None) -> Tenant | Refusal:
        app, groups = (user, []) if group is None else (f"{user} in {group}", [group])
        problem = ""
        for queue in self._queues_to_try(user):
            try:
                path = self._engine.add_app(app, queue=queue, user=user, groups=groups)
            except InvalidInput as error:
                problem = problem or str(error)
                continue
            self._idle.add_app(app, queue=path, user=user, groups=groups)
            return Tenant(app, path)
        return Refusal("no queue takes its user", problem)

    def _queues_to_try(self, user: str) -> Iterator[str | None]:
        if not self._seats:
            yield None  # The rules decide.
        for _ in self._seats:
            path, has_template = self._seats[self._next_seat]
            self._next_seat = (self._next_seat + 1) % len(self._seats)
            yield f"{path}.{user.replace('.', '_dot_')}" if has_template else path


def _seats(parent: Config | Queue, path: str) -> Iterator[tuple[str, bool]]:
    """Each leaf, and each queue that makes leaves from a template, with whether it is the latter."""
    for queue in parent.queues:
        yield from _seats(queue, f"{path}.{queue.name}")
    if parent.template is not None or (isinstance(parent, Queue) and not parent.queues):
        yield path, parent.template is not None


def _looks_at_groups(settings: Config | Template) -> bool:
    if any(limit.group for limit in settings.limits) or (settings.submit is not None and settings.submit.groups):
        return True
    if isinstance(settings, Config) and any(rule.groups or "{group}" in rule.queue for rule in settings.rules):
        return True
    if isinstance(settings, Config | Queue):
        return any(below is not None and _looks_at_groups(below) for below in (settings.template, *settings.queues))
    return False
