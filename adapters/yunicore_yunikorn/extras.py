"""The libraries of the extra `yunikorn` are imported on first use."""

import importlib
from typing import Any

from yunicore import YunicoreError


def require(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise YunicoreError(f"the module {error.name} is missing; run: pip install 'yunicore[yunikorn]'") from None
