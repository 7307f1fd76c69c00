"""The independent model. It adds up durable events in the plainest way, and shares no code with the ledger."""

from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

from tests.faults.settings import ENDED_KEYS_S


@dataclass
class Owner:
    queue: str
    user: str
    implicit: bool
    closing: bool = False


@dataclass(eq=False)
class Want:
    app: str
    key: str
    amounts: dict
    count: int
    mode: str
    priority: int
    # Granted, and not requeued since.
    spent: int = 0
    live: set = field(default_factory=set)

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
        self._now_ns = 0
        self._epoch = None
        self._serials = Counter()
        self._node_ids = {}
        self._wants_by_serial = {}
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
            for probe, seen in self._watches.values():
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
        total = Counter()
        for unit in self.live.values():
            owner = unit.want and self.apps[unit.want.app]
            if (
                node in (None, unit.node)
                and (user is None or (owner and owner.user == user))
                and (queue is None or (owner and f"{owner.queue}.".startswith(f"{queue}.")))
            ):
                total.update(unit.amounts)
        return dict(total)

    def allocations(self):
        return {id: (unit.node, unit.started, unit.revoked) for id, unit in self.live.items()}

    def asks(self):
        return {name: (want.pending, len(want.live), want.priority) for name, want in self.wants.items()}

    # Events

    def _next(self, kind):
        self._serials[kind] += 1
        return self._serials[kind]

    def _on_Opened(self, event):
        self._epoch = event.epoch

    def _on_TimePassed(self, event):
        self._world.require(event.now_ns >= self._now_ns, "lost", "time went back")
        self._now_ns = event.now_ns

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
                is_remembered = self._now_ns - self.key_ended_ns.get(name, -1e30) < ENDED_KEYS_S * 10**9
                self._world.require(name not in self.wants and not is_remembered, "twice", f"{name} was added again")
                want = Want(run.app, key, dict(run.terms.stored), run.count, run.mode, run.terms.priority)
                self.wants[name] = self._wants_by_serial[self._next("ask")] = want

    def _on_AskRestated(self, event):
        want = self._wants_by_serial[event.ask]
        want.count, want.priority = event.count, event.terms.priority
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
        require = self._world.require
        for position, (serial, node_serial) in enumerate(zip(event.asks, event.nodes)):
            want, node = self._wants_by_serial[serial], self._node_ids[node_serial]
            id, devices = f"{self._next('allocation')}-{self._epoch}", event.devices.get(position, {})
            require(want.pending, "twice", f"{want.key} was granted {id} beyond its {want.count} units")
            want.spent += 1
            want.live.add(id)
            self._book(id, Unit(want, node, want.amounts, devices, started=want.mode == "transient"))
            used, capacity = self.usage(node=node), dict(self.nodes[node].capacity)
            require(all(used[kind] <= capacity.get(kind, 0) for kind in want.amounts), "twice", f"{node} is overfull")
            for device in devices.get("gpu", ()):
                sharing = [u for u in self.live.values() if u.node == node and device in u.devices.get("gpu", ())]
                taken = sum(min(unit.amounts["gpu"], 1_000) for unit in sharing)
                require(taken <= 1_000, "twice", f"gpu {device} of {node} is overfull")

    def _on_SurvivorsBooked(self, event):
        for each in event.bookings:
            self._book(each.id, Unit(None, self._node_ids[event.node], dict(each.stored), each.devices, started=True))

    def _book(self, id, unit):
        # The host names its survivors, and an ended name is remembered only for a while.
        is_remembered = self._now_ns - self.key_ended_ns.get(id, -1e30) < ENDED_KEYS_S * 10**9
        self._world.require(id not in self.live and not is_remembered, "twice", f"{id} was booked again")
        self.units[id] = self.live[id] = unit

    def _on_AllocationsStarted(self, event):
        for id in event.ids:
            self.live[id].started = True

    def _on_AllocationsRevoked(self, event):
        for id in event.ids:
            self._world.require(not self.live[id].revoked, "twice", f"{id} was revoked again")
            self.live[id].revoked = True

    def _on_AllocationsEnded(self, event):
        for id in event.ids:
            unit = self.live.pop(id)
            unit.ended, self.key_ended_ns[id] = True, self._now_ns
            if (want := unit.want) is not None:
                want.live.remove(id)
                want.spent -= event.requeue and want.mode == "counted"
                self._drop_want_if_done(next(s for s, each in self._wants_by_serial.items() if each is want))

    def _drop_want_if_done(self, serial):
        want = self._wants_by_serial[serial]
        if not want.pending and not want.live:
            del self._wants_by_serial[serial], self.wants[want.app, want.key]
            if want.mode != "target":
                self.key_ended_ns[want.app, want.key] = self._now_ns
            self._drop_app_if_done(want.app)

    def _drop_app_if_done(self, id):
        owner = self.apps[id]
        if (owner.closing or owner.implicit) and not any(app == id for app, _ in self.wants):
            del self.apps[id]


def _ignore(event):
    """Holds, cursors and deadlines are judged by their effects."""
