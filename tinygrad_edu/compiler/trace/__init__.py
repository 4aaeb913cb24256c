"""Tracing: run a function on recording arrays, and keep its NumPy calls as a `Program`."""
