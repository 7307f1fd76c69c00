"""The file beside a journal that keeps a second writer away, and remembers how far the journal has come.

SQLite's own locks will not do: in WAL mode they let another process write between commits, and an exclusive one
shuts out readers and vanishes if anything else in this process opens and closes the file.

The *mark* is the last batch known to be durable. To SQLite a damaged log is just a shorter one; the mark tells them
apart. It is set after each commit and never synced, so a power cut can leave it behind the journal but not ahead.
"""

import contextlib
import mmap
import os
import struct
import sys

# Windows forbids reading a locked byte, so the first is skipped. The complement exposes a torn or damaged mark.
_MARK = struct.Struct("<8xqq")

_held: set["LockFile"] = set()


class LockFile:
    def __init__(self, path: str) -> None:
        """Raises `BlockingIOError` if someone else holds it. It is held until `close`, or until the process dies."""
        with contextlib.ExitStack() as undo:
            self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o666)
            undo.callback(os.close, self._descriptor)
            _lock(self._descriptor)
            self.mark = read_mark(path)
            # Written, not just extended: on a full disk, a store into a mapped hole would kill the process.
            os.write(self._descriptor, _MARK.pack(self.mark, ~self.mark))
            # Mapped, because a system call would cost each commit one more wait for the interpreter's lock.
            self._mapped = mmap.mmap(self._descriptor, _MARK.size)
            undo.pop_all()
        _held.add(self)

    def set_mark(self, seq: int) -> None:
        self.mark = seq
        self._mapped[:] = _MARK.pack(seq, ~seq)

    def clear_mark(self) -> None:
        """Synced, since an old mark must not outlive the start of a new journal."""
        if self.mark:
            self.set_mark(0)
            self._mapped.flush()

    def close(self) -> None:
        if self in _held and sys.platform != "win32":
            import fcntl

            # A child that is just being started may still have a copy of the descriptor.
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        self._let_go()

    def _let_go(self) -> None:
        if self in _held:
            _held.remove(self)
            self._mapped.close()
            os.close(self._descriptor)


def read_mark(path: str) -> int:
    """0 if there is no sound mark."""
    try:
        with open(path, "rb") as file:
            seq, complement = _MARK.unpack(file.read(_MARK.size))
    except (FileNotFoundError, struct.error):
        return 0
    return int(seq) if seq == ~complement and seq > 0 else 0


def _lock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            raise BlockingIOError from None
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _disinherit() -> None:
    """Or a forked child would keep the journal locked after its parent's death."""
    for lock in list(_held):
        lock._let_go()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disinherit)
