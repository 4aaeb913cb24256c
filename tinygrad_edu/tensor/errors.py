"""Say what went wrong in the user's terms: which op, which tensors, and the likely cure."""

import traceback
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.node import Node, history
from ..core.op import Array
from ..core.sweep import is_finite as is_finite
from ..core.variable import Variable

WAYS_OUT = "To leave the graph on purpose, use .item(), .numpy(), .data or .detach()."
STABLE_FORMS = (
    "If exp overflowed or log got 0, use te.softplus, te.log_softmax, te.logsumexp or a "
    "loss from nn, which avoid that."
)


def describe(node: Node | None, value: Array = None) -> str:
    """Name a node, or else the plain `value`, with its shape."""
    if node is None and isinstance(value, list | tuple):
        return f"a {type(value).__name__} of length {len(value)}"
    if node is None:
        return f"an array of shape {np.shape(value)}" if np.ndim(value) else f"{value}"
    unnamed = f"the result of {node.op.name}" if node.op else "a tensor"
    return f"{repr(node.name) if node.name else unnamed} of shape {node.value.shape}"


def describe_all(inputs: Sequence[Node | None], values: Sequence[Array]) -> str:
    """Name the inputs of an op."""
    return " and ".join(map(describe, inputs[:6], values)) + " and more" * (len(inputs) > 6)


def explain_failure(error: Exception, op: str, args: Sequence[Any]) -> None:
    """Add to NumPy's `error` the op and the tensors that caused it."""
    inputs = [arg.node if isinstance(arg, Variable) else None for arg in args]
    text = f"{op} failed on {describe_all(inputs, args)}"
    cure = ""
    if "core dimension" in str(error):
        cure = " The inner sizes of a matrix product must be equal; is a .T missing?"
    elif "broadcast" in str(error):
        cure = " Aligned at the right, sizes must be equal or 1; x[:, None] adds an axis."
    if type(error) in (ValueError, IndexError, TypeError, np.linalg.LinAlgError):
        error.args = (f"{text}: {str(error).strip().rstrip('.')}.{cure}",)
    else:  # other classes may build their message from more than `args`
        error.add_note(text)


def would_drop_gradient(node: Node, action: str, cure: str) -> TypeError:
    """The error for an action that would cut a tracked tensor off from its graph."""
    return TypeError(f"{action} would drop the gradient of {describe(node)}. {cure} {WAYS_OUT}")


def conversion() -> tuple[str, str]:
    """Say what is turning a tensor into an array, and what to write instead."""
    frames = [frame for frame, _ in traceback.walk_stack(None)]
    in_scipy = [
        f for f in frames if f.f_globals.get("__name__", "").startswith("scipy.special")
    ]
    if not in_scipy:
        return "Making an array", "Join tensors with np.stack, and write a @ t for a.dot(t)."
    name = in_scipy[-1].f_code.co_name
    is_ours = name in ("softmax", "log_softmax", "logsumexp")
    return (
        f"scipy.special.{name}",
        f"Use te.{name}." if is_ours else "Give it a rule with te.Op.",
    )


def check_count(name: str, count: object, least: int = 1) -> None:
    """Refuse an argument that is not a whole number from `least` up."""
    if not isinstance(count, int | np.integer) or isinstance(count, bool) or count < least:
        raise ValueError(f"{name} must be a whole number from {least} up, not {count!r}.")


def first_non_finite(root: Node) -> Node | None:
    """Return the node where the NaN or infinity in `root` began; None if `root` is finite.

    It follows non-finite values only, so one that was discarded on the way is not blamed.
    """
    if is_finite(root.value):
        return None
    node = root
    while True:
        suspects = [s for s in node.inputs if s is not None and not is_finite(s.value)]
        if np.isnan(node.value).any():  # an infinity beside a NaN is often a harmless mask
            suspects = [s for s in suspects if np.isnan(s.value).any()] or suspects
        if not suspects:
            return node
        node = min(suspects, key=lambda suspect: suspect.number)


def non_finite_story(root: Node) -> str:
    """Say in a sentence where the NaN or infinity in `root` began."""
    node = first_non_finite(root)
    assert node is not None
    kind = "NaN" if np.isnan(node.value).any() else "infinity"
    if node.op is None:
        return f"The {kind} came in with {describe(node)}."
    inputs = describe_all(node.inputs, node.values)
    given = "" if all(map(is_finite, node.values)) else ", and one of those is not finite"
    return f"The first {kind} came from {node.op.name}, applied to {inputs}{given}."


def warn_if_not_finite(root: Node, stacklevel: int) -> None:
    """Say why the gradient of `root` is going to be NaN, if it is."""
    if not is_finite(root.value):
        shown = f"is {root.value}" if not root.value.shape else "holds a non-finite value"
        message = f"The result {shown}, so its gradient is NaN. {non_finite_story(root)}"
        warnings.warn(f"{message} {STABLE_FORMS}", RuntimeWarning, stacklevel + 1)


def no_such_name(root: Node, name: str) -> KeyError:
    """The error for a name that is not in the graph of `root`."""
    names = list(dict.fromkeys(node.name for node in history(root) if node.name))
    return KeyError(f"No tensor in this graph is named {name!r}. Its names: {names[:50]}")


def check_write(old: Node, new: Node, recorded: bool) -> None:
    """Refuse to replace `old` by `new` where that would lose a gradient or part of a value."""
    if recorded and old.tracked and old.total is not None:
        raise RuntimeError(
            f"Cannot record a write to a leaf ({describe(old)}). To update it, write under "
            "no_grad() or to its .data; to compute with it, write y = x + ... or edit x.copy()."
        )
    if not recorded and old.op is not None:
        raise RuntimeError(
            f"An unrecorded write would cut {describe(old)} off from its graph. Write "
            "t[index] = value outside no_grad(), or edit t.detach()."
        )
    if new.value.shape != old.value.shape:
        raise ValueError(
            f"A result of shape {new.value.shape} does not fit into {describe(old)}. "
            "Write x = x + y instead of x += y."
        )
    if not np.can_cast(new.value.dtype, old.value.dtype, "same_kind"):
        raise TypeError(
            f"{describe(old)} holds {old.value.dtype}, and would lose part of a "
            f"{new.value.dtype} value. Create it with dtype=float."
        )
