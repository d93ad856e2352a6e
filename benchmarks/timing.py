"""The timer that every benchmark uses."""

import time
from statistics import geometric_mean as geometric_mean

PAUSE = 0.15  # OpenMP threads keep spinning after a call, and would slow whoever runs next.


def best_time(function, repeats=3, warm_up=True):
    """The shortest of `repeats` calls, in seconds, and what the last call returned."""
    if warm_up:
        function()
    times = []
    for _ in range(repeats):
        time.sleep(PAUSE)
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result
