"""Interleaves launches of Fanfold and of its peers, and drops a case's slower peers round by round."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from launchers import LONGEST_LAUNCH, Launcher
from measure import FANFOLD, Comparison, Figure, Finding, Scale, Timing, check, timed

# How many of a case's peers go on after each round. The last two run to the end.
SURVIVORS = [4, 2]
# A peer that takes this many times as long as another for the same cases is stopped.
HOPELESS = 3


@dataclass(frozen=True)
class Standing:
    fanfold: Timing
    peers: list[Timing]

    @property
    def best_peer(self) -> Timing:
        return min(self.peers, key=lambda timing: timing.median)

    def finding(
        self, work: str, must: float | None = None, goal: float | None = None, tasks: int | None = None
    ) -> Finding:
        if not self.peers:
            return Figure(work, self.fanfold, tasks)
        return Comparison(work, self.fanfold, self.best_peer, must, goal, tasks)


def contest(
    launchers: Sequence[Launcher],
    cases: Sequence[str],
    scale: Scale,
    *,
    script: str | None = None,
    budget: float = 0.1,
    rounds: int = 5,
) -> dict[str, Standing]:
    """Each launch measures every case in which it still competes, for about `budget` seconds each."""
    budget = scale.seconds(budget)
    timings = {case: {one.name: Timing(one.name, []) for one in launchers} for case in cases}
    limit = LONGEST_LAUNCH
    for round_number in range(scale.rounds(rounds)):
        start = round_number % len(launchers)
        for launcher in [*launchers[start:], *launchers[:start]]:
            if not (entered := [case for case in cases if launcher.name in timings[case]]):
                continue
            is_peer = launcher.name != FANFOLD
            run = partial(launcher.run, launcher.program(script), budget, entered)
            figures, seconds = timed(partial(run, limit if is_peer and round_number == 0 else LONGEST_LAUNCH))
            if len(figures) < len(entered):
                check(is_peer, f"{launcher.name} did not end in {LONGEST_LAUNCH:g} s")
                print(f"{launcher.name}: stopped after {seconds:.1f} s", file=sys.stderr)
            elif is_peer and not scale.quick:
                limit = min(limit, HOPELESS * seconds)
            for case in entered:
                timings[case][launcher.name].seconds.append(figures.get(case, math.inf))
        if round_number < len(SURVIVORS):
            for of_case in timings.values():
                drop_slower_peers(of_case, SURVIVORS[round_number])
    standings = {
        case: Standing(of_case.pop(FANFOLD), list(of_case.values())) for case, of_case in timings.items()
    }
    for case, standing in standings.items():
        check(len(launchers) == 1 or math.isfinite(standing.best_peer.median), f"no peer finished {case}")
    return standings


def drop_slower_peers(timings: dict[str, Timing], keep: int) -> None:
    """Judges by a peer's best round, so that one bad moment does not put it out."""
    best = {name: min(timing.seconds) for name, timing in timings.items() if name != FANFOLD}
    for place, name in enumerate(sorted(best, key=best.__getitem__)):
        if place >= keep or (place > 0 and best[name] == math.inf):
            del timings[name]
