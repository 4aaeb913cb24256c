"""Save a model and its optimizer to an `.npz` file, and load them back.

The file holds plain arrays only, so opening one runs no code. The manual's page on saving
describes the format.
"""

import gc
import inspect
import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from ..optim import Optimizer
from ..tensor.errors import describe
from ..tensor.tensor import Tensor
from ..tensor.values import Array
from ..tensor.writes import assign
from . import attributes
from .convolution import Pool2d
from .layers import Apply, Layer, Norm
from .module import Module, Parameter, parameters_of, walk
from .records import hidden_weight, refuse_lost_weights
from .transformer import SelfAttention

FORMAT, VERSION = "tinygrad_edu", 2
File = str | os.PathLike[str]
Arrays = dict[str, Array]


def save(path: File, model: Module, optimizer: Optimizer | None = None) -> None:
    """Write the state of `model`, and of `optimizer` if given, to exactly `path`.

    If saving fails, an older file at `path` is not changed.
    """
    check_arguments("save", model, optimizer)
    refuse_lost_weights(model.parts(object), strict=True)
    refuse_hidden_weights(model)
    arrays = {
        f"{'computed' if tensor.node.total is None else 'model'}/{key}": tensor.numpy()
        for key, tensor in model.parts(Tensor).items()
    }
    header: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        "layers": layers(model, VERSION),
        "parameters": list(parameters_of(model)),
        "data": attributes.collect(model, arrays),
        "training": {key: module.training for key, module in model.parts(Module).items()},
        "generators": {k: rng.bit_generator.state for k, rng in model.parts(Generator).items()},
    }
    if optimizer is not None:
        numbers = {"settings": optimizer.settings(), "epochs": optimizer.epochs}
        header["optimizer"] = outline(optimizer, model) | numbers
        for i, state in enumerate(optimizer.state):
            arrays |= {f"optimizer/{i}/{key}": np.asarray(v) for key, v in state.items()}
    header["entries"] = sorted(arrays)
    arrays["header"] = np.array(json.dumps(header, default=np.ndarray.tolist))

    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no folder {target.parent}.")
    if target.exists() and not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise PermissionError(f"{path} is read-only. Save under another name.")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".saving-") as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)


def load(path: File, model: Module, optimizer: Optimizer | None = None) -> None:
    """Put the state that `save` wrote into `model`, and into `optimizer` if given.

    Build both as they were built before; the model takes on the saved `train()` or `eval()`
    mode. A file that does not fit them raises `ValueError`, and changes nothing.
    """
    check_arguments("load", model, optimizer)
    header, arrays = read(path)
    tensors, leaves = model.parts(Tensor), section(arrays, "model/")
    saved = section(arrays, "computed/") | leaves
    try:
        # Parameters must fit. Any other tensor may be an activation that was kept.
        fixed = {*header.get("parameters", leaves), *parameters_of(model)}
        check_fit(summary(saved, fixed), summary(tensors, fixed))
        check_fit(header["layers"], layers(model, header["version"]))
        data = {k: attributes.decode(v, arrays) for k, v in header.get("data", {}).items()}
        settings = {} if optimizer is None else read_optimizer(header, arrays, optimizer, model)
        for key, rng in model.parts(Generator).items():  # the first change, so it comes last
            rng.bit_generator.state = header["generators"].get(key, rng.bit_generator.state)
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} does not fit: {error} Nothing was loaded.") from error

    for key, value in saved.items():
        if key not in tensors:
            data[key] = Tensor(value)
        elif (tensor := tensors[key]).node.op is None:  # `forward` computes the others again
            if tensor.origin is not None:  # a view gets values of its own
                tensor.origin = tensor.memory = None
            assign(tensor, value)
            tensor.zero_grad()
    attributes.put(model, data)
    for key, module in model.parts(Module).items():
        module.training = header["training"].get(key, module.training)
    for key, value in settings.items():
        setattr(optimizer, key, value)


def check_arguments(function: str, model: Any, optimizer: Any) -> None:
    """Refuse arguments that are swapped or of another kind."""
    if not isinstance(model, Module) or not isinstance(optimizer, Optimizer | None):
        raise TypeError(
            f"{function}(path, model, optimizer) takes a Module, and an optimizer or None. "
            "To keep an estimator, use pickle."
        )


def refuse_hidden_weights(model: Module) -> None:
    """Refuse a layer that only a function or another object in `model` refers to."""
    held = {tensor.node.total for tensor in model.tensors().values()}
    for path, thing in walk(model):
        for _, part in walk(behind(thing)):
            is_weight = isinstance(part, Parameter) and part.requires_grad
            if is_weight and part.node.total not in held:
                raise hidden_weight(f"{describe(part.node)} through {path or 'its class'}")


def behind(thing: Any) -> Any:
    """What `thing` refers to, in the places where `parameters()` does not look."""
    if inspect.isfunction(thing):
        return inspect.getclosurevars(thing)
    return dict(vars(type(thing))) if isinstance(thing, Module) else gc.get_referents(thing)


def read(path: File) -> tuple[dict[str, Any], Arrays]:
    """Return the header and the arrays of a file that `save` wrote."""
    with Path(path).expanduser().open("rb") as file:
        try:
            archive: Any = np.lib.npyio.NpzFile(file, allow_pickle=False)
            arrays = dict(archive)
            if archive.zip.testzip() or len(arrays) < len(archive.files):
                raise ValueError("An entry has a wrong checksum, or another entry's name.")
            header = json.loads(arrays.pop("header").item())
            if header["format"] != FORMAT or not is_complete(header, arrays):
                raise ValueError("The entries are not those that the header describes.")
            version = int(header["version"])
        except Exception as error:  # damage can raise almost anything, MemoryError included
            message = f"{path} is damaged or cut short, or nn.save did not write it."
            raise ValueError(message) from error
    if version > VERSION:
        raise ValueError(f"{path} has format version {version}. Upgrade tinygrad_edu.")
    return header, arrays


def is_complete(header: dict[str, Any], arrays: Arrays) -> bool:
    """Whether no entry is missing or has a damaged name."""
    if "entries" in header:
        return bool(header["entries"] == sorted(arrays))
    # Version 1 has no such list, but an optimizer keeps the same keys for each parameter.
    count = len(header.get("optimizer", {}).get("params", ()))
    states = [sorted(section(arrays, f"optimizer/{i}/")) for i in range(count)]
    known = [section(arrays, "model/"), section(arrays, "computed/"), *states]
    return sum(map(len, known)) == len(arrays) and len({tuple(s) for s in states if s}) <= 1


def section(arrays: Arrays, prefix: str) -> Arrays:
    """The arrays whose keys start with `prefix`, without it."""
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}


def layers(model: Module, version: int) -> dict[str, str]:
    """What each layer computes, so that weights are never loaded into another network."""
    later = (Norm, Pool2d, SelfAttention) if version > 1 else ()
    modules = model.parts(Module).items()
    return {key: m.describe() for key, m in modules if isinstance(m, (Layer, Apply, *later))}


def summary(arrays: Arrays, keys: set[str]) -> dict[str, str]:
    """The dtype and shape of each array or tensor with one of these keys."""
    return {key: f"{a.dtype} of shape {a.shape}" for key, a in arrays.items() if key in keys}


def check_fit(saved: dict[str, str], wanted: dict[str, str]) -> None:
    """Raise unless the file and the program say the same about each of their parts."""
    for key in [*wanted, *saved]:
        there, here = saved.get(key, "absent"), wanted.get(key, "absent")
        if there != here:
            raise ValueError(f"{key or 'it'} is {there} in the file, but {here} here.")


def outline(optimizer: Optimizer, model: Module) -> dict[str, Any]:
    """What must match for a saved state to make sense: the class, and what it trains."""
    paths = {tensor: path for path, tensor in model.tensors().items()}
    if not all(param in paths for param in optimizer.params):
        raise ValueError("the optimizer has other tensors. Make it from model.parameters().")
    return {"class": type(optimizer).__name__, "params": [paths[p] for p in optimizer.params]}


def read_optimizer(header: Any, arrays: Arrays, optimizer: Optimizer, model: Module) -> Any:
    """Check the saved optimizer, and return the values of its attributes."""
    if (saved := header.get("optimizer")) is None:
        raise ValueError("it was saved without an optimizer, so load the model alone.")
    check_fit({key: saved[key] for key in ("class", "params")}, outline(optimizer, model))
    # Counts go back to Python numbers, which do not promote float32 weights.
    arrays |= {k: v.item() for k, v in arrays.items() if v.dtype.kind == "i" and not v.ndim}
    states = [section(arrays, f"optimizer/{i}/") for i in range(len(optimizer.params))]
    settings = {key: saved["settings"][key] for key in optimizer.settings()}
    settings = {k: tuple(v) if isinstance(v, list) else v for k, v in settings.items()}
    return {**settings, "epochs": saved["epochs"], "state": states}
