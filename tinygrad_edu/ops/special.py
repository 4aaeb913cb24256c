"""SciPy's special functions. SciPy is imported only by a user who calls one of them."""

import math
import sys
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from ..core.op import Op, Rule
from ..core.ops import POSITIVE, QUOTIENT, times
from ..tensor.dispatch import FOREIGN
from .activations import sigmoid, softplus
from .registry import elementwise

ROOT_PI, ROOT_2 = math.sqrt(math.pi), math.sqrt(2)
UNIT = (0.0, 1.0)

BY_NAME: dict[str, Any] = {"expit": sigmoid, "log_expit": lambda x: -softplus(-1.0 * x)}


def special(name: str, *slopes: Any, **facts: Any) -> Op:
    """Define the op for `scipy.special.name`, from its local derivative for each input."""

    def forward(*inputs: Any, **constants: Any) -> Any:  # a constant is zeta's first argument
        return getattr(import_module("scipy.special"), name)(*constants.values(), *inputs)

    rules = [lambda g, *values, f=f, **rest: times(g, f(*values, **rest)) for f in slopes]
    op = BY_NAME[name] = elementwise(name, forward, *rules, **facts)
    return op


def find(ufunc: Any) -> Any:
    """Our version of one of SciPy's ufuncs, or None."""
    name = "digamma" if ufunc.__name__ == "psi" else ufunc.__name__
    is_scipys = getattr(sys.modules.get("scipy.special"), name, None) is ufunc
    return BY_NAME.get(name) if is_scipys else None


FOREIGN.append(find)

special("logit", lambda out, p: 1 / (p * (1 - p)), domain=UNIT)

# The normal distribution

special("erf", lambda out, x: 2 / ROOT_PI * np.exp(-(x**2)))
special("erfc", lambda out, x: -2 / ROOT_PI * np.exp(-(x**2)))
special("erfinv", lambda out, y: ROOT_PI / 2 * np.exp(out**2), domain=(-1, 1))
special("ndtr", lambda out, x: np.exp(-(x**2) / 2) / (ROOT_2 * ROOT_PI))
special("ndtri", lambda out, p: ROOT_2 * ROOT_PI * np.exp(out**2 / 2), domain=UNIT)
erfcx = special("erfcx", lambda out, x: 2 * x * out - 2 / ROOT_PI, domain=(-10, 10))
# The density divided by ndtr, in a form that does not become 0 / 0 far to the left.
special("log_ndtr", lambda out, x: ROOT_2 / ROOT_PI / erfcx(-x / ROOT_2))

# The gamma function. All derivatives of digamma are multiples of Hurwitz's zeta.

positive = partial(special, domain=POSITIVE)
zeta: Op = positive("zeta", lambda out, x, s: -s * zeta(x, s=s + 1), samples=[{"s": 2}])
digamma = positive("digamma", lambda out, x: zeta(x, s=2))
positive("gamma", lambda out, x: out * digamma(x))
positive("gammaln", lambda out, x: digamma(x))
drop: Rule = lambda a, b: digamma(a) - digamma(a + b)
positive("betaln", lambda out, a, b: drop(a, b), lambda out, a, b: drop(b, a))
positive("beta", lambda out, a, b: out * drop(a, b), lambda out, a, b: out * drop(b, a))

# Entropies. They are 0 at x = 0 whatever y is, so the slope for y is 0 there too.

positive("entr", lambda _, x: -np.log(x) - 1)
positive("xlogy", lambda _, x, y: np.log(y), lambda _, x, y: QUOTIENT(x, y))
positive("xlog1py", lambda _, x, y: np.log1p(y), lambda _, x, y: QUOTIENT(x, 1 + y))
positive("rel_entr", lambda _, x, y: np.log(x) - np.log(y) + 1, lambda _, x, y: -QUOTIENT(x, y))
positive("kl_div", lambda _, x, y: np.log(x) - np.log(y), lambda _, x, y: 1 - QUOTIENT(x, y))
