"""Why a request waits, once every node has been offered."""

from collections.abc import Iterator

from yunicore import Explanation
from yunicore_yarn.config import FairConfig
from yunicore_yarn.scheduling.cluster import Cluster
from yunicore_yarn.scheduling.state import App, Request
from yunicore_yarn.scheduling.vectors import Vector, minus, plus, within
from yunicore_yarn.simulating.offering import Offering


def why_waiting(cluster: Cluster, offering: Offering, request: Request) -> Explanation:
    app, size = request.app, _counted(cluster, request.size)
    if not app.is_active:
        message = "a limit on running applications holds it back"
        return Explanation(reason="over_limit", message=message, queue=app.queue, limit="max_running_apps")
    if not offering.could_hold(size):
        return Explanation(reason="never_fits", message="once it is rounded up, no node is large enough")
    for path, maximum in _maxima(cluster, app):
        used = minus(cluster.accounts.queue_used(path), cluster.accounts.queue_reserved(path))
        if _is_above(cluster, plus(used, size), maximum):
            return Explanation(reason="over_limit", message=f"{path} is at its maximum", queue=path, limit="max")
    if not offering.has_room(size, is_reserved=False):
        if offering.has_room(size, is_reserved=True):
            return Explanation(reason="held", message="the nodes that have room are reserved")
        free = minus(
            cluster.capacity(), minus(cluster.accounts.queue_used("root"), cluster.accounts.queue_reserved("root"))
        )
        if within(size, free):
            return Explanation(reason="fragmented", message="there is room in the cluster, but on no one node")
        return Explanation(reason="no_room", message="no node has room")
    if request is not app.waiting[0]:
        return Explanation(reason="behind", message="an earlier request of its application waits")
    if _is_past_user_limit(cluster, app):
        message = f"{app.user} is past the user limit of {app.queue}"
        return Explanation(reason="over_limit", message=message, queue=app.queue, limit="user limit")
    return Explanation(reason="held", message="the room is kept for a reservation or for an earlier request")


def queue_too_small(cluster: Cluster, app: App, size: Vector) -> str | None:
    """The queue, at or above its own, whose maximum could not hold one such container."""
    size = _counted(cluster, size)
    return next((path for path, maximum in _maxima(cluster, app) if _is_above(cluster, size, maximum)), None)


def _counted(cluster: Cluster, size: Vector) -> Vector:
    return size[:1] if cluster.policy.is_memory_only else size


def _is_above(cluster: Cluster, amounts: Vector, maximum: Vector) -> bool:
    """A maximum of the whole cluster's size says only that there is no room."""
    return any(amount > most < whole for amount, most, whole in zip(amounts, maximum, cluster.capacity()))


def _maxima(cluster: Cluster, app: App) -> Iterator[tuple[str, Vector]]:
    if isinstance(cluster.config.scheduler, FairConfig):
        return ((queue.path, queue.maximum) for queue in app.place.leaf.lineage)
    return ((queue.path, queue.slices[""].maximum) for queue in app.place.lineage)


def _is_past_user_limit(cluster: Cluster, app: App) -> bool:
    """Headroom is the least of three things, and the caller has ruled out the queue's limit and the cluster's room."""
    return not isinstance(cluster.config.scheduler, FairConfig) and not all(cluster.policy.headroom(app)[:2])
