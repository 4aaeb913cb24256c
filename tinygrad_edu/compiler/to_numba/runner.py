"""Call kernels from a table, on several threads, with no Python in between.

Large work is cut into parts. The parts of one stage may run at the same time, and each thread
takes those that are still free. So nothing waits for a thread that the system has not started.
"""

import os
import threading
from dataclasses import dataclass
from functools import cache, partial
from itertools import starmap
from queue import SimpleQueue
from typing import Any

import numba
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils

from .intrinsics import MOST_ARGUMENTS, OPTIONS, at, instruction, scratch
from .values import Buffer, View

MOST_PARTS = 4
# As for BLAS, OMP_NUM_THREADS=1 keeps a process on one core.
LIMIT = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
THREADS = min(numba.config.NUMBA_NUM_THREADS, int(LIMIT or 0) or MOST_PARTS, MOST_PARTS)
ALIGNMENT = 64  # bytes
NUMBER = -1  # in the place of an array's position: the argument is a plain number
# Where a tuple keeps its items, and where an array keeps the address of its data, in words
ITEMS, DATA = tuple.__basicsize__ // 8, object.__basicsize__ // 8
YIELD = "SwitchToThread" if os.name == "nt" else "sched_yield"
give_way = types.ExternalFunction(YIELD, types.int32())


@instruction(lambda address: types.CPointer(address))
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
    return builder.load_atomic(counter, "acquire", 8)


@instruction(lambda address, args: types.int64)
def invoke(builder: Any, address: Any, args: Any) -> Any:
    """Call the kernel at `address`, as numba does. It ignores the arguments that it lacks."""
    result, error = (cgutils.alloca_once(builder, address.type) for _ in range(2))
    values = [builder.load(builder.gep(args, [address.type(i)])) for i in range(MOST_ARGUMENTS)]
    kind = ir.FunctionType(ir.IntType(32), [x.type for x in (result, error, *values)])
    builder.call(builder.inttoptr(address, kind.as_pointer()), [result, error, *values])
    return builder.load(result)


@numba.njit(nogil=True, **OPTIONS)  # type: ignore[untyped-decorator]
def run(address: int, count: int, thread: int, threads: int) -> int:
    """Do `count` calls. `address` is that of the tuple of arrays that a `Turn` makes.

    Returns the number of the call that failed, or else -1.
    """
    arrays, args = at(pointer(address), ITEMS), scratch(count)
    table, done = pointer(pointer(arrays[0])[DATA]), pointer(pointer(arrays[1])[DATA])
    first = 0
    while first < count and (threads == 1 or current(done) >= 0):
        parts = table[table[first]]
        for turn in range(parts if parts > 1 or thread == 0 else 0):
            number = first + ((turn + thread * parts // threads) % parts if thread else turn)
            if threads > 1 and increase(at(done, 1 + number), 1):  # another thread has it
                continue
            call = at(table, table[number])
            for i in range(call[2]):
                array, offset = call[3 + 2 * i], call[4 + 2 * i]
                args[i] = offset if array == NUMBER else pointer(arrays[array])[DATA] + offset
            if invoke(call[1], args):
                return number
            if threads > 1:
                increase(done, 1)
        first += parts
        waited = 0
        while threads > 1 and 0 <= current(done) < first:
            waited += 1
            if waited > 50_000:
                give_way()
    return -1


@cache
def helpers(process: int) -> SimpleQueue[Any]:
    """The queue of the other threads. A forked process needs its own.

    A `ThreadPoolExecutor` would hang after a Ctrl-C that leaves one of its locks held.
    """
    jobs: SimpleQueue[Any] = SimpleQueue()

    def serve() -> None:
        while True:
            jobs.get()()

    for _ in range(max(THREADS - 1, 1)):
        threading.Thread(target=serve, name="te.jit", daemon=True).start()
    return jobs


@dataclass
class Stage:
    """Calls of a kernel that may run at the same time, on views, tables and numbers."""

    address: int
    calls: list[list[Any]]
    cost: int
    message: str = ""  # what it means if the kernel fails
    source: str = ""

    @property
    def views(self) -> list[View]:
        return [arg for arg in self.calls[0] if isinstance(arg, View)]


class Workspace(threading.local):
    """Memory for the arrays between the kernels. Each calling thread keeps its own."""

    def __init__(self, places: dict[Buffer, int], size: int) -> None:
        memory = np.empty(size + ALIGNMENT, np.uint8)
        self.places, self.memory = places, memory[-memory.ctypes.data % ALIGNMENT :]


class Turn:
    """The stages between two NumPy calls, as a table.

    The table has the start of each call, and then the calls. A call is the number of parts in
    its stage, its kernel, and its arguments: each an array's position and an offset in bytes.
    """

    def __init__(
        self, stages: list[Stage], inputs: Any, results: Any, workspace: Workspace, threads: int
    ) -> None:
        self.workspace, self.threads = workspace, threads
        self.dtypes = [view.dtype for view in inputs.values()]
        self.orders = [var.order for var in inputs]
        self.results = [(x.shape, x.dtype, x.order) for x in results]
        self.stages = [stage for stage in stages for _ in stage.calls]  # one for each call
        positions = {None: 2} | {var: i for i, var in enumerate([*inputs, *results], 3)}
        starts, calls = [], list[int]()
        for stage, args in ((s, args) for s in stages for args in s.calls):
            starts.append(len(self.stages) + len(calls))
            calls += len(stage.calls), stage.address, len(args)
            for x in args:
                if isinstance(x, View):
                    start = workspace.places.get(x.buffer, 0)
                    calls += positions[x.buffer.var], start + x.offset * x.dtype.itemsize
                else:
                    calls += NUMBER, x if type(x) is int else x.ctypes.data
        self.table = np.array(starts + calls, np.int64)
        self.run = run.compile((types.int64,) * 4)  # this skips numba's check of the types

    def kernels(self, *inputs: Any) -> list[Any]:
        """Run the stages, and return their results in new arrays."""
        count, results = len(self.stages), [*starmap(np.empty, self.results)]
        # For the threads: how many calls are done, and which are taken
        done = np.zeros(1 + count, np.int64) if self.threads > 1 else self.table
        given = map(np.asarray, inputs, self.dtypes, self.orders)
        arrays = (self.table, done, self.workspace.memory, *given, *results)
        if self.threads == 1:
            failed = self.run(id(arrays), count, 0, 1)
        else:
            try:
                for thread in range(1, self.threads):
                    helpers(os.getpid()).put(partial(self.help, arrays, thread))
                failed = self.run(id(arrays), count, 0, self.threads)
            finally:
                done[0] = -count - 1  # this stops the others, after a failure or Ctrl-C too
        if failed >= 0:
            raise AssertionError(self.stages[failed].message)
        return results

    def help(self, arrays: tuple[Any, ...], thread: int) -> None:
        self.run(id(arrays), len(self.stages), thread, self.threads)
