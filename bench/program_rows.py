"""Rows that time whole processes: M6, M8 and M10."""

import random
from functools import partial

from measure import WORKERS, Comparison, Finding, Scale, Timing, check, find_program, race
from programs import fold_mean, fold_mean_with_journal, run_program

TASK_MICROSECONDS = 10
OPENMP_CHUNK = 256


def new_lines(count: int) -> str:
    return "".join(f"{random.randrange(10**9)}\n" for _ in range(count))


def time_true(launcher: list[str], count: int) -> float:
    printed, seconds = run_program([*launcher, "/bin/true"], new_lines(count))
    check(printed == "", f"{launcher[0]} printed {printed!r}")
    return seconds


def check_runs_each_line(launcher: list[str], count: int) -> None:
    """/bin/true leaves no trace, so the same command line is tried with a program that does."""
    lines = new_lines(count)
    printed, _ = run_program([*launcher, "/bin/echo"], lines)
    check(sorted(printed.split()) == sorted(lines.split()), f"{launcher[0]} did not run each line once")


def short_commands(scale: Scale) -> list[Finding]:
    count = scale.size(2_000, 50)
    fanfold = [find_program("fanfold"), "map", f"-j{WORKERS}"]
    xargs = [find_program("xargs"), f"-P{WORKERS}", "-n1"]
    parallel = [find_program("parallel"), f"-j{WORKERS}"]
    for launcher in fanfold, xargs:
        check_runs_each_line(launcher, count)
    check_runs_each_line(parallel, count // 10)
    peer = {f"`xargs -P{WORKERS} -n1`": partial(time_true, xargs, count)}
    ours, of_xargs = race(partial(time_true, fanfold, count), peer, scale.rounds(5))
    # One round of it takes as long as all the others together.
    of_parallel = Timing(f"GNU `parallel -j{WORKERS}`, once", [time_true(parallel, count)])
    work = f"{count:,} runs of `/bin/true`"
    return [
        Comparison(work, ours, of_xargs, must=1.2, goal=1.6, tasks=count),
        Comparison(work, ours, of_parallel, tasks=count),
    ]


class NativeTasks:
    """Tasks of a fixed amount of arithmetic, which lasts 10 us on this machine."""

    def __init__(self, scale: Scale) -> None:
        self.program = find_program("fanfold_bench")
        self.count = scale.size(1_000_000, 10_000)
        self.steps = int(run_program([self.program, "calibrate", str(TASK_MICROSECONDS)])[0])
        self.work = f"mean of {self.count:,} C++ tasks of {TASK_MICROSECONDS} us"

    def with_openmp(self) -> float:
        return fold_mean([self.program, "openmp"], self.count, self.steps, str(OPENMP_CHUNK)).process_seconds

    def with_fanfold(self) -> float:
        return fold_mean([self.program, "fanfold"], self.count, self.steps).process_seconds

    def with_journal(self) -> float:
        return fold_mean_with_journal([self.program, "fanfold"], self.count, self.steps).process_seconds


def native_mean(scale: Scale) -> list[Finding]:
    native = NativeTasks(scale)
    peer = {f"OpenMP, `schedule(dynamic, {OPENMP_CHUNK})`": native.with_openmp}
    return [Comparison(native.work, *race(native.with_fanfold, peer, scale.rounds(3)), must=0.9, goal=0.98)]


def journaled_mean(scale: Scale) -> list[Finding]:
    native = NativeTasks(scale)
    timings = race(native.with_journal, {"Fanfold with no journal": native.with_fanfold}, scale.rounds(3))
    return [Comparison(f"{native.work}, with a journal", *timings, must=0.9, goal=0.99)]
