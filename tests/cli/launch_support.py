"""Runs `fanfold launch` on shell and Python programs that tell of their state through files."""

import contextlib
import subprocess
import sys
from pathlib import Path

from cli_support import fanfold, lines_of, wait_until

# Shell text. A process notes its id in `pid-RANK`, and so shows that all before it has been done.
READY = "echo $$ > pid-$FANFOLD_RANK"
FOREVER = "exec sleep 600"

AWKWARD = ["a b", "it's", '"x"', "1\n2", "a,b", "$(echo x)", "end\\", ":", "", "-n", "--", "*", "é\udcff"]
AWKWARD_FLAGS = [f"--env=V{number}={value}" for number, value in enumerate(AWKWARD)]
ECHO_AWKWARD = f"""#!{sys.executable} -S
import os, sys
values = sys.argv[1:] + [os.environ[f"V{{number}}"] for number in range({len(AWKWARD)})]
open("got-" + os.environ["FANFOLD_RANK"], "wb").write(b"\\0".join(map(os.fsencode, values)))
"""

# Rank 0 leaves the group, and fails with status 4 only after rank 1 has failed silently for losing it.
CAUSE_ENDS_LAST = """
import os, time, fanfold as ff
with ff.join() as g:
    g.barrier()
    if g.rank == 1:
        try:
            os.environ["FANFOLD_JOB"] = "a later stage"
            g.recv(0)
        except ff.PeerLost:
            open("lost", "w").close()
            os._exit(1)
while not os.path.exists("lost"): time.sleep(0.01)
time.sleep(0.4)
os._exit(4)
"""

PRELUDE = """
import os, signal, sys, time
from pathlib import Path
rank = int(os.environ.get("FANFOLD_RANK", -1))
def ready(): Path(f"pid-{rank}").write_text(f"{os.getpid()}\\n")
def await_file(name):
    while not Path(name).exists(): time.sleep(0.01)
"""


def sh(script):
    return ["--", "sh", "-c", script]


def python(script):
    return ["--", sys.executable, "-S", "-c", PRELUDE + script]


def launch(*arguments, **options):
    return fanfold("launch", *arguments, **options)


def printed_lines(*arguments, **options):
    done = launch(*arguments, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return sorted(done.stdout.splitlines())


@contextlib.contextmanager
def launched(*arguments, under=(), **options):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*under, "fanfold", "launch", *arguments], **{**streams, **options}) as process:
        try:
            yield process
        finally:
            process.kill()


def pid_in(name):
    wait_until(lambda: lines_of(name))
    return int(Path(name).read_text())


def ready_ranks(count):
    return [pid_in(f"pid-{rank}") for rank in range(count)]


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[1])


def await_content(name, content):
    wait_until(lambda: content in Path(name).read_bytes())
