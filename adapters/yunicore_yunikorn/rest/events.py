"""The ring of recent events, as REST shows it. An event's id is its position among all since the start."""

from itertools import islice
from typing import Any, NamedTuple

from starlette.exceptions import HTTPException

from yunicore_yunikorn import messages as si
from yunicore_yunikorn.scheduling.cluster import Cluster

BATCH_EVENTS_MAX = 10_000


class Batch(NamedTuple):
    """The ring holds the ids from `lowest_id` up to, not including, `next_id`."""

    lowest_id: int
    next_id: int
    records: list[si.EventRecord]


def read_batch(start: int, count: int, cluster: Cluster) -> Batch:
    """It has no records if `start` is not in the ring."""
    if not cluster.record.tracks_events:
        raise HTTPException(500, "Event tracking is disabled")
    lowest_id, next_id = cluster.event_count - len(cluster.events), cluster.event_count
    if not lowest_id <= start < next_id:
        return Batch(lowest_id, next_id, [])
    skipped = start - lowest_id
    return Batch(lowest_id, next_id, list(islice(cluster.events, skipped, skipped + min(count, BATCH_EVENTS_MAX))))


def event_body(event: si.EventRecord) -> dict[str, Any]:
    fields = {
        "type": event.type,
        "objectID": event.object_id,
        "message": event.message,
        "timestampNano": event.timestamp_nano,
        "eventChangeType": event.event_change_type,
        "eventChangeDetail": event.event_change_detail,
        "referenceID": event.reference_id,
    }
    quantities = {name: {"value": amount} if amount else {} for name, amount in (event.resource or {}).items()}
    return {
        **{key: value for key, value in fields.items() if value},
        "resource": {"resources": quantities} if quantities else {},
    }
