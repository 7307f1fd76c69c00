"""The signal that more nodes would help: an ask has been tried, and is within every quota but the cluster's size."""

from yunicore_yunikorn import messages as si
from yunicore_yunikorn.scheduling import limits, moves, order
from yunicore_yunikorn.scheduling.amounts import Amounts, fits_under, less, plus, tightest
from yunicore_yunikorn.scheduling.apps import App
from yunicore_yunikorn.scheduling.partition import Partition
from yunicore_yunikorn.scheduling.queues import Queue

_REASON = "request is waiting for cluster resources become available"


def signal(partition: Partition) -> bool:
    """Returns whether any ask was signalled. If so, another look may find more."""
    order.refresh(partition)
    found = [_signal_in(partition, child, {}) for child in order.children_in_order(partition, partition.root)]
    return any(found)


def _signal_in(partition: Partition, queue: Queue, above: Amounts) -> Amounts:
    """Returns the sum of what was signalled."""
    headroom = tightest(above, partition.books.headroom([(queue.account, queue.max)]))
    signalled: Amounts = {}
    if queue.is_leaf:
        for app in order.apps_in_order(queue):
            signalled = plus(signalled, _signal_for(app, less(headroom, signalled)))
    else:
        for child in order.children_in_order(partition, queue):
            signalled = plus(signalled, _signal_in(partition, child, less(headroom, signalled)))
    return signalled


def _signal_for(app: App, headroom: Amounts) -> Amounts:
    headroom = tightest(headroom, limits.tenant_headroom(app))
    signalled: Amounts = {}
    for ask in app.waiting:
        amounts = ask.terms.amounts
        if ask.attempted and fits_under(amounts, headroom):
            headroom = headroom and less(headroom, amounts)
            if not (ask.marks.has_signalled or ask.terms.required_node or app.awaits_placeholder(ask)):
                moves.mark(ask, has_signalled=True)
                request = si.UpdateContainerSchedulingStateRequest(app.id, ask.key, si.SchedulingState.FAILED, _REASON)
                app.partition.cluster.outbox.states.append(request)
                signalled = plus(signalled, amounts)
    return signalled
