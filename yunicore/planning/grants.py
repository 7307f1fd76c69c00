"""Collects the grants of a pass into the columns of one event."""

from yunicore.model.events import UnitsGranted
from yunicore.planning.placer import Placed


def no_grants() -> UnitsGranted:
    return UnitsGranted([], [], {})


def add_placed(grants: UnitsGranted, placed: list[Placed]) -> None:
    for unit in placed:
        if unit.devices:
            grants.devices[len(grants.asks)] = unit.devices
        grants.asks.append(unit.ask.serial)
        grants.nodes.append(unit.slot.node.serial)
