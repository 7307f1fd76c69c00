"""Sparse amounts. On a node a missing type is 0; in a limit or a headroom it is unlimited."""

from collections.abc import Iterable, Mapping

Amounts = Mapping[str, int]


def fits_in(need: Amounts, room: Amounts) -> bool:
    return all(amount <= room.get(name, 0) for name, amount in need.items())


def fits_under(need: Amounts, limit: Amounts) -> bool:
    for name, amount in need.items():  # noqa: SIM110 (the cycle's commonest test, and twice as quick like this)
        if amount > limit.get(name, amount):
            return False
    return True


def shares_a_type(one: Amounts, other: Amounts) -> bool:
    return not one.keys().isdisjoint(other)


def plus(base: Amounts, added: Amounts, times: int = 1) -> dict[str, int]:
    result = dict(base)
    for name, amount in added.items():
        result[name] = result.get(name, 0) + times * amount
    return result


def total(parts: Iterable[Amounts]) -> dict[str, int]:
    result: dict[str, int] = {}
    for part in parts:
        result = plus(result, part)
    return result


def less(limit: Amounts, used: Amounts) -> dict[str, int]:
    """What is left of the types that `limit` names."""
    return {name: most - used.get(name, 0) for name, most in limit.items()}


def tightest(one: Amounts, other: Amounts) -> dict[str, int]:
    return {**one, **{name: min(most, one.get(name, most)) for name, most in other.items()}}


def nonzero(amounts: Amounts) -> dict[str, int]:
    return {name: amount for name, amount in amounts.items() if amount}
