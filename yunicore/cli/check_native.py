"""Checks a native config file: its tree, or its faults with their lines."""

import functools
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from yunicore import Config, ConfigError, Queue
from yunicore.cli.toml_lines import Place, lines_of
from yunicore.model.config import ROOT, root_queue
from yunicore.model.errors import show
from yunicore.plugins import Checked, Outline, read_config_text

# A fault starts with the path of what it is about, or with a few words and then that path.
_LEAD = re.compile(r"(a key of |a name in |the name in )?(config(?=: )|root(?=[.: ]))?")
_NAMED_KEY = re.compile(r": unknown key | names (the unknown resource )?")
_BOUNDARY = ".[: "
_fields = functools.cache(msgspec.structs.fields)


def check_native(path: str) -> Checked:
    try:
        config = Config.load(path)
    except ConfigError as error:
        raise ConfigError(_with_lines(path, error.faults)) from None
    root = root_queue(config)
    rules = [Outline(f"rule {number}", _details(rule)) for number, rule in enumerate(config.rules, 1)]
    settings = _details(config, omit=("queues", "rules"))
    return Checked([Outline(ROOT, settings, [*map(_outline, root.queues)]), *rules])


def _outline(queue: Queue) -> Outline:
    return Outline(queue.name, _details(queue, omit=("name", "queues")), [*map(_outline, queue.queues)])


def _details(settings: msgspec.Struct, omit: tuple[str, ...] = ()) -> list[str]:
    """The settings that differ from their defaults."""
    return [
        f"{field.name} {_spell(value)}"
        for field in _fields(type(settings))
        if field.name not in omit and (value := getattr(settings, field.name)) not in (_default(field), [])
    ]


def _default(field: msgspec.structs.FieldInfo) -> object:
    return field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()


def _spell(value: object) -> str:
    if isinstance(value, msgspec.Struct):
        return f"({'; '.join(_details(value))})"
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {amount}" for name, amount in value.items())
    if isinstance(value, list):
        return ", ".join(map(_spell, value))
    return str(value).lower() if isinstance(value, bool) else str(value).removesuffix(".0" * isinstance(value, float))


def _with_lines(path: str, faults: tuple[str, ...]) -> list[str]:
    try:
        # A pipe cannot be read again, and a file that does not parse already has the line in its fault.
        text = read_config_text(path) if os.path.isfile(path) else ""
        tables, lines = tomllib.loads(text), lines_of(text)
    except (ValueError, RecursionError):
        return list(faults)
    located = []
    for fault in faults:
        message = fault.removeprefix(f"{path}: ")
        line = lines.get(_place_of(message, tables))
        located.append(f"{path}: line {line}: {message}" if line else fault)
    return located


def _place_of(fault: str, value: Any) -> Place:
    """Follows the path that a fault starts with, as far as the file has it."""
    lead = _LEAD.match(fault)
    assert lead is not None
    rest = fault[lead.end() :] if lead[2] else "." + fault[lead.end() :]
    place: Place = ()
    while steps := [step for step in _steps(value) if _starts_with(rest, step[0])]:
        spelling, keys = max(steps, key=lambda step: len(step[0]))
        rest, place = rest[len(spelling) :], place + keys
        for key in keys:
            value = value[key]
    if isinstance(value, dict) and (named := _NAMED_KEY.match(rest)):
        place += tuple(key for key in value if rest.startswith(show(key), named.end()))[:1]
    return place or (("queues",) if lead[2] == ROOT else ())


def _starts_with(rest: str, spelling: str) -> bool:
    return rest.startswith(spelling) and rest[len(spelling) :][:1] in _BOUNDARY


def _steps(value: object) -> Iterator[tuple[str, Place]]:
    """Each way in which a path can go on from this value: by position, by key or by a queue's name."""
    if isinstance(value, list):
        yield from ((f"[{position}]", (position,)) for position in range(len(value)))
    elif isinstance(value, dict):
        queues = value.get("queues")
        for position, queue in enumerate(queues if isinstance(queues, list) else ()):
            if isinstance(queue, dict) and isinstance(queue.get("name"), str):
                yield f".{queue['name']}", ("queues", position)
        for key in value:
            yield f".{key}", (key,)
            yield f"[{show(key)}]", (key,)
