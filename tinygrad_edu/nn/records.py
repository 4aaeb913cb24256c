"""What `nn` notes about modules, in order to refuse weights that would not be trained.

A computed tensor in an attribute is either harmless, such as an activation that `forward`
keeps, or a weight that no optimizer can train, such as `Parameter(a) * 0.1`. What tells them
apart is when it was computed. Nothing here changes a number.
"""

import traceback
import weakref
from typing import Any

from ..core.node import history, recording
from ..tensor.tensor import Tensor, is_parameter

# For each living model, by id: the last few sets of tensors that `parameters()` has returned.
LISTINGS: dict[int, list[set[int]]] = {}
# By their `Total`: each new `Parameter`, and each weight that another tensor has replaced.
WEIGHTS: weakref.WeakKeyDictionary[Any, weakref.ref[Tensor]] = weakref.WeakKeyDictionary()


def note_weight(weight: Tensor) -> None:
    """Remember that a leaf is a weight, without keeping it alive."""
    WEIGHTS[weight.node.total] = weakref.ref(weight)


def note_listing(model: Any, ids: set[int]) -> None:
    """Remember what `model.parameters()` returned, since an optimizer may be made from it."""
    if id(model) not in LISTINGS:
        weakref.finalize(model, LISTINGS.pop, id(model))
    if ids not in (listings := LISTINGS.setdefault(id(model), [])):
        listings[:] = [*listings[-7:], ids]


def note_assignment(module: Any, name: str, old: Any, new: Any) -> None:
    """Note a tensor that `__init__` computed, or that replaced a weight outside `forward`."""
    notes = dict(module._computed_once)
    was_noted = notes.pop(name, None) is not None
    if isinstance(new, Tensor) and not is_parameter(new) and (method := caller()) != "forward":
        if isinstance(old, Tensor) and is_parameter(old):
            if not new.requires_grad and recording.get():  # `gradcheck` does so under no_grad
                raise lost_weight(name)
            note_weight(old)
            notes[name] = ""
        elif was_noted and (not new.requires_grad or old.node in history(new.node)):
            notes[name] = ""
        if method and new.requires_grad:
            notes[name] = method
    if notes != module._computed_once:
        vars(module)["_computed_once"] = notes


def caller() -> str:
    """The innermost of the modules' methods "__init__" and "forward" that is running, or ""."""
    for frame, _ in traceback.walk_stack(None):
        name = frame.f_code.co_name.replace("__call__", "forward")
        if name in ("__init__", "forward") and is_module(frame.f_locals.get("self")):
            return name
    return ""


def is_module(thing: Any) -> bool:
    return hasattr(type(thing), "_computed_once")


def refuse_lost_weights(parts: dict[str, Any], strict: bool) -> None:
    """Raise if a model with these parts holds a weight that was computed once.

    Without `strict`, weights that were assigned from outside pass (meta-learning). Those that
    `__init__` combines from parameters always do, since `forward` may renew them (weight norm).
    """
    tensors = {path: part for path, part in parts.items() if isinstance(part, Tensor)}
    held = {tensor.node.total for tensor in tensors.values()}
    for path, tensor in (item for item in tensors.items() if not is_parameter(item[1])):
        home, _, name = path.rpartition(".")
        method = parts[home]._computed_once.get(name) if is_module(parts.get(home)) else "list"
        if method is None:
            continue
        graph = history(tensor.node)
        leaves = {node.total for node in graph if node.tracked and node.op is None}
        if method == "list":  # or a dict, where no assignment is seen. Activations have marks.
            lost = len(leaves) == 1 and not leaves & held and not any(n.marks for n in graph)
        elif method == "__init__":
            combines = any(sum(map(bool, node.inputs)) > 1 for node in graph)
            lost = bool(leaves) and not (combines and leaves <= held)
        else:  # it cannot be computed again if nobody has kept the parameter behind it
            lost = strict or all(t in WEIGHTS and WEIGHTS[t]() is None for t in leaves)
        if lost:
            raise lost_weight(path)


def lost_weight(path: str) -> ValueError:
    """The error for a tensor that stands where a parameter should."""
    return ValueError(
        f"{path} was computed or given as a plain tensor, so it is not a parameter, and would "
        "be neither trained nor saved. Write nn.Parameter(0.1 * array), or change the values "
        "with weight.data = ... To tie weights, compute them in forward. To freeze a "
        "parameter, set requires_grad = False on it. For a constant, use .detach()."
    )


def hidden_weight(weight: str) -> ValueError:
    """The error for a parameter that a model uses, but does not hold."""
    return ValueError(
        f"The model uses {weight}, which model.parameters() cannot find, so it would be "
        "neither trained nor saved. Create each layer in __init__, and keep it in an "
        "attribute, or in a list, tuple or dict there. If it should stay fixed, set "
        "requires_grad = False on its parameters."
    )
