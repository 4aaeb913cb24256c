"""Recurrent layers. They read a sequence step by step, and carry a state between the steps."""

from collections.abc import Callable
from typing import Any, Never

import numpy as np

from ..ops.activations import sigmoid
from ..ops.products import linear
from ..tensor.habits import refuse_keywords
from ..tensor.tensor import Tensor
from ..tensor.values import Seed
from .arguments import as_generator, as_input, check_sizes, wrong_shape
from .module import Module, Parameter


class Recurrent(Module):
    """Base of the layers that are called as `outputs, state = layer(x, state=None)`.

    `x` has shape (N, steps, n_in). `outputs` has shape (N, steps, n_hidden), and holds h after
    each step. `state` is the state after the last step; without one, a layer starts at zero.
    The graph names h after each step, so `loss.find("h3").grad` is the gradient at step 3.

    `weight_x` (n_in, ...), `weight_h` (n_hidden, ...) and `bias` have a block of n_hidden
    columns for each gate, in PyTorch's order. They start between ±1 / √n_hidden.
    """

    step: Callable[..., tuple[Tensor, Any]]  # (x @ Wx + b, state) -> (h, the new state)
    blocks = 1
    _one_box = True

    def __init__(
        self, n_in: int, n_hidden: int, *, seed: Seed = None, dtype: Any = float, **rest: Never
    ) -> None:
        refuse_keywords(type(self).__name__, rest)
        check_sizes(type(self).__name__, n_in=n_in, n_hidden=n_hidden)
        rng, reach, columns = as_generator(seed), n_hidden**-0.5, self.blocks * n_hidden
        self.n_in, self.n_hidden = int(n_in), int(n_hidden)
        self.weight_x = Parameter(rng.uniform(-reach, reach, (n_in, columns)), "Wx", dtype)
        self.weight_h = Parameter(rng.uniform(-reach, reach, (n_hidden, columns)), "Wh", dtype)
        self.bias = Parameter(rng.uniform(-reach, reach, columns), "b", dtype)

    def forward(self, x: Any, state: Any = None) -> tuple[Tensor, Any]:
        x = as_input(x, self.bias.dtype)
        if x.ndim != 3 or x.shape[2] != self.n_in or not x.shape[1]:
            cure = "x[None] makes a batch of one, and x[..., None] one feature for each step."
            raise wrong_shape(self, f"sequences of shape (N, steps, {self.n_in})", x, cure)
        state = self.first_state(state, len(x))
        # The input's part does not depend on the state, so one product serves all steps.
        from_x = linear(x.swapaxes(0, 1), self.weight_x, self.bias)
        outputs = []
        for t in range(x.shape[1]):
            h, state = self.step(from_x[t], state)
            outputs.append(h.named(f"h{t + 1}"))
        return np.stack(outputs, axis=1), state  # type: ignore[return-value]

    def first_state(self, state: Any, n: int) -> Any:
        """Check the state that `n` sequences start from."""
        shape, dtype = (n, self.n_hidden), self.bias.dtype
        if state is None:
            return Tensor(np.zeros(shape, dtype), name="h0")
        if isinstance(state, tuple):
            raise TypeError(f"The state of {self.describe()} is h alone, not a tuple.")
        h = state if isinstance(state, Tensor) else Tensor(state, name="h0", dtype=dtype)
        if h.shape not in (shape, shape[1:]):
            raise wrong_shape(self, f"a state of shape {shape}", h)
        return h if h.ndim == 2 else np.broadcast_to(h, shape)

    def split(self, z: Tensor) -> list[Tensor]:
        """Cut `z` into its blocks of columns."""
        n = self.n_hidden
        return [z[:, i : i + n] for i in range(0, z.shape[1], n)]

    def describe(self) -> str:
        return f"{type(self).__name__}({self.n_in}, {self.n_hidden})"


class RNN(Recurrent):
    """The plain recurrent layer: h = tanh(x @ Wx + h @ Wh + b). Its state is h.

    >>> outputs, h = RNN(3, 8, seed=0)(np.ones((5, 20, 3)))
    >>> outputs.shape, h.shape
    ((5, 20, 8), (5, 8))
    """

    def step(self, from_x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        h = linear(state, self.weight_h, from_x).tanh()
        return h, h


class GRU(Recurrent):
    """A gated recurrent unit: an update gate decides how much of h stays. Its state is h.

    The blocks are the reset gate, the update gate and the candidate. `bias_h` is added to
    h @ Wh, before the reset gate acts on it.
    """

    blocks = 3

    def __init__(self, n_in: int, n_hidden: int, **options: Any) -> None:
        super().__init__(n_in, n_hidden, **options)
        self.bias_h = Parameter(np.zeros(3 * n_hidden), "bh", self.bias.dtype)

    def step(self, from_x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        from_h, gates = linear(state, self.weight_h, self.bias_h), 2 * self.n_hidden
        reset, update = self.split(sigmoid(from_x[:, :gates] + from_h[:, :gates]))
        candidate = np.tanh(from_x[:, gates:] + reset * from_h[:, gates:])
        h = candidate + update * (state - candidate)
        return h, h


class LSTM(Recurrent):
    """Long short-term memory: gates control what a cell c keeps, adds and outputs.

    The state is the pair (h, c). The blocks are the input gate, the forget gate, the candidate
    and the output gate.

    >>> outputs, (h, c) = LSTM(3, 8, seed=0)(np.ones((5, 20, 3)))
    >>> outputs.shape, c.shape
    ((5, 20, 8), (5, 8))
    """

    blocks = 4

    def step(self, from_x: Tensor, state: Any) -> tuple[Tensor, Any]:
        h, c = state
        i, f, candidate, o = self.split(linear(h, self.weight_h, from_x))
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(candidate)
        h = sigmoid(o) * np.tanh(c)
        return h, (h, c)

    def first_state(self, state: Any, n: int) -> Any:
        state = (None, None) if state is None else state
        if not isinstance(state, tuple | list) or len(state) != 2:
            raise TypeError(f"The state of {self.describe()} is a pair: pass (h, c).")
        h, c = (Recurrent.first_state(self, part, n) for part in state)
        return h, (c if c is state[1] else c.named("c0"))
