"""Reads a trace file as lines of text: plain or gzipped, however it was saved, and within bounds."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack

from yunicore.simulation.workload import TraceError

TEXT_CHARS_MAX = 512 << 20
LINE_CHARS_MAX = 64 << 10
LINES_MAX = 10_000_000

_GZIP_MAGIC = b"\x1f\x8b"
_OTHER_ARCHIVES = {b"PK\x03\x04": "zip", b"BZh": "bzip2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zstd"}


def numbered_lines(path: str | os.PathLike[str]) -> Iterator[tuple[int, str]]:
    """Lines with their numbers, from 1. The content decides whether it is gzipped, and it may come from a pipe."""
    try:
        with ExitStack() as stack:
            stream: io.BufferedReader | gzip.GzipFile = stack.enter_context(open(path, "rb"))
            if stream.peek(2).startswith(_GZIP_MAGIC):
                stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
            # Old logs have Latin-1 names in their comments; a bad byte in a number still spoils that number.
            text = io.TextIOWrapper(stream, _encoding(stream.peek(8)), errors="backslashreplace")
            yield from _bounded(stack.enter_context(text))
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise TraceError(f"its gzip data is damaged or cut short ({error})") from None
    except OSError as error:
        raise TraceError(f"cannot be read: {error.strerror}") from None


def _encoding(start: bytes) -> str:
    for magic, name in _OTHER_ARCHIVES.items():
        if start.startswith(magic):
            raise TraceError(f"it is a {name} archive; unpack it, or compress it with gzip")
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def _bounded(text: io.TextIOBase) -> Iterator[tuple[int, str]]:
    number = chars = 0
    while line := text.readline(LINE_CHARS_MAX + 1):
        number += 1
        chars += len(line)
        if len(line) > LINE_CHARS_MAX:
            raise TraceError(f"line {number} is longer than the limit of {LINE_CHARS_MAX:,} characters")
        if chars > TEXT_CHARS_MAX:
            raise TraceError(f"its text is longer than the limit of {TEXT_CHARS_MAX:,} characters; split it")
        if number > LINES_MAX:
            raise TraceError(f"it has more than the limit of {LINES_MAX:,} lines; split it")
        yield number, line
