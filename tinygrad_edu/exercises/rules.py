"""Track 2: the backward rules of the usual layers and losses, in plain NumPy.

Each test knows only the forward function, and compares with difference quotients.
"""

from functools import partial, reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .checks import backward_of
from .exercise import add

ABOUT = """
# A backward rule gets g, the gradient of the loss for the result `out`, in out's shape.
# It returns the gradient of the loss for each input, in that input's shape: dx for x.
"""
rule = partial(add, track="rules", given=ABOUT)

rule(
    "sigmoid",
    text="out = 1 / (1 + exp(-x)), for each element of the vector x. Return dx.",
    write="sigmoid_backward(g, x)",
    test=backward_of(lambda x: 1 / (1 + np.exp(-x)), "(n)"),
    hint="The derivative is simplest in terms of out. Compute out from x first.",
)
rule(
    "relu",
    text="""out = max(x, 0), for each element of the matrix x. Return dx.
    At x = 0, any slope from 0 to 1 is accepted.""",
    write="relu_backward(g, x)",
    test=backward_of(lambda x: np.maximum(x, 0), "(m,n)"),
    hint="The sign of x decides where g passes. The sign of g does not matter.",
)
rule(
    "dense",
    text="""out = x @ W + b. The shapes are x (N, n_in), W (n_in, n_out) and b (n_out,).
    Return dx, dW, db.""",
    write="dense_backward(g, x, W, b)",
    test=backward_of(lambda x, W, b: x @ W + b, "(N,i),(i,o),(o)"),
    hint="Let the shapes guide each product. All N examples use b, so their shares add up.",
)
rule(
    "cross_entropy",
    text="""z holds the scores of N examples for 3 classes, and labels the N right classes.
    p is the softmax of each row: exp(z[i]) / sum(exp(z[i])).
    out is the mean of -log(p[i, labels[i]]) over the examples. Return dz.""",
    write="cross_entropy_backward(g, z, labels)",
    test=backward_of(
        lambda z, labels: np.mean(np.log(np.exp(z).sum(1)) - z[range(len(z)), labels]),
        "(N,3),(N)",
        [None, range(3)],
    ),
    hint="Compare each row of p with its label as a one-hot row. The mean divides by N.",
)
rule(
    "hinge",
    text="""out is the mean of max(0, 1 - y[i] * s[i]) over N examples. s holds the scores,
    and y the labels, each -1 or +1. Return ds.""",
    write="hinge_backward(g, s, y)",
    test=backward_of(
        lambda s, y: np.maximum(0, 1 - y * s).mean(), "(N),(N)", [None, range(-1, 2, 2)]
    ),
    hint="Only y * s below 1 has a gradient. The mean divides by N, so ds must hold floats.",
)
rule(
    "embedding",
    text="out = table[ids]: the row of the table for each whole number in ids. Return dtable.",
    write="embedding_backward(g, table, ids)",
    test=backward_of(lambda table, ids: table[ids], "(3,d),(N)", [None, range(3)]),
    hint="A row that is used twice gets both gradients. `dtable[ids] += g` adds only one.",
)
rule(
    "batch_norm",
    text="""x has shape (N, features), and gamma and beta have shape (features,).
    xhat = (x - x.mean(axis=0)) / sqrt(x.var(axis=0) + 1e-5)
    out = gamma * xhat + beta
    Return dx, dgamma, dbeta.""",
    write="batch_norm_backward(g, x, gamma, beta)",
    test=backward_of(
        lambda x, gamma, beta: gamma * (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5) + beta,
        "(N,f),(f),(f)",
    ),
    hint="dx has three terms: x changes xhat directly, by the mean and by the variance.",
)
rule(
    "convolution",
    text="""x is an image, and k is a kernel of shape (p, q). There is no padding:
    out[i, j] = sum(x[i : i + p, j : j + q] * k)
    Return dx, dk. Loops are fine.""",
    write="convolution_backward(g, x, k)",
    test=backward_of(
        lambda x, k: (
            (sliding_window_view(x, k.shape) * k).sum((2, 3))
            if len(k) <= len(x) and len(k.T) <= len(x.T)
            else None
        ),
        "(h,w),(p,q)",
    ),
    hint="Each out[i, j] sends a share to its window and to k. Windows overlap, so add.",
)
rule(
    "recurrent_cell",
    text="""The rows of x are the inputs of several steps, and h starts as h0:
    for each row x[t]:  h = tanh(x[t] @ Wx + h @ Wh)
    out is the last h. Return dx, dh0, dWx, dWh.""",
    write="recurrent_backward(g, x, h0, Wx, Wh)",
    test=backward_of(
        lambda x, h0, Wx, Wh: reduce(lambda h, row: np.tanh(row @ Wx + h @ Wh), x, h0),
        "(steps,i),(n),(i,n),(n,n)",
        (-2, 2),
    ),
    hint="Keep every h, then go back through the steps. Each step adds to dWx and dWh.",
)
