"""The public engine, with shorthand for examples."""

from collections import Counter

from yunicore import Ask, Config, Engine, Granted, Revoked


class Cluster(Engine):
    """Nodes are "n1", "n2"... A number stands for so many cpu. Any other keyword is a setting of the config."""

    def __init__(self, *sizes, policies=None, **settings):
        super().__init__(Config(**settings), policies=policies)
        self.revoked = []
        for size in sizes:
            self.grow(size)

    def grow(self, size, **labels):
        labels = {name.replace("model", "gpu.model"): value for name, value in labels.items()}
        self.add_node(f"n{len(self.nodes()) + 1}", _resources(size), labels=labels)

    def ask(self, app, key, size, count=1, **terms):
        """A new application goes in the leaf of its name, if there is one, and is its own user."""
        if app not in [each.id for each in self.apps()]:
            leaves = [queue.path for queue in self.queues() if queue.leaf and queue.path.endswith(f".{app}")]
            self.add_app(app, queue=leaves[0] if leaves else None, user=app)
        self.submit([Ask(app, key, _resources(size), count=count, **terms)])

    def run(self, at=None):
        """One pass. Returns its grants, and leaves what it revoked in `revoked`."""
        if at is not None:
            self.advance_to(at)
        self.take_events()
        self.schedule()
        events = self.take_events()
        self.audit()
        self.revoked = [each for event in events if isinstance(event, Revoked) for each in event.allocations]
        return [each for event in events if isinstance(event, Granted) for each in event.allocations]

    def start(self, app, key, size, count=1, **terms):
        """Ask for what must be granted at once."""
        self.ask(app, key, size, count, **terms)
        granted = self.run()
        assert keys(granted) == [key] * count
        return granted

    def finish(self, key, count=None):
        """Release the oldest `count` units of this key, or all."""
        self.release([each.id for each in self.allocations() if each.key == key][:count])

    def give_way(self):
        """Requeue whatever is revoked, and run a pass."""
        self.release([each.id for each in self.allocations() if each.revoked], requeue=True)
        return self.run()

    def reason(self, app, key):
        return self.explain(app, key).reason


def _resources(size):
    return size if isinstance(size, dict) else {"cpu": size}


def keys(allocations):
    return [each.key for each in allocations]


def nodes(allocations):
    return [each.node for each in allocations]


def gpus(allocations):
    return [each.devices["gpu"] for each in allocations]


def by_app(allocations):
    return Counter(each.app for each in allocations)
