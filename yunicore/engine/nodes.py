"""Commands about nodes."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from yunicore.engine import survivors
from yunicore.engine.core import Core
from yunicore.ledger.nodes import model_lanes
from yunicore.model import bounds, events
from yunicore.model.bounds import check_flag, check_items, check_mapping, check_name, check_names
from yunicore.model.errors import Conflict, InvalidInput, LimitExceeded, NotFound, show
from yunicore.model.events import DeviceNames
from yunicore.model.requests import NodeResources, Survivor
from yunicore.model.resources import WHOLE_DEVICE, Stored, parse_quantity
from yunicore.model.views import Allocation, Reconciliation


def add_node(
    core: Core,
    id: str,
    resources: NodeResources,
    labels: Mapping[str, str] | None,
    running: Iterable[Survivor | Allocation],
) -> None:
    id = check_name(id, "id")
    capacity, devices = _check_resources(core, resources, None)
    described = events.NodeSet(id, capacity, devices, {}, {} if labels is None else _check_labels(labels), False)
    node = core.ledger.nodes.get(id)
    if node is not None:
        known = node.described
        same_capacity = known.capacity == capacity and (known.devices == devices or not _names_devices(resources))
        if not same_capacity or known.labels != described.labels:
            raise Conflict(f"node {show(id)} is registered with other resources or labels; change it with update_node")
        described = known
    booking = survivors.check(core, described, running)
    check_totals(core, described, booking.used)
    if node is None:
        core.emit(described)
    booking.emit(core)


def update_node(
    core: Core,
    id: str,
    resources: NodeResources | None,
    labels: Mapping[str, str] | None,
    draining: bool | None,
    withdrawn: Mapping[str, Sequence[str]] | None,
) -> None:
    known = core.node(check_name(id, "id")).described
    described = msgspec.structs.replace(known)
    if resources is not None:
        described.capacity, described.devices = _check_resources(core, resources, known.devices)
    if labels is not None:
        described.labels = _check_labels(labels)
    if draining is not None:
        described.draining = check_flag(draining, "draining")
    asked = known.withdrawn if withdrawn is None else _check_withdrawn(core, withdrawn, described)
    described.withdrawn = {
        kind: out
        for kind, names in described.devices.items()
        if (out := tuple(n for n in names if n in asked.get(kind, ())))
    }
    check_totals(core, described, Counter())
    if described != known:
        core.emit(described)


def remove_node(core: Core, id: str, requeue: bool, reason: str = "lost") -> None:
    check_flag(requeue, "requeue")
    node = core.ledger.nodes.get(check_name(id, "id"))
    if node is not None:
        if ids := list(core.ledger.ids_on(node)):
            core.emit(events.AllocationsEnded(ids, reason, requeue))
        core.emit(events.NodeRemoved(node.id))


def reconcile(core: Core, id: str, running: Iterable[str | Survivor | Allocation]) -> Reconciliation:
    node = core.node(id)
    items = check_items(running, "running")
    reported = check_names([item.id if isinstance(item, Survivor | Allocation) else item for item in items], "running")
    present = set(reported)
    return Reconciliation(
        unknown=[id for id in reported if id not in core.ledger.ids_on(node)],
        missing=[row.id for row in core.ledger.rows_on(node) if row.started and row.id not in present],
    )


def _names_devices(resources: NodeResources) -> bool:
    return any(isinstance(value, Sequence) and not isinstance(value, str) for value in resources.values())


def _check_resources(core: Core, resources: NodeResources, former: DeviceNames | None) -> tuple[Stored, DeviceNames]:
    kinds = core.ledger.kinds
    capacity: dict[str, int] = {}
    devices: DeviceNames = {}
    for name, value in check_mapping(resources, "resources", bounds.RESOURCE_KINDS_MAX).items():
        kind = kinds.find(name, "resources")
        field = f"resources[{kind.name!r}]"
        if kind.unit == "device" and isinstance(value, Sequence) and not isinstance(value, str | bytes):
            names = check_names(value, field, bounds.DEVICES_PER_NODE_MAX)
            if len(names) != len(value):
                raise InvalidInput(f"{field} is {show(value)}; name each device once")
            amount = WHOLE_DEVICE * len(names)
        else:
            amount = parse_quantity(value, kind, field)
            names = _numbered(amount, (former or {}).get(kind.name, ()), field) if kind.unit == "device" else []
        if amount:
            capacity[kind.name] = amount
        if names:
            devices[kind.name] = tuple(names)
    return tuple(sorted(capacity.items())), dict(sorted(devices.items()))


def _numbered(amount: int, former: tuple[str, ...], field: str) -> list[str]:
    """Names for a count of devices. Those that the node has keep theirs, or work on them would be counted nowhere."""
    count, fraction = divmod(amount, WHOLE_DEVICE)
    if fraction or count > bounds.DEVICES_PER_NODE_MAX:
        raise InvalidInput(
            f"{field} is {amount / WHOLE_DEVICE:g}; give a whole number up to {bounds.DEVICES_PER_NODE_MAX:,},"
            " or a list of device names"
        )
    return list(dict.fromkeys([*former, *map(str, range(count))]))[:count]


def _check_labels(labels: Mapping[str, str]) -> dict[str, str]:
    checked = {}
    for name, value in check_mapping(labels, "labels", bounds.LABELS_MAX).items():
        is_blank = isinstance(value, str) and not value  # A label may be a bare flag.
        checked[check_name(name, "a name in labels")] = "" if is_blank else check_name(value, f"labels[{show(name)}]")
    return checked


def _check_withdrawn(core: Core, withdrawn: Mapping[str, Sequence[str]], node: events.NodeSet) -> DeviceNames:
    checked = {}
    for written, names in check_mapping(withdrawn, "withdrawn", bounds.RESOURCE_KINDS_MAX).items():
        kind = core.ledger.kinds.find(written, "withdrawn").name
        checked[kind] = tuple(check_names(names, f"withdrawn[{show(kind)}]", bounds.DEVICES_PER_NODE_MAX))
        for name in checked[kind]:
            if name not in node.devices.get(kind, ()):
                has = show(list(node.devices.get(kind, ())))
                raise NotFound(f"node {show(node.id)} has no {show(kind)} device {show(name)}; it has {has}")
    return checked


def check_totals(core: Core, described: events.NodeSet, booked: Counter[str]) -> None:
    """Whatever is granted later, no total may outgrow its lane."""
    ledger, kinds = core.ledger, core.ledger.kinds
    if len(kinds.by_name.keys() | set(model_lanes(described).values())) > bounds.RESOURCE_KINDS_MAX:
        raise LimitExceeded(f"resource kinds and device models together are limited to {bounds.RESOURCE_KINDS_MAX}")
    own = dict(described.capacity)
    capacity, used = kinds.unpack(ledger.capacity), kinds.unpack(ledger.root.used + ledger.foreign_used)
    for name in own.keys() | booked.keys():
        if capacity.get(name, 0) + used.get(name, 0) + own.get(name, 0) + booked[name] <= bounds.AMOUNT_MAX:
            continue
        sizes = {
            node.id: (kinds.unpack(node.capacity).get(name, 0), kinds.unpack(node.used).get(name, 0))
            for node in ledger.nodes.values()
        }
        sizes[described.id] = own.get(name, 0), sizes.get(described.id, (0, 0))[1] + booked[name]
        if sum(map(max, sizes.values())) > bounds.AMOUNT_MAX:
            most = bounds.AMOUNT_MAX // kinds.by_name[name].scale
            raise LimitExceeded(f"with node {show(described.id)} the cluster would have more than {most:,} {name}")
