"""Layers, and the ways to stack them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, Never, Self

import numpy as np

from ..ops.products import linear
from ..ops.statistics import STANDARDIZE, standardize
from ..optim import in_range
from ..tensor.errors import describe
from ..tensor.habits import refuse_keywords
from ..tensor.tensor import Tensor
from ..tensor.values import Array, Seed, to_array
from ..tensor.writes import assign
from .activations import Activation, Function, as_function, initial_weights, name_of
from .arguments import as_generator, as_input, check_flags, check_sizes, wrong_shape
from .module import Frame, Module, Parameter, readable


class Layer(Module):
    """Base of the layers that compute z from weights W and a bias b, then a = activation(z)."""

    def __init__(self, W: Array, units: int, activation: Any, dtype: Any, bias: bool) -> None:
        check_flags(type(self).__name__, bias=bias)
        self.weight = Parameter(W, "W", dtype)
        self.bias: Any = Parameter(np.zeros(units), "b", dtype) if bias else None
        self.activation = as_function(activation)

    def activate(self, z: Tensor) -> Tensor:
        """Name the weighted sum `z`, and apply the activation."""
        z.node.name = "z" + self.tag
        if self.activation is None:
            return z
        a: Tensor = self.activation(z)
        a.node.name = a.node.name or "a" + self.tag
        return a

    def set_tag(self, tag: str) -> None:
        for tensor, letter in ((self.weight, "W"), (self.bias, "b")):
            if tensor is not None and tensor.name == letter + self.tag:
                tensor.name = letter + tag  # a name that the user chose stays
        self.tag = tag

    def frame(self, start: int) -> Frame:
        kind, output = type(self).__name__, "a" + self.tag
        return Frame(kind, start, False, self.tag, output, self.activation)

    def describe_with(self, *sizes: object) -> str:
        """A line for `print(model)`, such as `Linear(2, 8, tanh)`."""
        parts = sizes if self.activation is None else (*sizes, name_of(self.activation))
        parts += ("bias=False",) * (self.bias is None)
        return f"{type(self).__name__}({', '.join(map(str, parts))})"


class Linear(Layer):
    """A layer of neurons: z = x @ W + b, then a = activation(z) if there is one.

    `weight` has shape (n_in, n_out): a column for each neuron. Biases start at 0, unless there
    is a single input. With `bias=False`, `bias` is None and z = x @ W.

    >>> Linear(3, 2, activation="tanh", seed=0)(np.ones((5, 3))).shape
    (5, 2)
    """

    def __init__(
        self,
        n_in: int,
        n_out: int,
        activation: Activation = None,
        seed: Seed = None,
        dtype: Any = np.float64,
        *,
        bias: bool = True,
        **rest: Never,
    ) -> None:
        refuse_keywords("Linear", rest)
        check_sizes("Linear", n_in=n_in, n_out=n_out)
        rng = as_generator(seed)
        weight = initial_weights((n_in, n_out), (n_in, n_out), activation, rng)
        super().__init__(weight, n_out, activation, dtype, bias)
        if bias and n_in == 1 < n_out:  # or all neurons would bend at x = 0, and stay there
            self.bias.data = weight[0] * rng.uniform(-2, 2, n_out)

    def forward(self, x: Any) -> Tensor:
        weight = self.weight.node.value
        x = as_input(x, weight.dtype)
        if x.node.value.shape[-1:] != weight.shape[:1]:
            if weight.shape[0] == 1 and x.ndim == 1:
                return self.forward(x.reshape(-1, 1))  # many examples of one feature
            raise ValueError(
                f"{self.frame(0).label} takes {weight.shape[0]} features in each row (its "
                f"weights are {describe(self.weight.node)}), but got {describe(x.node)}."
            )
        z = x @ self.weight if self.bias is None else linear(x, self.weight, self.bias)
        return self.activate(z)

    def describe(self) -> str:
        return self.describe_with(*readable(self.weight).shape)


class Sequential(Module):
    """Modules and plain functions, each applied to the output of the one before.

    `model[i]` is one layer. `model[:i]` is a `Sequential` that shares these layers.

    >>> Sequential(Linear(4, 8, "relu"), Dropout(0.1), Linear(8, 2))
    Sequential                                 58 parameters
      Linear(4, 8, relu)  W1 (4, 8), b1 (8,)   40 parameters
      Dropout(0.1)
      Linear(8, 2)        W2 (8, 2), b2 (2,)   18 parameters
    """

    def __init__(self, *layers: Any) -> None:
        if len(layers) == 1 and isinstance(layers[0], list | tuple):
            layers = tuple(layers[0])
        self.layers: list[Any] = [f if isinstance(f, Module) else Apply(f) for f in layers]
        # Layers are numbered through, also those of a Sequential inside this one.
        weighted = (m for m in self.parts(Layer).values() if not m.tag or m.tag.isdigit())
        for number, layer in enumerate(weighted, 1):
            layer.set_tag(str(number))

    def forward(self, x: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return self.layers[index]
        part = Sequential()  # filled afterwards, so that the layers keep their numbers
        part.layers, part.training = self.layers[index], self.training
        return part

    def __setitem__(self, index: int, layer: Any) -> None:
        self.layers[index] = layer if isinstance(layer, Module) else Apply(layer)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)


class Apply(Module):
    """A plain function, or an activation's name, as a step of a `Sequential`."""

    def __init__(self, function: Activation) -> None:
        self.function: Function = as_function(function) or as_input

    def __call__(self, x: Any) -> Any:
        is_several = type(x) is tuple and any(isinstance(part, Tensor) for part in x)
        return self.function(x if is_several else as_input(x))

    def describe(self) -> str:
        return "identity" if self.function is as_input else name_of(self.function)


class MLP(Sequential):
    """A multilayer perceptron. `sizes` runs from the number of inputs to that of outputs.

    `activation` is a name, a function, or a list with one for each hidden layer. `output` is
    the last layer's; leave it None for `cross_entropy` and `binary_cross_entropy`.

    >>> MLP([2, 8, 1], activation="tanh", seed=0)
    MLP                                        33 parameters
      Linear(2, 8, tanh)  W1 (2, 8), b1 (8,)   24 parameters
      Linear(8, 1)        W2 (8, 1), b2 (1,)    9 parameters
    """

    def __init__(
        self,
        sizes: Sequence[int],
        activation: Activation | Sequence[Activation] = "relu",
        output: Activation = None,
        seed: Seed = None,
        dtype: Any = np.float64,
    ) -> None:
        if np.ndim(sizes) != 1 or len(sizes) < 2:
            raise ValueError(f"sizes must list inputs, hidden layers and outputs, not {sizes}.")
        n = len(sizes) - 2
        is_list = isinstance(activation, list | tuple)
        hidden: Any = activation if is_list else [as_function(activation)] * n
        if len(hidden) != n:
            raise ValueError(f"Give an activation for each of {n} hidden layers, then output=.")
        rng = as_generator(seed)
        functions = ["identity" if f is None else f for f in (*hidden, output)]
        layers = zip(pairwise(sizes), functions, strict=True)
        super().__init__(*(Linear(*size, function, rng, dtype) for size, function in layers))

    @classmethod
    def from_weights(
        cls,
        weights: Sequence[Any],
        biases: Sequence[Any] | None = None,
        activation: Activation | Sequence[Activation] = "relu",
        output: Activation = None,
        dtype: Any = np.float64,
    ) -> Self:
        """Build a network from each layer's matrix, of shape (n_in, n_out), and its bias.

        >>> model = MLP.from_weights([[[1.0], [2.0]]], [[0.5]])
        >>> model([10, 100]).item()
        210.5
        """
        shapes = [np.shape(matrix) for matrix in weights]
        chained = all(a[-1:] == b[:1] for a, b in pairwise(shapes))
        if {len(shape) for shape in shapes} != {2} or not chained:
            raise ValueError(f"The weights must be a chain of (n_in, n_out), not {shapes}.")
        if biases is not None and len(biases) != len(shapes):
            raise ValueError(f"{len(shapes)} layers need as many biases, not {len(biases)}.")
        model = cls([shapes[0][0], *(n for _, n in shapes)], activation, output, 0, dtype)
        for i, layer in enumerate(model.layers):
            layer.weight.data = to_array(weights[i])
            layer.bias.data = 0 if biases is None else np.squeeze(to_array(biases[i]))
        return model


class Dropout(Module):
    """In training, set each value to 0 with probability `p`, and divide the others by 1 − p."""

    seeded = True

    def __init__(self, p: float = 0.5, seed: Seed = None) -> None:
        self.p = in_range("Dropout: p", p, below=1)
        self.rng, self.seeded = as_generator(seed), seed is not None

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy draws the same masks, unless the layer has no seed and has not been used."""
        vars(self).update(state)
        bits: Any = self.rng.bit_generator
        if not self.seeded and str(bits.state) == str(type(bits)(bits.seed_seq).state):
            self.rng = np.random.default_rng()

    def forward(self, x: Any) -> Any:
        if not self.training or not self.p:
            return x
        x = as_input(x)
        kept = self.rng.random(x.shape, np.float32) >= self.p
        mask = kept.astype(np.result_type(x.dtype, 1.0)) / (1 - self.p)
        return x * Tensor(mask, name="mask")

    def describe(self) -> str:
        return f"Dropout({self.p})"


class Norm(Module):
    """Base of the layers that standardise, then scale by `weight` and shift by `bias`."""

    _one_box = True

    def __init__(self, features: int, eps: float = 1e-5, *, dtype: Any = np.float64) -> None:
        check_sizes(type(self).__name__, features=features)
        self.eps = in_range("eps", eps, below=1)
        self.weight = Parameter(np.ones(features), "gamma", dtype)
        self.bias = Parameter(np.zeros(features), "beta", dtype)

    def describe(self) -> str:
        return f"{type(self).__name__}({self.weight.size})"


class BatchNorm(Norm):
    """Standardise each feature (axis 1) over the batch, then scale and shift it.

    After `eval()` it uses the running statistics that it gathered in training.
    """

    def __init__(
        self, features: int, eps: float = 1e-5, momentum: float = 0.1, dtype: Any = np.float64
    ) -> None:
        super().__init__(features, eps, dtype=dtype)
        self.momentum = 1.0 if momentum == 1 else in_range("momentum", momentum, below=1)
        self.running_mean = Tensor(np.zeros(features), dtype=dtype)
        self.running_var = Tensor(np.ones(features), dtype=dtype)

    def forward(self, x: Any) -> Any:
        x = as_input(x, self.weight.dtype)
        if x.shape[1:2] != self.weight.shape:
            raise wrong_shape(self, f"a batch of shape (N, {self.weight.size}, ...)", x)
        to_axis_1: Any = lambda t: t if x.ndim == 2 else t.reshape(-1, *[1] * (x.ndim - 2))
        mean, var, n = self.running_mean, self.running_var, x.size // x.shape[1]
        if not self.training:
            z = (x - to_axis_1(mean)) / to_axis_1(np.sqrt(var + self.eps))
        elif n < 2:
            raise wrong_shape(self, "two examples or more", x, "To predict, call model.eval().")
        else:  # use the batch's own statistics, and move the running ones towards them
            axes = (0, *range(2, x.ndim))
            z = STANDARDIZE(x, axes=axes, eps=self.eps)
            centre, spread = z.node.work or standardize(x.node.value, axes, self.eps)[1]
            for running, new in ((mean, centre), (var, spread * n / (n - 1))):
                moved = (1 - self.momentum) * running.node.value + self.momentum * new.ravel()
                assign(running, moved.astype(running.dtype, copy=False))
        return z * to_axis_1(self.weight) + to_axis_1(self.bias)
