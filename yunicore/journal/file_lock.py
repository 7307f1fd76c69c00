"""Keeps a second writer away from a journal file, in this process or another.

SQLite's own locks will not do: in WAL mode they let another process write between commits, and an exclusive one
shuts out readers and vanishes if anything else in this process opens and closes the file.
"""

import os
import sys


def try_lock(path: str) -> int | None:
    """A descriptor that holds the lock until it is closed or the process dies; None if someone else holds it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BaseException as error:
        os.close(descriptor)
        if isinstance(error, BlockingIOError | PermissionError):
            return None
        raise
    return descriptor
