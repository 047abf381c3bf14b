"""The settings of Open MPI and MPICH that compete to be a row's peer."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import launchers
from launchers import Launcher
from measure import Scale


@dataclass(frozen=True)
class Setting:
    is_open_mpi: bool
    name: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)
    bound: bool = True

    def launcher(self, members: int) -> Launcher:
        words = ["bound" if self.bound else "unbound"]
        variables = dict(self.variables)
        # A member that spins would keep the core from the one that it waits for.
        if members > len(os.sched_getaffinity(0)):
            words.append("yielding" if self.is_open_mpi else "throttled")
            variables = (OPEN_MPI_YIELDING if self.is_open_mpi else MPICH_THROTTLED) | variables
        launcher = launchers.open_mpi if self.is_open_mpi else launchers.mpich
        return launcher(members, self.bound, ", ".join(filter(None, [*words, self.name])), variables)


def mca(**parameters: object) -> dict[str, str]:
    return {f"OMPI_MCA_{name}": str(value) for name, value in parameters.items()}


def cvars(**parameters: object) -> dict[str, str]:
    return {f"MPIR_CVAR_{name}": str(value) for name, value in parameters.items()}


def tuned(**algorithms: str) -> dict[str, str]:
    chosen = {f"coll_tuned_{collective}_algorithm": name for collective, name in algorithms.items()}
    return mca(coll_tuned_use_dynamic_rules=1, **chosen)


OPEN_MPI_YIELDING = mca(mpi_yield_when_idle=1)
MPICH_THROTTLED = cvars(
    CH4_PROGRESS_THROTTLE=1, CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT=16, POLLS_BEFORE_YIELD=1
)

OPEN_MPI = Setting(True)
OPEN_MPI_UNBOUND = Setting(True, bound=False)
OPEN_MPI_TWO_COPIES = Setting(True, "no single copy", mca(smsc="^cma"))
OPEN_MPI_COLL_SM = Setting(True, "`coll/sm`", mca(coll_sm_priority=100))
OPEN_MPI_LINEAR = Setting(
    True,
    "linear algorithms",
    tuned(
        barrier="linear",
        allreduce="basic_linear",
        bcast="basic_linear",
        scatter="linear_nb",
        gather="basic_linear",
    ),
)
OPEN_MPI_RING = Setting(True, "segmented ring", tuned(allreduce="segmented_ring"))
OPEN_MPI_UCX = Setting(
    True, "UCX", mca(pml="ucx", osc="ucx", opal_common_ucx_tls="any", opal_common_ucx_devices="any")
)
OPEN_MPI_NAPPING = Setting(
    True, "`nanosleep`", OPEN_MPI_YIELDING | mca(threads_pthreads_yield_strategy="nanosleep")
)
MPICH = Setting(False)
MPICH_NAPPING = Setting(False, "throttled", MPICH_THROTTLED)
MPICH_UNBOUND = Setting(False, bound=False)
MPICH_TWO_COPIES = Setting(False, "no single copy", cvars(CH4_CMA_ENABLE=0))
MPICH_RELEASE_GATHER = Setting(
    False,
    "`release_gather`",
    cvars(
        **{f"{name}_POSIX_INTRA_ALGORITHM": "release_gather" for name in ("BARRIER", "ALLREDUCE", "BCAST")}
    ),
)

PLAIN = [OPEN_MPI, MPICH, OPEN_MPI_UNBOUND, MPICH_UNBOUND]
FOR_SMALL = [*PLAIN, OPEN_MPI_COLL_SM, OPEN_MPI_LINEAR, MPICH_RELEASE_GATHER]
FOR_ALLREDUCE = [*PLAIN, OPEN_MPI_TWO_COPIES, OPEN_MPI_RING, MPICH_TWO_COPIES, MPICH_RELEASE_GATHER]
FOR_ROOTED = [*PLAIN, OPEN_MPI_TWO_COPIES, OPEN_MPI_LINEAR, OPEN_MPI_COLL_SM, MPICH_TWO_COPIES]
FOR_TALLIES = [*PLAIN, OPEN_MPI_TWO_COPIES, OPEN_MPI_LINEAR]
FOR_WINDOWS = [OPEN_MPI, OPEN_MPI_UCX, OPEN_MPI_UNBOUND]
FOR_WAITING = [OPEN_MPI, MPICH, OPEN_MPI_NAPPING, MPICH_NAPPING]


def peers(settings: Sequence[Setting], members: int, scale: Scale) -> list[Launcher]:
    """A quick run tries only the first two."""
    tried = [] if scale.alone else settings[: scale.size(len(settings), 2)]
    return [setting.launcher(members) for setting in tried]
