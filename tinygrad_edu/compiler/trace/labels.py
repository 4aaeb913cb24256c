"""Where a recorded step came from, read off Python's call stack: for names and comments."""

import inspect
import linecache
import os
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from ...core.node import Node, history
from ...core.sweep import sweep
from ...tensor.tensor import Tensor

PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
SWEEP = inspect.unwrap(sweep).__code__


def traced_frames() -> Iterator[FrameType]:
    """The running sweeps and copied functions, innermost first. Only a copy has odd globals."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if type(frame.f_globals) is not dict or frame.f_code is SWEEP:
            yield frame
        frame = frame.f_back


def is_users(frame: FrameType) -> bool:
    return not frame.f_code.co_filename.startswith(PACKAGE)


class Labels:
    """Finds the comments and the names for one program."""

    def __init__(self) -> None:
        self.frames: dict[FrameType, None] = {}  # the user's; their locals outlive the call
        self.swept: set[Node] = set()

    def label(self) -> str:
        """The layer or the backward step that is at work, or else the user's line of code."""
        outermost = ""
        for frame in traced_frames():
            code = frame.f_code
            if is_users(frame):
                self.frames[frame] = None
                return linecache.getline(code.co_filename, frame.f_lineno).strip()
            if code is SWEEP:
                self.swept.add(node := frame.f_locals["node"])
                label = getattr(getattr(node.value, "symbol", None), "label", "")
                return f"Backward: {label or node.op.name}"
            if hasattr(type(module := frame.f_locals.get("self")), "frame"):
                return str(module.frame(0).label)  # type: ignore[union-attr]
            outermost = outermost if "<" in code.co_qualname else code.co_qualname
        return outermost

    def place(self) -> str:
        """The user's line that is running, as in "line 12 of train.py"."""
        for frame in filter(is_users, traced_frames()):
            return f"line {frame.f_lineno} of {os.path.basename(frame.f_code.co_filename)}"
        return "it"

    def named_values(self) -> list[tuple[str, Any]]:
        """Each value that the user has a name for, best name first. A gradient takes a "d"."""
        variables = [item for frame in self.frames for item in frame.f_locals.items()]
        held = [(name, t.node) for name, t in variables if issubclass(type(t), Tensor)]
        graph = history(*self.swept, *(node for _, node in held))
        nodes = [(node.name, node) for node in graph if node.name] + held
        return [
            *((name, node.value) for name, node in nodes),
            *variables,
            *((f"d{name}", node.grad) for name, node in nodes),
        ]
