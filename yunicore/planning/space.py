"""What is free on one node, now or in some imagined future."""

from yunicore.ledger.rows import NodeRow
from yunicore.model.events import DeviceNames
from yunicore.model.resources import GUARD, LANE_MASK, WHOLE_DEVICE, Kinds, Shape
from yunicore.model.views import Devices


class Space:
    __slots__ = ("devices", "free", "kinds")

    def __init__(self, kinds: Kinds, free: int, devices: dict[str, dict[str, int]]) -> None:
        self.kinds = kinds
        # Guarded like a room, and like one it may be negative. Its device lanes are plain sums.
        self.free = free
        # The free thousandths of each usable device, by kind.
        self.devices = devices

    @staticmethod
    def of(node: NodeRow, kinds: Kinds, *, empty: bool = False) -> "Space":
        used = {} if empty else node.device_used
        devices = {
            kind: {name: WHOLE_DEVICE - used.get((kind, name), 0) for name in node.usable_devices(kind)}
            for kind in node.devices
        }
        return Space(kinds, kinds.guards + node.capacity - (0 if empty else node.used), devices)

    def copy(self) -> "Space":
        return Space(self.kinds, self.free, {kind: dict(free) for kind, free in self.devices.items()})

    def take(self, shape: Shape, devices: Devices, sign: int = 1) -> None:
        self.free -= sign * shape.packed
        for kind, amount in shape.devices:
            free = self.devices.get(kind, {})
            for name in devices.get(kind, ()):
                if name in free:
                    free[name] -= sign * min(amount, WHOLE_DEVICE)

    def give(self, shape: Shape, devices: Devices) -> None:
        self.take(shape, devices, -1)

    def room(self) -> int:
        """`free`, with each device lane set to the most that one unit could take there.

        That is all the wholly free devices or, if there is none, the largest free fraction. A unit takes either
        whole devices or part of one, so the ordinary packed test then decides whether it fits.
        """
        room = self.free
        for kind, free in self.devices.items():
            amounts = list(free.values())
            most = WHOLE_DEVICE * amounts.count(WHOLE_DEVICE) or max(amounts, default=0)
            shift = self.kinds.shifts[kind]
            room += (GUARD + most - (room >> shift & LANE_MASK)) << shift
        return room

    def fits(self, shape: Shape) -> bool:
        room = self.room() if shape.devices else self.free
        return (room - shape.packed) & shape.guards == shape.guards

    def covers(self, shape: Shape, devices: Devices) -> bool:
        """Whether a unit that was taken from here, on these devices, has all of its room."""
        guards = shape.guards & ~self.kinds.device_guards
        return self.free & guards == guards and all(
            self.devices[kind][name] >= 0 for kind, names in devices.items() for name in names
        )

    def free_in_all(self, name: str) -> int:
        if name in self.devices:
            return sum(free for free in self.devices[name].values() if free > 0)
        return max(0, self.kinds.room_in(self.free, name))

    def pick(self, shape: Shape) -> DeviceNames:
        """Devices for a unit that fits: the first free ones, or for a fraction the fullest that has room."""
        return {kind: _pick(self.devices[kind], amount) for kind, amount in shape.devices}

    def set_aside(self, shape: Shape) -> None:
        """Take a unit that need not fit. Of a kind of device that it lacks, nothing is left."""
        room, picked = self.room(), {}
        for kind, amount in shape.devices:
            if self.kinds.room_in(room, kind) >= amount:
                picked[kind] = _pick(self.devices[kind], amount)
            else:
                self.devices[kind] = dict.fromkeys(self.devices[kind], 0)
        self.take(shape, picked)

    def meet(self, other: "Space | None") -> "Space":
        """What is free in both."""
        if other is None:
            return self
        free = 0
        for shift in self.kinds.shifts.values():
            free |= min(self.free >> shift & LANE_MASK, other.free >> shift & LANE_MASK) << shift
        devices = {
            kind: {name: min(amount, other.devices[kind][name]) for name, amount in amounts.items()}
            for kind, amounts in self.devices.items()
        }
        return Space(self.kinds, free, devices)


def _pick(free: dict[str, int], amount: int) -> tuple[str, ...]:
    if amount < WHOLE_DEVICE:
        return (min((name for name in free if free[name] >= amount), key=free.__getitem__),)
    return tuple([name for name in free if free[name] == WHOLE_DEVICE][: amount // WHOLE_DEVICE])
