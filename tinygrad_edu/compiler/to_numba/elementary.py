"""exp and tanh as polynomials, which a loop computes for a whole vector at a time.

They are within a few units in the last place, and give NumPy's infinities and NaNs.
"""

import math
from typing import Any

import numba
import numpy as np

from .intrinsics import OPTIONS, select

FUSED = {"contract"}  # a * b + c may be one instruction
inlined = numba.njit(**OPTIONS, no_cpython_wrapper=True, forceinline=True, fastmath=FUSED)


def functions(real: Any, integer: Any, terms: int) -> dict[str, Any]:
    """The functions for the dtype `real`, whose bits fit `integer`. exp has `terms` terms."""
    info = np.finfo(real)
    digits, bias = info.nmant, info.maxexp - 1
    zero, one, two, flat = map(real, (0, 1, 2, 20))
    # log(2) in two parts. The first has so few digits that its multiples are exact.
    ln2_high, ln2_low = real(0.693145751953125), real(1.4286068203094173e-06)
    log2_e, rounder = real(1 / math.log(2)), real(1.5 * 2**digits)
    lowest, highest = real(math.log(info.smallest_subnormal) - 1), real(math.log(info.max) + 1)
    exp_series = tuple(real(1 / math.factorial(k)) for k in range(terms, 1, -1))

    @inlined  # type: ignore[untyped-decorator]
    def split(x: Any) -> Any:
        """n and q such that exp(x) = 2ⁿ (1 + q), for a whole n."""
        shifted = x * log2_e + rounder  # this sum has n in its last bits
        n = shifted - rounder
        r = x - n * ln2_high - n * ln2_low
        series = exp_series[0]
        for i in range(1, len(exp_series)):  # Horner's scheme
            series = series * r + exp_series[i]
        whole = integer(real(shifted).view(integer) - real(rounder).view(integer))
        return whole, r + r * r * series

    @inlined  # type: ignore[untyped-decorator]
    def two_to(n: Any) -> Any:
        return integer((n + bias) << digits).view(real)

    @inlined  # type: ignore[untyped-decorator]
    def exp(x: Any) -> Any:
        n, q = split(select(x < lowest, zero, select(x > highest, highest, x)))
        # 2ⁿ itself may be out of range where the result is not.
        return select(x < lowest, zero, (one + q) * two_to(n >> 1) * two_to(n - (n >> 1)))

    @inlined  # type: ignore[untyped-decorator]
    def tanh(x: Any) -> Any:
        n, q = split(two * select(abs(x) > flat, flat, abs(x)))
        grown = two_to(n) * q + (two_to(n) - one)  # exp(2 |x|) - 1
        return math.copysign(grown / (grown + two), x)

    return {f"{f.__name__}{info.bits}": f for f in (exp, tanh)}


FUNCTIONS = functions(np.float32, np.int32, 7) | functions(np.float64, np.int64, 13)
