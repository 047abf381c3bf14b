"""Groups on Redis: E1, and what a waiting member costs."""

import statistics
import sys
from dataclasses import replace
from functools import partial

import launchers
from idle_rows import percent_used
from measure import FANFOLD, Bound, Comparison, Finding, Scale, race
from redis_server import redis_server

SAMPLERS = 4
PEER = "redis-py, triggers polled at 0.1 s"


def broadcast_and_gather(scale: Scale) -> list[Finding]:
    findings: list[Finding] = []
    with redis_server() as variables:
        launcher = replace(launchers.fanfold(SAMPLERS + 1), variables=variables)

        def trial(library: str, size: int) -> float:
            program = [sys.executable, str(launchers.BENCH / "member_on_redis.py"), library]
            return launcher.run(program, scale.seconds(1), [str(size)])[str(size)]

        sizes = [("1 KB", 1000, 100, 400), ("8 MB", 8_000_000, 1.5, 4)]
        for name, size, must, goal in sizes[: scale.size(2, 1)]:
            ours, theirs = race(
                partial(trial, FANFOLD.lower(), size),
                {PEER: partial(trial, "triggers", size)},
                scale.rounds(3),
            )
            work = f"Python broadcast plus gather of {name} on Redis, {SAMPLERS} workers"
            findings.append(Comparison(work, ours, theirs, must, goal))

        pair = replace(launchers.fanfold(2), variables=variables)
        used = [percent_used(pair, scale.seconds(2)) for _ in range(scale.rounds(3))]
    work = "share of a core used in a wait at a barrier on Redis"
    return [*findings, Bound(work, used, statistics.median(used), limit=5, unit="%")]
