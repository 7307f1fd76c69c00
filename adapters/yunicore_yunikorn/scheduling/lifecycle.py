"""The states of an application."""

from typing import Literal

from yunicore_yunikorn import messages as si
from yunicore_yunikorn.scheduling import limits
from yunicore_yunikorn.scheduling.apps import App, AppRecord, State
from yunicore_yunikorn.scheduling.asks import NS_PER_S
from yunicore_yunikorn.scheduling.partition import Partition

COMPLETING_NS = 30 * NS_PER_S
FINISHED_KEPT_NS = 3 * 86_400 * NS_PER_S
FINISHED_KEPT = 10_000
STATES_LOGGED = 100

Event = Literal["run", "reject", "complete", "fail", "expire", "resume"]

# An event that has no entry for the state does nothing.
_NEXT_STATE: dict[Event, dict[State, State]] = {
    "run": {"New": "Accepted", "Resuming": "Accepted", "Accepted": "Running", "Completing": "Running"},
    "reject": {"New": "Rejected"},
    "complete": {"Accepted": "Completing", "Running": "Completing", "Completing": "Completed"},
    "fail": {"New": "Failing", "Accepted": "Failing", "Running": "Failing", "Failing": "Failed"},
    "expire": {"Completed": "Expired", "Failed": "Expired", "Rejected": "Expired"},
    "resume": {"New": "Resuming", "Accepted": "Resuming"},
}


def handle(app: App, event: Event, message: str = "") -> None:
    """The caller must retire an application that this may have finished."""
    record, partition = app.record, app.partition
    if advance(partition, record, event, message):
        due_ns = partition.books.now_ns + COMPLETING_NS if record.state == "Completing" else None
        partition.cluster.set_timer(app, "state_due_ns", due_ns)
        if record.state == "Running":
            record.started_ns, record.holds_slot = partition.cluster.wall_ns(), False
        limits.index_active(app)


def advance(partition: Partition, record: AppRecord, event: Event, message: str = "") -> bool:
    """Returns whether the state has changed."""
    state = _NEXT_STATE[event].get(record.state)
    if state is None:
        return False
    cluster = partition.cluster
    record.state = state
    record.state_log = [*record.state_log[1 - STATES_LOGGED :], (cluster.wall_ns(), state)]
    if state != "Rejected":
        announce(partition, record, message or f"{event}Application")
    detail = si.ChangeDetail["APP_REJECT" if state == "Rejected" else f"APP_{state.upper()}"]
    cluster.report(si.EventType.APP, record.id, si.ChangeType.SET, detail, message=message)
    if record.queue in partition.queues:
        cluster.counts[record.queue, state] += 1
    cluster.counts["", state] += 1
    return True


def announce(partition: Partition, record: AppRecord, message: str) -> None:
    update = si.UpdatedApplication(record.id, record.state, record.state_log[-1][0], message)
    partition.cluster.outbox.applications.updated.append(update)


def has_finished(app: App) -> bool:
    return app.record.state in ("Completed", "Failed")


def keep_finished(partition: Partition, record: AppRecord) -> None:
    record.finished_ns = partition.cluster.wall_ns()
    record.state_due_ns = partition.books.now_ns + FINISHED_KEPT_NS
    partition.finished[record.number] = record
    partition.save_app(record)
    if len(partition.finished) > FINISHED_KEPT:
        partition.save_app(partition.finished.pop(next(iter(partition.finished))), is_gone=True)


def expire_finished(partition: Partition) -> int | None:
    """Returns when the next is due."""
    while partition.finished:
        record = next(iter(partition.finished.values()))
        if (record.state_due_ns or 0) > partition.books.now_ns:
            return record.state_due_ns
        advance(partition, record, "expire")
        partition.save_app(partition.finished.pop(record.number), is_gone=True)
    return None
