"""Rank 0 or the coordinator of row E4. It prints the median seconds of its maps for each chunk size.

Usage: host_map.py fanfold|mpi4py WORKERS COUNT ROUNDS CHUNK...
"""

import os
import random
import statistics
import sys
import time
from concurrent.futures import Executor

from measure import WORKERS, check, timed


def double(number: float) -> float:
    return 2 * number


def time_map(executor: Executor, count: int, chunk: int) -> float:
    numbers = [random.random() for _ in range(count)]
    results, seconds = timed(lambda: list(executor.map(double, numbers, chunksize=chunk)))
    check(results == [2 * number for number in numbers], "the results are not the doubled items")
    return seconds


def open_executor(library: str, workers: int) -> Executor:
    if library == "mpi4py":
        from mpi4py.futures import MPIPoolExecutor

        executor: Executor = MPIPoolExecutor()
        return executor
    import fanfold as ff

    pool = ff.Pool(workers)
    deadline = time.monotonic() + 60
    while len(set(pool.map(sleep_and_name_process, range(2 * WORKERS)))) < WORKERS:
        check(time.monotonic() < deadline, f"the pool never had {WORKERS} workers")
    return pool


def sleep_and_name_process(_: int) -> int:
    time.sleep(0.03)
    return os.getpid()


def main() -> None:
    workers, count, rounds, *chunks = map(int, sys.argv[2:])
    with open_executor(sys.argv[1], workers) as executor:
        time_map(executor, count, chunks[0])
        for chunk in chunks:
            print(statistics.median(time_map(executor, count, chunk) for _ in range(rounds)))


if __name__ == "__main__":
    main()
