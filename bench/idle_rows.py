"""Rows in which a member does nothing, while another waits for it or reads its board: G6 and G7."""

import statistics

import launchers
import mpi_settings
from contest import contest
from launchers import Launcher
from measure import Bound, Finding, Scale
from report import three_digits

MEMBERS = 2


def percent_used(launcher: Launcher, seconds: float) -> float:
    return 100 * launcher.run(launcher.program(None), seconds, ["waiting"])["waiting"]


def waiting(scale: Scale) -> list[Finding]:
    seconds = scale.seconds(1)
    ours = [percent_used(launchers.fanfold(MEMBERS), seconds) for _ in range(scale.rounds(3))]
    theirs = [
        f"{peer.name}: {three_digits(percent_used(peer, seconds))}%"
        for peer in mpi_settings.peers(mpi_settings.FOR_WAITING, MEMBERS, scale)
    ]
    work = f"share of a core used in a wait of {seconds:g} s at a barrier"
    work += f" ({'; '.join(theirs)})" if theirs else ""
    return [Bound(work, ours, statistics.median(ours), limit=1, unit="%", goal=0.1)]


def board_reads(scale: Scale) -> list[Finding]:
    sides = [launchers.fanfold(MEMBERS), *mpi_settings.peers(mpi_settings.FOR_WINDOWS, MEMBERS, scale)]
    steady, first = contest(sides, ["read", "first_read"], scale).values()
    return [
        *steady.findings(
            "C++ board read of 8 bytes while the owner sleeps (MPI's idles in MPI)", must=3, goal=10
        ),
        *first.findings("the first such read after a publish"),
    ]
