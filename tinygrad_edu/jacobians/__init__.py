"""Whole matrices of derivatives, from many sweeps over one recorded call."""

from .matrices import hessian, jacobian

__all__ = ["hessian", "jacobian"]
