"""A user's program: journalled folds, one after another. Started again, it resumes.

Usage: soak_ensemble.py SEED [RUNS]. With RUNS it only prints their results, from one runner and no journal.
Otherwise it appends them to the file `results`, waits while `rest` exists, and exits once `end` does.
"""

import hashlib
import os
import sys
import time
from pathlib import Path

import numpy as np

import fanfold as ff

TASKS = 150
FOLDS = [ff.Mean(), ff.Sum(), lambda left, right: left + 0.999 * right]


def sample(seconds):
    """Magnitudes differ, so any other order of additions shows."""
    time.sleep(seconds)
    rng = ff.task().rng
    return rng.normal(size=64) * 10.0 ** rng.integers(-6, 6)


def result_of(pool, seed, seconds, **options):
    run = pool.run(sample, [seconds] * TASKS, fold=FOLDS[seed % len(FOLDS)], seed=seed, **options)
    parts = [run.value] if isinstance(run.value, np.ndarray) else [run.value.mean, run.value.variance]
    return f"{run.done} {hashlib.sha256(np.array(parts).tobytes()).hexdigest()}"


def append(name, line):
    with open(name, "a") as file:
        print(line, file=file)


def run_until_the_end(pool, seed):
    while not Path("end").exists():
        if Path("rest").exists():
            Path("resting").touch()
            time.sleep(0.02)
            continue
        number = len(Path("results").read_text().splitlines())

        def show(progress, number=number):
            append("progress", number * TASKS + progress.done)

        try:
            append("results", result_of(pool, seed + number, 0.02, run_dir=f"run-{number}", progress=show))
        except ff.TasksFailed as error:
            # Chance may charge three deaths to one task. The same call runs it anew.
            if any(failure.kind != "crash" for failure in error.run.failures):
                raise
            for failure in error.run.failures:
                append("crashed", failure.message)


if __name__ == "__main__":
    seed, *runs = map(int, sys.argv[1:])
    if runs:
        with ff.Pool(1) as pool:
            print(*(result_of(pool, seed + number, 0) for number in range(*runs)), sep="\n")
    else:
        with ff.Pool(2 if os.environ["FANFOLD_ENGINE"].startswith("redis") else 4) as pool:
            run_until_the_end(pool, seed)
