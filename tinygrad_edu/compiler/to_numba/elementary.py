"""exp, log and tanh as polynomials, which a loop computes for a whole vector at a time.

They are within a few units in the last place, and give NumPy's infinities and NaNs.
"""

import math
from typing import Any

import numba
import numpy as np

from .intrinsics import OPTIONS, select

FUSED = {"contract"}  # a * b + c may be one instruction
inlined = numba.njit(**OPTIONS, no_cpython_wrapper=True, forceinline=True, fastmath=FUSED)


@inlined  # type: ignore[untyped-decorator]
def polynomial(x: Any, coefficients: Any) -> Any:
    """Horner's scheme. The highest power comes first."""
    total = coefficients[0]
    for i in range(1, len(coefficients)):
        total = total * x + coefficients[i]
    return total


def functions(real: Any, integer: Any, terms: int) -> dict[str, Any]:
    """The functions for the dtype `real`, whose bits fit `integer`. exp has `terms` terms."""
    info = np.finfo(real)
    digits, bias, tiny = info.nmant, info.maxexp - 1, info.smallest_normal
    zero, one, two, inf, nan = map(real, (0, 1, 2, np.inf, np.nan))
    # log(2) in two parts. The first has so few digits that its multiples are exact.
    ln2_high, ln2_low = real(0.693145751953125), real(1.4286068203094173e-06)
    log2_e, rounder = real(1 / math.log(2)), real(1.5 * 2**digits)
    lowest, highest = real(math.log(info.smallest_subnormal) - 1), real(math.log(info.max) + 1)
    flat, scale, root_half = real(20), real(2**digits), int(real(0.5**0.5).view(integer))
    exp_series = tuple(real(1 / math.factorial(k)) for k in range(terms, 1, -1))
    log_series = tuple(real(2 / k) for k in range(2 * (terms * 3 // 4) + 1, 1, -2))

    @inlined  # type: ignore[untyped-decorator]
    def split(x: Any) -> Any:
        """n and q such that exp(x) = 2ⁿ (1 + q), for a whole n."""
        shifted = x * log2_e + rounder  # this sum has n in its last bits
        n = shifted - rounder
        r = x - n * ln2_high - n * ln2_low
        whole = integer(real(shifted).view(integer) - real(rounder).view(integer))
        return whole, r + r * r * polynomial(r, exp_series)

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

    @inlined  # type: ignore[untyped-decorator]
    def log(x: Any) -> Any:
        """With x = 2ⁿ (1 + f) and s = f / (2 + f), this is n log(2) + 2 artanh(s)."""
        bits = real(select(x < tiny, x * scale, x)).view(integer)
        whole = integer(bits - root_half) >> digits
        f = integer(bits - (whole << digits)).view(real) - one
        n = real(np.int32(whole)) - select(x < tiny, real(digits), zero)
        s = f / (two + f)
        rest = f - s * (f - s * s * polynomial(s * s, log_series))
        special = select(x == zero, -inf, select(x > zero, x, nan))
        return select((x > zero) & (x < inf), n * ln2_high + (rest + n * ln2_low), special)

    @inlined  # type: ignore[untyped-decorator]
    def log1p(x: Any) -> Any:
        u = one + x  # the quotient below makes up for the rounding of this sum
        return select((u == one) | (u == inf), x, log(u) * (x / (u - one)))

    @inlined  # type: ignore[untyped-decorator]
    def quotient(a: Any, b: Any) -> Any:
        """`times(a, 1 / b)`, as in `core.ops`."""
        return select((a == zero) | ((abs(b) == inf) & (a == a)), zero, a / b)

    return {f"{f.__name__}{info.bits}": f for f in (exp, tanh, log, log1p, quotient)}


FUNCTIONS = functions(np.float32, np.int32, 7) | functions(np.float64, np.int64, 13)
