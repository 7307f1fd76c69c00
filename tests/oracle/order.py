"""Who is next."""

from tests.oracle.books import App, is_in, total


def dominant_share(used, whole):
    return max([float(used.get(name, 0)) / float(amount) for name, amount in whole.items()], default=0.0)


def priority_of(asks):
    return max(ask.priority for ask in asks)


def in_line(books, queue=None, pending=None):
    """What could be granted next, neediest first: each is one ask, or the pending members of a gang."""
    if queue is None:
        queue, pending = books.queues["root"], [ask for ask in books.asks.values() if ask.pending]
    children = books.children(queue)
    if queue.order != "fair" and not children:
        line = _oldest_first(books, pending)
        yield from line[:1] if queue.order == "fcfs" else line
        return
    apps = [app for app in books.apps.values() if app.queue is queue]
    below = {each: asks for each in children + apps if (asks := [ask for ask in pending if is_in(ask.app, each)])}
    for contender in sorted(below, key=lambda each: _neediness(books, each, below[each])):
        if isinstance(contender, App):
            yield from _oldest_first(books, below[contender])
        else:
            yield from in_line(books, contender, below[contender])


def _oldest_first(books, pending):
    line = {tuple(member for member in books.members(ask) if member.pending) for ask in pending}
    return sorted(line, key=lambda asks: (-priority_of(asks), asks[0].age))


def _neediness(books, contender, pending):
    used, is_app = total(books.units_of(contender)), isinstance(contender, App)
    guarantee = {} if is_app else books.guarantee(contender)
    if any(name in guarantee for ask in pending for name in ask.needs) and dominant_share(used, guarantee) < 1:
        return 0, -priority_of(pending), dominant_share(used, guarantee), contender.age
    for name, amount in books.average(contender.user if is_app else contender).items():
        used[name] += int(amount)
    share = dominant_share(used, books.capacity()) / (1.0 if is_app else contender.settings.weight)
    return 1, -priority_of(pending), share, contender.age
