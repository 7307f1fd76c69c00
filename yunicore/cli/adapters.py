"""Finds the installed adapters. Each is imported only when a command needs it."""

from importlib.metadata import entry_points

from yunicore.plugins import Adapter
from yunicore.simulation.readers.journal import Spellings

_GROUP = "yunicore.adapters"


def adapter_names() -> list[str]:
    return sorted(entry_points(group=_GROUP).names)


def load_adapter(name: str) -> Adapter:
    adapter: Adapter = entry_points(group=_GROUP)[name].load()
    return adapter


def spellings_of(name: str) -> Spellings:
    """A journal can be read without the adapter that wrote it."""
    return load_adapter(name).spellings if name in adapter_names() else {}
