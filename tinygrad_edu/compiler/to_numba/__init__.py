"""The numba back end: a program as compiled loops, with NumPy calls between them."""
