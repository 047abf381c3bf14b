"""M4: one large array for several tasks, against joblib."""

import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import joblib
import numpy as np
import tasks
from measure import WORKERS, Comparison, Finding, Scale, check, race, timed
from warm_pools import fanfold_pool, warm

T = TypeVar("T")
R = TypeVar("R")

TASKS = 8


def time_sharing(hand_over: Callable[[list[tasks.Floats]], list[float]], mebibytes: int) -> float:
    """The array is new each time, since both sides might know one that they have seen."""
    length, first = mebibytes * 2**20 // 8, int(np.random.default_rng().integers(2**20))
    array = np.arange(first, first + length, dtype=np.float64)
    totals, seconds = timed(lambda: hand_over([array] * TASKS))
    check(totals == [length * first + length * (length - 1) // 2] * TASKS, "a task saw another array")
    return seconds


def with_joblib(folder: str, mebibytes: int) -> float:
    # The workers outlive the block. Its end removes the files, which is thus left out of joblib's time.
    with joblib.Parallel(WORKERS, batch_size=1, temp_folder=folder) as parallel:

        def map_all(function: Callable[[T], R], items: list[T]) -> list[R]:
            return list(parallel(joblib.delayed(function)(item) for item in items))

        warm(map_all)
        return time_sharing(lambda arrays: map_all(tasks.total, arrays), mebibytes)


def shared_array(scale: Scale) -> list[Finding]:
    mebibytes = scale.size(256, 4)
    folders = [tempfile.gettempdir()]
    if shutil.disk_usage("/dev/shm").free > 2 * mebibytes * 2**20:
        folders.append("/dev/shm")
    settings = {
        f"joblib, loky, mapped from {folder}": partial(with_joblib, folder, mebibytes) for folder in folders
    }
    with fanfold_pool() as pool:

        def with_fanfold() -> float:
            return time_sharing(lambda arrays: list(pool.map(tasks.total, arrays)), mebibytes)

        timings = race(with_fanfold, settings, scale.rounds(5))
    return [Comparison(f"one {mebibytes} MiB array to {TASKS} tasks, first time", *timings, must=1.5, goal=4)]
