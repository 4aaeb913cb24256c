"""`te.jit`: trace a function once, and run what it did as a straight line of NumPy.

Read it in this order:

- `trace/`: recording arrays, and the program that they record;
- `capture/`: the copies that the function runs on, their guards, and writing back;
- `passes`, `to_numpy/`: the NumPy back end;
- `to_numba/`: the numba back end;
- `variant`, `compiled`: one program with its guards, and the choice among several.
"""

from .compiled import Compiled, NotCompiledWarning, jit

__all__ = ["Compiled", "NotCompiledWarning", "jit"]
