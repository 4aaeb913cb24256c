"""What `nn` notes about modules in order to find weights that would not be trained.

A computed tensor in an attribute is either harmless, such as an activation that `forward`
keeps, or a weight that no optimizer can train, such as `Parameter(a) * 0.1`. What tells them
apart is when it was computed. Nothing here changes a number.
"""

import inspect
import traceback
import weakref
from typing import Any

from ..core.node import history
from ..tensor.tensor import Tensor, is_parameter

# For each living model, by id: the last few sets of tensors that `parameters()` has returned.
LISTINGS: dict[int, list[set[int]]] = {}
# By their `Total`: each new `Parameter`, and each weight that a computed tensor has replaced.
WEIGHTS: weakref.WeakKeyDictionary[Any, weakref.ref[Tensor]] = weakref.WeakKeyDictionary()


def note_weight(weight: Tensor) -> None:
    """Remember that a leaf is a weight, without keeping it alive."""
    WEIGHTS[weight.node.total] = weakref.ref(weight)


def note_listing(model: Any, parameters: list[Any]) -> None:
    """Remember what `model.parameters()` returned, since an optimizer may be made from it."""
    if id(model) not in LISTINGS:
        weakref.finalize(model, LISTINGS.pop, id(model))
    listings, ids = LISTINGS.setdefault(id(model), []), set(map(id, parameters))
    if ids not in listings:
        listings[:] = [*listings[-7:], ids]


def came_later(model: Any, parameter: Any, others: list[Any]) -> bool:
    """Whether `model` once listed all of `others` as parameters, but not yet `parameter`."""
    ids = set(map(id, others))
    return any(ids <= was and id(parameter) not in was for was in LISTINGS.get(id(model), ()))


def is_computed(value: Any) -> bool:
    """Whether `value` is a tensor with a graph behind it."""
    return isinstance(value, Tensor) and value.node.op is not None


def note_computed(module: Any, name: str, old: Any, new: Any) -> None:
    """Note an attribute that `__init__` computed, or that replaced a weight from outside."""
    notes = dict(module._computed_once)
    was_noted = notes.pop(name, None) is not None
    if is_computed(new) and (method := calling_method()) != "forward":
        replaces_leaf = isinstance(old, Tensor) and is_parameter(old)
        if method or replaces_leaf or (was_noted and old.node in history(new.node)):
            notes[name] = method
        if replaces_leaf:
            note_weight(old)
    if notes != module._computed_once:
        vars(module)["_computed_once"] = notes


def refuse_lost_weights(
    modules: dict[str, Any], tensors: dict[str, Tensor], strict: bool
) -> None:
    """Raise if a model with these parts holds a weight that was computed once.

    Without `strict`, weights that may yet be computed again pass: those that were assigned
    from outside (meta-learning), and those that combine tensors (weight norm).
    """
    held = {tensor.node.total for tensor in tensors.values()}
    for path, tensor in tensors.items():
        if not is_computed(tensor):
            continue
        home = owner(path, modules)
        name = path.removeprefix(home).lstrip(".")
        method = modules[home]._computed_once.get(name)
        if method is None and name in vars(modules[home]):
            continue
        graph = history(tensor.node)
        leaves = {node.total for node in graph if node.tracked and node.op is None}
        if method is None:  # it is in a list or a dict, where no assignment was seen
            is_activation = any(node.marks for node in graph)
            lost = len(leaves) == 1 and not leaves & held and not is_activation
        elif method == "__init__":
            combines = any(sum(map(bool, node.inputs)) > 1 for node in graph)
            lost = not (combines and leaves <= held)
        else:  # it cannot be computed again if nobody has kept the parameter behind it
            lost = strict or all(t in WEIGHTS and WEIGHTS[t]() is None for t in leaves)
        if lost:
            raise lost_weight(path)


def lost_weight(path: str) -> ValueError:
    """The error for a weight that was computed once."""
    return ValueError(
        f"{path} was computed from other tensors once, so it is not a parameter, and would be "
        "neither trained nor saved. Do the arithmetic first, as in nn.Parameter(0.1 * array), "
        "or change the values with weight.data *= 0.5. To tie weights, compute them in "
        "forward. For a constant, use .detach()."
    )


def hidden_weight(weight: str) -> ValueError:
    """The error for a parameter that a model uses, but does not hold."""
    return ValueError(
        f"The model uses {weight}, which model.parameters() cannot find, so it would be "
        "neither trained nor saved. Create each layer in __init__, and keep it in an "
        "attribute, or in a list, tuple or dict there. If it should stay fixed, set "
        "requires_grad = False on its parameters."
    )


def owner(path: str, modules: dict[str, Any]) -> str:
    """The path of the innermost module that holds the thing at `path`."""
    while path not in modules:
        path = path.rpartition(".")[0]
    return path


def calling_method() -> str:
    """The innermost of the modules' methods "__init__" and "forward" that is running, or ""."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        name = frame.f_code.co_name.replace("__call__", "forward")
        is_modules = name in ("__init__", "forward") and "self" in frame.f_locals
        if is_modules and hasattr(type(frame.f_locals["self"]), "_computed_once"):
            return name
    return ""
