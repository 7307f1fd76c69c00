"""Between protobuf bytes and the structs of `messages`."""

import functools
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Any, TypeVar, get_args, get_origin

import msgspec
from google.protobuf.message import DecodeError

from yunicore import InvalidInput, LimitExceeded
from yunicore_yunikorn.rpc.schema import NUMBERS, RESOURCE_TYPES, protobuf_classes

# An empty item takes two bytes on the wire and hundreds as a struct, so a limit on bytes is not enough.
LIST_ITEMS_MAX = 200_000
# Clients refuse messages above 4 MiB unless they are told otherwise.
_PART_BYTES_MAX = 1 << 20
_PART_ITEMS_MAX = 2_000

_CLASSES = protobuf_classes()
_Message = TypeVar("_Message", bound=msgspec.Struct)


def decode(content: bytes, kind: type[_Message]) -> _Message:
    """Unknown fields are skipped, and an unknown enum value reads as the protocol's own "unknown"."""
    try:
        message: _Message = _reader(kind)(_CLASSES[kind].FromString(content))
    except (DecodeError, UnicodeDecodeError):
        raise InvalidInput(f"the message is no valid {kind.__name__}") from None
    return message


def encode(message: msgspec.Struct) -> bytes:
    content: bytes = _CLASSES[type(message)](**_writer(type(message))(message)).SerializeToString()
    return content


def encode_in_parts(response: msgspec.Struct) -> Iterator[bytes]:
    """A response whose fields are all lists, as messages of a size that any client takes. Items keep their order."""
    lengths = [len(items) for items in msgspec.structs.astuple(response)]
    if sum(lengths) <= _PART_ITEMS_MAX and (len(whole := encode(response)) <= _PART_BYTES_MAX or sum(lengths) == 1):
        yield whole
        return
    first, second, wanted = [], [], sum(lengths) // 2
    for items in msgspec.structs.astuple(response):
        first.append(items[:wanted])
        second.append(items[wanted:])
        wanted -= len(first[-1])
    yield from encode_in_parts(type(response)(*first))
    yield from encode_in_parts(type(response)(*second))


@functools.cache
def _reader(struct: Any) -> Callable[[Any], Any]:
    readers = {field.name: _value_reader(field.type) for field in msgspec.structs.fields(struct)}

    def read(message: Any) -> Any:
        return struct(**{field.name: readers[field.name](value) for field, value in message.ListFields()})

    return read


def _value_reader(kind: Any) -> Callable[[Any], Any]:
    if kind in RESOURCE_TYPES:
        return lambda resource: {name: quantity.value for name, quantity in sorted(resource.resources.items())}
    if kind in NUMBERS:
        return _reader(kind)
    if get_origin(kind) is list:
        return functools.partial(_read_list, _value_reader(get_args(kind)[0]))
    if get_origin(kind) is dict:
        return lambda entries: dict(sorted(entries.items()))
    if issubclass(kind, IntEnum):
        members = {member.value: member for member in kind}
        return lambda number: members.get(number, members[0])
    return lambda value: value


def _read_list(read_item: Callable[[Any], Any], items: Any) -> list[Any]:
    if len(items) > LIST_ITEMS_MAX:
        raise LimitExceeded(f"a list in the message has {len(items):,} items; the limit is {LIST_ITEMS_MAX:,}")
    return list(map(read_item, items))


@functools.cache
def _writer(struct: Any) -> Callable[[Any], dict[str, Any]]:
    """Makes the arguments of the protobuf class, which takes nested dicts for nested messages."""
    writers = [(field.name, _value_writer(field.type)) for field in msgspec.structs.fields(struct)]

    def write(message: Any) -> dict[str, Any]:
        values = zip(writers, msgspec.structs.astuple(message))
        return {name: convert(value) if convert else value for (name, convert), value in values if value}

    return write


def _value_writer(kind: Any) -> Callable[[Any], Any] | None:
    if kind in RESOURCE_TYPES:
        return lambda amounts: {"resources": {name: {"value": amount} for name, amount in amounts.items()}}
    if kind in NUMBERS:
        return _writer(kind)
    if get_origin(kind) is list and get_args(kind)[0] in NUMBERS:
        write_item = _writer(get_args(kind)[0])
        return lambda items: list(map(write_item, items))
    return None
