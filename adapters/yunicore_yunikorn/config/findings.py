"""Collects what is wrong with a config, each item with its line."""

import difflib
from collections.abc import Collection

from yunicore import ConfigError
from yunicore_yunikorn.quantity import quote

_ITEMS_MAX = 100
_REPEATS_MAX = 1_000


class Findings:
    """A fault refuses the config. A warning is a mistake that YuniKorn accepts, and so do we."""

    def __init__(self) -> None:
        # Sets, since an anchor's faults turn up again at each alias.
        self._faults: set[tuple[int, str]] = set()
        self._warnings: set[tuple[int, str]] = set()
        self._faults_seen = 0

    def fault(self, line: int, message: str) -> None:
        self._faults.add((line, message))
        self._faults_seen += 1
        if len(self._faults) >= _ITEMS_MAX or self._faults_seen >= _REPEATS_MAX:
            self.raise_faults()

    def warn(self, line: int, message: str) -> None:
        if self.wants_warnings:
            self._warnings.add((line, message))

    @property
    def wants_warnings(self) -> bool:
        return len(self._warnings) < _ITEMS_MAX

    def raise_faults(self) -> None:
        if self._faults:
            raise ConfigError(_in_order(self._faults))

    def warnings(self) -> tuple[str, ...]:
        return _in_order(self._warnings)


def at_line(line: int, message: str) -> str:
    return f"line {line}: {message}"


def nearest(name: str, known: Collection[str], cutoff: float) -> str | None:
    return next(iter(difflib.get_close_matches(name[:100].lower(), known, n=1, cutoff=cutoff)), None)


def suggest(name: str, known: Collection[str]) -> str:
    close = nearest(name, known, 0.6)
    return f"did you mean {quote(close)}?" if close else f"known: {', '.join(known)}"


def _in_order(items: set[tuple[int, str]]) -> tuple[str, ...]:
    return tuple(at_line(*item) for item in sorted(items))
