"""Runs the programs that fold a mean, native.cpp and folded_mean.py, and checks what they print."""

import math
import random
import subprocess
import tempfile
from dataclasses import dataclass

import numpy as np
from measure import WORKERS, check, timed

MULTIPLIER, INCREMENT, MODULUS = 6364136223846793005, 1442695040888963407, 2**64


@dataclass(frozen=True)
class Cost:
    process_seconds: float
    run_seconds: float
    grown_bytes: int


def run_program(command: list[str], standard_input: str = "") -> tuple[str, float]:
    """What the program printed, and how long its whole process took."""
    with tempfile.TemporaryFile("w+") as given, tempfile.TemporaryFile("w+") as printed:
        given.write(standard_input)
        given.seek(0)
        # Standard error is a pipe, so that nothing draws progress on the terminal.
        ended, seconds = timed(
            lambda: subprocess.run(command, stdin=given, stdout=printed, stderr=subprocess.PIPE, text=True)
        )
        check(ended.returncode == 0, f"{' '.join(command)} ended with {ended.returncode}: {ended.stderr}")
        printed.seek(0)
        return printed.read(), seconds


def expected_mean(tasks: int, steps: int, first: int) -> float:
    """Any number of steps of the generator is a single multiplication and addition."""
    multiplier, increment = 1, 0
    for _ in range(steps):
        multiplier, increment = (
            multiplier * MULTIPLIER % MODULUS,
            (increment * MULTIPLIER + INCREMENT) % MODULUS,
        )
    states = np.arange(first, first + tasks, dtype=np.uint64)
    states *= np.uint64(multiplier)
    states += np.uint64(increment)
    states >>= np.uint64(11)
    return float(states.mean()) * 2.0**-53


def fold_mean(program: list[str], tasks: int, steps: int, *settings: str) -> Cost:
    first = random.randrange(2**40)
    printed, seconds = run_program([*program, *map(str, (WORKERS, tasks, steps, first)), *settings])
    count, mean, run_seconds, grown_bytes = printed.split()
    check(int(count) == tasks, f"{count} tasks were folded, not {tasks}")
    check(math.isclose(float(mean), expected_mean(tasks, steps, first), rel_tol=1e-10), "the mean is wrong")
    return Cost(seconds, float(run_seconds), int(grown_bytes))


def fold_mean_with_journal(program: list[str], tasks: int, steps: int) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        return fold_mean(program, tasks, steps, f"{folder}/run")
