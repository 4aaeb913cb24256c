"""The plain data in a module, such as `self.mean = X.mean(0)`, on its way to a file and back.

Data is an array, a NumPy scalar, a pandas object of numbers, or a list, tuple or dict with such
things in it. It is saved as a whole, so it loads whatever its shape or length was before.
Python's numbers and texts on their own are settings, and stay as the constructor made them.
"""

from copy import copy
from dataclasses import is_dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..tensor.values import Array, to_array
from .module import Module, contents

CONTAINERS = {"list": list, "tuple": tuple, "dict": dict}
PLAIN = (bool, int, float, str, type(None))


def collect(thing: Any, arrays: dict[str, Array], path: str = "", seen: Any = ()) -> Any:
    """Describe the data in `thing` by path, in JSON's types. Its arrays go into `arrays`."""
    if kinds_in(thing) - {"plain"} == {"array"}:
        return {path[1:]: encode(thing, arrays)}
    found: dict[str, Any] = {}
    for key, part in members(thing) if id(thing) not in seen else ():
        found |= collect(part, arrays, f"{path}.{key}", (*seen, id(thing)))
    return found


def members(thing: Any) -> Any:
    """The `contents` of `thing`, or the attributes of a namespace or a dataclass."""
    is_record = isinstance(thing, SimpleNamespace) or is_dataclass(type(thing))
    return getattr(thing, "__dict__", {}).items() if is_record else contents(thing)


def kinds_in(thing: Any) -> set[str]:
    """What `thing` consists of: an "array" that NumPy can save, a "plain" value, or "other"."""
    if type(thing) in CONTAINERS.values():
        return set().union(*map(kinds_in, thing.items() if type(thing) is dict else thing))
    if hasattr(type(thing), "iloc"):
        return {"array" if t.kind in "fiub" else "other" for t in np.atleast_1d(thing.dtypes)}
    if isinstance(thing, np.ndarray | np.generic) and thing.dtype.kind in "fiubcU":
        return {"array"}
    return {"plain" if type(thing) in PLAIN else "other"}


def encode(thing: Any, arrays: dict[str, Array]) -> Any:
    """`thing` in JSON's types, with the name of an entry in place of each array."""
    if type(thing) in PLAIN:
        return thing
    if type(thing) in CONTAINERS.values():
        parts = thing.items() if type(thing) is dict else thing
        return {type(thing).__name__: [encode(part, arrays) for part in parts]}
    if isinstance(thing, np.generic) and type(thing.item()) in PLAIN:
        return {"scalar": [thing.dtype.str, thing.item()]}
    entry = f"data/{len(arrays)}"
    arrays[entry] = (
        thing if type(thing) is np.ndarray or np.isscalar(thing) else to_array(thing)
    )
    return {"array": entry}


def decode(code: Any, arrays: dict[str, Array]) -> Any:
    """The inverse of `encode`."""
    match code:
        case {"scalar": [dtype, value]}:
            return np.dtype(dtype).type(value)
        case {"array": entry}:
            return arrays[entry]
        case dict():
            [(kind, parts)] = code.items()
            return CONTAINERS[kind](decode(part, arrays) for part in parts)
    return code


def put(thing: Any, data: dict[str, Any]) -> Any:
    """Put each of `data` at its path in `thing`. Return `thing`, or its replacement."""
    if "" in data:
        has_labels = hasattr(type(thing), "iloc") and np.shape(data[""]) == thing.shape
        return type(thing)(data[""], *thing.axes) if has_labels else data[""]
    keys, parts = {str(key): key for key, _ in members(thing)}, dict(members(thing))
    below: dict[str, dict[str, Any]] = {}
    for path, value in data.items():
        name = path
        while name not in keys and "." in name:  # the key of a dict may have dots too
            name = name.rpartition(".")[0]
        below.setdefault(name, {})[path[len(name) + 1 :]] = value
    for name, inner in below.items():
        if name in keys or ("" in inner and not isinstance(thing, list | tuple)):  # a new one
            parts[keys.get(name, name)] = put(parts.get(keys.get(name)), inner)
    if isinstance(thing, list | tuple):
        return getattr(thing, "_make", type(thing))(parts.values())
    if keys or isinstance(thing, Module):
        thing = thing if isinstance(thing, Module) else copy(thing)  # others may share it
        (thing if isinstance(thing, dict) else vars(thing)).update(parts)
    return thing
