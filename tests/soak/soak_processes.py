"""The processes of the soak's own PID namespace."""

import contextlib
import os
import time
from pathlib import Path

from cli_support import DEADLINE

GONE = (FileNotFoundError, ProcessLookupError)


def expect(condition, complaint):
    """Waits for a state. `complaint` is the text of a failure, or a function that gives it."""
    deadline = time.monotonic() + DEADLINE
    while not condition():
        assert time.monotonic() < deadline, complaint() if callable(complaint) else complaint
        time.sleep(0.02)


def parents():
    """The parent of each process that is not a zombie."""
    found = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(*GONE):
            state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[:2]
            if state != "Z":
                found[int(pid)] = int(parent)
    return found


def children_of(pids):
    return sorted(pid for pid, parent in parents().items() if parent in pids)


def describe_processes():
    """Where each thread waits."""
    lines = []
    for pid, parent in parents().items():
        with contextlib.suppress(*GONE):
            words = Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " ").split()
            threads = [
                f"{(thread / 'comm').read_text().strip()} in {(thread / 'wchan').read_text()}"
                for thread in Path(f"/proc/{pid}/task").iterdir()
            ]
            lines.append(f"{pid}, child of {parent}: {' '.join(words)[:100]}\n    {', '.join(threads)}")
    return "\n".join(lines)
