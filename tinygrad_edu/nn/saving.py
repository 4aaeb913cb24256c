"""Save a model and its optimizer to an `.npz` file, and load them back.

The file holds plain arrays only, so opening one runs no code. The manual's page on limits
describes the format.
"""

import json
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from ..optim import Optimizer, State
from ..tensor.tensor import Tensor
from ..tensor.values import Array
from .layers import Apply, Layer
from .module import Module

FORMAT, VERSION = "tinygrad_edu", 1


def save(
    path: str | os.PathLike[str], model: Module, optimizer: Optimizer | None = None
) -> None:
    """Write the state of `model`, and of `optimizer` if given, to exactly `path`.

    If anything fails on the way, a file that was already there stays whole.
    """
    if not isinstance(model, Module):
        raise TypeError(
            f"save(path, model, optimizer) takes a Module as model, not "
            f"{type(model).__name__}. To keep an estimator, use pickle."
        )
    arrays = {f"model/{key}": tensor.numpy() for key, tensor in model.tensors().items()}
    arrays |= {f"computed/{key}": tensor.numpy() for key, tensor in computed(model).items()}
    generators = model.parts(np.random.Generator)
    header: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        "layers": layers(model),
        "training": {key: module.training for key, module in model.parts(Module).items()},
        "generators": {key: rng.bit_generator.state for key, rng in generators.items()},
    }
    if optimizer is not None:
        header["optimizer"] = {
            **outline(optimizer, model),
            "settings": optimizer.settings(),
            "epochs": optimizer.epochs,
        }
        for i, state in enumerate(optimizer.state):
            arrays |= {f"optimizer/{i}/{key}": np.asarray(v) for key, v in state.items()}
    arrays["header"] = np.array(json.dumps(header, default=np.ndarray.tolist))

    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no folder {target.parent}.")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".saving-") as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)


def load(
    path: str | os.PathLike[str], model: Module, optimizer: Optimizer | None = None
) -> None:
    """Put the state that `save` wrote into `model`, and into `optimizer` if given.

    Build both as they were built before; the model takes on the saved `train()` or `eval()`
    mode. A file that does not fit them raises `ValueError`,
    and changes nothing.
    """
    header, arrays = read(path)
    tensors, generators = model.tensors(), model.parts(np.random.Generator)
    modules = model.parts(Module)
    try:
        weights, extra = section(arrays, "model/"), section(arrays, "computed/")
        # A tensor such as a running mean is a leaf at first, and computed after an update.
        tensors |= {k: t for k, t in computed(model).items() if k in weights or k in extra}
        weights |= {key: value for key, value in extra.items() if key in tensors}
        check_fit(summary(weights), summary(tensors))
        check_fit(header["layers"], layers(model))
        modes = [(m, header["training"].get(key, m.training)) for key, m in modules.items()]
        for key, rng in generators.items():  # a trial, on a copy
            deepcopy(rng).bit_generator.state = header["generators"].get(
                key, rng.bit_generator.state
            )
        if optimizer is not None:
            states, settings = optimizer_state(header, arrays, optimizer, model)
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} does not fit: {error} Nothing was loaded.") from error

    for key, tensor in tensors.items():
        tensor.assign(weights[key])
        tensor.zero_grad()
    for module, training in modes:
        module.training = training
    for key in generators.keys() & header["generators"].keys():
        generators[key].bit_generator.state = header["generators"][key]
    if optimizer is not None:
        optimizer.state = states
        for key, value in settings.items():
            setattr(optimizer, key, value)


def read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the header and the arrays of a file that `save` wrote."""
    damaged = (ValueError, KeyError, TypeError, EOFError, OSError, RuntimeError)
    with open(path, "rb") as file:
        try:
            arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
            header = json.loads(arrays.pop("header").item())
            ours, version = header["format"] == FORMAT, int(header["version"])
        except (*damaged, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(
                f"{path} is damaged or cut short, or nn.save did not write it."
            ) from error
    if not ours:
        raise ValueError(f"{path} was not written by nn.save.")
    if version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this tinygrad_edu reads up to "
            f"{VERSION}. Upgrade it."
        )
    return header, arrays


def section(arrays: dict[str, Array], prefix: str) -> dict[str, Array]:
    """The arrays whose keys start with `prefix`, without it."""
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}


def computed(model: Module) -> dict[str, Tensor]:
    """The constants in a model that came from arithmetic, such as `2 * Tensor(...)`."""
    tensors = model.parts(Tensor).items()
    return {key: t for key, t in tensors if t.node.total is None and not t.requires_grad}


def layers(model: Module) -> dict[str, str]:
    """What each layer computes, so that weights never meet another activation unnoticed."""
    modules = model.parts(Module).items()
    return {key: m.describe() for key, m in modules if isinstance(m, Layer | Apply)}


def summary(arrays: Mapping[str, Array]) -> dict[str, str]:
    """The dtype and shape of each array or tensor."""
    return {key: f"{array.dtype} of shape {array.shape}" for key, array in arrays.items()}


def check_fit(saved: dict[str, str], wanted: dict[str, str]) -> None:
    """Raise unless the file and the model say the same about each of their parts."""
    for key in [*wanted, *saved]:
        there, here = saved.get(key, "absent"), wanted.get(key, "absent")
        if there != here:
            part = key or "the layer"
            raise ValueError(f"{part} is {there} in the file, but {here} in the model.")


def outline(optimizer: Optimizer, model: Module) -> dict[str, Any]:
    """What must match for a saved state to make sense: the class, and what it trains."""
    paths = {tensor: path for path, tensor in model.tensors().items()}
    if not all(param in paths for param in optimizer.params):
        raise ValueError(
            "the optimizer trains a tensor that is not part of this model. "
            "Create it from model.parameters(), and keep every parameter in an attribute."
        )
    return {"class": type(optimizer).__name__, "params": [paths[p] for p in optimizer.params]}


def optimizer_state(
    header: dict[str, Any], arrays: dict[str, Array], optimizer: Optimizer, model: Module
) -> tuple[list[State], dict[str, Any]]:
    """Check the saved optimizer; return its state for each parameter, and its attributes."""
    if "optimizer" not in header:
        raise ValueError("it was saved without an optimizer, so load the model alone.")
    saved = header["optimizer"]
    for key, wanted in outline(optimizer, model).items():
        if saved[key] != wanted:
            raise ValueError(f"its optimizer has {key} {saved[key]}, but this one {wanted}.")
    states = []
    for i, param in enumerate(optimizer.params):
        state = section(arrays, f"optimizer/{i}/")
        if any(value.shape not in (param.shape, ()) for value in state.values()):
            raise ValueError(f"the optimizer's state for {param.name} has the wrong shape.")
        # Counts go back to Python numbers, which do not promote float32 weights.
        states.append({k: v.item() if v.dtype.kind == "i" else v for k, v in state.items()})
    settings = {key: saved["settings"][key] for key in optimizer.settings()}
    settings = {k: tuple(v) if isinstance(v, list) else v for k, v in settings.items()}
    return states, {**settings, "epochs": saved["epochs"]}
