"""The dispatchers alone, with simulated workers: S1."""

from functools import partial

from measure import Comparison, Finding, Scale, check, find_program, race
from programs import run_program


def seconds_per_event(kind: str, workers: int, tasks: int) -> float:
    printed, _ = run_program([find_program("fanfold_bench_dispatch"), kind, str(workers), str(tasks)])
    settled, events, seconds = printed.split()
    check(int(settled) == tasks, f"{settled} tasks were settled, not {tasks}")
    return float(seconds) / int(events)


def many_workers(scale: Scale) -> list[Finding]:
    tasks = scale.size(100_000_000, 100_000)
    findings: list[Finding] = []
    for kind in ("hosts", "runners"):
        many, few = (partial(seconds_per_event, kind, workers, tasks) for workers in (10_000, 100))
        timings = race(many, {"itself at 100": few}, scale.rounds(3))
        work = f"a dispatcher's event, 10,000 simulated {kind}, {tasks:,} tasks"
        findings.append(Comparison(work, *timings, must=0.5, goal=0.9))
    return findings
