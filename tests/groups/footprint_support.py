"""What a process takes from the machine."""

import contextlib
import os
from pathlib import Path


def open_files(pid="self"):
    """The target and the status of each descriptor."""
    files = []
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            files.append((os.readlink(path), path.stat()))
    return files


def footprint(pid="self"):
    files = open_files(pid)
    return {
        "descriptors": len(files),
        "threads": len(os.listdir(f"/proc/{pid}/task")),
        "mappings": len(Path(f"/proc/{pid}/maps").read_text().splitlines()),
        "shared KiB": sum(status.st_blocks for target, status in files if "memfd" in target) // 2,
        "private KiB": int(Path(f"/proc/{pid}/status").read_text().partition("RssAnon:")[2].split()[0]),
    }
