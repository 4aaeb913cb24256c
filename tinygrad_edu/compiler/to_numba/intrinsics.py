"""The few things that the kernels need, and numba's Python cannot say."""

import os
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

MOST_ARGUMENTS = 34  # of a kernel: its length, its result, and 3 formulas of 10 arrays
SCRATCH = 2**14  # bytes

# No array is created or kept inside a kernel, so numba's reference counting (NRT) can be off.
OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
native = numba.njit(**OPTIONS, no_cpython_wrapper=True)
YIELD = "SwitchToThread" if os.name == "nt" else "sched_yield"
give_way = types.ExternalFunction(YIELD, types.int32())  # to another thread


def instruction(returns: Callable[..., Any]) -> Callable[..., Any]:
    """Make `emit(builder, *values)`, which writes LLVM's instructions, callable in a kernel.

    `returns` gives the type of its result from the types of its arguments.
    """

    def define(emit: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            result = emit(builder, *cgutils.unpack_tuple(builder, args[0]))
            return context.get_dummy_value() if result is None else result

        def typed(typing: Any, *args: Any) -> Any:
            return returns(*args)(types.StarArgTuple.from_types(args)), generate

        typed.__name__ = emit.__name__
        return intrinsic(prefer_literal=False)(typed)

    return define


@instruction(lambda condition, a, b: a)
def select(builder: Any, condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b` without a branch, so that the loop round it is vectorized."""
    return builder.select(condition, a, b)


@instruction(lambda total, part: total)
def add(builder: Any, total: Any, part: Any) -> Any:
    """`total + part`, in a sum whose terms may be regrouped, as NumPy regroups them too."""
    return builder.fadd(total, part, flags=["reassoc"])


@instruction(lambda: types.none)
def no_overlap(builder: Any) -> None:
    """Tell LLVM that no two of the kernel's pointers reach the same memory."""
    for argument in builder.function.args:
        if argument.type.is_pointer:
            argument.add_attribute("noalias")


@instruction(lambda: types.none)
def vectorize(builder: Any) -> None:
    """Stop LLVM from unrolling the loops above, which it does before it tries to vectorize."""
    module = builder.module
    hint = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = ir.values.MDValue(module, [], str(len(module.metadata)))
    loop.operands = (loop, hint)  # LLVM knows a loop's hints by this reference to themselves
    for block in builder.function.blocks:
        if isinstance(block.terminator, ir.Branch):
            block.terminator.set_metadata("llvm.loop", loop)


@instruction(lambda pointer, offset: pointer)
def at(builder: Any, pointer: Any, offset: Any) -> Any:
    """A pointer to the element `offset`."""
    return builder.gep(pointer, [offset])


@instruction(lambda number: types.CPointer(number))
def scratch(builder: Any, number: Any) -> Any:
    """`SCRATCH` bytes on the stack, for numbers of the type of `number`."""
    memory = cgutils.alloca_once(builder, ir.IntType(8), SCRATCH)
    memory.align = 64
    return builder.bitcast(memory, number.type.as_pointer())


@instruction(lambda address: types.CPointer(types.int64))
def pointer(builder: Any, address: Any) -> Any:
    """The integers at `address`, or those that a Python object is made of."""
    cast = builder.bitcast if address.type.is_pointer else builder.inttoptr
    return cast(address, ir.IntType(64).as_pointer())


@instruction(lambda counter, amount: types.int64)
def increase(builder: Any, counter: Any, amount: Any) -> Any:
    """Add to a counter that other threads use too, and return what it held."""
    return builder.atomic_rmw("add", counter, amount, "acq_rel")


@instruction(lambda address, args: types.int64)
def invoke(builder: Any, address: Any, args: Any) -> Any:
    """Call the kernel at `address`, as numba does. It ignores the arguments that it lacks."""
    result, error = (cgutils.alloca_once(builder, address.type) for _ in range(2))
    values = [builder.load(builder.gep(args, [address.type(i)])) for i in range(MOST_ARGUMENTS)]
    kind = ir.FunctionType(ir.IntType(32), [x.type for x in (result, error, *values)])
    builder.call(builder.inttoptr(address, kind.as_pointer()), [result, error, *values])
    return builder.load(result)
