"""What forbids a grant on any node."""

from collections import Counter
from typing import NamedTuple

from tests.oracle.books import QueueNode, is_in, stored, total


class Cap(NamedTuple):
    """The limits of a queue, or of one user or group within it."""

    queue: QueueNode
    kind: str | None
    name: str | None

    @property
    def settings(self):
        if self.kind is None:
            return self.queue.settings
        limits = {getattr(limit, self.kind): limit for limit in self.queue.settings.limits}
        return limits.get(self.name, limits.get("*"))

    @property
    def max(self):
        return stored(self.settings.max)

    def covers(self, app):
        names = {None: [None], "user": [app.user], "group": app.groups}[self.kind]
        return is_in(app, self.queue) and self.name in names

    def used(self, units):
        return total(unit for unit in units if self.covers(unit.ask.app))


def caps_of(app):
    tenants = [(None, None), ("user", app.user), *[("group", group) for group in app.groups]]
    caps = [Cap(queue, *tenant) for queue in app.queue.lineage() for tenant in tenants]
    return [cap for cap in caps if cap.settings is not None]


def amount_of(asks):
    """One unit of an ask, or all that a gang has pending."""
    amounts = Counter()
    for ask in asks:
        amounts.update({name: amount * (ask.pending if ask.gang else 1) for name, amount in ask.needs.items()})
    return amounts


def exceeds(most, used, more):
    return any(used.get(name, 0) + amount > most[name] for name, amount in more.items() if name in most)


def too_many_apps(app, units):
    running = {unit.ask.app for unit in units}
    return app not in running and any(
        sum(map(cap.covers, running)) >= cap.settings.max_running_apps
        for cap in caps_of(app)
        if cap.settings.max_running_apps is not None
    )


def takes_what_is_not_lent(books, app, more, loads):
    """A queue commits the larger of what it does not lend and what is committed in it.

    No grant raises that past a max or the cluster's size, unless plain use would be past it too: then the max or
    the nodes have the say. `loads` are the pairs of application and amounts that count as use.
    """

    def committed(queue, name, loads):
        settings = queue.settings
        kept = stored(settings.guaranteed)[name] - stored(settings.lend)[name] if name in settings.lend else 0
        own = sum(amounts.get(name, 0) for owner, amounts in loads if owner.queue is queue)
        return max(kept, own + sum(committed(child, name, loads) for child in books.children(queue)))

    if not any(queue.settings.lend for queue in books.queues.values()):
        return False
    for queue in app.queue.lineage():
        bounds = stored(queue.settings.max) if queue.parent else books.capacity()
        for name in more.keys() & bounds.keys():
            after = committed(queue, name, [*loads, (app, more)])
            plain = total(books.units_of(queue))[name] + more[name]
            if plain <= bounds[name] < after and after > committed(queue, name, loads):
                return True
    return False
