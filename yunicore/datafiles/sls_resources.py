"""Resources as Hadoop's load simulator names them, and the sizes that it assumes."""

from collections.abc import Mapping
from typing import Any

from yunicore.datafiles.columns import RESOURCE_PREFIX

NODE_DEFAULTS = {"cpu": 10, "memory_mib": 10_240}
CONTAINER_DEFAULTS = {"cpu": 1, "memory_mib": 1_024}

_COLUMNS = {"vcores": "cpu", "memory-mb": "memory_mib", "yarn.io/gpu": "gpu"}


def as_cells(resources: Mapping[str, Any], defaults: Mapping[str, int]) -> dict[str, Any]:
    """YARN's resources under the names of the columns that hold them in a table."""
    named = {
        _COLUMNS.get(name, RESOURCE_PREFIX + name): value for name, value in resources.items() if value is not None
    }
    return {**defaults, **named}
