"""Rows that time collectives against the faster MPI: G1 to G5."""

from collections.abc import Sequence

import launchers
import mpi_settings
from contest import contest
from measure import Finding, Scale
from mpi_settings import Setting

FEW, MANY = 2, 8
KIB, MIB = 2**10, 2**20


def describe(case: str) -> str:
    operation, _, digits = case.partition(":")
    if not digits:
        return operation
    size = int(digits)
    unit, name = (MIB, "MiB") if size >= MIB else (KIB, "KiB") if size >= KIB else (1, "bytes")
    return f"{operation} of {size // unit} {name}"


def compare(
    cases: list[str], members: int, settings: Sequence[Setting], scale: Scale, must: float, goal: float
) -> list[Finding]:
    sides = [launchers.fanfold(members), *mpi_settings.peers(settings, members, scale)]
    # A shared machine changes pace within seconds, which only many rounds even out.
    rounds = 11 if "barrier" in cases else 7
    return [
        found
        for case, standing in contest(
            sides, cases, scale, rounds=rounds, minds_distance=members == FEW
        ).items()
        for found in standing.findings(f"C++ {describe(case)}, {members} members", must, goal)
    ]


def small_collectives(scale: Scale) -> list[Finding]:
    cases = ["barrier", "allreduce:8"]
    return [
        found
        for members in (FEW, MANY)
        for found in compare(cases, members, mpi_settings.FOR_SMALL, scale, must=1.3, goal=2.5)
    ]


def large_sizes(scale: Scale) -> list[int]:
    return [scale.size(MIB, 128 * KIB), scale.size(64 * MIB, MIB)]


def allreduce_cases(scale: Scale) -> list[str]:
    return [f"allreduce:{size}" for size in (64 * KIB, *large_sizes(scale))]


def allreduce_of_few(scale: Scale) -> list[Finding]:
    return compare(allreduce_cases(scale), FEW, mpi_settings.FOR_ALLREDUCE, scale, must=1.3, goal=2)


def allreduce_of_many(scale: Scale) -> list[Finding]:
    return compare(allreduce_cases(scale), MANY, mpi_settings.FOR_ALLREDUCE, scale, must=2, goal=4)


def rooted_collectives(scale: Scale) -> list[Finding]:
    """A size is that of the root's buffer."""
    cases = [f"{name}:{size}" for size in large_sizes(scale) for name in ("broadcast", "scatter", "gather")]
    return [
        found
        for members in (FEW, MANY)
        for found in compare(cases, members, mpi_settings.FOR_ROOTED, scale, must=0.8, goal=1.5)
    ]


def python_collectives(scale: Scale) -> list[Finding]:
    works = {case: describe(case) for case in ("allreduce:8", f"allreduce:{MIB}")}
    works["gather:4"] = "gather of dictionaries of 4 numbers"
    sides = [launchers.fanfold(FEW), *mpi_settings.peers(mpi_settings.FOR_ALLREDUCE, FEW, scale)]
    standings = contest(
        sides, list(works), scale, script="member_collectives.py", rounds=9, minds_distance=True
    )
    return [
        found
        for case, standing in standings.items()
        for found in standing.findings(f"Python {works[case]}, {FEW} members, against mpi4py", must=1, goal=2)
    ]
