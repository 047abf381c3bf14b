"""What each process of a `Cluster`'s batch job runs."""

from __future__ import annotations

import os
import pickle
import sys
import traceback
from pathlib import Path
from typing import Any

import cloudpickle

from fanfold._errors import FoldFailed, TasksFailed
from fanfold._outcomes import Run
from fanfold._pool import Pool

_FAILED = 255


def _run_call(pool: Pool, folder: Path) -> Run[Any]:
    with open(folder / "in/call", "rb") as file:
        callers_path, sys.argv = pickle.load(file)
        # Where the cluster shares the caller's files, its own modules are found there.
        sys.path += [entry for entry in callers_path if entry not in sys.path and os.path.isdir(entry)]
        function, items, settings = pickle.load(file)
    try:
        run: Run[Any] = pool.run(function, items, **settings, run_dir=folder / "run", progress=False)
    except TasksFailed as error:
        return error.run
    return run


def main() -> None:
    folder = Path(os.environ.pop("FANFOLD_BATCH_FOLDER"))
    workers = os.environ.pop("FANFOLD_BATCH_WORKERS")
    with Pool(int(workers) if workers else None) as pool:  # only rank 0 goes on from here
        try:
            try:
                outcome: Run[Any] | FoldFailed = _run_call(pool, folder)
            except FoldFailed as error:
                outcome = error
            (folder / "out/outcome").write_bytes(cloudpickle.dumps(outcome))
            status = 0 if isinstance(outcome, Run) and not outcome.failures else 1
        except Exception:
            (folder / "out/errors").write_text(traceback.format_exc(), errors="backslashreplace")
            traceback.print_exc()
            status = _FAILED
        (folder / "out/status").write_text(str(status))
