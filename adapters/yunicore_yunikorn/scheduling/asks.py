"""Asks. An ask keeps its object when it is allocated, and goes when its allocation ends."""

import re
from typing import TYPE_CHECKING

from msgspec import Struct

from yunicore_yunikorn import messages as si
from yunicore_yunikorn.scheduling.amounts import Amounts

if TYPE_CHECKING:
    from yunicore_yunikorn.scheduling.apps import App

NS_PER_S = 1_000_000_000
REQUIRED_NODE_TAG = "yunikorn.apache.org/requiredNode"
CREATION_TIME_TAG = "creationTime"
FOREIGN_TAG = "foreign"

_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
_SECONDS_MAX = (2**63 - 1) // NS_PER_S


class Details(Struct, frozen=True, omit_defaults=True, gc=False):
    """What the books do not know of an ask. It is stored as the ask's data, unless it is all defaults."""

    tags: dict[str, str] = {}
    task_group: str = ""
    placeholder: bool = False
    originator: bool = False
    policy: si.PreemptionPolicy = si.PreemptionPolicy()
    recovered: bool = False
    # Set where they are not those of the ask's row: the time of arrival, and its number.
    created_ns: int | None = None
    arrival: int | None = None


NO_DETAILS = Details()


class Terms:
    """What a run of asks has in common. `created_ns` is on the wall clock."""

    __slots__ = ("amounts", "created_ns", "details", "is_plain", "priority", "required_node", "shape", "size")

    def __init__(self, amounts: Amounts, priority: int, details: Details, arrived_ns: int) -> None:
        self.amounts = amounts
        self.priority = priority
        self.details = details
        self.created_ns = arrived_ns if details.created_ns is None else details.created_ns
        self.required_node = details.tags.get(REQUIRED_NODE_TAG, "")
        self.is_plain = not (self.required_node or details.task_group)
        self.shape = tuple(sorted(amounts.items()))
        self.size = sum(amounts.values())


class Marks(Struct, frozen=True, omit_defaults=True, gc=False):
    """What has happened to an ask. Most have none of it."""

    reserved_ns: int | None = None
    preemption_tried_ns: int | None = None
    has_preempted: bool = False
    has_signalled: bool = False
    # While a real ask awaits the release of a placeholder: its key, and the node that the ask will have.
    replaces: str | None = None
    next_node: str | None = None
    used_placeholder: bool = False


NO_MARKS = Marks()


# There can be millions, so the collector ignores them. An application empties its lists when it goes.
class Ask(Struct, eq=False, gc=False):
    """`number` names it in the books. It has an `id` and a `node` once it is allocated."""

    key: str
    app: "App"
    terms: Terms
    number: int
    arrival: int
    id: str = ""
    node: str = ""
    marks: Marks = NO_MARKS
    # Whether a cycle has got as far as looking for room for it.
    attempted: bool = False

    @property
    def is_waiting(self) -> bool:
        return not self.id and self.marks.replaces is None


def rank(ask: Ask) -> tuple[int, int, int]:
    return -ask.terms.priority, ask.terms.created_ns, ask.arrival


def newest_first(ask: Ask) -> tuple[int, int]:
    return -ask.terms.created_ns, -ask.arrival


def tagged_time_ns(text: str | None) -> int | None:
    """A tag's epoch seconds, or None if it has none."""
    if text is None or not _INTEGER.fullmatch(text) or not -(2**63) <= int(text) < 2**63:
        return None
    return max(-_SECONDS_MAX, min(int(text), _SECONDS_MAX)) * NS_PER_S
