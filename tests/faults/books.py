"""The independent model. It adds up durable events in the plainest way, and shares no code with the ledger."""

from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

from tests.faults import grants
from tests.faults.settings import ENDED_KEYS_S

# These change nothing that a call's answer is held against.
_UNPROBED = {"TimePassed", "CursorMoved", "CursorStarted", "CursorLagged", "HoldPlaced", "HoldDropped", "Renewed"}


@dataclass
class Owner:
    queue: str
    user: str
    implicit: bool
    closing: bool = False


@dataclass(eq=False)
class Want:
    serial: int
    app: str
    key: str
    amounts: dict
    count: int
    mode: str
    terms: object
    # Granted, and not requeued since.
    spent: int = 0
    live: set = field(default_factory=set)

    @property
    def priority(self):
        return self.terms.priority

    @property
    def gang(self):
        return self.terms.gang and (self.app, self.terms.gang.name or self.key)

    @property
    def pending(self):
        if self.mode == "cancelled":
            return 0
        return max(0, self.count - (len(self.live) if self.mode == "target" else self.spent))


@dataclass
class Unit:
    want: Want | None
    node: str
    amounts: dict
    devices: dict
    started: bool
    revoked: bool = False
    ended: bool = False


class Books:
    def __init__(self, world):
        self._world = world
        self._watches = {}
        self._epoch = None
        self._is_exchanging = False
        self._serials = Counter()
        self._node_ids = {}
        self._wants_by_serial = {}
        self.now_ns = 0
        self.config = None
        self.nodes = {}
        self.apps = {}
        self.wants = {}
        self.key_ended_ns = {}
        # Every allocation that there has been, and those that are live.
        self.units = {}
        self.live = {}
        self.records = {}

    def enter(self, events):
        for event in events:
            name = type(event).__name__
            try:
                getattr(self, f"_on_{name}", _ignore)(event)
            except KeyError as error:
                self._world.require(False, "twice", f"{event} names {error}, which is unknown or over")
            for probe, seen in () if name in _UNPROBED else self._watches.values():
                seen.append(probe(self))

    @contextmanager
    def watching(self, probe):
        """What `probe` finds in each durable state from now on. A call's answer must be true of one of them."""
        seen = [probe(self)]
        self._watches[key := object()] = probe, seen
        try:
            yield seen
        finally:
            del self._watches[key]

    # Questions

    def is_open(self, app):
        return app in self.apps and not self.apps[app].closing

    def usage(self, *, queue=None, user=None, node=None):
        total = {}
        for unit in self.live.values():
            owner = unit.want and self.apps[unit.want.app]
            if (
                node in (None, unit.node)
                and (user is None or (owner and owner.user == user))
                and (queue is None or (owner and f"{owner.queue}.".startswith(f"{queue}.")))
            ):
                for kind, amount in unit.amounts.items():
                    total[kind] = total.get(kind, 0) + amount
        return total

    def allocations(self):
        return {id: (unit.node, unit.devices, unit.started, unit.revoked) for id, unit in self.live.items()}

    def asks(self):
        return {name: (want.pending, len(want.live), want.priority) for name, want in self.wants.items()}

    # Events

    def _next(self, kind):
        self._serials[kind] += 1
        return self._serials[kind]

    def _on_Opened(self, event):
        self._epoch = event.epoch

    def _on_TimePassed(self, event):
        self._world.require(event.now_ns >= self.now_ns, "lost", "time went back")
        self.now_ns = event.now_ns

    def _on_Configured(self, event):
        self.config = event.config

    def _on_RecordsSet(self, event):
        self.records.update({(event.space, key): value for key, value in event.values.items()})

    def _on_NodeSet(self, event):
        if event.id not in self.nodes:
            self._node_ids[self._next("node")] = event.id
        self.nodes[event.id] = event

    def _on_NodeRemoved(self, event):
        del self.nodes[event.id]
        self._world.require(not self.usage(node=event.id), "totals", f"work outlives node {event.id}")

    def _on_AppAdded(self, event):
        self._world.require(event.id not in self.apps, "twice", f"application {event.id} was added again")
        self.apps[event.id] = Owner(event.queue, event.user, event.implicit)

    def _on_AppMoved(self, event):
        self.apps[event.id].queue = event.queue

    def _on_AppClosed(self, event):
        self.apps[event.id].closing = True
        self._drop_app_if_done(event.id)

    def _on_AsksAdded(self, event):
        for run in event.runs:
            for key in run.keys:
                name = run.app, key
                is_remembered = self.now_ns - self.key_ended_ns.get(name, -1e30) < ENDED_KEYS_S * 10**9
                self._world.require(name not in self.wants and not is_remembered, "twice", f"{name} was added again")
                want = Want(self._next("ask"), run.app, key, dict(run.terms.stored), run.count, run.mode, run.terms)
                self.wants[name] = self._wants_by_serial[want.serial] = want

    def _on_AskRestated(self, event):
        want = self._wants_by_serial[event.ask]
        want.count, want.terms = event.count, event.terms
        self._drop_want_if_done(event.ask)

    def _on_AsksCancelled(self, event):
        for serial in event.asks:
            want = self._wants_by_serial[serial]
            if want.mode == "target":
                want.count = 0
            else:
                want.mode = "cancelled"
            self._drop_want_if_done(serial)

    def _on_UnitsGranted(self, event):
        units = []
        for position, (serial, node) in enumerate(zip(event.asks, event.nodes)):
            want, id = self._wants_by_serial[serial], f"{self._next('allocation')}-{self._epoch}"
            self._world.require(want.pending, "twice", f"{want.key} was granted {id} beyond its {want.count} units")
            devices = event.devices.get(position, {})
            units.append(Unit(want, self._node_ids[node], want.amounts, devices, started=want.mode == "transient"))
            self._book(id, units[-1])
        for unit in units:
            for objection in grants.objections(self, unit, is_exchange=self._is_exchanging):
                self._world.require(False, "twice", f"{unit.want.key} was granted on {unit.node}, but {objection}")
            self._world.effects.update(grants.effects(self, unit))
        self._is_exchanging = False

    def _on_SurvivorsBooked(self, event):
        for each in event.bookings:
            want = each.ask and self._wants_by_serial[each.ask]
            self._world.effects["a survivor is adopted" if want else "foreign work is booked"] += 1
            self._book(each.id, Unit(want, self._node_ids[event.node], dict(each.stored), each.devices, started=True))

    def _on_HoldPlaced(self, event):
        self._world.effects[f"hold: {event.kind}"] += 1

    def _on_QueueCreated(self, event):
        self._world.effects["a template makes a queue"] += 1

    def _on_NodesLapsed(self, event):
        self._world.effects["a silent node is withheld"] += 1

    def _on_KeysForgotten(self, event):
        self._world.effects["ended keys are forgotten"] += 1

    def _book(self, id, unit):
        # The host names its survivors, and an ended name is remembered only for a while.
        is_remembered = self.now_ns - self.key_ended_ns.get(id, -1e30) < ENDED_KEYS_S * 10**9
        self._world.require(id not in self.live and not is_remembered, "twice", f"{id} was booked again")
        self.units[id] = self.live[id] = unit
        if "gpu" in unit.amounts:
            model = self.nodes[unit.node].labels["gpu.model"]
            unit.amounts = {**unit.amounts, f"gpu:{model}": unit.amounts["gpu"]}
        if unit.want is not None:
            unit.want.spent += 1
            unit.want.live.add(id)

    def _on_AllocationsStarted(self, event):
        for id in event.ids:
            self.live[id].started = True

    def _on_AllocationsRevoked(self, event):
        self._world.effects[f"revoked: {event.reason}"] += 1
        for id in event.ids:
            self._world.require(not self.live[id].revoked, "twice", f"{id} was revoked again")
            self.live[id].revoked = True

    def _on_AllocationsEnded(self, event):
        self._world.effects[f"ended: {event.reason}"] += 1
        self._is_exchanging = event.reason == "exchanged"
        for id in event.ids:
            unit = self.live.pop(id)
            unit.ended, self.key_ended_ns[id] = True, self.now_ns
            if (want := unit.want) is not None:
                want.live.remove(id)
                want.spent -= event.requeue and want.mode in ("counted", "adopted")
                self._drop_want_if_done(want.serial)

    def _drop_want_if_done(self, serial):
        want = self._wants_by_serial[serial]
        if not want.pending and not want.live:
            del self._wants_by_serial[serial], self.wants[want.app, want.key]
            if want.mode != "target":
                self.key_ended_ns[want.app, want.key] = self.now_ns
            self._drop_app_if_done(want.app)

    def _drop_app_if_done(self, id):
        owner = self.apps[id]
        if (owner.closing or owner.implicit) and not any(app == id for app, _ in self.wants):
            del self.apps[id]


def _ignore(event):
    """Cursors, deadlines and the ends of holds are judged by their effects."""
