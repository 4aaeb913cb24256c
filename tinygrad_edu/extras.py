"""Load optional libraries on first use."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which of the project's extras installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, which comes with the '{extra}' extra. "
            f'In a checkout of tinygrad-edu, run: pip install ".[{extra}]"'
        ) from error
