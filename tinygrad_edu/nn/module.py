"""`Module`: a function with parameters, which it finds among its own attributes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np

from ..core.node import next_number
from ..tensor.habits import HABITS, Missing
from ..tensor.tensor import NODE, Tensor, is_parameter, wrap
from . import records
from .activations import name_of
from .arguments import check_flags

T = TypeVar("T")


@dataclass(eq=False)
class Frame:
    """A module's stamp on its output: the nodes numbered from `start` to there are its work.

    One is made at every call, so the label is only put together when a picture asks for it.
    """

    kind: str
    start: int
    closed: bool = False  # whether pictures draw it as one box, unless asked for more depth
    tag: str = ""
    output: str | None = None  # what a layer calls its output
    activation: Any = None

    @property
    def label(self) -> str:
        """The title of the box, such as "Layer 1 · relu"."""
        kind = "Layer" if self.output and self.tag else self.kind
        label = f"{kind} {self.tag.lstrip('_')}".strip()
        return label if self.activation is None else f"{label} · {name_of(self.activation)}"


class Parameter(Tensor):
    """A tensor that a module learns: a leaf that requires a gradient."""

    __slots__ = ()

    def __init__(self, data: Any, name: str | None = None, dtype: Any = None) -> None:
        if not isinstance(name, str | None):
            raise TypeError(f"{name!r} is no name. To freeze, set p.requires_grad = False.")
        if np.dtype(dtype).kind != "f":
            raise TypeError(f"Parameters hold floats: dtype cannot be {np.dtype(dtype)}.")
        super().__init__(data.detach() if isinstance(data, Tensor) else data, True, name, dtype)
        records.note_weight(self)


class Module:
    """Base class of layers and models. Keep parts in attributes, and define `forward`.

    Parameters and modules are found in attributes, and in lists, tuples and dicts there.

    >>> class Scale(Module):
    ...     def __init__(self):
    ...         self.factor = Parameter(2.0)
    ...
    ...     def forward(self, x):
    ...         return self.factor * x
    >>> Scale().parameters()
    [Parameter(2., name='factor', requires_grad=True)]
    """

    training = True
    tag = ""  # tells the layers of a model apart: 1 in W1 and z1, or an attribute's name
    _one_box = False  # see `Frame.closed`
    _computed_once: dict[str, str] = {}  # noqa: RUF012 (never changed); see records.py

    def forward(self, *args: Any, **options: Any) -> Any:
        """Compute the output. Call the module itself, so that pictures can group its ops."""
        raise NotImplementedError(f"{type(self).__name__} needs a forward method.")

    def __call__(self, *args: Any, **options: Any) -> Any:
        start = next_number()
        out = self.forward(*args, **options)
        stamp(out, self.frame(start))
        return out

    def frame(self, start: int) -> Frame:
        """The stamp that this module puts on its output."""
        return Frame(type(self).__name__, start, self._one_box, self.tag)

    def set_tag(self, tag: str) -> None:
        """Take a new tag. A layer also names its tensors after it."""
        self.tag = tag

    def __setattr__(self, name: str, value: Any) -> None:
        old = vars(self).get(name)
        if isinstance(old, Parameter) and isinstance(value, np.ndarray | list | int | float):
            raise TypeError(f"{name} is a parameter. Give it new values with {name}.data = ...")
        is_built_in = type(self).__module__.startswith("tinygrad_edu")
        if name == "requires_grad" or (name == "trainable" and is_built_in):
            raise AttributeError(
                f"Setting {name} on a module would have no effect. To freeze it, write: "
                "for p in module.parameters(): p.requires_grad = False"
            )
        is_method = name != "forward" and callable(vars(Module).get(name))
        is_function = callable(value) and not isinstance(value, Module)
        if (is_method and not is_function) or (name == "tag" and not isinstance(value, str)):
            raise AttributeError(f"Module uses the name {name!r} itself. Choose another.")
        if isinstance(value, Module) and not value.tag:
            value.set_tag(f"_{name}")
        elif isinstance(value, Tensor) and value.name is None and value.node.total is not None:
            value.name = name
        if isinstance(value, Tensor) or name in self._computed_once:
            records.note_assignment(self, name, old, value)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {name: readable(part) for name, part in vars(self).items()}

    def parts(self, kind: type[T]) -> dict[str, T]:
        """All that is a `kind` in this module and those inside it, each once, by its path."""
        return {path: readable(p) for path, p in walk(self) if isinstance(p, kind)}

    def tensors(self) -> dict[str, Tensor]:
        """The model's state, by path: its parameters, and leaves such as running means."""
        return {path: t for path, t in self.parts(Tensor).items() if t.node.total is not None}

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        """Each parameter with its path, such as `layers.0.weight`."""
        parts = self.parts(object)
        records.refuse_lost_weights(parts, strict=False)
        found = [(k, t) for k, t in parts.items() if isinstance(t, Tensor) and is_parameter(t)]
        records.note_listing(self, {id(tensor) for _, tensor in found})
        return found

    def parameters(self) -> list[Tensor]:
        """The tensors to train, in the order in which they were assigned."""
        return [tensor for _, tensor in self.named_parameters()]

    def zero_grad(self) -> None:
        """Forget the parameters' gradients."""
        for parameter in parameters_of(self).values():
            parameter.zero_grad()

    def train(self, mode: bool = True) -> Self:
        """Switch dropout and batch statistics on, here and in all modules inside.

        A module inside that overrides `train` decides for itself and its parts.
        """
        check_flags("train", mode=mode)
        overrides: Any = lambda m: isinstance(m, Module) and type(m).train is not Module.train
        for _, part in walk(self, stop=overrides):
            if part is not self and overrides(part):
                part.train(mode)
            elif isinstance(part, Module):
                vars(part)["training"] = bool(mode)
        return self

    def eval(self) -> Self:
        """Switch to the behaviour for predictions: no dropout, and running statistics."""
        return self.train(False)

    def describe(self) -> str:
        """This module's line in `print(model)`."""
        return type(self).__name__

    def __repr__(self) -> str:
        modules, rows = self.parts(Module), []
        for path, module in modules.items():
            depth = sum(not m or path.startswith(f"{m}.") for m in modules) if path else 0
            own = {id(part) for _, part in walk(module, stop=lambda m: isinstance(m, Module))}
            parameters = parameters_of(module).values()
            shapes = ", ".join(f"{p.name} {p.shape}" for p in parameters if id(p) in own)
            size = sum(parameter.size for parameter in parameters)
            count = f"{size:,} parameter{'s' * (size != 1)}" if size else ""
            rows.append(("  " * depth + module.describe(), shapes, count))
        left, middle, right = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join(f"{a:{left}}  {b:{middle}}  {c:>{right}}".rstrip() for a, b, c in rows)


for habit in " ".join(HABITS["model"]).split():  # PyTorch's methods say what to write
    setattr(Module, habit, Missing(habit, "model"))


@contextmanager
def in_mode(model: Module, training: bool) -> Iterator[None]:
    """Put `model` in training or evaluation mode for a block, then restore each part's mode.

    >>> model = Module()
    >>> with in_mode(model, training=False):
    ...     model.training
    False
    >>> model.training
    True
    """
    modes = [(module, module.training) for module in model.parts(Module).values()]
    try:
        model.train(training)
        yield
    finally:
        model.train(modes[0][1])  # an override of `train` may have more to undo
        for module, mode in modes:
            vars(module)["training"] = mode


def stamp(out: Any, frame: Frame) -> None:
    """Put `frame` on each new tensor in `out`, so that pictures can draw the work as a box."""
    if isinstance(out, Tensor):
        node = out.node
        if node.tracked and node.number > frame.start and frame not in node.marks:
            node.marks += (frame,)
    elif isinstance(out, tuple | list):
        for part in out:
            stamp(part, frame)


def parameters_of(module: Module) -> dict[str, Tensor]:
    """The parameters of `module` by path, without the checks of `Module.parameters`."""
    return {path: t for path, t in module.parts(Tensor).items() if is_parameter(t)}


def readable(part: Any) -> Any:
    """`part`, or the old values of a view such as `W.T`, which raises after an update of W."""
    try:
        _ = isinstance(part, Tensor) and part.node
    except ValueError:
        return wrap(NODE.__get__(part))
    return part


def contents(thing: Any) -> Iterable[tuple[Any, Any]]:
    """The keys and parts of a module, a dict, a list or a tuple. Other things have none."""
    if isinstance(thing, Module):
        return vars(thing).items()
    if isinstance(thing, dict):
        return thing.items()
    return enumerate(thing) if isinstance(thing, list | tuple) else ()


def walk(thing: Any, stop: Any = None, path: str = "", found: Any = None) -> Any:
    """`thing` and all that it holds, each once, with dotted paths. `stop` ends a branch."""
    found = found or {id(thing): (path, thing)}
    for key, part in contents(thing):
        if type(part) not in (int, float, bool, str) and id(part) not in found:
            found[id(part)] = entry = f"{path}.{key}" if path else str(key), part
            if not isinstance(part, Tensor) and not (stop and stop(part)):
                walk(part, stop, entry[0], found)
    return found.values()
