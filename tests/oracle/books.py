"""The oracle's own books. Commands have the names and arguments of the engine's, and expect valid input."""

from collections import Counter
from dataclasses import dataclass, field

from yunicore import Gang, Queue, Where

WHOLE = 1_000
NS = 10**9


def stored(resources):
    """Thousandths of cpu and gpu; anything else as it is."""
    return {
        name: round(amount * WHOLE) if name == "cpu" or name.startswith("gpu") else amount
        for name, amount in resources.items()
    }


@dataclass(eq=False)
class QueueNode:
    path: str
    age: int
    parent: "QueueNode | None"
    settings: Queue = None
    order: str = "fair"

    def lineage(self):
        return [self, *(self.parent.lineage() if self.parent else [])]


@dataclass(eq=False)
class App:
    id: str
    age: int
    queue: QueueNode
    user: str
    groups: tuple


@dataclass(eq=False)
class Node:
    id: str
    age: int
    size: dict
    labels: dict
    draining: bool = False
    withdrawn: tuple = ()

    @property
    def gpus(self):
        return [str(n) for n in range(self.size.get("gpu", 0) // WHOLE) if str(n) not in self.withdrawn]

    @property
    def capacity(self):
        capacity = {**self.size, "gpu": WHOLE * len(self.gpus)}
        return {name: capacity[name] for name in ("cpu", "memory", "gpu", "disk") if capacity.get(name)}


@dataclass(eq=False)
class Request:
    app: App
    key: str
    age: int
    needs: dict
    pending: int
    priority: int
    where: Where
    gang: Gang | None
    duration_ns: int | None
    preemptible: bool
    submitted_ns: int
    next_index: int = 0
    returned: list = field(default_factory=list)
    cancelled: bool = False


@dataclass(eq=False)
class Unit:
    ask: Request
    node: Node
    gpus: tuple
    granted_ns: int
    index: int = -1
    revoked: bool = False

    def __post_init__(self):
        self.charge = dict(self.ask.needs)
        if self.gpus and "gpu.model" in self.node.labels:
            self.charge["gpu:" + self.node.labels["gpu.model"]] = self.charge["gpu"]

    @property
    def name(self):
        return self.ask.app.id, self.ask.key, self.index


def total(units):
    amounts = Counter()
    for unit in units:
        for name, amount in unit.charge.items():
            amounts[name] += amount
    return amounts


class Books:
    def __init__(self, config):
        self.queues, self.apps, self.nodes, self.asks = {}, {}, {}, {}
        self.units = []
        self.now_ns = 0
        # By queue or user: when its use last changed, and its average use then.
        self.averages = {}
        self._age = 0
        self.config = config
        self.configure(config)

    def _next_age(self):
        self._age += 1
        return self._age

    def configure(self, config):
        """A queue that is left out stays, as it was, for as long as it has applications."""
        self._fold_history(self.units)
        self.config = config
        if config.usage_half_life_s is None:
            self.averages = {}
        self._fold_history(self.units)
        kept = {queue for app in self.apps.values() for queue in app.queue.lineage()}

        def lay_out(settings, parent):
            path = f"{parent.path}.{settings.name}" if parent else "root"
            queue = self.queues.setdefault(path, QueueNode(path, self._next_age(), parent))
            queue.settings, queue.order = settings, settings.order or parent.order
            kept.add(queue)
            for child in settings.queues:
                lay_out(child, queue)

        queues = config.queues or [Queue("default")]
        lay_out(Queue("root", queues=queues, order=config.order, limits=config.limits), None)
        self.queues = {path: queue for path, queue in self.queues.items() if queue in kept}

    def advance_to(self, time_s):
        self.now_ns = time_s * NS

    def add_node(self, id, resources, *, labels=None):
        self.nodes[id] = Node(id, self._next_age(), stored(resources), labels or {})

    def update_node(self, id, resources=None, *, labels=None, draining=None, withdrawn=None):
        node = self.nodes[id]
        node.size = node.size if resources is None else stored(resources)
        node.labels = node.labels if labels is None else labels
        node.draining = node.draining if draining is None else draining
        node.withdrawn = node.withdrawn if withdrawn is None else tuple(withdrawn.get("gpu", ()))
        node.withdrawn = tuple(name for name in node.withdrawn if int(name) * WHOLE < node.size.get("gpu", 0))

    def remove_node(self, id, *, requeue=False):
        node = self.nodes.pop(id)
        self.release([unit.name for unit in self.units if unit.node is node], requeue=requeue)

    def add_app(self, id, *, queue, user, groups=()):
        self.apps[id] = App(id, self._next_age(), self.queues[queue], user, tuple(groups))

    def move_app(self, id, queue):
        app = self.apps[id]
        if app.queue.path != queue:
            units = [unit for unit in self.units if unit.ask.app is app]
            self._fold_history(units)
            app.queue, former = self.queues[queue], app.queue
            self._fold_history(units, without=[each for each in app.queue.lineage() if each not in former.lineage()])

    def submit(self, asks):
        for ask in asks:
            gang = ask.gang if isinstance(ask.gang, Gang) else Gang(None if ask.gang is True else ask.gang)
            self.asks[ask.app, ask.key] = Request(
                self.apps[ask.app],
                ask.key,
                self._next_age(),
                stored(ask.resources),
                ask.count,
                ask.priority,
                ask.where or Where(),
                Gang(gang.name or ask.key, gang.same) if ask.gang else None,
                None if ask.duration_s is None else ask.duration_s * NS,
                ask.preemptible,
                self.now_ns,
            )

    def cancel(self, app, keys):
        for ask in [member for key in keys for member in self.members(self.asks[app, key])]:
            ask.pending, ask.cancelled = 0, True
        for unit in self.units:
            unit.revoked |= unit.ask.cancelled

    def set_priority(self, app, key, priority):
        for ask in self.members(self.asks[app, key]):
            ask.priority = priority

    def release(self, names, *, requeue=False):
        """Units are named by (app, key, index)."""
        names = set(names)
        ended = [unit for unit in self.units if unit.name in names]
        self._fold_history(ended)
        self.units = [unit for unit in self.units if unit.name not in names]
        for unit in ended:
            if requeue and not unit.ask.cancelled:
                unit.ask.pending += 1
                unit.ask.returned.append(unit.index)

    def book(self, unit):
        ask = unit.ask
        self._fold_history([unit])
        if ask.returned:
            unit.index = min(ask.returned)
            ask.returned.remove(unit.index)
        else:
            unit.index, ask.next_index = ask.next_index, ask.next_index + 1
        ask.pending -= 1
        self.units.append(unit)

    # Sums

    def members(self, ask):
        if ask.gang is None:
            return [ask]
        return [each for each in self.asks.values() if each.app is ask.app and each.gang == ask.gang]

    def children(self, queue):
        return [child for child in self.queues.values() if child.parent is queue]

    def capacity(self):
        return sum((Counter(node.capacity) for node in self.nodes.values()), Counter())

    def guarantee(self, queue):
        """Its own, and for what it does not name, the sum of its children's."""
        below = sum((Counter(self.guarantee(child)) for child in self.children(queue)), Counter())
        return {name: amount for name, amount in {**below, **stored(queue.settings.guaranteed)}.items() if amount}

    def units_of(self, account):
        """`account` is a queue, an application or the name of a user."""
        return [unit for unit in self.units if is_in(unit.ask.app, account)]

    def average(self, account):
        """Past use, of which half is forgotten in each half-life."""
        if account not in self.averages:
            return {}
        then_ns, average = self.averages[account]
        left = 0.5 ** ((self.now_ns - then_ns) / (self.config.usage_half_life_s * NS))
        used = total(self.units_of(account))
        return {name: average.get(name, 0.0) * left + used[name] * (1.0 - left) for name in {*average, *used}}

    def _fold_history(self, changing, without=()):
        """Call before these units come or go. The queues `without` have them already, but did not until now."""
        if self.config.usage_half_life_s is None:
            return
        units = self.units
        for account in {each for unit in changing for each in (unit.ask.app.user, *unit.ask.app.queue.lineage())}:
            self.units = [unit for unit in units if unit not in changing] if account in without else units
            self.averages[account] = self.now_ns, self.average(account)
        self.units = units


def is_in(app, account):
    if isinstance(account, QueueNode):
        return app.queue is account or app.queue.path.startswith(account.path + ".")
    return account is app or account == app.user
