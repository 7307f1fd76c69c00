"""Past usage of queues and users: an exponential moving average, exact for use that changes in steps."""

from collections.abc import Iterator

from yunicore.ledger.rows import Account
from yunicore.model.resources import Kinds

# After this many half-lives without use nothing is left, even of 2**62.
_HALF_LIVES_TO_ZERO = 64
_PRUNE_SLACK_ACCOUNTS = 1_000

Average = tuple[int, dict[str, float]]


class History:
    def __init__(self, kinds: Kinds, half_life_ns: int) -> None:
        self.half_life_ns = half_life_ns
        # By account: when its use last changed, and the average at that time.
        self.averages: dict[str, Average] = {}
        self._kinds = kinds
        self._in_use: set[str] = set()
        self._prune_at = _PRUNE_SLACK_ACCOUNTS

    def at(self, account: Account, now_ns: int) -> dict[str, float]:
        if account.history_key not in self.averages:
            return {}
        then_ns, average = self.averages[account.history_key]
        half_lives = (now_ns - then_ns) / self.half_life_ns
        left = 0.5**half_lives if half_lives < _HALF_LIVES_TO_ZERO else 0.0
        used = self._kinds.unpack(account.used)
        return {
            name: value
            for name in self._kinds.shifts
            if (value := average.get(name, 0.0) * left + used.get(name, 0) * (1.0 - left))
        }

    def note_change(self, account: Account, used_after: int, now_ns: int) -> None:
        """Call before the account's use changes."""
        key = account.history_key
        if key is None:
            return
        self.averages[key] = (now_ns, self.at(account, now_ns))
        self.mark(key, used_after)
        if len(self.averages) > self._prune_at:
            self.averages = dict(self.remembered(now_ns))
            self._prune_at = 2 * len(self.averages) + _PRUNE_SLACK_ACCOUNTS

    def mark(self, key: str, used: int) -> None:
        if used:
            self._in_use.add(key)
        else:
            self._in_use.discard(key)

    def remembered(self, now_ns: int) -> Iterator[tuple[str, Average]]:
        for key, average in self.averages.items():
            if key in self._in_use or now_ns - average[0] < _HALF_LIVES_TO_ZERO * self.half_life_ns:
                yield key, average
