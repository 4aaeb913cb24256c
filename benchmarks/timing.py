"""Time several contenders fairly."""

import gc
import math
import time
import timeit

BURSTS = 5


def race(contenders, rounds=15, seconds=0.03):
    """Return the best time of one call for each name. The contenders take turns.

    A turn is a few bursts, of about `seconds` in all, so that some miss the machine's other
    work. Before it, a pause lets the last contender's threads go idle.
    """
    calls = {
        name: math.ceil(seconds / BURSTS / min(timeit.repeat(run, number=1, repeat=2)))
        for name, run in contenders.items()
    }
    best = dict.fromkeys(contenders, math.inf)
    for _ in range(rounds):
        for name, run in contenders.items():
            time.sleep(0.12)
            timer = timeit.Timer(run, "gc.enable()", globals={"gc": gc})
            best[name] = min(best[name], min(timer.repeat(BURSTS, calls[name])) / calls[name])
    return best
