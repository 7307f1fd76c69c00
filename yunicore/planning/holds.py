"""Keeps room for asks that would otherwise starve, and decides what may backfill around them (EASY).

A *head* hold keeps nodes for the first blocked ask; there is at most one. The head's start is the time by which,
going by declared durations, enough work has left those nodes. Another ask may use them only if it will be gone by
then, or if it takes only what the head will not need. An ask without a duration is never "gone by then". Running
work that has no duration, or has overrun it, may end at any moment, so it opens no window for backfill.

A *limit* hold does the same for an ask that is blocked by a max, without backfill. A *preemption* hold keeps the
room that victims are freeing, against everyone.

The rows say who holds which nodes. What that means for others is worked out again at the start of each pass.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence

from yunicore.ledger.rows import Account, AllocationRow, AskRow, HoldRow
from yunicore.ledger.state import Ledger
from yunicore.model import events
from yunicore.model.bounds import to_ns
from yunicore.model.resources import Shape
from yunicore.model.terms import ANY_NODE
from yunicore.planning import packing
from yunicore.planning.grants import add_placed, no_grants
from yunicore.planning.limits import Gate
from yunicore.planning.nodes import NodeIndex
from yunicore.planning.order import Branch, Tree
from yunicore.planning.packing import Spot
from yunicore.planning.placer import Blocked, Head, Placer
from yunicore.planning.slots import Slot
from yunicore.planning.space import Space

_NEVER = float("inf")


def pending_members(ask: AskRow) -> list[AskRow]:
    return [member for member in ask.gang_members() if member.pending]


class Holds:
    def __init__(self, ledger: Ledger, nodes: NodeIndex, tree: Tree, placer: Placer) -> None:
        self._ledger = ledger
        self._nodes = nodes
        self._tree = tree
        self._placer = placer
        self._slots: set[Slot] = set()
        self._gates: set[Gate] = set()
        # Gates on which a limit hold or the head has a claim.
        self._contested: set[Gate] = set()
        self._leaving: Counter[Account] | None = None
        # Holds that each ask has won by displacing others since the last outside change. A hold can turn out not
        # to stand; this count keeps a pass from placing and dropping it for ever.
        self.decided: Counter[tuple[AskRow, events.HoldKind]] = Counter()

    def lift_all(self) -> None:
        for slot in self._slots:
            if self._nodes.slots.get(slot.node) is slot:
                self._nodes.project(slot, None, None)
        for gate in self._gates:
            gate.firm = gate.soft = 0
        self._slots, self._gates, self._contested = set(), set(), set()
        self._placer.head = self._leaving = None

    @property
    def are_imposed(self) -> bool:
        return bool(self._slots or self._gates)

    def held_units(self) -> Counter[int]:
        """How many preemption holds each ask has. A gang's is under its first member."""
        return Counter(hold.ask for hold in self._ledger.holds.values() if hold.kind == "preemption")

    def of(self, ask: AskRow) -> list[HoldRow]:
        serials = {member.serial for member in ask.gang_members()}
        return [hold for hold in self._ledger.holds.values() if hold.ask in serials]

    # At the start of a pass

    def serve(self) -> list[events.LedgerEvent]:
        """Try every holder. If that proposes nothing, all holds stand and are imposed; otherwise, call it again."""
        self.lift_all()
        proposals: list[events.LedgerEvent] = []
        grants = no_grants()

        def try_holder(hold: HoldRow, asks: list[AskRow]) -> Blocked | None:
            owner = self._tree.owner(asks[0].app)
            outcome = self._placer.attempt(owner, asks)
            if isinstance(outcome, Blocked):
                return outcome
            self._placer.note_granted(owner)
            add_placed(grants, outcome)
            proposals.append(events.HoldDropped(hold.serial))
            return None

        firm, others = self._impose_preemption_holds(proposals, skip=())
        for hold, asks, spots in firm:
            self._claim(asks, spots, -1)
            if try_holder(hold, asks) is not None:
                self._claim(asks, spots, +1)
        for hold, asks in others:
            # What is imposed next is read from the ledger, which must first see what has been proposed.
            if proposals:
                break
            blocked = try_holder(hold, asks)
            if blocked is None:
                break
            if not self._impose(hold, asks, blocked):
                proposals.append(events.HoldDropped(hold.serial))
            elif hold.kind == "limit" and blocked.cause == "nodes" and (promotion := self._claim_nodes(asks)):
                proposals += [events.HoldDropped(hold.serial), *promotion]
        return [grants, *proposals] if grants.asks else proposals

    def impose_for(self, reader: Sequence[AskRow]) -> None:
        """Impose the holds that stand in the way of these asks, without granting anything."""
        self.lift_all()
        _, others = self._impose_preemption_holds([], skip=reader)
        for hold, asks in others:
            if asks[0] in reader:
                return
            owner = self._tree.owner(asks[0].app)
            blocked = self._placer.objection(owner, packing.parts_of(asks, self._ledger), False)
            self._impose(hold, asks, blocked or Blocked("nodes"))

    def _impose_preemption_holds(
        self, dropped: list[events.LedgerEvent], skip: Sequence[AskRow]
    ) -> tuple[list[tuple[HoldRow, list[AskRow], list[Spot]]], list[tuple[HoldRow, list[AskRow]]]]:
        """Returns them with their spots, and the other holds that still have a holder."""
        firm, others = [], []
        claimed: Counter[AskRow] = Counter()
        for hold in self._ledger.holds.values():
            asks = self._holder(hold)
            if asks and asks[0] in skip and hold.kind == "preemption":
                continue
            if asks and hold.kind != "preemption" and self._ledger.config.backfill is not None:
                others.append((hold, asks))
            elif (
                asks
                and hold.kind == "preemption"
                and claimed[asks[0]] < asks[0].pending
                and (spots := self._fit_preemption_claims(hold, asks)) is not None
            ):
                claimed[asks[0]] += 1
                self._claim(asks, spots, +1)
                firm.append((hold, asks, spots))
            else:
                dropped.append(events.HoldDropped(hold.serial))
        return firm, others

    def _holder(self, hold: HoldRow) -> list[AskRow]:
        """The asks that a hold is for; none if it no longer matches them or its nodes."""
        ask = self._ledger.asks.get(hold.ask)
        if ask is None or not ask.pending:
            return []
        asks = pending_members(ask)
        wanted = {part.ask.serial: part.units for part in packing.parts_of(asks, self._ledger)}
        if hold.kind != "limit" and wanted != Counter(serial for serial, _ in hold.claims):
            return []
        for serial, node_serial in hold.claims:
            node = self._ledger.nodes_by_serial.get(node_serial)
            selector = self._ledger.asks[serial].terms.spec.selector
            if node is None or self._nodes.slots[node] not in self._nodes.eligible(selector):
                return []
        return asks

    def _claims_by_slot(self, hold: HoldRow) -> dict[Slot, list[AskRow]]:
        claims: dict[Slot, list[AskRow]] = {}
        for serial, node_serial in hold.claims:
            slot = self._nodes.slots[self._ledger.nodes_by_serial[node_serial]]
            claims.setdefault(slot, []).append(self._ledger.asks[serial])
        return claims

    def _total(self, asks: Sequence[AskRow]) -> Shape:
        return packing.total_shape(packing.parts_of(asks, self._ledger), self._ledger)

    # Preemption holds

    def after_revocations(self, slot: Slot) -> Space:
        """The node once its revoked work has gone and the holds imposed so far are filled. Do not change it."""
        if slot.firm is not None:
            return slot.firm
        space = slot.space()
        revocations = self._ledger.revocations
        if revocations and not revocations.keys().isdisjoint(self._ledger.ids_on(slot.node)):
            space = space.copy()
            for row in self._ledger.rows_on(slot.node):
                if row.id in revocations:
                    space.give(row.shape, row.devices)
        return space

    def leaving(self) -> Counter[Account]:
        """The packed amount of each account's work that is revoked."""
        if self._leaving is None:
            self._leaving = Counter()
            for id in self._ledger.revocations:
                row = self._ledger.allocations[id]
                for account in () if row.ask is None else row.ask.app.accounts:
                    self._leaving[account] += row.shape.packed
        return self._leaving

    def _fit_preemption_claims(self, hold: HoldRow, asks: list[AskRow]) -> list[Spot] | None:
        owner, total = self._tree.owner(asks[0].app), self._total(asks)
        if self._placer.objection(owner, packing.parts_of(asks, self._ledger), True, ignore_max=True):
            return None
        for gate in owner.gates:
            if (gate.room_for(True) + self.leaving()[gate.account] - total.packed) & total.guards != total.guards:
                return None
        spots: list[Spot] = []
        for slot, claimants in self._claims_by_slot(hold).items():
            here = _fit_all(claimants, slot, self.after_revocations(slot).copy())
            if here is None:
                return None
            spots += here
        return spots

    def _claim(self, asks: list[AskRow], spots: list[Spot], sign: int) -> None:
        for ask, slot, devices in spots:
            firm = slot.firm or self.after_revocations(slot).copy()
            firm.take(ask.terms.shape, devices, sign)
            self._nodes.project(slot, firm, slot.soft)
            self._slots.add(slot)
        for gate in self._tree.owner(asks[0].app).gates:
            gate.firm += sign * self._total(asks).packed
            self._gates.add(gate)

    # Head and limit holds

    def _impose(self, hold: HoldRow, asks: list[AskRow], blocked: Blocked) -> bool:
        """False if the hold has lost its point."""
        owner, total = self._tree.owner(asks[0].app), self._total(asks)
        if blocked.cause not in ("max", "nodes") or not self._could_ever_start(owner, asks, total):
            return False
        if hold.kind == "head" and not self._impose_head(hold, asks):
            return False
        for gate in blocked.gates if hold.kind == "limit" and blocked.cause == "max" else owner.gates:
            if hold.kind == "head":
                gate.soft += total.packed
            else:
                gate.firm += total.packed
            self._gates.add(gate)
            self._contested.add(gate)
        return True

    def _could_ever_start(self, owner: Branch, asks: list[AskRow], total: Shape) -> bool:
        return all(gate.could_admit(total) for gate in owner.gates) and self._placer.can_ever_fit(asks)

    def _impose_head(self, hold: HoldRow, asks: list[AskRow]) -> bool:
        owner, start_ns = self._tree.owner(asks[0].app), self._placer.now_ns
        outlook = []
        for slot, claimants in self._claims_by_slot(hold).items():
            for ask in claimants:
                spent = self._placer.spent_models(owner, ask.terms.shape, True)
                if any(lane in slot.node.models.values() for _, lane, _ in spent):
                    return False
            space = self.after_revocations(slot).copy()
            departures = self._departures([slot])
            gone = 0
            while not _would_fit_all(claimants, slot, space):
                if gone == len(departures):
                    return False
                end_ns, row = departures[gone]
                space.give(row.shape, row.devices)
                gone += 1
                if end_ns != _NEVER:
                    start_ns = max(start_ns, int(end_ns))
            outlook.append((slot, claimants, space, departures[gone:]))
        for slot, claimants, space, later in outlook:
            for end_ns, row in later:
                if end_ns > start_ns:
                    break
                space.give(row.shape, row.devices)
            _fit_all(claimants, slot, space)
            self._nodes.project(slot, slot.firm, space)
            self._slots.add(slot)
        self._placer.head = Head(start_ns, _priority(asks))
        return True

    def _departures(self, slots: Sequence[Slot]) -> list[tuple[float, AllocationRow]]:
        """Work that is not revoked, in the order in which it is expected to end; what has no duration is last."""
        allocations, revocations, duration_ns = (
            self._ledger.allocations,
            self._ledger.revocations,
            self._placer.duration_ns,
        )
        departures = []
        for slot in slots:
            for id in self._ledger.ids_on(slot.node):
                if id not in revocations:
                    row = allocations[id]
                    expected_ns = None if row.ask is None else duration_ns(row.ask)
                    departures.append((_NEVER if expected_ns is None else row.granted_ns + expected_ns, row))
        departures.sort(key=lambda departure: (departure[0], departure[1].granted_ns))
        return departures

    # During a pass

    def rank_to_beat(self) -> float:
        """A blocked lane may earn a hold only if its rank is below this."""
        return _NEVER if self._placer.head is None or self._tree.gates else -self._placer.head.priority

    def wants_hold(self, asks: list[AskRow], blocked: Blocked) -> bool:
        """Whether `propose` is worth its cost, which includes booking the grants made so far."""
        backfill, placer = self._ledger.config.backfill, self._placer
        if backfill is None:
            return False
        if blocked.cause == "nodes":
            if placer.head is not None and _priority(asks) <= placer.head.priority:
                return False
        elif blocked.cause != "max" or any(gate in self._contested or gate.firm for gate in blocked.gates):
            return False
        due_ns = asks[0].submitted_ns + to_ns(backfill.after_s)
        if due_ns > placer.now_ns:
            placer.wake_at(due_ns)
            return False
        owner = self._tree.owner(asks[0].app)
        return not self.of(asks[0]) and self._could_ever_start(owner, asks, self._total(asks))

    def propose(self, asks: list[AskRow], blocked: Blocked) -> list[events.LedgerEvent]:
        if blocked.cause == "max":
            return [events.HoldPlaced(asks[0].serial, "limit", [])]
        return self._claim_nodes(asks)

    def impose_newest(self, asks: list[AskRow], blocked: Blocked) -> bool:
        return self._impose(self._ledger.holds[self._ledger.next_hold - 1], asks, blocked)

    def _claim_nodes(self, asks: list[AskRow]) -> list[events.LedgerEvent]:
        """Make these asks the head, on the nodes where they are expected to fit first."""
        rivals = [hold for hold in self._ledger.holds.values() if hold.kind == "head"]
        if any(_priority(self._holder(rival) or asks) >= _priority(asks) for rival in rivals):
            return []
        if rivals:
            if self.decided[asks[0], "head"]:
                return []
            self.decided[asks[0], "head"] += 1
        owner = self._tree.owner(asks[0].app)
        parts = [self._placer.within_model_limits(owner, part, True) for part in packing.parts_of(asks, self._ledger)]
        eligible = self._nodes.eligible(parts[0].selector if len(parts) == 1 else ANY_NODE)
        slots = sorted(eligible, key=lambda slot: slot.node.serial)
        departures = self._departures(slots)
        if len(parts) == 1 and parts[0].units == 1 and asks[0].terms.spec.gang is None:
            spots = self._first_node_to_fit(asks[0], slots, departures)
        else:
            spots = self._first_nodes_to_fit(parts, slots, departures)
        if spots is None:
            return []
        claims = [(spot.ask.serial, spot.slot.node.serial) for spot in spots]
        return [
            *(events.HoldDropped(rival.serial) for rival in rivals),
            events.HoldPlaced(asks[0].serial, "head", claims),
        ]

    def _first_node_to_fit(
        self, ask: AskRow, slots: list[Slot], departures: list[tuple[float, AllocationRow]]
    ) -> list[Spot] | None:
        shape, per_node = ask.terms.shape, ask.terms.spec.max_per_node
        placed = packing.placed_by_node(ask, self._ledger)
        spaces = {
            slot.node: (slot, self.after_revocations(slot).copy())
            for slot in slots
            if per_node is None or placed[slot.node] < per_node
        }

        def as_they_empty() -> Iterator[tuple[Slot, Space]]:
            yield from spaces.values()
            for _, row in departures:
                if row.node in spaces:
                    spaces[row.node][1].give(row.shape, row.devices)
                    yield spaces[row.node]

        return next(([Spot(ask, slot, {})] for slot, space in as_they_empty() if space.fits(shape)), None)

    def _first_nodes_to_fit(
        self, parts: list[packing.Part], slots: list[Slot], departures: list[tuple[float, AllocationRow]]
    ) -> list[Spot] | None:
        def after(gone: int) -> list[Spot] | None:
            spaces = {slot.node: self.after_revocations(slot).copy() for slot in slots}
            for _, row in departures[:gone]:
                spaces[row.node].give(row.shape, row.devices)
            return packing.pack(parts, slots, lambda slot: spaces[slot.node], self._ledger)

        return after(bisect_left(range(len(departures)), True, key=lambda gone: after(gone) is not None))


def _priority(asks: Sequence[AskRow]) -> int:
    return max([ask.terms.spec.priority for ask in asks])


def _fit_all(asks: list[AskRow], slot: Slot, space: Space) -> list[Spot] | None:
    """Take one unit of each ask from `space`."""
    spots = []
    for ask in asks:
        if not space.fits(ask.terms.shape):
            return None
        spots.append(Spot(ask, slot, space.pick(ask.terms.shape)))
        space.take(ask.terms.shape, spots[-1].devices)
    return spots


def _would_fit_all(asks: list[AskRow], slot: Slot, space: Space) -> bool:
    return space.fits(asks[0].terms.shape) and (len(asks) == 1 or _fit_all(asks, slot, space.copy()) is not None)
