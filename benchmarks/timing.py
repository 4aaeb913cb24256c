"""The one timing loop. Each contender has a process of its own, and they take turns.

A process imports only its own library, because one library changes how glibc serves another.
So the scripts here import everything but NumPy inside the function that makes a contender.
"""

import math
import multiprocessing
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

BURST = 0.01  # seconds; a short burst of calls has a good chance to miss other work
TURN = 0.2  # seconds of bursts before the next contender's turn
PAUSE = 0.1  # lets the threads of the last contender go idle

job = None  # in a contender's process: the function to time


@dataclass
class Result:
    seconds: float  # the best time of one call
    first: float  # the slowest of the first calls, which includes any compiling
    value: object  # what the last of the first calls returned


def start(make, calls):
    global job
    job, times = make(), []
    for _ in range(calls):
        before = time.perf_counter()
        value = job()
        times.append(time.perf_counter() - before)
    return Result(min(times), max(times), value)


def turn(seconds):
    calls = math.ceil(BURST / seconds)
    bursts = math.ceil(TURN / (calls * seconds))
    return (
        min(timeit.repeat(job, "import gc; gc.enable()", repeat=bursts, number=calls)) / calls
    )


def race(contenders, rounds=6, first_calls=5):
    """Return a `Result` for each name. A contender is a function that makes the job to time."""
    fresh = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        pools = {
            name: stack.enter_context(ProcessPoolExecutor(1, fresh)) for name in contenders
        }
        results = {
            name: pools[name].submit(start, make, first_calls).result()
            for name, make in contenders.items()
        }
        for _ in range(rounds):
            for name, result in results.items():
                time.sleep(PAUSE)
                result.seconds = min(
                    result.seconds, pools[name].submit(turn, result.seconds).result()
                )
    return results


def agreeing(contenders, tolerance, **options):
    """`race`, with a check that all contenders computed the same."""
    results = race(contenders, **options)
    expected = next(iter(results.values())).value
    for name, result in results.items():
        np.testing.assert_allclose(result.value, expected, tolerance, 1e-9, err_msg=name)
    return results


def header(*columns):
    """Begin a Markdown table."""
    print(f"\n| {' | '.join(columns)} |\n| --- |{' ---: |' * (len(columns) - 1)}")


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def milliseconds(result):
    return f"{float(f'{result.seconds * 1e3:.3g}'):,g}"


def speed(ours, *peers):
    """How many times as fast `ours` is as the fastest of the `peers`."""
    return min(peer.seconds for peer in peers) / ours.seconds


def ratio(ours, *peers):
    return f"{speed(ours, *peers):.2f}×"
