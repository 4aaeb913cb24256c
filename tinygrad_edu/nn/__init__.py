"""Neural networks: modules, losses, a training loop, and saving."""

from .convolution import Conv2d, Flatten, MaxPool2d
from .layers import MLP, BatchNorm, Dropout, Linear, Sequential
from .losses import binary_cross_entropy, cross_entropy, hinge, mse, squared_error
from .module import Module, Parameter
from .saving import load, save
from .training import History, fit

__all__ = [
    "MLP",
    "BatchNorm",
    "Conv2d",
    "Dropout",
    "Flatten",
    "History",
    "Linear",
    "MaxPool2d",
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
