"""Commands about the config and applications."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from urllib.parse import quote

from yunicore.engine.core import Core
from yunicore.ledger.rows import AppRow, QueueRow
from yunicore.model import bounds, events
from yunicore.model.bounds import check_name, check_names
from yunicore.model.config import DEFAULT_QUEUE, WILDCARD, Acl, Config, Rule
from yunicore.model.config_check import check_config, check_queue_name
from yunicore.model.errors import AccessDenied, Conflict, InvalidInput, LimitExceeded, NotFound, show, suggest

IMPLICIT_PREFIX = "acquire:"


def configure(core: Core, config: Config) -> None:
    checked = check_config(config, core.ledger.kinds)
    if not core.ledger.queues or checked != core.ledger.config:
        core.emit(events.Configured(checked))


def add_app(core: Core, id: str, queue: str | None, user: str, groups: Iterable[str]) -> str:
    id, user, groups = check_name(id, "id"), check_name(user, "user"), _check_groups(groups)
    if id.startswith(IMPLICIT_PREFIX):
        raise InvalidInput(f"id is {show(id)}; ids that start with {IMPLICIT_PREFIX!r} are kept for acquire")
    queue = None if queue is None else check_name(queue, "queue")
    app = core.ledger.apps.get(id)
    if app is None:
        path = _choose_queue(core, id, queue, user, groups)
        _create_if_missing(core, path)
        core.emit(events.AppAdded(id, path, user, groups, False))
        return path
    if app.closing:
        raise Conflict(f"application {show(id)} is being removed; release its {app.live} allocations first")
    if (app.user, set(app.groups)) != (user, set(groups)) or queue not in (None, app.queue.path):
        raise Conflict(
            f"application {show(id)} exists with queue {app.queue.path!r}, user {show(app.user)}"
            f" and groups {show(list(app.groups))}; use another id, or move_app"
        )
    return app.queue.path


def implicit_app(core: Core, queue: str | None, user: str, groups: Iterable[str]) -> events.AppAdded:
    """The application that holds the transient asks of one user in one queue. Emits nothing."""
    user, groups = check_name(user, "user"), _check_groups(groups)
    path = _choose_queue(core, IMPLICIT_PREFIX, queue, user, groups)
    return events.AppAdded(_implicit_id(path, user, *groups), path, user, groups, True)


@lru_cache(maxsize=1_024)
def _implicit_id(*parts: str) -> str:
    return IMPLICIT_PREFIX + ":".join([quote(part, safe="") for part in parts])


def ensure_app(core: Core, added: events.AppAdded) -> None:
    if added.id not in core.ledger.apps:
        _create_if_missing(core, added.queue)
        core.emit(added)


def move_app(core: Core, id: str, queue: str) -> None:
    app, path = open_app(core, check_name(id, "id")), check_name(queue, "queue")
    if path != app.queue.path:
        _admit(core, path, app.user, app.groups)
        _create_if_missing(core, path)
        core.emit(events.AppMoved(app.id, path))


def remove_app(core: Core, id: str, reason: str = "app_removed") -> None:
    app = core.ledger.apps.get(check_name(id, "id"))
    if app is None or app.closing:
        return
    require_explicit(app)
    asks = list(app.asks.values())
    core.revoke([row for ask in asks for row in core.ledger.rows_of(ask)], reason)
    core.emit(events.AppClosed(app.id))
    if asks:
        core.emit(events.AsksCancelled([ask.serial for ask in asks]))


def open_app(core: Core, id: str) -> AppRow:
    """An application that takes new asks."""
    app = core.app(id)
    if app.closing:
        raise Conflict(f"application {show(id)} is being removed, and takes nothing new")
    return require_explicit(app)


def require_explicit(app: AppRow) -> AppRow:
    if app.implicit:
        raise Conflict(f"application {show(app.id)} belongs to acquire; cancel the task, or revoke its allocation")
    return app


def _check_groups(groups: Iterable[str]) -> tuple[str, ...]:
    if type(groups) is tuple and not groups:
        return ()
    return tuple(check_names(groups, "groups", bounds.GROUPS_MAX))


def _create_if_missing(core: Core, path: str) -> None:
    if path not in core.ledger.queues:
        core.emit(events.QueueCreated(path))


def _choose_queue(core: Core, app: str, named: str | None, user: str, groups: Sequence[str]) -> str:
    """The named queue; else the host's choice; else that of the first rule that works; else the default queue."""
    if named is None and core.policies.queue is not None:
        try:
            named = core.policies.queue(app, user, groups)
        except Exception as error:
            raise InvalidInput(f"the queue policy failed for {show(app)}: {error!r}") from error
    if named is not None:
        return _admit(core, named, user, groups)
    refusal: InvalidInput | None = None
    for rule in core.ledger.config.rules:
        for path in _paths_of(rule, user, groups):
            if path in core.ledger.queues or template_owner(core, path) is not None:
                try:
                    return _admit(core, path, user, groups)
                except InvalidInput as error:
                    refusal = refusal or error
    default = core.ledger.queues.get(DEFAULT_QUEUE)
    if default is None or default.draining:
        if refusal is not None:
            raise refusal
        leaves = [queue.path for queue in core.ledger.queues.values() if queue.is_leaf and not queue.draining]
        raise NotFound(
            f"no queue was named, no rule places user {show(user)}, and there is no {DEFAULT_QUEUE!r};"
            f" name a queue ({suggest('', leaves)})"
        )
    return _admit(core, DEFAULT_QUEUE, user, groups)


def _paths_of(rule: Rule, user: str, groups: Sequence[str]) -> Iterator[str]:
    if (rule.users or rule.groups) and not _includes(rule, user, groups):
        return
    parts = rule.queue.split(".")
    usable = [group for group in groups if group in rule.groups] or groups
    for group in usable if "{group}" in parts else [""]:
        names = {"{user}": user.replace(".", "_dot_"), "{group}": group.replace(".", "_dot_")}
        yield ".".join([names.get(part, part) for part in parts])


def _includes(members: Acl | Rule, user: str, groups: Sequence[str]) -> bool:
    if user in members.users or WILDCARD in members.users:
        return True
    return any(group in members.groups or WILDCARD in members.groups for group in groups)


def template_owner(core: Core, path: str) -> QueueRow | None:
    """The queue whose template would create `path`, if that does not exist."""
    parent = None if path in core.ledger.queues else core.ledger.queues.get(path.rpartition(".")[0])
    return None if parent is None or parent.settings.template is None else parent


def _admit(core: Core, path: str, user: str, groups: Sequence[str]) -> str:
    """`path`, if it is a leaf that exists or can be created, and every list of submitters on the way has the user."""
    queues, path = core.ledger.queues, check_name(path, "queue")
    acls: list[tuple[str, Acl | None]] = []
    if (nearest := template_owner(core, path)) is not None:
        check_queue_name(path.rpartition(".")[2], "the last part of queue")
        if len(queues) >= bounds.QUEUES_MAX:
            raise LimitExceeded(f"queue {show(path)} cannot be created: there are {bounds.QUEUES_MAX:,} already")
        assert nearest.settings.template is not None
        acls.append((path, nearest.settings.template.submit))
    else:
        nearest = core.queue(path)
        if not nearest.is_leaf:
            below = [queue.path for queue in nearest.children.values()]
            raise InvalidInput(f"queue {show(path)} is a parent; name a queue below it ({suggest('', below)})")
    if nearest.draining:
        raise Conflict(f"queue {show(nearest.path)} was removed from the config, and takes no new applications")
    for where, acl in [*acls, *[(queue.path, queue.settings.submit) for queue in nearest.lineage()]]:
        if acl is not None and not _includes(acl, user, groups):
            raise AccessDenied(f"user {show(user)} is not among those who may submit to {where}")
    return path
