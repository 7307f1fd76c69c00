"""Spreads many units over nodes at once, with numpy.

The next k units are paired with the k least loaded nodes. That is what one-by-one spreading would do for as long as
each unit fits, and no node that has been given a unit would be the least loaded again. That prefix is kept, and the
rest is paired anew.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from yunicore.ledger.rows import NodeRow
from yunicore.ledger.state import Ledger
from yunicore.model.resources import LANE_BITS
from yunicore.model.terms import ANY_NODE, Selector
from yunicore.planning.nodes import Need

Ints = NDArray[np.int64]

# A round costs about as much as placing this many units through the heaps. Short rounds run up a debt.
_ROUND_COST_UNITS = 16
_DEBT_MAX_UNITS = 128
_WINDOW_MIN = 64
_CACHED_SELECTORS_MAX = 64


class NodeArrays:
    """The use and capacity of every node, shaped (kinds, nodes), oldest node first."""

    def __init__(self, ledger: Ledger) -> None:
        self._nodes = list(ledger.nodes.values())
        self._column = {node: column for column, node in enumerate(self._nodes)}
        self._width = len(ledger.kinds.by_name)
        # Only the kinds that some node has.
        self._kinds = [ledger.kinds.shifts[name] // LANE_BITS for name in ledger.kinds.unpack(ledger.capacity)]
        self._capacity = self._unpack([node.capacity for node in self._nodes])
        self._whole = np.where(self._capacity > 0, self._capacity.astype(np.float64), np.inf)
        self._used = self._unpack([node.used for node in self._nodes])
        self._load = _load_of(self._used, self._whole)
        self._is_open = np.array([not node.draining for node in self._nodes], bool)
        self._allowed: dict[Selector, NDArray[np.bool_]] = {ANY_NODE: self._is_open}
        self._window = 4 * _WINDOW_MIN
        self.serials = np.array([node.serial for node in self._nodes], np.int64)
        # Nodes whose use has changed by any other hand.
        self.outdated: set[NodeRow] = set()

    def _unpack(self, packed: Sequence[int]) -> Ints:
        raw = b"".join([value.to_bytes(self._width * LANE_BITS // 8, "little") for value in packed])
        return np.frombuffer(raw, "<i8").reshape(len(packed), self._width).T[self._kinds]

    def _catch_up(self) -> None:
        columns = np.array([self._column[node] for node in self.outdated], np.intp)
        self._used[:, columns] = used = self._unpack([node.used for node in self.outdated])
        self._load[columns] = _load_of(used, self._whole[:, columns])
        self.outdated.clear()

    def _allowed_by(self, selector: Selector) -> NDArray[np.bool_]:
        if selector not in self._allowed:
            if len(self._allowed) > _CACHED_SELECTORS_MAX:
                self._allowed = {ANY_NODE: self._is_open}
            passes = [selector.objection(node.id, node.labels) is None for node in self._nodes]
            self._allowed[selector] = self._is_open & np.array(passes, bool)
        return self._allowed[selector]

    def can_place(self, needs: Iterable[Need]) -> bool:
        selectors = set()
        for need in needs:
            selectors.add(need.selector)
            if need.shape.devices or any(shift // LANE_BITS not in self._kinds for shift, _ in need.shape.lanes):
                return False
        return len(selectors) < _CACHED_SELECTORS_MAX

    def place(self, needs: Sequence[Need], units: Ints) -> Ints:
        """Charge `needs[i]` for each i of `units`, until one fits nowhere or this stops paying. Returns node serials."""
        if self.outdated:
            self._catch_up()
        amounts = self._unpack([need.packed for need in needs])
        selectors = {selector: number for number, selector in enumerate(dict.fromkeys(n.selector for n in needs))}
        allowed = [self._allowed_by(selector) for selector in selectors]
        selector_of = np.array([selectors[need.selector] for need in needs])[units]
        # A node that cannot take even the least of every kind is left out, or it would be first in every round.
        least = amounts.min(axis=1, keepdims=True)
        useful = np.logical_or.reduce(allowed) & _fits(least, self._used, self._capacity)
        score = np.where(useful, self._load, np.inf)
        amounts = amounts[:, units]

        chosen = np.empty(len(units), np.intp)
        done = debt = 0
        while done < len(units) and debt <= _DEBT_MAX_UNITS:
            end = min(len(units), done + self._window)
            columns = _least_loaded(score, end - done if len(allowed) == 1 else 2 * (end - done))
            if len(allowed) > 1:
                columns = _pair_by_selector(columns, selector_of[done:end].tolist(), allowed)
            columns, used, load = self._sound_prefix(columns, amounts[:, done : done + len(columns)])
            if not len(columns):
                amount = amounts[:, done : done + 1]
                scores = np.where(allowed[selector_of[done]] & _fits(amount, self._used, self._capacity), score, np.inf)
                if not len(scores) or scores.min() == np.inf:
                    break
                columns, used, load = self._sound_prefix(scores.argmin(keepdims=True), amount)
            self._used[:, columns] = used
            self._load[columns] = load
            score[columns] = np.where(_fits(least, used, self._capacity[:, columns]), load, np.inf)
            chosen[done : done + len(columns)] = columns
            done += len(columns)
            debt = max(0, debt + _ROUND_COST_UNITS - len(columns))
            if done < len(units):
                self._window = max(_WINDOW_MIN, 2 * len(columns), self._window // 2)
        return self.serials[chosen[:done]]

    def _sound_prefix(self, columns: Ints, amounts: Ints) -> tuple[Ints, Ints, NDArray[np.float64]]:
        """Those of the pairs that one-by-one spreading would make too, with each node's use and load afterwards."""
        before = self._used[:, columns]
        used = before + amounts
        load = _load_of(used, self._whole[:, columns])
        is_sound = _fits(amounts, before, self._capacity[:, columns])
        # A tie with a node that was just given a unit is left to the next round, which breaks it by age.
        is_sound[1:] &= self._load[columns[1:]] < np.minimum.accumulate(load[:-1])
        count = len(columns) if is_sound.all() else int(is_sound.argmin())
        return columns[:count], used[:, :count], load[:count]


def _load_of(used: Ints, whole: NDArray[np.float64]) -> NDArray[np.float64]:
    load: NDArray[np.float64] = (used / whole).max(axis=0, initial=0.0)
    return load


def _fits(amounts: Ints, used: Ints, capacity: Ints) -> NDArray[np.bool_]:
    fits: NDArray[np.bool_] = ((used + amounts <= capacity) | (amounts == 0)).all(axis=0)  # type: ignore[assignment]
    return fits


def _least_loaded(score: NDArray[np.float64], count: int) -> Ints:
    """Up to `count` columns with a finite score, the lowest first, and of equals the oldest."""
    edge = np.partition(score, count)[count] if count < len(score) else np.inf
    below = np.flatnonzero(score < edge)
    below = below[score[below].argsort(kind="stable")]
    if len(below) == count or edge == np.inf:
        return below
    return np.concatenate((below, np.flatnonzero(score == edge)[: count - len(below)]))


def _pair_by_selector(columns: Ints, selector_of: list[int], allowed: list[NDArray[np.bool_]]) -> Ints:
    """Give each unit the first of `columns` that it may use and that is not taken, until one finds none."""
    candidates = [iter(columns[mask[columns]].tolist()) for mask in allowed]
    taken: dict[int, None] = {}
    for selector in selector_of:
        for column in candidates[selector]:
            if column not in taken:
                taken[column] = None
                break
        else:
            break
    return np.array(list(taken), np.int64)
