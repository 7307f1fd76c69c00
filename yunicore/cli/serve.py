"""`yunicore serve`: runs an adapter's servers until SIGINT or SIGTERM."""

import argparse
import asyncio
import importlib.util
import ipaddress
import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from yunicore import InvalidInput
from yunicore.cli import terminal
from yunicore.cli.adapters import adapter_names, load_adapter
from yunicore.plugins import Adapter, ServeOptions, Serving

HELP = "Serve another scheduler's protocols, until interrupted."

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_RELOAD_SIGNALS = (signal.SIGHUP,) if hasattr(signal, "SIGHUP") else ()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("adapter", choices=adapter_names(), help="whose protocols to serve")
    options = parser.add_argument("options", nargs=argparse.REMAINDER, help="see `yunicore serve ADAPTER --help`")
    options.required = False
    parser.set_defaults(run=lambda arguments: _run(parser, arguments))


def _run(outer: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    adapter = load_adapter(arguments.adapter)
    parser = type(outer)(prog=f"{outer.prog} {arguments.adapter}", description=adapter.summary)
    parser.add_argument("--config", metavar="FILE", help="the config; SIGHUP reads it again")
    parser.add_argument("--journal", metavar="PATH", help="where state survives a restart (default: nowhere)")
    parser.add_argument(
        "--host", type=_host, default="127.0.0.1", help="the IP address to listen on (default: %(default)s)"
    )
    for name, port in adapter.ports.items():
        parser.add_argument(
            f"--{name}-port", type=_port, default=port, metavar="N", help="0 is any free one (default: %(default)s)"
        )
    given = parser.parse_args(arguments.options)
    ports = {name: getattr(given, f"{name}_port") for name in adapter.ports}
    options = ServeOptions(config=given.config, journal=given.journal, host=given.host, ports=ports)
    with _warnings_on_stderr():
        anyio.run(_serve, adapter, options, backend_options={"use_uvloop": bool(importlib.util.find_spec("uvloop"))})


def _host(text: str) -> str:
    try:
        return str(ipaddress.ip_address("127.0.0.1" if text == "localhost" else text.strip("[]")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither an IP address nor localhost") from None


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and float(text) < 2**16):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


async def _serve(adapter: Adapter, options: ServeOptions) -> None:
    with _signals() as received:
        async with adapter.serve(options) as serving:
            if not ipaddress.ip_address(options.host).is_loopback:
                terminal.complain(f"yunicore: warning: anyone who can reach {options.host} has full control")
            terminal.write("".join(f"serving {name} on {address}\n" for name, address in serving.addresses.items()))
            tasks = [asyncio.ensure_future(each) for each in (serving.wait_closed(), _obey(received, serving, options))]
            ended, running = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in running:
                task.cancel()
            await asyncio.wait(tasks)
            for task in ended:
                task.result()


async def _obey(received: asyncio.Queue[int], serving: Serving, options: ServeOptions) -> None:
    while await received.get() not in _STOP_SIGNALS:
        try:
            await serving.reload()
        except InvalidInput as error:
            terminal.complain(f"yunicore: not reloaded: {error}")
        else:
            terminal.complain(f"yunicore: reloaded {options.config}")


@contextmanager
def _signals() -> Iterator[asyncio.Queue[int]]:
    """A second signal to stop ends the process at once, which a journal survives."""
    received: asyncio.Queue[int] = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def receive(number: int, _: object) -> None:
        for stop in _STOP_SIGNALS if number in _STOP_SIGNALS else ():
            signal.signal(stop, signal.SIG_DFL)
        loop.call_soon_threadsafe(received.put_nowait, number)

    before = {number: signal.signal(number, receive) for number in (*_STOP_SIGNALS, *_RELOAD_SIGNALS)}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _OneLine(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        cause = f": {record.exc_info[1]!r}" if record.exc_info else ""
        terminal.complain(f"yunicore: {record.levelname.lower()}: {record.getMessage().strip()}{cause}")


@contextmanager
def _warnings_on_stderr() -> Iterator[None]:
    handler = _OneLine(logging.WARNING)
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
