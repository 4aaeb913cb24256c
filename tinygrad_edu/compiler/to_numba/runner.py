"""Call kernels from a table, on several threads, with no Python in between.

Large work is cut into parts. The parts of one kernel may run at the same time, and each thread
takes those that are still free. So nothing waits for a thread that the system has not started.
"""

import math
import os
import threading
import weakref
from collections import defaultdict
from functools import cache, partial
from itertools import accumulate, chain, pairwise
from queue import SimpleQueue
from typing import Any

import numba
import numpy as np

from ..trace.program import Instruction, Var
from .formulas import Shape, View
from .intrinsics import OPTIONS, at, give_way, increase, invoke, pointer, scratch

MOST_PARTS = 4
PART = 300_000  # a part has at least this cost, in multiplications
WORTH_THREADS = 8_000_000  # work that costs less is done before another thread has started
# As for BLAS, OMP_NUM_THREADS=1 keeps a process on one core.
LIMIT = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
THREADS = min(numba.config.NUMBA_NUM_THREADS, int(LIMIT or 0) or MOST_PARTS, MOST_PARTS)
ALIGNMENT = 64  # bytes
FIXED = -1  # in the place of an array's position: the argument is the same in each call
# Where a tuple keeps its items and its length, and an array the address of its data, in words
ITEMS = tuple.__basicsize__ // 8
LENGTH = DATA = object.__basicsize__ // 8


def cut(length: int, cost: int, unit: int = 1) -> list[tuple[int, int]]:
    """The start and the size of each part of `length`. A start is a multiple of `unit`."""
    units = -(-length // unit)
    count = max(n for n in (1, 2, MOST_PARTS) if n == 1 or n <= min(cost // PART, units))
    ends = [min(units * i // count * unit, length) for i in range(count + 1)]
    return [(start, end - start) for start, end in pairwise(ends)]


class Schedule:
    """The memory of one program's kernels, and their calls since the last NumPy step: a turn.

    A call is the number of parts of its kernel, the kernel's address, and the arguments: each
    an array's position and an offset in bytes.
    """

    def __init__(self) -> None:
        self.blocks: dict[int, Any] = {}  # by the id of a weak reference to their latest user
        self.free: dict[int, list[Any]] = defaultdict(list)  # dead references, by block size
        self.outside: dict[int, tuple[Var, View]] = {}  # for arrays that each call brings
        self.offsets = cache(offsets)
        self.sources: dict[str, None] = {}  # of the kernels, each once
        self.calls: list[list[int]] = []
        self.arrays: dict[Var, int] = {}  # those from outside that the calls use
        self.cost = 0  # of the calls that threads can share

    def empty(self, shape: Any, dtype: Any, order: Any = ()) -> View:
        """A view with its axes in `order`. Once no view of it is left, its block is free."""
        size, order = math.prod(shape), order or range(len(shape))
        length = size * dtype.itemsize + ALIGNMENT
        pool = self.free[length]
        block = self.blocks[id(pool.pop())][0] if pool else np.empty(length, np.uint8)
        flat = np.frombuffer(block.data, dtype, size, -block.ctypes.data % ALIGNMENT)
        user = weakref.ref(flat, pool.append)  # unlike `finalize`, it cannot swallow a Ctrl-C
        self.blocks[id(user)] = block, user
        return flat.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))

    def add(self, kernel: Any, calls: list[list[Any]], cost: int) -> None:
        """Compile `kernel` for the `calls`, whose arguments are views and integers."""
        element: Any = lambda x: numba.uint8 if x.dtype == bool else numba.from_dtype(x.dtype)
        kind = lambda x: numba.types.CPointer(element(x)) if type(x) is View else numba.int64
        kernel.compile(types := tuple(map(kind, calls[0])))
        compiled = kernel.overloads[types]
        address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        for args in calls:
            self.calls.append([len(calls), address, len(args), *chain(*map(self.locate, args))])
        self.cost += cost * (len(calls) > 1)

    def locate(self, arg: Any) -> tuple[int, int]:
        owner = arg
        while getattr(owner, "base", None) is not None:
            owner = owner.base
        if id(owner) not in self.outside:
            return FIXED, arg.ctypes.data if type(arg) is View else arg
        position = self.arrays.setdefault(self.outside[id(owner)][0], len(self.arrays))
        return 1 + position, arg.ctypes.data - owner.ctypes.data

    def turn(self, may_share: bool) -> Instruction:
        """The step that does the calls so far. Its table starts with where each call is."""
        count = len(self.calls)
        starts = accumulate(map(len, self.calls[:-1]), initial=1 + count)
        table = Var(np.array([count, *starts, *chain(*self.calls)], np.int64), "table", True)
        arrays, is_large = (table, *self.arrays), self.cost >= WORTH_THREADS
        self.calls, self.arrays, self.cost = [], {}, 0
        if may_share and is_large and THREADS > 1:
            return Instruction(self.kernels_on_threads, (arrays,), {}, Var(None))
        return Instruction(kernels, (arrays, 0, 1), {}, Var(None))

    def kernels_on_threads(self, arrays: Any) -> None:
        """Do a turn's calls, with counters for how many are done, and for which are taken."""
        count = arrays[0][0]
        given = (*arrays, self, done := np.zeros(1 + count, np.int64))  # `self` stays alive
        try:
            for thread in range(1, THREADS):
                helpers(os.getpid()).put(partial(kernels, given, thread, THREADS))
            kernels(given, 0, THREADS)
        finally:
            done.fill(count)  # this stops the others, after a failure or Ctrl-C too


def offsets(shape: Shape, *strides: Shape) -> Any:
    """For each position in `shape`, its offset under each of `strides`."""
    positions = np.indices(shape).reshape(len(shape), -1 if shape else 1)
    table = np.ascontiguousarray(positions.T @ np.array(strides, np.int64).T)
    return np.pad(table, [(0, 8), (0, 0)])  # a product's last tile reads past the last row


def kernels(given: Any, thread: int, threads: int) -> None:
    """Do a turn's calls. `given` has the table, the arrays, and the counters of any threads."""
    arrays, args, first = at(pointer(given), ITEMS), scratch(0), 0
    table = pointer(pointer(arrays[0])[DATA])
    done = pointer(pointer(arrays[pointer(given)[LENGTH] - 1])[DATA])
    count, starts = table[0], at(table, 1)
    while first < count:
        parts = table[starts[first]]
        # A kernel in one part is left to the caller. Other threads start at other parts.
        for part in range(parts if parts > 1 or thread == 0 else 0):
            number = first + ((part + thread * parts // threads) % parts if thread else part)
            if threads > 1 and increase(at(done, 1 + number), 1):  # another thread has it
                continue
            call = at(table, starts[number])
            for i in range(call[2]):
                array, offset = call[3 + 2 * i], call[4 + 2 * i]
                args[i] = offset if array == FIXED else pointer(arrays[array])[DATA] + offset
            if invoke(call[1], args):
                raise AssertionError("a branch or an index")
            if threads > 1:
                increase(done, 1)
        first, waited = first + parts, 0
        while threads > 1 and increase(done, 0) < first:
            waited += 1
            if waited > 50_000:
                give_way()


# Its compiled form is called directly, without numba's check of the types.
SIGNATURE = numba.types.Object(tuple), numba.int64, numba.int64
kernels = numba.njit(kernels, nogil=True, **OPTIONS).compile(SIGNATURE)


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
