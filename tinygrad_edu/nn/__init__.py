"""Neural networks: modules, losses, a training loop, and saving."""

from .layers import MLP, BatchNorm, Dropout, Linear, Sequential
from .losses import binary_cross_entropy, cross_entropy, hinge, mse, squared_error
from .module import Module, Parameter
from .saving import load, save
from .training import History, fit

__all__ = [
    "MLP",
    "BatchNorm",
    "Dropout",
    "History",
    "Linear",
    "Module",
    "Parameter",
    "Sequential",
    "binary_cross_entropy",
    "cross_entropy",
    "fit",
    "hinge",
    "load",
    "mse",
    "save",
    "squared_error",
]
