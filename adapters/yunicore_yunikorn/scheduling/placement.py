"""Placement rules: which queue an application goes to."""

from yunicore import InvalidInput
from yunicore_yunikorn.config import PlacementRule, is_queue_name
from yunicore_yunikorn.scheduling import tree
from yunicore_yunikorn.scheduling.apps import AppRecord
from yunicore_yunikorn.scheduling.partition import Partition
from yunicore_yunikorn.scheduling.queues import RECOVERY, ROOT, Queue

DEFAULT_QUEUE = "root.default"
CREATED_DEPTH_MAX = 64
_NO_RULES = (PlacementRule("provided"),)


def rules_of(partition: Partition) -> tuple[PlacementRule, ...]:
    return tuple(partition.config.rules) or _NO_RULES


def place(partition: Partition, app: AppRecord, *, is_forced: bool) -> Queue:
    """Creates the queue if a rule says so. Raises `InvalidInput` if there is none for the application."""
    if partition.config.rules_fault is None:
        for rule in rules_of(partition):
            path = _path_by(rule, partition, app)
            if (is_forced and path == RECOVERY) or (path and _takes(partition, path, app)):
                return _existing_or_new(partition, path)
        if is_forced:
            return _existing_or_new(partition, RECOVERY)
        if DEFAULT_QUEUE in partition.queues and _takes(partition, DEFAULT_QUEUE, app):
            return partition.queues[DEFAULT_QUEUE]
    raise InvalidInput("application rejected: no placement rule matched")


def _takes(partition: Partition, path: str, app: AppRecord) -> bool:
    queue = tree.nearest(partition, path)
    if not queue.admits(app.user, app.groups):
        return False
    if queue.path != path and "@recovery@" in path[len(queue.path) :].split("."):
        raise InvalidInput(f"queue {path} cannot be created: its name is kept for recovery")
    return queue.path != path or (queue.is_leaf and not queue.is_draining)


def _existing_or_new(partition: Partition, path: str) -> Queue:
    queue = tree.nearest(partition, path)
    if queue.path == path:
        if not queue.is_leaf:
            raise InvalidInput(f"queue {path} is not a leaf")
        return queue
    if not path.startswith(f"{ROOT}.") or path.count(".") > CREATED_DEPTH_MAX:
        raise InvalidInput(f"illegal queue name passed in: {path}")
    if queue.is_leaf or queue.is_draining:
        raise InvalidInput(
            f"queue {path} cannot be created: {queue.path} is {'a leaf' if queue.is_leaf else 'draining'}"
        )
    return tree.create(partition, path)


def _path_by(rule: PlacementRule, partition: Partition, app: AppRecord) -> str:
    """In lower case, or empty if the rule does not match."""
    name = {"provided": app.queue, "user": app.user, "fixed": rule.value}.get(rule.name) or ""
    name = app.tag(rule.value) if rule.name == "tag" else name
    if not name or not rule.filter.passes(app.user, app.groups):
        return ""
    is_full = name.startswith(ROOT) if rule.name == "fixed" else rule.name != "user" and name.startswith(f"{ROOT}.")
    if not is_full and rule.name != "fixed":
        name = name.replace(".", "_dot_")
    if not all(map(is_queue_name, name.split("."))):
        raise InvalidInput(f"invalid queue name {name[:200]!r}")
    if not is_full:
        parent = ROOT if rule.parent is None else _parent_by(rule.parent, partition, app)
        if not parent:
            return ""
        name = f"{parent}.{name}"
    return name.lower() if rule.create or name.lower() in partition.queues else ""


def _parent_by(rule: PlacementRule, partition: Partition, app: AppRecord) -> str:
    path = _path_by(rule, partition, app)
    if path and not path.startswith(f"{ROOT}."):
        path = f"{ROOT}.{path}"
    if path in partition.queues and partition.queues[path].is_leaf:
        raise InvalidInput(f"parent rule returned a leaf queue: {path}")
    return path
