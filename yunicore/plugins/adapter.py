"""What the command line asks of an adapter, and gets back."""

import importlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

from msgspec import Struct

from yunicore.model.errors import YunicoreError


class Outline(Struct, frozen=True):
    """One line of the tree that `check` shows, and those below it. Everything in it is shown as plain text."""

    name: str
    details: Sequence[str] = ()
    children: "Sequence[Outline]" = ()


class Checked(Struct, frozen=True):
    trees: Sequence[Outline]
    warnings: Sequence[str] = ()


class ServeOptions(Struct, frozen=True, kw_only=True):
    """`host` is an IP address. `ports` has the keys of `Adapter.ports`, and 0 there means any free port."""

    config: str | None
    journal: str | None
    host: str
    ports: Mapping[str, int]


class Serving(Struct, frozen=True):
    """Where each protocol is served. `wait_closed` raises if the scheduler fails; `reload` reads the config again."""

    addresses: Mapping[str, str]
    wait_closed: Callable[[], Awaitable[None]]
    reload: Callable[[], Awaitable[None]]


class Adapter(Struct, frozen=True, kw_only=True):
    """`check` takes the path of a config with one of the `suffixes`; each fault and warning starts with that path.

    `ports` has the default port of each protocol. `serve` runs on asyncio, and listens while its context is open.
    """

    summary: str
    suffixes: Sequence[str]
    check: Callable[[str], Checked]
    ports: Mapping[str, int]
    serve: Callable[[ServeOptions], AbstractAsyncContextManager[Serving]]


def require(module: str, *, extra: str) -> Any:
    """Import a module that an extra brings, or say in one line how to get it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise YunicoreError(f"the module {error.name} is missing; run: pip install 'yunicore[{extra}]'") from None
