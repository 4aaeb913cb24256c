"""`te.jit`: trace a function once, and run what it did as a straight line of NumPy.

Read it in this order:

- `program`, `tracer`, `trace`, `forms`, `origins`: recording arrays, and what they record;
- `reach`, `survey`, `kinds`, `mentions`, `places`, `script`: the state round the function, and
  the guards on it;
- `stand_ins`, `libraries`, `tripwires`, `commit`: what replaces that state in a trace, and
  the writes to it;
- `passes`, `idioms`, `source`, `spelling`, `helpers`: the NumPy back end;
- `lowering`, `loops`, `kernels`, `intrinsics`: the numba back end;
- `variant`, `compiled`: one program with its guards, and the choice among several.
"""

from .compiled import Compiled, NotCompiledWarning, jit

__all__ = ["Compiled", "NotCompiledWarning", "jit"]
