"""The few things that generated loops need, and numba's Python cannot say."""

from typing import Any

from llvmlite import binding, ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

for routine in ("sgemm", "dgemm"):
    address = get_cython_function_address("scipy.linalg.cython_blas", routine)
    binding.add_symbol(f"tinygrad_edu_{routine}", address)


@intrinsic  # type: ignore[untyped-decorator]
def pointer(typing: Any, array: Any, number: Any) -> Any:
    """The memory of a contiguous array, as numbers of the type of `number`.

    All shapes are known, so flat positions do; they compile far quicker than array indexing.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return builder.bitcast(data, context.get_value_type(signature.return_type))

    return types.CPointer(number)(array, number), emit


@intrinsic  # type: ignore[untyped-decorator]
def select(typing: Any, condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b` without a branch, so that the loop round it stays vectorised."""
    return a(types.boolean, a, a), lambda context, builder, _, args: builder.select(*args)


@intrinsic  # type: ignore[untyped-decorator]
def add_in_any_order(typing: Any, total: Any, part: Any) -> Any:
    """`total + part`, in a sum whose terms may be regrouped, as NumPy regroups them too."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(*args, flags=["reassoc"])

    return total(total, total), emit


@intrinsic  # type: ignore[untyped-decorator]
def gemm(typing: Any, a: Any, b: Any, out: Any, numbers: Any) -> Any:
    """BLAS's matrix product, on column-major matrices. See `Product` for `numbers`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def by_reference(value: Any) -> Any:
            return cgutils.alloca_once_value(builder, value)

        values = cgutils.unpack_tuple(builder, args[3])
        a_at, b_at, out_at = (builder.gep(args[i], [values[i]]) for i in range(3))
        flip_a, flip_b = (by_reference(builder.trunc(v, ir.IntType(8))) for v in values[3:5])
        m, n, k, lda, ldb = (by_reference(builder.trunc(v, ir.IntType(32))) for v in values[5:])
        one, zero = (by_reference(context.get_constant(out.dtype, x)) for x in (1, 0))
        call = [flip_a, flip_b, m, n, k, one, a_at, lda, b_at, ldb, zero, out_at, m]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in call])
        name = "tinygrad_edu_sgemm" if out.dtype == types.float32 else "tinygrad_edu_dgemm"
        builder.call(cgutils.get_or_insert_function(builder.module, kind, name), call)
        return context.get_dummy_value()

    return types.void(a, b, out, numbers), emit
