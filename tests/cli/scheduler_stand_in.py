"""qsub, qstat and qdel of PBS Pro or Torque, or bsub, bjobs and bkill of LSF, as their manuals describe them.

Jobs really run, at once and on this machine. The arguments are the kind, a folder for jobs, and the command.
"""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

KIND, FOLDER, COMMAND, *ARGUMENTS = sys.argv[1:]
FOLDER = Path(FOLDER)
PBS_FLAGS = {"-N": r"[\w+.-]{1,230}", "-q": r"\w+", "-A": ".+", "-j": "oe|eo|n", "-o": ".+", "-e": ".+"}
COMMON = r"walltime=\d+:\d\d:\d\d|mem=\d+mb"
RULES = {
    "pbspro": PBS_FLAGS | {"-l": COMMON + r"|select=\d+(:(ncpus|mpiprocs|ompthreads)=\d+|:mem=\d+mb)*"},
    "pbs": PBS_FLAGS | {"-l": COMMON + r"|nodes=\d+:ppn=\d+"},
    "lsf": {
        "-J": ".+",
        "-q": r"\w+",
        "-o": ".+",
        "-n": r"\d+",
        "-W": r"\d+",
        "-M": r"\d+MB",
        "-R": r"span\[ptile=\d+]",
    },
}


def fail(message, status):
    print(message, file=sys.stderr)
    sys.exit(status)


def options_in(script):
    options = [shlex.split(line)[1:] for line in script.splitlines() if line.startswith(("#PBS ", "#BSUB "))]
    for flag, *value in options:
        if len(value) != 1 or not re.fullmatch(RULES[KIND].get(flag, "$^"), value[0]):
            fail(f"{COMMAND}: illegal {flag} value", 2)
    return dict(options), " ".join(value for _, value in options)


def submit():
    script = sys.stdin.read() if KIND == "lsf" else Path(ARGUMENTS[-1]).read_text()
    options, all_values = options_in(script)
    number = 100 + len(list(FOLDER.glob("*.job")))
    job = FOLDER / f"{number}.job"
    job.mkdir()
    (job / "script").write_text(script)
    (job / "script").chmod(0o700)
    counts = re.search(r"select=(\d+).*mpiprocs=(\d+)|nodes=(\d+):ppn=(\d+)", all_values)
    nodes, each = (
        [int(count) for count in counts.groups() if count] if counts else (1, int(options.get("-n", 1)))
    )
    (job / "nodes").write_text("localhost\n" * nodes * each)
    own = {"PBS_JOBID": f"{number}.head", "PBS_NODEFILE": f"{job}/nodes", "PBS_O_WORKDIR": os.getcwd()}
    if KIND == "lsf":
        own = {"LSB_JOBID": str(number), "LSB_DJOB_HOSTFILE": f"{job}/nodes", "LS_SUBCWD": os.getcwd()}
    # The output is spooled, and delivered at the end.
    run = '"$0/script" >"$0/spool" 2>&1 & echo $! >"$0/pid"; wait $!; s=$?; '
    run += 'cp "$0/spool" "$1"; echo $s >"$0/status"'
    subprocess.Popen(
        ["sh", "-c", run, job, Path(options["-o"]).absolute()],
        cwd="/",
        env={"PATH": os.environ["PATH"], "HOME": os.environ.get("HOME", "/"), **own},
        start_new_session=True,
        **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL),
    )
    print(f"Job <{number}> is submitted to queue <normal>." if KIND == "lsf" else f"{number}.head")


def main():
    if COMMAND in ("qsub", "bsub"):
        return submit()
    name = ARGUMENTS[-1]
    job = FOLDER / f"{name.partition('.')[0]}.job"
    status = (job / "status").read_text().strip() if (job / "status").exists() else ""
    if not job.exists():
        fail(f"Job <{name}> is not found", 255) if KIND == "lsf" else fail(
            f"{COMMAND}: Unknown Job Id {name}", 153
        )
    if status and KIND == "pbspro" and "-x" not in ARGUMENTS:
        fail(f"{COMMAND}: {name} Job has finished, use -x or -H to obtain historical job information", 35)
    if COMMAND in ("qdel", "bkill"):
        with contextlib.suppress(OSError, ValueError):
            if not status:
                os.kill(int((job / "pid").read_text()), signal.SIGTERM)
    elif KIND == "lsf":
        state = {"": "RUN", "0": "DONE"}.get(status, "EXIT")
        print(f"JOBID   USER    STAT  QUEUE\n{name}     user    {state}   normal")
    else:
        ended, field = ("F", "Exit_status") if KIND == "pbspro" else ("C", "exit_status")
        print(f"Job Id: {name}\n    job_state = {ended if status else 'R'}")
        print(f"    {field} = {status}" if status else "")


main()
