"""Automatic differentiation from scratch, for learning how neural networks and SVMs work.

>>> import tinygrad_edu as te
>>> x = te.Tensor(3.0, requires_grad=True)
>>> (x * x).backward()
>>> x.grad
array(6.)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .core.ops import times
from .ops.activations import (
    gelu,
    leaky_relu,
    log_softmax,
    logsumexp,
    relu,
    sigmoid,
    softmax,
    softplus,
)
from .tensor.habits import no_attribute
from .tensor.modes import no_grad
from .tensor.op import Op
from .tensor.tensor import Tensor
from .transforms import grad, hessian, jacobian, jvp, value_and_grad, vjp

if TYPE_CHECKING:
    from . import datasets, exercises, linalg, models, nn, optim, plot, testing
    from .compiler import jit
    from .viz import diagnose, draw, explain

__version__ = "0.2.0"

__all__ = [
    "Op",
    "Tensor",
    "datasets",
    "diagnose",
    "draw",
    "exercises",
    "explain",
    "gelu",
    "grad",
    "hessian",
    "jacobian",
    "jit",
    "jvp",
    "leaky_relu",
    "linalg",
    "log_softmax",
    "logsumexp",
    "models",
    "nn",
    "no_grad",
    "optim",
    "plot",
    "relu",
    "sigmoid",
    "softmax",
    "softplus",
    "testing",
    "times",
    "value_and_grad",
    "vjp",
]

_HOMES = {"jit": "compiler", "draw": "viz", "explain": "viz", "diagnose": "viz"}


def __getattr__(name: str) -> Any:
    """Load the rest of the library on first use, which keeps `import tinygrad_edu` quick."""
    if name not in __all__:
        no_attribute("te", name)
    module = import_module(f".{_HOMES.get(name, name)}", __name__)
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return __all__
