"""Places the units of a bulk script, in its order, for as long as they fit."""

from yunicore.model.events import UnitsGranted
from yunicore.model.resources import Kinds
from yunicore.model.views import NO_DEVICES
from yunicore.planning.bulk import Script
from yunicore.planning.nodes import NodeIndex
from yunicore.planning.order import Lane
from yunicore.planning.placer import Placer


class Performer:
    def __init__(self, script: Script, nodes: NodeIndex, placer: Placer, kinds: Kinds) -> None:
        self.done = 0
        self.is_over = False
        self._script = script
        self._nodes = nodes
        self._placer = placer
        self._kinds = kinds

    def perform(self, grants_max: int) -> tuple[UnitsGranted, set[Lane]]:
        """Charges nodes and gates. The order of contenders is left for the caller to bring up to date."""
        lanes = self._script.lanes[self.done : self.done + grants_max]
        grants = UnitsGranted([], [], {})
        self._place_one_by_one(lanes, grants)
        count = len(grants.nodes)
        grants.asks = self._script.asks[self.done : self.done + count]
        self.done += count
        self.is_over = count < len(lanes) or self.done == len(self._script.lanes)
        return grants, set(lanes[:count])

    def _place_one_by_one(self, lanes: list[Lane], grants: UnitsGranted) -> None:
        find, take = self._nodes.find, self._nodes.take
        for lane in lanes:
            need, owner = lane.need, lane.owner
            for gate in owner.gates:
                if (gate.room - need.packed) & need.guards != need.guards:
                    return
                if not owner.running and gate.apps_left is not None and gate.apps_left <= 0:
                    return
            slot = find(need)
            if slot is None:
                return
            if need.shape.devices:
                devices = grants.devices[len(grants.nodes)] = slot.space().pick(need.shape)
                charge = self._kinds.shape_on(need.shape, slot.node.models)
                take(slot, charge, devices)
            else:
                charge = need.shape
                take(slot, charge, NO_DEVICES)
            for gate in owner.gates:
                gate.room -= charge.packed
            if not owner.running:
                self._placer.note_granted(owner)
            grants.nodes.append(slot.node.serial)
