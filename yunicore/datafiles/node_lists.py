"""Reads a list of nodes: a table, JSON objects, Alibaba's node list, or a topology file of Hadoop's load simulator."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from yunicore.datafiles.amounts import RESOURCE_COLUMNS, Amounts
from yunicore.datafiles.cells import (
    Cells,
    Numbers,
    Rows,
    Unusable,
    look_of,
    parse_rows,
    read_name,
    read_text,
    refuse,
)
from yunicore.datafiles.columns import LABEL_PREFIX, RESOURCE_PREFIX, Columns
from yunicore.datafiles.errors import DataError
from yunicore.datafiles.objects import Objects, is_json, object_rows, read_objects
from yunicore.datafiles.sls_resources import NODE_DEFAULTS, as_cells
from yunicore.datafiles.source import Source, open_source
from yunicore.datafiles.table import find_table
from yunicore.model.bounds import DEVICES_PER_NODE_MAX, NAME_CHARS_MAX, check_names
from yunicore.model.errors import show
from yunicore.model.requests import RACK_LABEL

NODES_MAX = 1_000_000
GPU_MODEL_LABEL = "gpu.model"

_COLUMNS = {
    "id": "name node node_id node_name host hostname sn",
    "count": "",
    RACK_LABEL: "",
    GPU_MODEL_LABEL: "model",
    **RESOURCE_COLUMNS,
}
_HOST_RANGE = re.compile(r"\[[0-9]+[-,][-,0-9]+\]")
_LOOKS_LIKE_AMOUNT = re.compile(r"[0-9][0-9., ]*(?:[kmgtp]i?b?)?", re.IGNORECASE)


class ListedNode(Struct, frozen=True):
    """A node, read from `line` of a list. Amounts are in cores, GPUs, bytes and counts, and none is zero.

    `text` has its cells in the `text_columns` given to `read_nodes`, as they are written. Empty cells are left out.
    """

    id: str
    resources: Mapping[str, float]
    labels: Mapping[str, str] = {}
    text: Mapping[str, str] = {}
    line: int = 0


def read_nodes(path: str | os.PathLike[str], *, text_columns: Sequence[str] = ()) -> list[ListedNode]:
    """The nodes of a file, in its order. The cells of `text_columns` are handed over as written.

    Raises `InvalidInput`, with the path, the line and the cause, unless every row is good.
    """
    text_columns = check_names(text_columns, "text_columns")
    columns = Columns(_COLUMNS | dict.fromkeys(text_columns, ""))
    with open_source(path) as source:
        rows, numbers = _rows(source, columns)
        reader = _Reader(columns, numbers, text_columns)
        entries = sorted(parse_rows(rows, reader.entry, numbers, refuse), key=lambda entry: entry[0].line)
        reader.check_labels()
        _check_spellings(node for node, _ in entries)
        return _expand(entries)


def _rows(source: Source, columns: Columns) -> tuple[Rows, Numbers]:
    if is_json(source):
        return object_rows(chain.from_iterable(map(_unpack_rack, read_objects(source))), columns), Numbers()
    table = find_table(source, columns)
    if table is None:
        raise DataError(f"it has no header with the column id and a resource such as cpu; {source.describe_start()}")
    table.require(columns, ["id"])
    return table.rows(columns, refuse), table.numbers()


def _unpack_rack(numbered: tuple[int, dict[str, Any]]) -> Objects:
    """A topology file has an object for each rack. Any other object is a node itself."""
    line, entry = numbered
    if not isinstance(entry.get("nodes"), list):
        yield numbered
        return
    for node in filter(None, entry["nodes"]):  # Hadoop's own sample has an empty one.
        if not isinstance(node, dict) or "node" not in node:
            raise DataError(f'line {line}: each of a rack\'s nodes must have the key "node", unlike {show(node)}')
        sizes = {key: value for key, value in node.items() if key not in ("node", "labels")}
        named = {"id": node["node"], RACK_LABEL: entry.get("rack"), LABEL_PREFIX + "labels": node.get("labels")}
        yield line, named | as_cells(sizes, NODE_DEFAULTS)


class _Reader:
    def __init__(self, columns: Columns, numbers: Numbers, text_columns: Sequence[str]) -> None:
        self._columns = columns
        self._numbers = numbers
        self._amounts = Amounts(numbers)
        self._text_columns = text_columns
        # For each unknown column, its first line if all its cells look like amounts, and else None.
        self._doubtful: dict[str, int | None] = {}

    def entry(self, line: int, cells: Cells) -> tuple[ListedNode, int]:
        """A row's node, and how many there are of it."""
        text = {name: _as_written(cells[name], name) for name in self._text_columns if name in cells}
        cells = {name: value for name, value in cells.items() if name not in text}
        id = read_name(cells.get("id"), "id")
        if _HOST_RANGE.search(id):
            raise Unusable("id is a range of hosts; list each, or use the column count", id)
        resources = self._amounts.read(cells)
        if not resources and not self._text_columns:
            raise Unusable("the node has no resources, such as cpu or memory", id)
        if (gpus := resources.get("gpu", 0)) % 1 or gpus > DEVICES_PER_NODE_MAX:
            raise Unusable(f"gpu is not a whole number up to {DEVICES_PER_NODE_MAX:,}", gpus)
        count = self._numbers.read_whole(cells.get("count", 1), "count", NODES_MAX)
        return ListedNode(id, resources, dict(sorted(self._labels(line, cells))), text, line), count

    def check_labels(self) -> None:
        for name, line in self._doubtful.items():
            if line is not None:
                raise DataError(
                    f"line {line}: {show(name)} has only numbers, so it may be a resource or a label;"
                    f" name it {show(RESOURCE_PREFIX + name)} or {show(LABEL_PREFIX + name)}"
                )

    def _labels(self, line: int, cells: Cells) -> Iterator[tuple[str, str]]:
        for name, value in cells.items():
            is_unknown = not self._columns.knows(name)
            if is_unknown or name in (RACK_LABEL, GPU_MODEL_LABEL) or name.startswith(LABEL_PREFIX):
                label = read_name(name.removeprefix(LABEL_PREFIX), "the name of a label")
                text = read_name(value, label)
                if is_unknown:
                    self._doubtful[name] = (
                        self._doubtful.get(name, line) if _LOOKS_LIKE_AMOUNT.fullmatch(text) else None
                    )
                yield label, text


def _as_written(value: object, column: str) -> str:
    return read_text(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), column)


def _check_spellings(nodes: Iterable[ListedNode]) -> None:
    first: dict[tuple[str, str], tuple[str, int]] = {}
    for node in nodes:
        for label, value in node.labels.items():
            other, line = first.setdefault((label, look_of(value)), (value, node.line))
            if other != value:
                raise DataError(
                    f"line {node.line}: {show(label)} is {show(value)}, but {show(other)} on line {line};"
                    " spell them alike, or further apart"
                )


def _expand(entries: Iterable[tuple[ListedNode, int]]) -> list[ListedNode]:
    nodes: dict[str, ListedNode] = {}
    for node, count in entries:
        if len(nodes) + count > NODES_MAX:
            raise DataError(f"line {node.line}: there are more than the limit of {NODES_MAX:,} nodes")
        for id in [node.id] if count == 1 else (f"{node.id}-{number}" for number in range(1, count + 1)):
            if id in nodes:
                raise DataError(f"line {node.line}: the id {show(id)} is also that of a node of line {nodes[id].line}")
            if len(id) > NAME_CHARS_MAX:
                raise DataError(f"line {node.line}: with its number, the id has over {NAME_CHARS_MAX} characters")
            nodes[id] = replace(node, id=id)
    if not nodes:
        raise DataError("it lists no node")
    return list(nodes.values())
