"""The network inside an MLP estimator: its objective, its first weights and its compilation."""

import math
from importlib.util import find_spec
from typing import Any

import numpy as np

from .. import nn
from ..nn.training import Loss
from ..ops.losses import CROSS_ENTROPY, HALF_SQUARE, SQUARED_ERROR
from ..tensor.tensor import Tensor
from ..tensor.values import Array

BATCH = 200  # the default number of examples in a step


def objective(network: nn.MLP, classifies: bool, penalty: float) -> Loss:
    """A batch's weighted mean loss plus ½·penalty·Σ‖W‖², as a function that `jit` takes."""
    mean_loss = CROSS_ENTROPY if classifies else SQUARED_ERROR  # nn's, without their checks
    losses = nn.cross_entropy if classifies else nn.squared_error
    matrices = [layer.weight for layer in network.layers]

    def loss_of(outputs: Tensor, packed: Array) -> Tensor:
        if packed.shape == outputs.shape:
            loss: Tensor = mean_loss(outputs, packed)
        else:  # the last column holds the weights
            loss = (losses(outputs, packed[:, :-1], "none") * packed[:, -1]).mean()
        if penalty:
            squares = [HALF_SQUARE(W) for W in matrices]
            loss = loss + penalty * sum(squares[1:], squares[0])
        return loss

    return loss_of


def pack(targets: Array, weights: Array, dtype: Any = np.float64) -> Array:
    """Append the weights to the targets, so that `nn.fit` shuffles and batches them too."""
    if (weights != weights[0]).any():
        targets = np.column_stack([targets, weights / weights.mean()])
    return targets.astype(dtype, copy=False)


def new_network(sizes: list[int], activation: Any, seed: Any, dtype: Any) -> nn.MLP:
    """An `nn.MLP` whose first biases are random."""
    rng = np.random.default_rng(seed)
    network = nn.MLP(sizes, activation, seed=rng, dtype=dtype)
    if len(sizes) > 2:  # with zero biases every kink is at the mean, and training can stall
        reach = math.sqrt(3 / sizes[0])
        network[0].bias.data = rng.uniform(-reach, reach, sizes[1])
    return network


def back_end(sizes: list[int], batch_size: int, steps: int) -> bool | str:
    """The fastest `jit` argument, judged by sizes alone so that a seed gives the same run."""
    if steps < 300:  # tracing takes as long as it would save
        return False
    weights = int(np.dot(sizes[:-1], sizes[1:]))
    # Fusing saves some overhead for each layer, and passes over the weights and activations.
    nanoseconds = 40_000 * len(sizes) + 4 * weights + 2 * batch_size * sum(sizes[1:])
    pays = steps * nanoseconds > 1.5e9 * len(sizes)  # about twice numba's time to compile
    return "numba" if pays and find_spec("numba") else "numpy"
