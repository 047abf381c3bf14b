"""Real sshd and Slurm on the test hosts, and each way of launching there."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from cli_support import DEADLINE, run, wait_until
from hosts_support import NAMES, SWITCH, Hosts
from mpi_support import ACROSS_HOSTS, LAUNCHERS, SETTINGS, family_of, launcher_of

WAYS = ["ssh", "srun", *LAUNCHERS]
DAEMONS = {"sshd", "slurmd"}
SLURM = """\
ClusterName=test
SlurmctldHost=switch({switch})
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/spool-%n
TmpFS={folder}/tmp-%n
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1
MailProg=/bin/true
MpiDefault=none
ReturnToService=2
KillWait=2
NodeName=h[1-3] CPUs=4 RealMemory=1000
PartitionName=all Nodes=ALL Default=YES MaxTime=INFINITE State=UP
"""


def daemon_program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    if path is None or os.geteuid() != 0:
        pytest.skip(f"{name} needs root, and Debian's package")
    return path


class Cluster(Hosts):
    """Commands run on the switch, which is the login node."""

    def __init__(self):
        super().__init__()
        self._has_sshd = self._has_slurm = False
        names = ("PATH", "TMPDIR")
        self.environment = {name: os.environ[name] for name in names if name in os.environ}
        self.environment |= {"HOME": str(self.folder), "SLURM_CONF": f"{self.folder}/slurm.conf"}

    def run(self, *command, **options):
        return run([*self.on(), *command], **{"env": self.environment, **options})

    def start_sshd(self):
        if self._has_sshd:
            return
        sshd, folder = daemon_program("sshd"), self.folder
        for key in ("key", "host_key"):
            subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / key], check=True)
        (folder / "known").write_text(f"{','.join(NAMES)} {(folder / 'host_key.pub').read_text()}")
        (folder / "ssh_config").write_text(
            f"IdentityFile {folder}/key\nUserKnownHostsFile {folder}/known\nKexAlgorithms curve25519-sha256\n"
        )
        (folder / "sshd_config").write_text(
            f"HostKey {folder}/host_key\nAuthorizedKeysFile {folder}/key.pub\nStrictModes no\nPidFile none\n"
            f"PasswordAuthentication no\nSetEnv HOME={folder}\nPort 22\nPort 2222\n"
        )
        for host in NAMES:
            self.start_daemon(host, sshd, "-D", "-e", "-f", folder / "sshd_config")
        wait_until(lambda: all(self.run("ssh", host, "true").returncode == 0 for host in NAMES))
        self._has_sshd = True

    def start_slurm(self):
        if self._has_slurm:
            return
        folder = self.folder
        (folder / "slurm.conf").write_text(SLURM.format(folder=folder, switch=SWITCH))
        for name in ["state", *(f"{kind}-{host}" for kind in ("spool", "tmp") for host in NAMES)]:
            (folder / name).mkdir()
        subprocess.run([daemon_program("mungekey"), "--create", f"--keyfile={folder}/munge.key"], check=True)
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        self.start_daemon(
            None, daemon_program("munged"), "-F", "--force", f"--socket={folder}/munge.socket", *files
        )
        wait_until((folder / "munge.socket").exists)
        self.start_daemon(None, daemon_program("slurmctld"), "-D", "-c", env=self.environment)
        wait_until(lambda: "Running as primary" in (folder / "log").read_text())
        for host in NAMES:
            self.start_daemon(host, daemon_program("slurmd"), "-D", "-c", "-N", host, env=self.environment)
        wait_until(lambda: self.run("sinfo", "-ho", "%t %D").stdout == "idle 3\n")
        self._has_slurm = True

    def await_nothing_left(self):
        wait_until(lambda: self.programs() <= {"sh", "cat", "ps", *DAEMONS})
        if self._has_slurm:
            wait_until(lambda: self.run("squeue", "-h").stdout == "")


class Way:
    """One launcher, with `mpi` first on PATH, and a file `hosts` that gives h1 two slots."""

    def __init__(self, cluster, name, mpi="openmpi"):
        self.cluster, self.name = cluster, name
        self.via = name if name in ("ssh", "srun") else "mpirun"
        cluster.start_slurm() if name == "srun" else cluster.start_sshd()
        mpi = name if self.via == "mpirun" else mpi
        mpirun = launcher_of(mpi)[0]
        folder = mpirun.parent
        if mpirun.name != "mpirun":
            folder = Path("bin").absolute()
            folder.mkdir()
            (folder / "mpirun").write_text(f'#!/bin/sh\nexec {mpirun} "$@"\n')
            (folder / "mpirun").chmod(0o755)
        self.environment = cluster.environment | SETTINGS[family_of(mpi)] | ACROSS_HOSTS
        self.environment["PATH"] = f"{Path(shutil.which('fanfold')).parent}:{folder}:{os.environ['PATH']}"
        Path("hosts").write_text("h1 slots=2\nh2:1\nh3\n")

    def command(self, *arguments):
        return [
            *self.cluster.on(),
            "fanfold",
            "launch",
            "--via",
            self.via,
            "--host-file",
            "hosts",
            *arguments,
        ]

    def launch(self, *arguments, stdin="", **variables):
        return run(self.command(*arguments), stdin, env=self.environment | variables)

    def lines(self, *arguments, **options):
        done = self.launch(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return sorted(done.stdout.splitlines())

    def start(self, *arguments, **variables):
        """The launcher itself, which prints to the files `out` and `err`."""
        with open("out", "wb") as out, open("err", "wb") as err:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
            self._started = subprocess.Popen(
                self.command(*arguments), env=self.environment | variables, **streams
            )
        return self._started

    def submit(self, *arguments, **variables):
        cluster = {"mpirun": "mpi", "srun": "slurm"}.get(self.via, "ssh")
        Path("hosts").write_text("h1\nh2:2222\nh3 slots=9\n" if self.via == "ssh" else "h1\nh2\nh3\n")
        command = ["fanfold", "dmlc-submit", "--cluster", cluster, "--host-file", "hosts", *arguments]
        return self.cluster.run(*command, env=self.environment | variables)

    def __enter__(self):
        self._started = None
        return self

    def __exit__(self, *_):
        if self._started is not None:
            self._started.kill()
            self._started.wait(DEADLINE)
        self.cluster.await_nothing_left()
