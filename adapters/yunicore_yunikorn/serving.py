"""The adapter's servers. Their libraries are imported when one is first asked for."""

from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING

from yunicore_yunikorn.extras import require
from yunicore_yunikorn.interface import YuniKorn

if TYPE_CHECKING:
    from yunicore_yunikorn.rest.app import RestApp

GRPC_PORT = 9090
REST_PORT = 9080


def serve_grpc(scheduler: YuniKorn, host: str = "127.0.0.1", port: int = GRPC_PORT) -> AbstractAsyncContextManager[str]:
    """Serve `si.v1.Scheduler`, on asyncio, while the context is open. It gives the address; port 0 is any free one."""
    require("grpc")
    require("google.protobuf")
    from yunicore_yunikorn.rpc.service import serve

    return serve(scheduler, host, port)


def rest_app(scheduler: YuniKorn) -> "RestApp":
    """An ASGI application with the `/ws/v1` routes."""
    require("starlette")
    from yunicore_yunikorn.rest.app import RestApp

    return RestApp(scheduler)
