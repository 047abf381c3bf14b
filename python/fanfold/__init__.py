"""Fan work out to processes and fold the results back: crash-proof, resumable, the same bits every time."""

from fanfold import _core
from fanfold._errors import (
    Error,
    FoldFailed,
    InvalidInput,
    JournalError,
    PoolBroken,
    RunMismatch,
    TaskCrashed,
    TaskError,
    TasksFailed,
    Timeout,
)
from fanfold._folds import Histogram, HistogramValue, Max, Mean, MeanValue, Min, Sum
from fanfold._outcomes import Failure, Progress, Run
from fanfold._pool import Pool, run
from fanfold._task import Task, task

__version__: str = _core.version

__all__ = [
    "Error",
    "Failure",
    "FoldFailed",
    "Histogram",
    "HistogramValue",
    "InvalidInput",
    "JournalError",
    "Max",
    "Mean",
    "MeanValue",
    "Min",
    "Pool",
    "PoolBroken",
    "Progress",
    "Run",
    "RunMismatch",
    "Sum",
    "Task",
    "TaskCrashed",
    "TaskError",
    "TasksFailed",
    "Timeout",
    "run",
    "task",
]

_core.prepare()

# Tracebacks and users' pickles then name these by their public place, which will not change.
for _name in __all__:
    globals()[_name].__module__ = __name__
