"""Runs clang-tidy on the project's C++ files, or on those under the given paths.

Nearly all of clang-tidy's time goes into the libraries' headers, so the files that are compiled
with the same flags are checked as one.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLANG_TIDY = shutil.which("clang-tidy-14") or "clang-tidy"


@dataclass(frozen=True)
class Group:
    flags: tuple[str, ...]
    files: list[Path]

    def size(self) -> int:
        return sum(file.stat().st_size for file in self.files)


def parsing_flags(command: str) -> tuple[str, ...]:
    """The flags that decide what a file means. Warnings are the compiler's business."""
    words = iter(shlex.split(command))
    flags: list[str] = []
    for word in words:
        if word == "-isystem":
            flags += [word, next(words)]
        elif word.startswith(("-I", "-D", "-std=", "-fopenmp")):
            flags.append(word)
    return tuple(flags)


def read_groups(build: Path, paths: list[Path]) -> list[Group]:
    files: dict[tuple[str, ...], set[Path]] = defaultdict(set)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["file"]).resolve()
        if not file.is_relative_to(build) and any(file.is_relative_to(path.resolve()) for path in paths):
            files[parsing_flags(entry["command"])].add(file)
    return [Group(flags, sorted(members)) for flags, members in files.items()]


def run_clang_tidy(group: Group) -> subprocess.CompletedProcess[str]:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
        joined.writelines(f'#include "{file}"\n' for file in group.files)
        joined.flush()
        options = ["--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
        command = [CLANG_TIDY, *options, joined.name, "--", "-w", *group.flags]
        return subprocess.run(command, capture_output=True, text=True, check=False)


def findings(group: Group) -> str:
    result = run_clang_tidy(group)
    if "[clang-diagnostic-error]" in result.stdout and len(group.files) > 1:
        # Two files may each have a private thing of the same name.
        halves = group.files[::2], group.files[1::2]
        return "".join(findings(Group(group.flags, half)) for half in halves)
    if result.returncode == 0:
        return ""
    return result.stdout or result.stderr or f"clang-tidy ended with status {result.returncode}\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder with compile_commands.json")
    parser.add_argument("paths", type=Path, nargs="*", default=[ROOT])
    arguments = parser.parse_args()

    groups = sorted(read_groups(arguments.build.resolve(), arguments.paths), key=Group.size, reverse=True)
    if not groups:
        parser.error("the build compiles no file under these paths")
    failed = False
    with ThreadPoolExecutor(int(os.environ.get("JOBS", len(os.sched_getaffinity(0))))) as pool:
        for report in pool.map(findings, groups):
            print(report, end="", flush=True)
            failed = failed or bool(report)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
