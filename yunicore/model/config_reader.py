"""Copies a config, written as objects or as a file's tables, into plain values that the journal can store.

msgspec would stop at the first wrong key or type, would suggest no spelling, and checks nothing in an object.
"""

import functools
import numbers
from collections.abc import Collection, Mapping, Sequence, Set
from decimal import Decimal
from typing import Any, TypeGuard

import msgspec
from msgspec import inspect as types

from yunicore.model import bounds
from yunicore.model.config import Config
from yunicore.model.errors import ConfigError, show, suggest

FAULTS_MAX = 100
# What a value costs towards the size limit, besides its text. A config whose parts are shared is tiny in memory
# however large it is when spelled out, so the size is counted on the way.
_VALUE_BYTES = 8

_WANTED = {
    types.BoolType: "true or false",
    types.IntType: "a whole number",
    types.FloatType: "a number",
    types.StrType: "a string",
    types.ListType: "a list",
    types.DictType: "a table",
}
_MISFIT = object()


def read_config(written: Config | Mapping[str, Any]) -> Config:
    """Checks keys, types and size. What the values mean is for `check_config`."""
    _check_tree_size(written)
    reader = _Reader()
    config: Config = reader.read(written, _config_type(), "")
    if reader.faults:
        raise ConfigError(reader.faults)
    return config


def _check_tree_size(written: object) -> None:
    """Counting queues is a hundred times quicker than reading them, so it comes first."""
    level, queues = [written], 1
    for _ in range(bounds.QUEUE_DEPTH_MAX + 1):
        below: list[object] = []
        for parent in level:
            children = parent.get("queues") if isinstance(parent, Mapping) else getattr(parent, "queues", None)
            if _is_list(children):
                queues += len(children)
                if queues > bounds.QUEUES_MAX:
                    raise ConfigError([f"queues: with the root there are more than {bounds.QUEUES_MAX:,}, the limit"])
                below += children
        if not below:
            return
        level = below
    raise ConfigError([f"queues: nested more than {bounds.QUEUE_DEPTH_MAX} deep, which is the limit"])


def _is_list(value: object) -> TypeGuard[Collection[object]]:
    return isinstance(value, Sequence | Set) and not isinstance(value, str | bytes | bytearray)


@functools.cache
def _config_type() -> types.Type:
    return types.type_info(Config)


class _Reader:
    def __init__(self) -> None:
        self.faults: list[str] = []
        self._size_bytes = 0

    def read(self, value: object, kind: types.Type, path: str) -> Any:
        if isinstance(value, str):
            self._count_bytes(len(value))
            if type(kind) is types.StrType and type(value) is str and value.isascii():
                return value
        options = kind.types if isinstance(kind, types.UnionType) else (kind,)
        for option in options:
            if (copy := self._read_as(value, option, path)) is not _MISFIT:
                return copy
        wanted = [_describe(option) for option in options if not isinstance(option, types.NoneType)]
        self._fault(f"{path} is {show(value)}; give {' or '.join(wanted)}")
        return None

    def _count_bytes(self, size_bytes: int) -> None:
        self._size_bytes += size_bytes
        if self._size_bytes > bounds.CONFIG_BYTES_MAX:
            raise ConfigError([f"config: it is larger than the limit of {bounds.CONFIG_BYTES_MAX >> 20} MiB"])

    def _fault(self, fault: str) -> None:
        self.faults.append(fault)
        if len(self.faults) == FAULTS_MAX:
            raise ConfigError(self.faults)

    def _read_as(self, value: Any, kind: types.Type, path: str) -> Any:
        if isinstance(kind, types.StructType):
            if isinstance(value, kind.cls):
                return self._struct(msgspec.structs.asdict(value), kind, path)
            return self._struct(value, kind, path) if isinstance(value, Mapping) else _MISFIT
        if isinstance(kind, types.CollectionType):
            if not _is_list(value):
                return _MISFIT
            self._count_bytes(_VALUE_BYTES * len(value))
            items = sorted(value, key=show) if isinstance(value, Set) else value
            return [self.read(item, kind.item_type, f"{path}[{position}]") for position, item in enumerate(items)]
        if isinstance(kind, types.DictType):
            if not isinstance(value, Mapping):
                return _MISFIT
            self._count_bytes(2 * _VALUE_BYTES * len(value))
            return {
                self.read(name, kind.key_type, f"a key of {path}"): self.read(
                    item, kind.value_type, f"{path}[{show(name)}]"
                )
                for name, item in value.items()
            }
        try:
            return _plain(value, kind)
        except (OverflowError, ValueError):
            problem = "not valid Unicode" if isinstance(value, str) else "out of range"
            self._fault(f"{path} is {show(value)}, which is {problem}")
            return None

    def _struct(self, written: Mapping[Any, Any], kind: types.StructType, path: str) -> object:
        self._count_bytes(_VALUE_BYTES * len(written))
        fields, values = {field.name: field for field in kind.fields}, {}
        for name, item in written.items():
            if name not in fields:
                self._fault(f"{path or 'config'}: unknown key {show(name)}; {suggest(str(name), fields)}")
            else:
                values[str(name)] = self.read(item, fields[name].type, f"{path}.{name}" if path else name)
        missing = [name for name, field in fields.items() if field.required and name not in values]
        for name in missing:
            self._fault(f"{path}: {name!r} is missing")
        return None if missing else kind.cls(**values)


def _plain(value: Any, kind: types.Type) -> object:
    if value is None or isinstance(value, bool):
        return value if isinstance(kind, types.NoneType if value is None else types.BoolType) else _MISFIT
    if isinstance(value, str):
        text = value.encode().decode()  # Refuses lone surrogates, and turns a subclass into a plain str.
        if isinstance(kind, types.LiteralType) and text.lower() in kind.values:
            return text.lower()
        return text if isinstance(kind, types.StrType) else _MISFIT
    if isinstance(value, numbers.Integral) and isinstance(kind, types.IntType):
        if abs(int(value)) >> 63:
            raise OverflowError
        return int(value)
    if isinstance(value, numbers.Real | Decimal) and isinstance(kind, types.FloatType):
        return float(value)
    return _MISFIT


def _describe(kind: types.Type) -> str:
    if isinstance(kind, types.LiteralType):
        return " or ".join(map(repr, kind.values))
    if isinstance(kind, types.StructType):
        return f"a table, or in Python {kind.cls.__name__}(...)"
    return _WANTED[type(kind)]
