"""Time several contenders fairly."""

import gc
import math
import time
import timeit


def race(contenders, rounds=7, seconds=0.05):
    """Return the best time of one call for each name. The contenders take turns.

    A turn lasts about `seconds`, after a pause that lets the last one's threads go idle.
    """
    calls = {
        name: math.ceil(seconds / min(timeit.repeat(run, number=1, repeat=2)))
        for name, run in contenders.items()
    }
    best = dict.fromkeys(contenders, math.inf)
    for _ in range(rounds):
        for name, run in contenders.items():
            time.sleep(0.12)
            turn = timeit.timeit(run, "gc.enable()", number=calls[name], globals={"gc": gc})
            best[name] = min(best[name], turn / calls[name])
    return best
