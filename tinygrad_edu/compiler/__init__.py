"""`te.jit`: trace a function once, and run what it did as a straight line of NumPy.

Read it in this order:

- `program`, `tracer`, `trace`, `forms`, `origins`: recording arrays, and what they record;
- `reach`, `mentions`, `places`, `stand_ins`, `tripwires`, `commit`, `script`: the state round
  the function, the guards on it, and the writes to it;
- `passes`, `idioms`, `source`, `spelling`, `helpers`: the NumPy back end;
- `lowering`, `loops`, `kernels`, `intrinsics`: the numba back end;
- `variant`, `compiled`: one program with its guards, and the choice among several.
"""

from .compiled import Compiled, NotCompiledWarning, jit

__all__ = ["Compiled", "NotCompiledWarning", "jit"]
