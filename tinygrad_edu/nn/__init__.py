"""Neural networks: modules, losses, a training loop, and saving."""

from typing import TYPE_CHECKING

from ..tensor.habits import no_attribute
from .convolution import AvgPool2d, Conv2d, Flatten, MaxPool2d
from .layers import MLP, BatchNorm, Dropout, Linear, Sequential
from .losses import (
    binary_cross_entropy,
    cross_entropy,
    hinge,
    mse,
    multiclass_hinge,
    squared_error,
)
from .module import Module, Parameter, in_mode
from .recurrent import GRU, LSTM, RNN
from .saving import load, save
from .training import History, fit
from .transformer import Embedding, LayerNorm, SelfAttention, attention

__all__ = [
    "GRU",
    "LSTM",
    "MLP",
    "RNN",
    "AvgPool2d",
    "BatchNorm",
    "Conv2d",
    "Dropout",
    "Embedding",
    "Flatten",
    "History",
    "LayerNorm",
    "Linear",
    "MaxPool2d",
    "Module",
    "Parameter",
    "SelfAttention",
    "Sequential",
    "attention",
    "binary_cross_entropy",
    "cross_entropy",
    "fit",
    "hinge",
    "in_mode",
    "load",
    "mse",
    "multiclass_hinge",
    "save",
    "squared_error",
]

if not TYPE_CHECKING:  # a type checker would accept every name
    __getattr__ = lambda name: no_attribute("nn", name)
