"""Derivatives of functions, as in JAX. Read `pullback` first: the others are built on it."""

from .gradients import grad, jvp, value_and_grad, vjp
from .matrices import hessian, jacobian

__all__ = ["grad", "hessian", "jacobian", "jvp", "value_and_grad", "vjp"]
