"""Follows a shared journal, so that the ledger is ready on the day its writer goes."""

import logging

from yunicore.journal.codec import Recovered, Replay
from yunicore.journal.store import Compacted, SharedStore, Unreachable
from yunicore.model.config import Config
from yunicore.model.config_check import check_config

_log = logging.getLogger("yunicore")


class Standby:
    def __init__(self, store: SharedStore, config: Config | None = None) -> None:
        """`config` is what will be applied on taking over. A fault in it must not wait for that day to show."""
        self._store = store
        self._unchecked_config = config
        self._replay: Replay | None = None
        self._is_leading = False
        self._is_cut_off = False

    def step(self) -> Recovered | None:
        """Take over if the time has come, and catch up. Returns the whole ledger once this is the writer."""
        store = self._store
        try:
            self._is_leading = self._is_leading or store.try_lead()
            replay = self._catch_up() if self._is_leading or store.is_standby else None
        except Compacted:
            self._replay = None
            return None
        except Unreachable as error:
            if self._is_leading or not store.is_standby:
                raise
            if not self._is_cut_off:
                _log.warning("the standby keeps trying: %s", str(error))
            self._is_cut_off = True
            return None
        self._is_cut_off = False
        return replay.finish() if replay is not None and self._is_leading else None

    def _catch_up(self) -> Replay:
        # What was followed may be gone: compacted long since, or lost when the database itself was restored.
        if self._replay is not None and not self._is_still_there(self._replay):
            self._replay = None
        if self._replay is None:
            replay = Replay(self._store)
            replay.last_checksum = self._store.checksum_of(replay.seq)
            self._replay = replay
            _log.info("%s: following from batch %d", self._store.name, self._replay.seq)
        self._replay.catch_up()
        if self._unchecked_config is not None:
            check_config(self._unchecked_config, self._replay.ledger.kinds)
            self._unchecked_config = None
        return self._replay

    def _is_still_there(self, replay: Replay) -> bool:
        return self._store.checksum_of(replay.seq) == replay.last_checksum
