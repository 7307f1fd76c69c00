"""What the command line asks of an adapter, and gets back."""

import importlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal

from msgspec import Struct

from yunicore.launching import LocalLauncher
from yunicore.model.errors import InvalidInput, YunicoreError
from yunicore.plugins.guards import AsgiApp, Guards
from yunicore.runtime.front import Front
from yunicore.simulation.system import Simulate

HTTP = "http"


class Outline(Struct, frozen=True):
    """One line of the tree that `check` shows, and those below it. Everything in it is shown as plain text."""

    name: str
    details: Sequence[str] = ()
    children: "Sequence[Outline]" = ()


class Checked(Struct, frozen=True):
    """What `yunicore check` shows of a config that is valid: its trees of queues, and one line for each warning."""

    trees: Sequence[Outline]
    warnings: Sequence[str] = ()


class ServeOptions(Struct, frozen=True, kw_only=True):
    """What the user of `yunicore serve` has asked for.

    `host` is an IP address. `ports` has the keys of `Adapter.ports`, and 0 there means any free port. `config` and
    `nodes` are paths. `launcher` is open, and is there only with `--run-tasks`. `guards` are those of the HTTP port.
    """

    config: str | None
    journal: str | None
    host: str
    ports: Mapping[str, int]
    nodes: str | None = None
    launcher: LocalLauncher | None = None
    guards: Guards = Guards()


class Serving(Struct, frozen=True, kw_only=True):
    """An adapter that is open. The command ends when its `front` does.

    The command serves `http_app` on the port "http", behind the guards and with `/metrics`. `addresses` says where the
    adapter listens for each of its other ports. SIGHUP calls `reload`, which refuses by raising `InvalidInput`.
    `end_streams` is called before the HTTP server stops.
    """

    front: Front
    http_app: AsgiApp
    addresses: Mapping[str, str] = {}
    reload: Callable[[], Awaitable[None]] | None = None
    end_streams: Callable[[], None] | None = None


class Adapter(Struct, frozen=True, kw_only=True):
    """What an adapter adds to the `yunicore` command. Name one under the entry-point group "yunicore.adapters".

    `check` and `simulate` take the path of a config with one of the `suffixes`; each fault and warning starts with
    that path. `serve` runs on asyncio, and `summary` describes it in the help. `options` are the ones that it takes
    beyond those of every server. `ports` has the default port of each protocol, "http" among them. `guarded_ports`
    names those of the others that the adapter closes to strangers whenever `ServeOptions.guards` has passwords.

    `spellings` is for replaying the adapter's journals. It maps a resource's name there to the built-in kind that it
    stands for, and to how many cores, GPUs or bytes one of it is.
    """

    summary: str
    suffixes: Sequence[str] = ()
    check: Callable[[str], Checked] | None = None
    simulate: Simulate | None = None
    spellings: Mapping[str, tuple[str, float]] = {}
    serve: Callable[[ServeOptions], AbstractAsyncContextManager[Serving]] | None = None
    options: Sequence[Literal["config", "nodes", "run-tasks"]] = ()
    ports: Mapping[str, int] = {}
    guarded_ports: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.serve is not None and HTTP not in self.ports:
            raise InvalidInput(f"ports has no {HTTP!r}, which every server has for its metrics; give it a default")


def require(module: str, *, extra: str) -> Any:
    """Import a module that an extra brings, or say in one line how to get it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise YunicoreError(f"the module {error.name} is missing; run: pip install 'yunicore[{extra}]'") from None
