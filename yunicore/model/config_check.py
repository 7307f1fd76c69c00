"""Checks a config in full, and reports every fault with its path."""

import contextlib
import numbers
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from yunicore.model import bounds
from yunicore.model.bounds import check_int, check_name, check_seconds
from yunicore.model.config import ROOT, Acl, Config, Limit, Queue, Rule, Template, root_queue
from yunicore.model.errors import ConfigError, InvalidInput, show, suggest
from yunicore.model.resources import MODEL_SEPARATOR, Kinds

_PLACEHOLDERS = ("{user}", "{group}")
_FAULTS_MAX = 100


def check_config(config: object, kinds: Kinds) -> Config:
    """A private, checked copy of `config`. `kinds` are those already declared, and are left unchanged."""
    if not isinstance(config, Config):
        raise ConfigError([f"config is {show(config)}; give a Config, or read a file with Config.load(path)"])
    try:
        plain = msgspec.to_builtins(config, enc_hook=_to_plain)
        encoded = msgspec.msgpack.encode(plain)
    except RecursionError:
        raise ConfigError([f"queues: nested more than {bounds.QUEUE_DEPTH_MAX} deep"]) from None
    except (TypeError, OverflowError, UnicodeError) as error:
        raise ConfigError([f"the config holds a value that cannot be stored: {error}"]) from None
    if len(encoded) > bounds.CONFIG_BYTES_MAX:
        raise ConfigError([f"the config is larger than the limit of {bounds.CONFIG_BYTES_MAX >> 20} MiB"])
    copy = config_from_builtins(msgspec.msgpack.decode(encoded))
    faults = _Checker(kinds).check(copy)
    if faults:
        raise ConfigError(faults[:_FAULTS_MAX])
    return copy


def config_from_builtins(plain: object) -> Config:
    faults = list(_misfits(plain, msgspec.inspect.type_info(Config), "", 0))
    if faults:
        raise ConfigError(faults[:_FAULTS_MAX])
    return msgspec.convert(plain, Config)


def _to_plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    raise TypeError(show(value))


def _misfits(value: Any, kind: msgspec.inspect.Type, path: str, depth: int) -> Iterator[str]:
    """Every wrong key and type. msgspec would stop at the first, and would not suggest a spelling."""
    types = msgspec.inspect
    if depth > 2 * bounds.QUEUE_DEPTH_MAX + 8:
        yield f"queues: nested more than {bounds.QUEUE_DEPTH_MAX} deep"
        return
    options = kind.types if isinstance(kind, types.UnionType) else (kind,)
    for option in options:
        if isinstance(option, types.StructType) and isinstance(value, dict):
            fields = {field.name: field for field in option.fields}
            for name, item in value.items():
                where = f"{path}.{name}" if path else str(name)
                if name in fields:
                    yield from _misfits(item, fields[name].type, where, depth + 1)
                else:
                    yield f"{path or 'config'}: unknown key {show(name)}; {suggest(str(name), fields)}"
            yield from (
                f"{path}: {name!r} is missing" for name in fields if fields[name].required and name not in value
            )
            return
        if isinstance(option, types.CollectionType) and isinstance(value, list):
            for position, item in enumerate(value):
                yield from _misfits(item, option.item_type, f"{path}[{position}]", depth + 1)
            return
        if isinstance(option, types.DictType) and isinstance(value, dict):
            for name, item in value.items():
                yield from _misfits(name, option.key_type, f"a key of {path}", depth + 1)
                yield from _misfits(item, option.value_type, f"{path}[{show(name)}]", depth + 1)
            return
        if isinstance(option, types.LiteralType) and value in option.values:
            return
        if type(value) in _PLAIN_TYPES.get(type(option), ((), ""))[0]:
            return
    wanted = dict.fromkeys(
        " or ".join(map(repr, option.values))
        if isinstance(option, types.LiteralType)
        else _PLAIN_TYPES[type(option)][1]
        for option in options
        if not isinstance(option, types.NoneType)
    )
    yield f"{path} is {show(value)}; give {' or '.join(wanted)}"


_PLAIN_TYPES: dict[type, tuple[tuple[type, ...], str]] = {
    msgspec.inspect.NoneType: ((type(None),), ""),
    msgspec.inspect.BoolType: ((bool,), "true or false"),
    msgspec.inspect.IntType: ((int,), "a whole number"),
    msgspec.inspect.FloatType: ((int, float), "a number"),
    msgspec.inspect.StrType: ((str,), "a string"),
    msgspec.inspect.ListType: ((), "a list"),
    msgspec.inspect.DictType: ((), "a table"),
    msgspec.inspect.StructType: ((), "a table"),
}


class _Checker:
    def __init__(self, kinds: Kinds) -> None:
        self._kinds = Kinds(kinds.by_name.values())
        self._faults: list[str] = []
        self._queues: dict[str, Queue] = {}

    def check(self, config: Config) -> list[str]:
        self._resources(config)
        self._queue(root_queue(config), ROOT, {})
        for position, rule in enumerate(config.rules):
            self._rule(rule, f"rules[{position}]")
        self._times(config)
        if len(self._queues) > bounds.QUEUES_MAX:
            self._faults.append(f"queues: there are {len(self._queues):,}; the limit is {bounds.QUEUES_MAX:,}")
        if len(self._kinds.by_name) > bounds.RESOURCE_KINDS_MAX:
            self._faults.append(f"resources: more than {bounds.RESOURCE_KINDS_MAX} kinds, which is the limit")
        return self._faults

    @contextlib.contextmanager
    def _collecting(self) -> Iterator[None]:
        try:
            yield
        except InvalidInput as error:
            self._faults.append(str(error))

    def _resources(self, config: Config) -> None:
        for position, resource in enumerate(config.resources):
            path = f"resources[{position}]"
            with self._collecting():
                if MODEL_SEPARATOR in check_name(resource.name, f"{path}.name"):
                    raise InvalidInput(f"{path}.name is {show(resource.name)}; ':' is kept for device models")
                known = self._kinds.by_name.get(resource.name, resource)
                if known != resource:
                    raise InvalidInput(f"{path}: {show(known.name)} already has the unit {known.unit!r}, for good")
                self._kinds.declare(resource)

    def _amounts(self, written: Mapping[str, Any], path: str, *, models: bool = False) -> dict[str, int]:
        amounts: dict[str, int] = {}
        for name, value in written.items():
            with self._collecting():
                amounts.update(self._kinds.parse({name: value}, path, limit=True))
                if name not in self._kinds.by_name:
                    self._kinds.declare_model(name)
                if MODEL_SEPARATOR in name and not models:
                    raise InvalidInput(f"{path} names {show(name)}; only a max can be set for one model")
        return amounts

    def _queue(self, queue: Queue, path: str, ceiling: dict[str, tuple[int, str]]) -> Counter[str]:
        """Checks a subtree under the tightest maxima so far, and returns what it is guaranteed."""
        self._queues[path] = queue
        if path.count(".") > bounds.QUEUE_DEPTH_MAX:
            self._faults.append(f"{path}: nested more than {bounds.QUEUE_DEPTH_MAX} deep")
            return Counter()
        guaranteed, ceiling = self._settings(queue, path, ceiling)
        for name, amount in self._amounts(queue.lend, f"{path}.lend").items():
            if name not in guaranteed or amount > guaranteed[name]:
                self._faults.append(f"{path}.lend: a queue can lend no more {name} than it is guaranteed")
        if queue.template is not None:
            self._settings(queue.template, f"{path}.template", ceiling)

        below: Counter[str] = Counter()
        for position, child in enumerate(queue.queues):
            with self._collecting():
                check_queue_name(child.name, f"{path}.queues[{position}].name")
                if f"{path}.{child.name}" in self._queues:
                    raise InvalidInput(f"{path}: two queues are named {show(child.name)}")
                below.update(self._queue(child, f"{path}.{child.name}", ceiling))
        for name, amount in below.items():
            promised = f"{path}: its queues are guaranteed {self._kinds.describe([(name, amount)])} in all"
            if amount > guaranteed.get(name, amount):
                self._faults.append(f"{promised}, more than its own guarantee")
            elif name in ceiling and amount > ceiling[name][0] and ceiling[name][1] == path:
                self._faults.append(f"{promised}, more than its max")
            elif amount > bounds.AMOUNT_MAX:
                self._faults.append(f"{promised}, which is too large")
        return Counter({**below, **guaranteed})

    def _settings(
        self, settings: Template, path: str, ceiling: dict[str, tuple[int, str]]
    ) -> tuple[dict[str, int], dict[str, tuple[int, str]]]:
        if not 1e-9 <= settings.weight <= 1e12:
            self._faults.append(f"{path}.weight is {settings.weight}; give a number from 1e-9 to 1e12")
        ceiling = dict(ceiling)
        for name, amount in self._amounts(settings.max, f"{path}.max", models=True).items():
            if name not in ceiling or amount <= ceiling[name][0]:
                ceiling[name] = (amount, path)
        guaranteed = self._amounts(settings.guaranteed, f"{path}.guaranteed")
        for name, amount in guaranteed.items():
            if name in ceiling and amount > ceiling[name][0]:
                most, owner = ceiling[name]
                self._faults.append(
                    f"{path}.guaranteed: {self._kinds.describe([(name, amount)])} is above the max of {owner},"
                    f" {self._kinds.describe([(name, most)])}"
                )
        self._counts(settings, path)
        self._limits(settings, path)
        if settings.submit is not None:
            self._members(settings.submit, f"{path}.submit")
        return guaranteed, ceiling

    def _limits(self, settings: Template, path: str) -> None:
        seen = set()
        for position, limit in enumerate(settings.limits):
            where = f"{path}.limits[{position}]"
            with self._collecting():
                if (limit.user is None) == (limit.group is None):
                    raise InvalidInput(f"{where}: name either a user or a group")
                name = check_name(limit.group if limit.user is None else limit.user, f"the name in {where}")
                if (limit.user, limit.group) in seen:
                    raise InvalidInput(f"{where}: {show(name)} already has a limit in this queue")
                seen.add((limit.user, limit.group))
            self._amounts(limit.max, f"{where}.max", models=True)
            self._counts(limit, where)

    def _counts(self, settings: Template | Limit, path: str) -> None:
        for name in ("max_running_apps", "max_pending"):
            with self._collecting():
                if getattr(settings, name) is not None:
                    check_int(getattr(settings, name), f"{path}.{name}", 0, bounds.AMOUNT_MAX)

    def _members(self, members: Acl | Rule, path: str) -> None:
        for name in (*members.users, *members.groups):
            with self._collecting():
                check_name(name, f"a name in {path}")

    def _rule(self, rule: Rule, path: str) -> None:
        self._members(rule, path)
        parts = rule.queue.split(".")
        if any(("{" in part or "}" in part) and part not in _PLACEHOLDERS for part in parts):
            self._faults.append(f"{path}.queue is {show(rule.queue)}; a part may be a name, {{user}} or {{group}}")
            return
        for known, queue in self._queues.items():
            names = known.split(".")
            if all(part == name or part in _PLACEHOLDERS for part, name in zip(parts, names)):
                is_leaf = not queue.queues and queue.template is None
                if len(parts) == len(names) and is_leaf:
                    return
                if len(parts) == len(names) + 1 and queue.template is not None and parts[-1]:
                    return
        leaves = [known for known, queue in self._queues.items() if not queue.queues and queue.template is None]
        self._faults.append(
            f"{path}.queue: {show(rule.queue)} is no leaf queue, and no template can create it;"
            f" {suggest(rule.queue, leaves)}"
        )

    def _times(self, config: Config) -> None:
        for section in ("backfill", "preemption", "liveness", "retention"):
            settings = getattr(config, section)
            for name in () if settings is None else settings.__struct_fields__:
                value = getattr(settings, name)
                with self._collecting():
                    if name.endswith("_s") and value is not None:
                        elapsed_ns = check_seconds(value, f"{section}.{name}")
                        if name.endswith("timeout_s") and not elapsed_ns:
                            raise InvalidInput(f"{section}.{name} is 0; leave it unset for no timeout")
        with self._collecting():
            if config.usage_half_life_s is not None and not check_seconds(
                config.usage_half_life_s, "usage_half_life_s"
            ):
                raise InvalidInput("usage_half_life_s is 0; leave it unset to forget past usage")
        for name, lowest in (("ended_keys", 0), ("consumer_lag", 1), ("snapshot_after_bytes", 0)):
            with self._collecting():
                check_int(getattr(config.retention, name), f"retention.{name}", lowest, bounds.AMOUNT_MAX)


def check_queue_name(value: object, field: str) -> str:
    name = check_name(value, field)
    if "." in name or not name.isprintable():
        raise InvalidInput(f"{field} is {show(name)}; a queue's name is printable and has no dot")
    return name
