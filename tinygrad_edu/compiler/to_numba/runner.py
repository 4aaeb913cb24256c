"""Call kernels from a table, on several threads, with no Python in between.

Large work is cut into parts. The parts of one stage may run at the same time, and each thread
takes those that are still free. So nothing waits for a thread that the system has not started.
"""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import starmap
from typing import Any

import numba
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils

from .intrinsics import INTEGERS, MOST_ARGUMENTS, at, instruction, scratch

MOST_PARTS = 4
# As for BLAS, OMP_NUM_THREADS=1 keeps a process on one core.
LIMIT = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
THREADS = min(numba.config.NUMBA_NUM_THREADS, int(LIMIT or 0) or MOST_PARTS, MOST_PARTS)
ALIGNMENT = 64  # bytes
NUMBER = -1  # in the place of an array's position: the argument is a plain number
# Where a tuple keeps its items, and where an array keeps the address of its data, in words
ITEMS, DATA = tuple.__basicsize__ // 8, object.__basicsize__ // 8
give_way = types.ExternalFunction(
    "SwitchToThread" if os.name == "nt" else "sched_yield", types.int32()
)


@instruction(lambda address: INTEGERS)
def pointer(builder: Any, address: Any) -> Any:
    """The integers at `address`."""
    return builder.inttoptr(address, address.type.as_pointer())


@instruction(lambda counter, amount: types.int64)
def increase(builder: Any, counter: Any, amount: Any) -> Any:
    """Add to a counter that other threads use too, and return what it held."""
    return builder.atomic_rmw("add", counter, amount, "acq_rel")


@instruction(lambda counter: types.int64)
def current(builder: Any, counter: Any) -> Any:
    """Read a counter that other threads change."""
    return builder.load_atomic(counter, "acquire", 8, typ=ir.IntType(64))


@instruction(lambda address, args: types.int64)
def invoke(builder: Any, address: Any, args: Any) -> Any:
    """Call the kernel at `address`, as numba does. It ignores the arguments that it lacks."""
    result, error = (cgutils.alloca_once(builder, address.type) for _ in range(2))
    values = [builder.load(builder.gep(args, [address.type(i)])) for i in range(MOST_ARGUMENTS)]
    kind = ir.FunctionType(ir.IntType(32), [x.type for x in (result, error, *values)])
    builder.call(builder.inttoptr(address, kind.as_pointer()), [result, error, *values])
    return builder.load(result)


@numba.njit(nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)  # type: ignore[untyped-decorator]
def run(address: int, count: int, thread: int, threads: int) -> int:
    """Do `count` calls. `address` is that of the tuple of arrays that `Stages` makes.

    Returns the number of the call that failed, or else -1.
    """
    arrays, args = at(pointer(address), ITEMS), scratch(count)
    table, done = pointer(pointer(arrays[0])[DATA]), pointer(pointer(arrays[1])[DATA])
    first = 0
    while first < count:
        parts = table[table[first]]
        for turn in range(parts if parts > 1 or thread == 0 else 0):
            number = first + (turn + thread * parts // threads) % parts
            if increase(at(done, 1 + number), 1):  # another thread has taken it
                continue
            call = at(table, table[number])
            for i in range(call[2]):
                array, offset = call[3 + 2 * i], call[4 + 2 * i]
                args[i] = offset if array == NUMBER else pointer(arrays[array])[DATA] + offset
            if invoke(call[1], args):
                increase(done, -1 - first)  # which tells the other threads to stop
                return number
            increase(done, 1)
        first += parts
        waited = 0
        while 0 <= current(done) < first:
            waited += 1
            if waited > 50_000:
                give_way()
        if current(done) < 0:
            break
    return -1


@cache
def helpers(process: int) -> ThreadPoolExecutor:
    """The other threads. A forked process needs its own."""
    return ThreadPoolExecutor(MOST_PARTS - 1, "te.jit")


class Workspace(threading.local):
    """Memory for the arrays between the kernels. Each calling thread keeps its own."""

    def __init__(self, size: int) -> None:
        memory = np.empty(size + ALIGNMENT, np.uint8)
        self.memory = memory[-memory.ctypes.data % ALIGNMENT :]


class Stages:
    """A function from arrays to a list of new arrays, which runs a table of calls.

    A call is a kernel's address, a message for its failure, and its arguments. Each argument is
    an array's position and an offset in bytes. The workspace has the position 2, and the
    inputs and then the results follow it.
    """

    def __init__(
        self,
        stages: list[list[Any]],
        inputs: Any,
        results: Any,
        workspace: Workspace,
        threads: int,
    ) -> None:
        self.workspace, self.threads = workspace, threads
        self.formats = [b.dtype for b in inputs], [b.var.order for b in inputs]
        self.results = [(b.var.shape, b.dtype, b.var.order) for b in results]
        self.messages = [message for stage in stages for _, message, _ in stage]
        self.count = len(self.messages)
        starts, calls = [], list[int]()
        for stage in stages:
            for address, _, args in stage:
                starts.append(self.count + len(calls))
                calls += [len(stage), address, len(args), *(x for pair in args for x in pair)]
        self.table = np.array(starts + calls, np.int64)
        self.stages = stages
        self.run = run.compile((types.int64,) * 4)

    def kernels(self, *inputs: Any) -> list[Any]:
        results = [*starmap(np.empty, self.results)]
        given = map(np.asarray, inputs, *self.formats)
        done = np.zeros(
            1 + self.count, np.int64
        )  # how many calls are done, and which are taken
        arrays = (self.table, done, self.workspace.memory, *given, *results)
        for thread in range(1, self.threads):
            helpers(os.getpid()).submit(self.help, arrays, thread)
        failed = self.run(id(arrays), self.count, 0, self.threads)
        if failed >= 0:
            raise AssertionError(self.messages[failed])
        return results

    def help(self, arrays: tuple[Any, ...], thread: int) -> None:
        self.run(id(arrays), self.count, thread, self.threads)
