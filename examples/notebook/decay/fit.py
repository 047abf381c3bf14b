"""Fits an exponential decay to counts."""

import numpy as np
import numpy.typing as npt

SECONDS_PER_TICK = 1.0


def load(path: str) -> npt.NDArray[np.float64]:
    return np.loadtxt(path, delimiter=",", skiprows=1)


def lifetime(table: npt.NDArray[np.float64], rng: np.random.Generator) -> float:
    """Fit one resample of the rows."""
    time, counts = rng.choice(table, len(table)).T
    slope = np.polyfit(time * SECONDS_PER_TICK, np.log(counts), 1, w=np.sqrt(counts))[0]
    return float(-1 / slope)
