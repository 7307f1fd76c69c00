"""The order "least_fragmentation" as docs/packing.md defines it, in plain loops with no cache and no numpy.

Amounts are in thousandths, and memory in bytes. What is free of a device kind is a list with an entry for each device.
"""

from collections import Counter
from typing import NamedTuple

WHOLE = 1_000
DEVICE_KINDS = ("fpga", "gpu")


class Profile(NamedTuple):
    amounts: tuple[tuple[str, int], ...]
    models: tuple[str, ...]


class Node(NamedTuple):
    model: str
    free: dict


class Learner:
    """The mix: units by profile, counted anew once the asks since the last count exceed an eighth of those before."""

    def __init__(self):
        self.mix = Counter()
        self._asks = []
        self._counted = 0

    def see(self, profile, units):
        known = len(self._asks)
        self._asks.append((profile, units))
        if len(self._asks) - self._counted > known / 8:
            self._counted = len(self._asks)
            self.mix = Counter()
            for each, count in self._asks:
                self.mix[each] += count


def usable(node, name, amount):
    if name in DEVICE_KINDS:
        return sum(free for free in node.free[name] if free >= min(amount, WHOLE))
    return node.free[name]


def fits(node, profile):
    is_allowed = not profile.models or node.model in profile.models
    return is_allowed and all(usable(node, name, amount) >= amount for name, amount in profile.amounts)


def worth(node, mix, largest):
    total = weights = 0.0
    for profile, units in mix.items():
        amounts = dict(profile.amounts)
        main = max(amounts, key=lambda name: (name in DEVICE_KINDS, amounts[name] / largest[name]))
        weight = units if main in DEVICE_KINDS else units / 100
        weights += weight
        if fits(node, profile):
            room = {name: usable(node, name, amount) / amount for name, amount in amounts.items()}
            total += weight * (0.75 * room[main] + 0.25 * min(room.values())) * amounts[main] / largest[main]
    return total / weights


def emptiness(node, mix, largest):
    names = {name for profile in mix for name, _ in profile.amounts}
    return sum(usable(node, name, 0) / largest[name] for name in names)


def after(node, profile, devices):
    """`devices` gives the positions of those that the unit takes, by kind."""
    free = dict(node.free)
    for name, amount in profile.amounts:
        if name in DEVICE_KINDS:
            free[name] = [left - min(amount, WHOLE) * (at in devices[name]) for at, left in enumerate(free[name])]
        else:
            free[name] -= amount
    return Node(node.model, free)


def device_choices(node, profile):
    """A unit's first fraction may go on any device with room; any other goes on the fullest."""
    choices, has_chosen = [{}], False
    for name, amount in profile.amounts:
        if name in DEVICE_KINDS:
            free = node.free[name]
            roomy = sorted((at for at, left in enumerate(free) if left >= min(amount, WHOLE)), key=free.__getitem__)
            if amount < WHOLE and not has_chosen:
                options, has_chosen = [[at] for at in roomy], True
            else:
                options = [roomy[: max(1, amount // WHOLE)]]
            choices = [{**choice, name: option} for choice in choices for option in options]
    return choices


def loss(node, profile, devices, mix, largest):
    lost = worth(node, mix, largest) - worth(after(node, profile, devices), mix, largest)
    return lost + 1e-6 * emptiness(node, mix, largest)
