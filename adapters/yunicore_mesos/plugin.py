"""The adapter as the `yunicore` command sees it."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
import anyio.to_thread
import msgspec

from yunicore import InvalidInput
from yunicore.plugins import Adapter, ServeOptions, Serving, require
from yunicore_mesos.interface import Mesos
from yunicore_mesos.node_list import ListedAgent, local_agent, read_agents
from yunicore_mesos.serving import HTTP_PORT, http_app

_log = logging.getLogger("yunicore.mesos")


@asynccontextmanager
async def _serve(options: ServeOptions) -> AsyncIterator[Serving]:
    # All that can be refused without the journal comes before it is opened, or created.
    require("uvicorn", extra="mesos")
    listed, launcher = _listed(options), options.launcher
    volume_dir = None if launcher is None else launcher.folder("volumes").with_name("mesos-volumes")
    mesos = Mesos(journal=options.journal, launcher=launcher, volume_dir=volume_dir)
    app = http_app(mesos)

    async def reload() -> None:
        await _register(mesos, await anyio.to_thread.run_sync(_listed, options))

    async with mesos:
        await _register(mesos, listed)
        yield Serving(front=mesos, http_app=app, reload=reload, end_streams=mesos.end_streams)


def _listed(options: ServeOptions) -> list[ListedAgent]:
    return [local_agent()] if options.nodes is None else read_agents(options.nodes)


async def _register(mesos: Mesos, listed: list[ListedAgent]) -> None:
    """Side by side, so that they share commits. One that is down or gone is left out."""

    async def add(agent: ListedAgent) -> None:
        try:
            await mesos.add_agent(agent.id, agent.resources, **msgspec.structs.asdict(agent.info))
        except InvalidInput as error:
            _log.warning("agent %r is left out: %s", agent.id, error)

    async with anyio.create_task_group() as tasks:
        for agent in listed:
            tasks.start_soon(add, agent)


ADAPTER = Adapter(
    summary="Serve Mesos's v1 scheduler and operator APIs over HTTP.",
    spellings={"disk": ("disk", 1 << 20)},
    serve=_serve,
    options=("nodes", "run-tasks"),
    ports={"http": HTTP_PORT},
)
