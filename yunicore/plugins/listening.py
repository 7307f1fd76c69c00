"""Opens ports, and serves an ASGI application on one."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable

import anyio

from yunicore.model.errors import YunicoreError

_SHUTDOWN_GRACE_S = 3


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listen(host: str, port: int) -> socket.socket:
    """Raises a `YunicoreError` that names the address and the reason."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (while")[0]
        raise YunicoreError(f"cannot listen on {join_address(host, port)}: {reason}") from None


@contextlib.asynccontextmanager
async def serve_asgi(app: Callable[..., Awaitable[None]], host: str, port: int) -> AsyncIterator[str]:
    """Serve with uvicorn, on asyncio, and yield the URL. Signals and logging are left to the caller."""
    import uvicorn

    class Server(uvicorn.Server):
        capture_signals = staticmethod(contextlib.nullcontext)  # type: ignore[assignment]

    server = Server(
        uvicorn.Config(
            app,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=_SHUTDOWN_GRACE_S,
        )
    )
    with listen(host, port) as listener:
        url = f"http://{join_address(host, listener.getsockname()[1])}"
        # Not in a task group, which would cancel the server mid-request and wrap the caller's errors.
        running = asyncio.create_task(server.serve([listener]))
        try:
            while not (server.started or running.done()):
                await asyncio.sleep(0.01)
            if running.done():
                running.result()
            yield url
        finally:
            server.should_exit = True
            with anyio.CancelScope(shield=True):
                await running
