"""Starts ranks under the MPIs that `scripts/deps.sh mpi` installs, on this host and shared memory."""

import functools
import os
import shlex
from pathlib import Path

from cli_support import DEADLINE, run

PREFIXES = Path(__file__).resolve().parents[2] / ".cache/mpi"

FLAGS = {
    "openmpi": ["--allow-run-as-root", "--host", "localhost", "--oversubscribe", "--bind-to", "none"],
    "mpich": ["-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1"],
}
SETTINGS = {
    "openmpi": {
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,sm",
        "OMPI_MCA_osc": "sm",
        "OMPI_MCA_coll": "^ucc",
        # Its vector code saturates sums of 8 and 16 bits, though its scalar code and MPICH wrap them.
        "OMPI_MCA_op": "^avx",
        "OMPI_MCA_mpi_yield_when_idle": "1",
    },
    "mpich": {
        "MPIR_CVAR_CH4_NETMOD": "ucx",
        "UCX_TLS": "self,sm",
        "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",
        "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": "16",
    },
}
MPIS = list(FLAGS)


def python_with_mpi4py(mpi):
    return PREFIXES / mpi / "bin/python"


@functools.cache
def private_network():
    """Both launchers listen on every interface. Where the system allows it, there is only loopback."""
    wrapper = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    return wrapper if run(["env", *wrapper, "true"]).returncode == 0 else []


def mpirun(mpi, size, *commands, **variables):
    """Launches each command at once. A batch job's variables would lead to other hosts, so few are kept."""
    launcher = [PREFIXES / mpi / "bin/mpirun", *FLAGS[mpi], "-n", size]
    assert launcher[0].exists(), "run scripts/deps.sh mpi"
    script = "".join(f'{shlex.join(map(str, launcher + each))} & all="$all $!"; ' for each in commands)
    script += "for each in $all; do wait $each || failed=1; done; exit ${failed:-0}"
    inherited = {name: os.environ[name] for name in ("PATH", "HOME", "TMPDIR") if name in os.environ}
    # Unlike a kill, the launcher's own time limit ends the ranks too.
    limit = {"MPIEXEC_TIMEOUT": str(DEADLINE - 10)}
    environment = inherited | limit | SETTINGS[mpi] | {"OMP_NUM_THREADS": "1"} | variables
    done = run([*private_network(), "sh", "-c", script], env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
