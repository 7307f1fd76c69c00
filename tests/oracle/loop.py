"""Take the neediest ask that fits, put it on the best node, repeat. What was passed over stays passed over."""

from tests.oracle import limits, placement
from tests.oracle.books import Books, Unit
from tests.oracle.order import in_line


class Oracle(Books):
    def schedule(self, grants_max=float("inf")):
        """The grants of one pass, each as (app, key, index, node, gpus)."""
        granted, passed_over = [], set()
        while len(granted) < grants_max:
            asks = next((asks for asks in in_line(self) if asks not in passed_over), None)
            if asks is None:
                break
            outcome = self.attempt(asks)
            if isinstance(outcome, str):
                passed_over.add(asks)
                continue
            for unit in outcome:
                self.book(unit)
                granted.append((*unit.name, unit.node.id, unit.gpus))
        return granted

    def objection(self, asks):
        """The word for what forbids this grant on any node."""
        app, amount, members = asks[0].app, limits.amount_of(asks), self.members(asks[0])
        if asks[0].gang and any(unit.revoked and unit.ask in members for unit in self.units):
            return "regrouping"
        if limits.too_many_apps(app, self.units):
            return "running_apps"
        if any(limits.exceeds(cap.max, cap.used(self.units), amount) for cap in limits.caps_of(app)):
            return "max"
        if limits.takes_what_is_not_lent(self, app, amount, [(unit.ask.app, unit.charge) for unit in self.units]):
            return "lending"
        return None

    def attempt(self, asks):
        """The units of this grant, or the word for what blocks it."""
        if objection := self.objection(asks):
            return objection
        app = asks[0].app

        def try_on(ask, node, placed):
            units = self.units + placed
            if not placement.allows(ask, node) or placement.is_crowded(ask, node, units):
                return None
            gpus = placement.fit(ask, node, placement.free_on(node, units))
            charge = Unit(ask, node, gpus, 0).charge
            if gpus and any(limits.exceeds(cap.max, cap.used(units), charge) for cap in limits.caps_of(app)):
                return None
            return gpus

        wanted = placement.hardest_first(self, asks)
        nodes = placement.best_first(self, [node for node in self.nodes.values() if not node.draining], self.units)
        if not all(any(try_on(ask, node, []) is not None for node in nodes) for ask in asks):
            return "nodes"
        cause = "nodes"
        for domain in placement.domains(self, asks, nodes):
            outcome = self._one_by_one(wanted, domain, try_on)
            if not isinstance(outcome, str):
                return outcome
            cause = outcome if cause == "nodes" else cause
        if cause == "nodes" and len(asks) > 1:
            for domain in placement.domains(self, asks, nodes):
                if found := placement.search(self, wanted, domain, try_on):
                    return found
        return cause

    def _one_by_one(self, wanted, nodes, try_on):
        placed = []
        for ask in wanted:
            nodes = placement.best_first(self, nodes, self.units + placed)
            fitting = (
                Unit(ask, node, gpus, self.now_ns)
                for prefers in placement.tiers(self, ask)
                for node in nodes
                if prefers(node) and (gpus := try_on(ask, node, placed)) is not None
            )
            if (unit := next(fitting, None)) is None:
                return "locality" if any(try_on(ask, node, placed) is not None for node in nodes) else "nodes"
            placed.append(unit)
        return placed
