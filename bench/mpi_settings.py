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
        variables = {**FOR_EVERY_PEER, **self.variables}
        # A member that spins would keep the core from the one that it waits for.
        if are_crowded(members):
            words.append("yielding")
            variables |= YIELDING
        launcher = launchers.open_mpi if self.is_open_mpi else launchers.mpich
        return launcher(members, self.bound, ", ".join(filter(None, [*words, self.name])), variables)


def are_crowded(members: int) -> bool:
    return members > len(os.sched_getaffinity(0))


def mca(**parameters: object) -> dict[str, str]:
    return {f"OMPI_MCA_{name}": str(value) for name, value in parameters.items()}


def cvars(**parameters: object) -> dict[str, str]:
    return {f"MPIR_CVAR_{name}": str(value) for name, value in parameters.items()}


def tuned(**algorithms: str) -> dict[str, str]:
    chosen = {f"coll_tuned_{collective}_algorithm": name for collective, name in algorithms.items()}
    return mca(coll_tuned_use_dynamic_rules=1, **chosen)


FOR_EVERY_PEER = {
    # Both MPIs allocate scratch space in each large reduction. Kept in the heap, it is faulted in only once.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**32),
    # mpi4py would have MPI take locks for threads.
    "MPI4PY_RC_THREAD_LEVEL": "single",
}
YIELDING = mca(mpi_yield_when_idle=1) | cvars(POLLS_BEFORE_YIELD=1)

OPEN_MPI = Setting(True)
OPEN_MPI_UNBOUND = Setting(True, bound=False)
OPEN_MPI_TWO_COPIES = Setting(
    True,
    "two copies in large fragments",
    mca(smsc="^cma", btl_sm_eager_limit=2**15, btl_sm_max_send_size=2**18),
)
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
OPEN_MPI_NAPPING = Setting(True, "`nanosleep`", YIELDING | mca(threads_pthreads_yield_strategy="nanosleep"))

MPICH = Setting(False)
MPICH_UNBOUND = Setting(False, bound=False)
MPICH_TWO_COPIES = Setting(False, "two copies", cvars(CH4_CMA_ENABLE=0))
MPICH_RELEASE_GATHER = Setting(
    False,
    "`release_gather`",
    cvars(
        **{f"{name}_POSIX_INTRA_ALGORITHM": "release_gather" for name in ("BARRIER", "ALLREDUCE", "BCAST")}
    ),
)
MPICH_GENERIC = Setting(False, "no device collectives", cvars(DEVICE_COLLECTIVES="none"))
# MPICH sleeps only where it would hand a lock to another thread.
MPICH_NAPPING = Setting(
    False,
    "`nanosleep`",
    {
        **YIELDING,
        **cvars(DEVICE_COLLECTIVES="none", ENABLE_HEAVY_YIELD=1, DEFAULT_THREAD_LEVEL="MPI_THREAD_MULTIPLE"),
        "MPI4PY_RC_THREAD_LEVEL": "multiple",
    },
)

PLAIN = [OPEN_MPI, MPICH, OPEN_MPI_UNBOUND, MPICH_UNBOUND]
FOR_SMALL = [*PLAIN, OPEN_MPI_COLL_SM, OPEN_MPI_LINEAR, OPEN_MPI_UCX, MPICH_RELEASE_GATHER]
FOR_ALLREDUCE = [
    *PLAIN,
    OPEN_MPI_TWO_COPIES,
    OPEN_MPI_LINEAR,
    OPEN_MPI_RING,
    OPEN_MPI_UCX,
    MPICH_TWO_COPIES,
    MPICH_RELEASE_GATHER,
    MPICH_GENERIC,
]
FOR_ROOTED = [*PLAIN, OPEN_MPI_TWO_COPIES, OPEN_MPI_LINEAR, MPICH_TWO_COPIES]
FOR_TALLIES = [*PLAIN, OPEN_MPI_TWO_COPIES, OPEN_MPI_LINEAR]
FOR_WINDOWS = [OPEN_MPI, OPEN_MPI_UCX, OPEN_MPI_UNBOUND]
FOR_WAITING = [OPEN_MPI, MPICH, OPEN_MPI_NAPPING, MPICH_NAPPING]


def peers(settings: Sequence[Setting], members: int, scale: Scale) -> list[Launcher]:
    if scale.alone:
        return []
    if scale.quick:
        settings = settings[: 1 if are_crowded(members) else 2]
    elif are_crowded(members) and MPICH in settings:
        # Without a core for each member, how MPICH waits outweighs all its other settings.
        settings = [*(setting for setting in settings if setting.is_open_mpi), MPICH, MPICH_NAPPING]
    return [setting.launcher(members) for setting in settings]
