"""The built-in ops that pictures and diagnosis know. A user's op is none of them."""

from typing import Any

from ..ops import OPS


def builtins(names: str) -> list[Any]:
    """The ops themselves. Test a node with `node.op in ...`, which a leaf fails."""
    return [OPS[name] for name in names.split()]


ADD, SUBTRACT, MULTIPLY, DIVIDE, MAXIMUM = builtins("add subtract multiply divide maximum")
MATMUL, LINEAR, CONV2D = builtins("matmul linear conv2d")
INDEX, WHERE, EXP, SQRT, POWER = builtins("index where exp sqrt power")
RELU, TANH, SIGMOID, SOFTMAX, LOG_SOFTMAX = builtins("relu tanh sigmoid softmax log_softmax")
MSE, SQUARED_ERROR, HINGE = builtins("mse squared_error hinge")
CROSS_ENTROPY, BINARY_CROSS_ENTROPY = builtins("cross_entropy binary_cross_entropy")

LOSSES = [MSE, SQUARED_ERROR, HINGE, CROSS_ENTROPY, BINARY_CROSS_ENTROPY]
ACTIVATIONS = [RELU, TANH, SIGMOID, SOFTMAX, *builtins("leaky_relu gelu softplus sgn")]
LOGS = builtins("log log2 log10")
REARRANGING = builtins("index transpose reshape copy astype")
STEP_FUNCTIONS = builtins("sgn sign floor ceil trunc rint round heaviside")
