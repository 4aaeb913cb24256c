"""The plain data in a module, such as `self.mean = X.mean(0)`, on its way to a file and back.

Data is an array, a NumPy scalar, a pandas object of numbers, or a list, tuple or dict with such
things in it. It is saved as a whole, so it loads whatever its shape or length was before.
"""

from dataclasses import is_dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..tensor.values import Array, to_array
from .module import Module, contents

CONTAINERS = {"list": list, "tuple": tuple, "dict": dict}


def collect(thing: Any, arrays: dict[str, Array], path: str = "", seen: Any = ()) -> Any:
    """Describe the data in `thing` by path, in JSON's types. Its arrays go into `arrays`."""
    if kinds_in(thing) - {"plain"} == {"array"}:
        return {path: encode(thing, arrays)}
    found, prefix = {}, f"{path}." if path else ""
    for key, part in members(thing) if id(thing) not in seen else ():
        found.update(collect(part, arrays, f"{prefix}{key}", (*seen, id(thing))))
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
    return {"plain" if isinstance(thing, int | float | str | None) else "other"}


def encode(thing: Any, arrays: dict[str, Array]) -> Any:
    """`thing` in JSON's types, with the name of an entry in place of each array."""
    if type(thing) in CONTAINERS.values():
        parts = thing.items() if type(thing) is dict else thing
        return {type(thing).__name__: [encode(part, arrays) for part in parts]}
    if kinds_in(thing) == {"plain"}:
        return thing
    if isinstance(thing, np.generic) and isinstance(thing.item(), int | float | str):
        return {"scalar": [thing.dtype.str, thing.item()]}
    entry = f"data/{len(arrays)}"
    is_plain = type(thing) is np.ndarray or np.isscalar(thing)
    arrays[entry] = thing if is_plain else to_array(thing)
    return {"array": entry}


def decode(code: Any, arrays: dict[str, Array]) -> Any:
    """The inverse of `encode`."""
    if not isinstance(code, dict):
        return code
    [(kind, content)] = code.items()
    if kind == "scalar":
        return np.dtype(content[0]).type(content[1])
    if kind == "array":
        return arrays[content]
    return CONTAINERS[kind](decode(part, arrays) for part in content)


def put(thing: Any, data: dict[str, Any], path: str = "", seen: tuple[int, ...] = ()) -> Any:
    """Put each of `data` at its path in `thing`. Return `thing`, or a tuple's replacement."""
    if path in data:
        new = data[path]
        has_labels = hasattr(type(thing), "iloc") and np.shape(new) == thing.shape
        return type(thing)(new, *thing.axes) if has_labels else new
    prefix = f"{path}." if path else ""
    below = {key: value for key, value in data.items() if key.startswith(prefix)}
    if not below or id(thing) in seen:
        return thing
    parts = {k: put(v, below, f"{prefix}{k}", (*seen, id(thing))) for k, v in members(thing)}
    if isinstance(thing, tuple):
        return getattr(thing, "_make", tuple)(parts.values())
    if isinstance(thing, list | dict):
        for key, part in parts.items():
            thing[key] = part
    elif parts or isinstance(thing, Module):  # a module may not have made an attribute yet
        names = {key.removeprefix(prefix): value for key, value in below.items()}
        vars(thing).update({k: v for k, v in names.items() if "." not in k} | parts)
    return thing
