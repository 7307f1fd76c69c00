"""Tells the format of a trace from its content, and reads it."""

import os
from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

from yunicore.datafiles.columns import Columns
from yunicore.datafiles.errors import DataError
from yunicore.datafiles.objects import Objects, is_json, read_objects
from yunicore.datafiles.source import Source, open_source
from yunicore.datafiles.table import Table, find_table
from yunicore.model.errors import show, suggest
from yunicore.simulation.readers import alibaba, hadoop, plain, sacct
from yunicore.simulation.readers.journal import Spellings, read_journal
from yunicore.simulation.readers.swf import is_swf, read_swf
from yunicore.simulation.workload import Workload

_TABLES: dict[str, tuple[Columns, Callable[[Table], Workload]]] = {
    "csv": (plain.COLUMNS, plain.read_csv),
    "sacct": (sacct.COLUMNS, sacct.read_sacct),
    "alibaba": (alibaba.COLUMNS, alibaba.read_alibaba),
}
_JSON: dict[str, Callable[[Objects], Workload]] = {
    "jsonl": plain.read_jsonl,
    "sls": hadoop.read_sls,
    "rumen": hadoop.read_rumen,
}
_SQLITE_MAGIC = b"SQLite format 3\0"
_NODE_COLUMNS = {"id", "sn", "host", "rack"}
FORMATS = ("csv", "jsonl", "swf", "sacct", "alibaba", "sls", "rumen", "journal")


def read_trace(
    path: str | os.PathLike[str], format: str | None = None, spellings_of: Callable[[str], Spellings] | None = None
) -> Workload:
    """`format` is one of `FORMATS`. Raises `DataError` if the file cannot be read or holds no usable job."""
    if format is not None and format not in FORMATS:
        raise DataError(f"the format {show(format)} is unknown; {suggest(format, FORMATS)}")
    if format == "journal" or (format is None and _is_journal(path)):
        return read_journal(os.fspath(path), spellings_of)
    with open_source(path) as source:
        if format == "swf":
            return read_swf(source)
        if format in _JSON or (format is None and is_json(source)):
            return _read_json(source, format)
        if format is not None:
            return _read_table(source, format)
        return _read_unknown(source)


def _is_journal(path: str | os.PathLike[str]) -> bool:
    if isinstance(path, str) and "://" in path:  # Its reader refuses a wrong URL without showing its password.
        return True
    try:
        if not os.path.isfile(path):  # A look would use up the start of a pipe.
            return False
        if os.path.exists(f"{os.path.realpath(path)}.lock"):  # Opening it would drop this process's SQLite locks.
            return True
        with open(path, "rb") as file:
            return file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC
    except OSError:
        return False


def _read_json(source: Source, format: str | None) -> Workload:
    objects = read_objects(source)
    first = next(objects, None)
    if first is None:
        raise DataError("it has no job rows")
    return _JSON[format or _json_format(*first)](chain([first], objects))


def _json_format(line: int, entry: Mapping[str, Any]) -> str:
    if entry.keys() & {"job.tasks", "job.start.ms", "num.nodes"}:
        return "sls"
    if entry.keys() & {"mapTasks", "reduceTasks"}:
        return "rumen"
    if "workloads" in entry:
        raise DataError(f"line {line}: this is input for SLS's generator (SYNTH), not a trace")
    return "jsonl"


def _read_table(source: Source, format: str) -> Workload:
    columns, read = _TABLES[format]
    table = find_table(source, columns)
    if table is None:
        raise DataError(f"it has no header with the columns of {format}; {source.describe_start()}")
    return read(table)


def _read_unknown(source: Source) -> Workload:
    table = find_table(source, *(columns for columns, _ in _TABLES.values()))
    # A log's comments may name its fields, as a header would.
    if is_swf(source) and (table is None or table.header_line.lstrip().startswith(";")):
        return read_swf(source)
    if table is None:
        raise DataError(
            f"it is no trace in a known format ({', '.join(FORMATS)}), or lacks its header; {source.describe_start()}"
        )
    return _TABLES[_table_format(table)][1](table)


def _table_format(table: Table) -> str:
    """The one that knows the most columns. A table with the plain format's times is in that, whatever else it has."""
    known = {format: table.known(columns) for format, (columns, _) in _TABLES.items()}
    if known["csv"].isdisjoint(("submit", "submit_s", "run")) and _NODE_COLUMNS & set(map(str.lower, table.header)):
        raise DataError(f"line {table.line}: this looks like a list of nodes, not a trace; it has no times")
    return "csv" if "run" in known["csv"] else max(known, key=lambda format: len(known[format]))
