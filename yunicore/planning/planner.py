"""The pass: take the neediest ask that fits, put it on the best node, repeat.

That plain loop is the meaning; `tests/oracle/` spells it out. What is here gives the same grants with less work.
A pass lasts until nothing more fits, or until the ledger changes by any other hand. It may be cut into many calls.
"""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from yunicore.ledger.state import Ledger
from yunicore.model import events
from yunicore.model.policies import Policies
from yunicore.model.views import NO_DEVICES
from yunicore.planning import bulk
from yunicore.planning.fragmentation import LeastFragmentation
from yunicore.planning.grants import add_placed, no_grants
from yunicore.planning.holds import Holds
from yunicore.planning.nodes import NodeIndex
from yunicore.planning.order import Lane, Tree, best_rank
from yunicore.planning.placer import NO_NODE, Blocked, Placer
from yunicore.planning.preemption import Preemptor
from yunicore.planning.script import Performer

# Writing a script costs about as much as this many grants made one by one, plus some for each lane.
_SCRIPT_COST_GRANTS = 48
_LANES_PER_GRANT = 3
_HORIZON_MIN = 8_192
_HORIZON_MAX = 32_768


class Planner:
    nodes: NodeIndex
    tree: Tree
    placer: Placer
    holds: Holds

    def __init__(self, ledger: Ledger, policies: Policies, emit: Callable[[events.LedgerEvent], None]) -> None:
        """`emit` applies an event to the ledger before it returns."""
        self.ledger = ledger
        self.policies = policies
        self._emit = emit
        # It outlives rebuilds, and with it what it has learnt.
        self._fragmentation = LeastFragmentation(ledger)
        self._learns = False
        self._stamp = 0
        self._settled = False
        self._holders_served = False
        self._performer: Performer | None = None
        self._horizon = _HORIZON_MIN
        self._grants_since_script = 0
        self._patience = 1

    def has_work(self, now_ns: int) -> bool:
        return not self._settled or bool(self.ledger.changes) or self._is_due(now_ns)

    @property
    def wake_ns(self) -> int | None:
        """When time alone may next let something be granted."""
        return self.placer.wake_ns if self._settled else None

    def _is_due(self, now_ns: int) -> bool:
        return self.placer.wake_ns is not None and self.placer.wake_ns <= now_ns

    # Following the ledger

    def sync(self, now_ns: int) -> None:
        """Bring the scratch state up to date. If anything has changed, the next call of `run` starts a new pass."""
        if self.ledger.changes or self._is_due(now_ns):
            self.restart(now_ns)
            self.holds.decided.clear()
        self.placer.now_ns = now_ns

    def restart(self, now_ns: int) -> None:
        changes = self.ledger.changes
        if not changes.everything and self.holds.are_imposed:
            self.holds.lift_all()
        if changes.everything or (changes.reshaped_nodes and not self.nodes.reshape(changes.reshaped_nodes)):
            self._rebuild(now_ns)
        else:
            if changes.nodes:
                self.nodes.reload(changes.nodes)
            self.tree.follow(changes, now_ns)
        self._note_booked()
        self.placer.start_pass(now_ns)
        self._settled = False
        self._stamp += 1
        self._holders_served = False
        if self._performer is not None:
            self._performer, self._horizon = None, _HORIZON_MIN
        self._grants_since_script, self._patience = 0, 1

    def _rebuild(self, now_ns: int) -> None:
        ledger, policies = self.ledger, self.policies
        self._learns = policies.node is None and ledger.config.node_order == "least_fragmentation"
        if self._learns:
            policies = replace(policies, node=self._fragmentation)
        self.nodes = NodeIndex(ledger)
        self.tree = Tree(ledger, self.nodes, policies.order, now_ns)
        self.placer = Placer(ledger, self.nodes, policies)
        self.holds = Holds(ledger, self.nodes, self.tree, self.placer)
        self._preemptor = Preemptor(ledger, self.nodes, self.tree, self.placer, self.holds, policies.victims)

    def _note_booked(self) -> None:
        self.ledger.changes.clear()
        self.placer.lending.unbooked.clear()

    def _book(self, grants: events.UnitsGranted) -> int:
        """Emit grants that the scratch state already has."""
        if grants.asks:
            self._emit(grants)
            self._note_booked()
        return len(grants.asks)

    # The pass

    def run(self, now_ns: int, grants_max: int) -> int:
        """Go on with the pass until it ends or has made `grants_max` grants (a gang may add more). Returns how many."""
        self.sync(now_ns)
        if self._learns:
            self._fragmentation.learn()
        granted = 0
        while not self._settled and granted < grants_max:
            if not self._holders_served and self.ledger.holds:
                proposals = self.holds.serve()
                granted += self._propose(proposals, now_ns)
                self._holders_served = not proposals
                continue
            self._holders_served = True
            if self._performer is None and self._grants_since_script >= self._script_threshold():
                self._start_script()
            if self._performer is not None:
                granted += self._follow_script(self._performer, grants_max - granted)
                continue
            quota = min(grants_max - granted, self._script_threshold() - self._grants_since_script)
            made, is_over = self._walk(quota, now_ns)
            granted += made
            self._grants_since_script += made
            if is_over:
                settings = self.ledger.config.preemption
                proposals = self._preemptor.round(settings) if settings and self.tree.root.line else []
                self._propose(proposals, now_ns)
                self._settled = not proposals
        return granted

    def _propose(self, proposals: list[events.LedgerEvent], now_ns: int) -> int:
        """Emit events that the scratch state does not fully have, and start a new pass."""
        for event in proposals:
            self._emit(event)
        if proposals:
            self.restart(now_ns)
        return sum(len(event.asks) for event in proposals if isinstance(event, events.UnitsGranted))

    def _walk(self, grants_max: int, now_ns: int) -> tuple[int, bool]:
        """Make grants one by one. Returns how many, and whether nothing more fits."""
        placer, holds = self.placer, self.holds
        unfit = self.nodes.unfit
        grants, booked = no_grants(), 0
        for lane in self._unblocked_lanes():
            if lane.plain and placer.is_optional and not holds.are_imposed:
                blocked = self._grant_plain(lane, grants)
            else:
                blocked = self._grant_any(lane, grants)
            if blocked is None:
                if booked + len(grants.asks) >= grants_max:
                    return booked + self._book(grants), False
                continue
            lane.parent.cursor += 1
            if blocked is NO_NODE and lane.plain and placer.head is None:
                unfit.add(lane.need)
            if self.ledger.config.backfill is not None and holds.wants_hold(asks := lane.next_units(), blocked):
                booked += self._book(grants)
                grants = no_grants()
                proposals = holds.propose(asks, blocked)
                if len(proposals) > 1:  # It takes the place of the head, whose nodes are free again.
                    self._propose(proposals, now_ns)
                    return booked, False
                if proposals:
                    self._emit(proposals[0])
                    if not holds.impose_newest(asks, blocked):
                        self._emit(events.HoldDropped(self.ledger.next_hold - 1))
        return booked + self._book(grants), True

    def _unblocked_lanes(self) -> Iterator[Lane]:
        """The first lane not yet passed over, again and again. The caller grants to it, or moves the cursor past it."""
        root, stamp, unfit = self.tree.root, self._stamp, self.nodes.unfit
        backfills = self.ledger.config.backfill is not None
        branch = root
        while True:
            if branch.stamp != stamp:
                branch.stamp, branch.cursor = stamp, 0
            line, cursor = branch.line, branch.cursor
            # What fits on no node is passed over wholesale, unless it might earn a hold.
            may_skip = bool(unfit and line) and (not backfills or best_rank(line) >= self.holds.rank_to_beat())
            if (branch.strict and cursor) or (may_skip and unfit.issuperset(branch.needs)):
                cursor = len(line)
            elif may_skip and not branch.strict:
                while cursor < len(line) and unfit.issuperset(line[cursor][3].needs):
                    cursor += 1
            branch.cursor = cursor
            if cursor < len(line):
                child = line[cursor][3]
                if type(child) is not Lane:
                    branch = child  # type: ignore[assignment]
                    continue
                yield child
                if branch.cursor <= cursor:  # A grant, which has changed keys all the way up.
                    branch = root
            elif branch.parent is None:
                return
            else:
                branch = branch.parent
                branch.cursor += 1

    def _grant_plain(self, lane: Lane, grants: events.UnitsGranted) -> Blocked | None:
        need, owner = lane.need, lane.owner
        packed, guards = need.packed, need.guards
        for gate in owner.gates:
            if (gate.room - packed) & guards != guards or (gate.apps_left is not None and not owner.running):
                return self._grant_any(lane, grants)
        if need.shape.devices:
            return self._grant_any(lane, grants)
        slot = self.nodes.find(need)
        if slot is None:
            return NO_NODE
        self.nodes.take(slot, need.shape, NO_DEVICES)
        for gate in owner.gates:
            gate.room -= packed
        owner.running = True
        grants.asks.append(lane.asks[lane.head].serial)
        grants.nodes.append(slot.node.serial)
        self.tree.consume(lane, packed)
        return None

    def _grant_any(self, lane: Lane, grants: events.UnitsGranted) -> Blocked | None:
        outcome = self.placer.attempt(lane.owner, lane.next_units())
        if isinstance(outcome, Blocked):
            return outcome
        self.placer.note_granted(lane.owner)
        add_placed(grants, outcome)
        self.tree.consume(lane, sum([unit.charge.packed for unit in outcome]))
        return None

    # In bulk

    def _script_threshold(self) -> int:
        """How many grants to make one by one before a script is worth a try."""
        return self._patience * (_SCRIPT_COST_GRANTS + self.tree.lane_count // _LANES_PER_GRANT)

    def _start_script(self) -> None:
        self._grants_since_script = 0
        if self.placer.is_optional and self.tree.policy is None and not self.ledger.holds:
            cautious = self.ledger.config.backfill is not None
            script = bulk.write_script(self.tree, self._stamp, self.nodes.unfit, self._horizon, cautious=cautious)
            self._performer = Performer(script, self.nodes, self.placer, self.ledger.kinds)

    def _follow_script(self, performer: Performer, grants_max: int) -> int:
        grants, lanes = performer.perform(grants_max)
        if grants.asks:
            self._emit(grants)
            self.tree.catch_up(lanes, self.ledger.changes.accounts)
            self._note_booked()
        if performer.is_over:
            self._performer = None
            if performer.done >= self._script_threshold() // self._patience:
                self._patience = 1
                self._horizon = min(2 * self._horizon, _HORIZON_MAX)
                # One grant by the walk gets past whatever ended the script.
                self._grants_since_script = self._script_threshold() - 1
            else:
                self._patience *= 2
                self._horizon = _HORIZON_MIN
        return len(grants.asks)
