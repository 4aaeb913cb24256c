"""Where a recorded step came from, read off Python's call stack: for names and comments."""

import linecache
import os
import sys
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

from ...core.node import Node, history
from ...tensor.tensor import Tensor

COMPILER = os.path.dirname(os.path.dirname(__file__)) + os.sep
PACKAGE = os.path.dirname(os.path.dirname(COMPILER)) + os.sep
STANDARD_LIBRARY = os.path.dirname(linecache.__file__) + os.sep
LIBRARIES = {
    *("numpy", "scipy", "pandas", "sklearn", "numba", "matplotlib", "tqdm"),
    *("torch", "jax", "dask", "hypothesis", "pytest", "_pytest", "IPython"),
}


@lru_cache(4096)
def is_library(module: Any) -> bool:
    """Whether `module` names a module whose globals are no part of the user's program."""
    top = str(module).partition(".")[0]
    if top in sys.stdlib_module_names:  # unless the user has a statistics.py of their own
        file = getattr(sys.modules.get(top), "__file__", None) or ""
        return not file.endswith(".py") or file.startswith(STANDARD_LIBRARY)
    return top in LIBRARIES or top == __name__.partition(".")[0]


def is_library_class(kind: type) -> bool:
    """Whether a library defines `kind`. A class made by `exec` only claims to be a builtin."""
    is_written_in_c = "__module__" not in vars(kind)
    home = sys.modules.get(kind.__module__)
    is_there = getattr(home, kind.__name__, None) is kind
    return is_library(kind.__module__) and (is_there or is_written_in_c)


def is_users(code: CodeType, module_globals: dict[str, Any]) -> bool:
    """Whether `code` is the user's own."""
    return not is_library(module_globals.get("__name__")) or "<doctest" in code.co_filename


class Origins:
    """Watches the stack below `boundary`, the frame that calls the traced function."""

    def __init__(self) -> None:
        self.boundary: FrameType | None = None
        self.frames: dict[FrameType, None] = {}  # the user's; their locals outlive the call
        self.swept: set[Node] = set()

    def forget(self) -> None:
        """Let go of the frames and nodes, and so of the tracers in them."""
        self.boundary, self.frames, self.swept = None, {}, set()

    def stack(self) -> list[FrameType]:
        """The frames inside the traced function, innermost first."""
        frames = []
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame is not self.boundary:
            frames.append(frame)
            frame = frame.f_back
        return frames

    def label(self) -> str:
        """The layer that is at work, or else the user's line of code."""
        label = outermost = ""
        for frame in self.stack():
            code = frame.f_code
            if code.co_filename.startswith(COMPILER):
                continue
            if is_users(code, frame.f_globals):
                self.frames[frame] = None
                label = label or linecache.getline(code.co_filename, frame.f_lineno).strip()
            elif not label and code.co_filename.startswith(PACKAGE):
                label = self.part_at_work(frame)
                outermost = outermost if "<" in code.co_qualname else code.co_qualname
        return label or outermost

    def part_at_work(self, frame: FrameType) -> str:
        """The label for a frame of a module's call or of the backward sweep; else ""."""
        if frame.f_code.co_qualname == "Module.__call__":
            return str(frame.f_locals["self"].frame(0).label)
        if frame.f_code.co_qualname == "sweep":
            node = frame.f_locals["node"]
            self.swept.add(node)
            label = getattr(getattr(node.value, "symbol", None), "label", "")
            return f"Backward: {label or node.op.name}"
        return ""

    def place(self) -> str:
        """The user's line that is running, as in "line 12 of train.py"."""
        for frame in self.stack():
            if is_users(frame.f_code, frame.f_globals):
                return f"line {frame.f_lineno} of {os.path.basename(frame.f_code.co_filename)}"
        return "the function"

    def named_values(self) -> list[tuple[str, Any]]:
        """Each value that the user has a name for, best name first. A gradient takes a "d"."""
        variables = [item for frame in self.frames for item in frame.f_locals.items()]
        held = [(name, t.node) for name, t in variables if isinstance(t, Tensor)]
        graph = history(*self.swept, *(node for _, node in held))
        nodes = [(node.name, node) for node in graph if node.name] + held
        return [
            *((name, node.value) for name, node in nodes),
            *variables,
            *((f"d{name}", node.grad) for name, node in nodes if has_gradient(node)),
        ]


def has_gradient(node: Node) -> bool:
    """Whether a backward pass of this trace came through `node`."""
    try:
        return Node.grad.__get__(node) is not None  # type: ignore[misc]
    except AttributeError:  # a stand-in, whose slot stays empty until it is written
        return False
