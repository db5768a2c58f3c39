"""Libraries that only some features need."""

from importlib import import_module
from typing import Any


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f'This needs {module.partition(".")[0]}. In the gputree checkout, run: pip install ".[{extra}]"'
        ) from error
