"""Lesson 12: your own op.

The point: an op is a forward function and a backward rule. Write the rule once, with NumPy's
functions, and it can be verified, drawn, differentiated again and compiled like any other.
"""

from pathlib import Path

import numpy as np

import tinygrad_edu as te
from tinygrad_edu import Tensor, plot
from tinygrad_edu.testing import GradientError, verify

Path("figures").mkdir(exist_ok=True)


# Write it. log cosh x is a loss like x²/2 near 0, and like |x| far away: outliers count less.
def forward(x):
    return np.logaddexp(x, -x) - np.log(2)


# A rule turns g, the gradient of the output, into that of the input: g times the slope.
logcosh = te.Op("logcosh", forward, lambda g, out, x: g * np.tanh(x))

# Verify it. "(...)" means one input of any shape. The second call shows a wrong rule's report.
report = verify(logcosh, "(...)", order=2, seed=0)
print(report)
try:
    verify(te.Op("faulty", forward, lambda g, out, x: g * np.tanh(out)), "(...)", seed=0)
except GradientError as error:
    complaint = str(error)
    print(f"\n{complaint}\n")

# Draw it, in the loss of a line through five points. All but one lie near y = 2x + 1.
x, y = np.array([-2.0, -1, 0, 1, 2]), np.array([-3.1, -0.9, 1.0, 3.1, -5.0])
X = np.column_stack([x, np.ones(5)])


def loss(w):
    return logcosh(X @ w - y).sum()


w = Tensor([1.0, 0.0], requires_grad=True, name="w")
E = loss(w).named("E")
E.backward()
te.draw(E, "figures/12_graph.svg", names=locals())

# Use it in Newton's method, w ← w − H⁻¹ ∇E. The Hessian H comes from the same rule.
gradient, hessian = te.grad(loss), te.hessian(loss)
newton, plain = [w.numpy()], [w.numpy()]
for step in range(1, 6):
    newton.append(newton[-1] - np.linalg.solve(hessian(newton[-1]), gradient(newton[-1])))
    plain.append(plain[-1] - 0.25 * gradient(plain[-1]))
    slopes = [np.linalg.norm(gradient(path[-1])) for path in (newton, plain)]
    print(
        "step {}: the gradient's norm is {:.0e} by Newton, and {:.0e} by descent".format(
            step, *slopes
        )
    )
squares = np.linalg.lstsq(X, y)[0]
print(f"The line's slope is {newton[-1][0]:.2f}; least squares would give {squares[0]:.2f}\n")
ax = plot.descent(loss, {"Newton": newton, "gradient descent": plain})
ax.set(xlabel="slope", ylabel="offset")
ax.figure.savefig("figures/12_newton.png")

# Compile it. The source is the forward pass and then the backward pass, in plain NumPy.
compiled = te.jit(gradient)
compiled_gradient = compiled(w.numpy())
print(compiled.source)
