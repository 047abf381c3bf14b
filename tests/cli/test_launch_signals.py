"""Signals, terminals, and what `fanfold launch` leaves behind."""

import os
import pty
import select
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from cli_support import DEADLINE, is_running, is_stopped, lines_of, wait_until
from launch_support import FOREVER, READY, launch, launched, parent_of, pid_in, python, ready_ranks, sh

# The wake-up file gets a byte for each delivery, where Python's handler may run once for several.
COUNT_SIGNALS = """
signal.set_wakeup_fd(os.open(f"signals-{rank}", os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK))
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, lambda *_: None)
ready()
await_file("finish")
print("cleaned up")
"""
START_GRANDCHILDREN = (
    "sleep 600 & echo $! > child-$FANFOLD_RANK; (setsid sleep 600 & echo $! > daemon-$FANFOLD_RANK)"
)


def signals_of(count):
    return [list(Path(f"signals-{rank}").read_bytes()) for rank in range(count)]


def family_of(count):
    return [pid_in(f"{kind}-{rank}") for kind in ("pid", "child", "daemon") for rank in range(count)]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_an_interrupt_reaches_each_process_once_and_lets_it_clean_up(number, send):
    options = {"start_new_session": True, "under": ["env", "--default-signal"]}
    with launched("-n2", "--respawn", "1", "--restarts", "1", *python(COUNT_SIGNALS), **options) as process:
        ready_ranks(2)
        send(process.pid, number)
        wait_until(lambda: all(signals_of(2)))
        Path("finish").touch()
        assert process.communicate(timeout=DEADLINE) == (b"cleaned up\n" * 2, b"")
    assert process.returncode == 128 + number
    assert signals_of(2) == [[number]] * 2


def test_a_program_behind_a_wrapper_that_dies_may_still_clean_up():
    wrapper = sh('"$@"; true')
    with launched("-n1", *wrapper, "sh", *python(COUNT_SIGNALS)[1:]) as process:
        (program,) = ready_ranks(1)
        shell = parent_of(program)
        process.terminate()
        wait_until(lambda: not is_running(shell) and all(signals_of(1)))
        Path("finish").touch()
        assert process.communicate(timeout=DEADLINE) == (b"cleaned up\n", b"")
    assert signals_of(1) == [[signal.SIGTERM]]


def test_a_second_interrupt_kills():
    """Had the grace run out instead, the launcher would say so."""
    with launched("-n2", *python(COUNT_SIGNALS)) as process:
        ranks = ready_ranks(2)
        process.send_signal(signal.SIGINT)
        wait_until(lambda: all(signals_of(2)))
        process.send_signal(signal.SIGTERM)
        assert process.communicate(timeout=DEADLINE) == (b"", b"")
    assert process.returncode == 130
    assert not any(map(is_running, ranks))


def test_nohup_is_respected():
    with launched("-n1", *python(COUNT_SIGNALS), under=["nohup"]) as process:
        ready_ranks(1)
        process.send_signal(signal.SIGHUP)
        process.send_signal(signal.SIGTERM)
        Path("finish").touch()
        assert process.wait(DEADLINE) == 143


@pytest.mark.parametrize("target", ["launcher", "group", "supervisor"])
def test_nothing_is_left_after_kill_9(target):
    with launched(
        "-n2", *sh(f"{START_GRANDCHILDREN}; {READY}; {FOREVER}"), start_new_session=True
    ) as process:
        family = family_of(2)
        supervisor = parent_of(family[0])
        os.kill({"launcher": process.pid, "group": -process.pid, "supervisor": supervisor}[target], 9)
        wait_until(lambda: not any(map(is_running, [supervisor, *family])))
        assert process.wait(DEADLINE) == (255 if target == "supervisor" else -9)


def test_nothing_is_left_after_success():
    assert launch("-n2", *sh(f"{START_GRANDCHILDREN}; {READY}")).returncode == 0
    assert not any(map(is_running, family_of(2)))


class Terminal:
    """An interactive shell on a terminal of its own."""

    def __init__(self, master):
        self.master = master
        self.shown = b""

    def type(self, keys):
        os.write(self.master, keys.encode())

    def launch(self, *arguments, then=""):
        Path("job").write_text(shlex.join(["exec", "fanfold", "launch", *arguments]))
        self.type(f"sh job {then}\n")

    def await_text(self, text):
        while text.encode() not in self.shown:
            assert select.select([self.master], [], [], DEADLINE)[0], self.shown
            self.shown += os.read(self.master, 4096)
        self.shown = self.shown.partition(text.encode())[2]

    def await_status(self, status):
        self.await_text(f"[status {status}]")


@pytest.fixture
def terminal():
    master, slave = pty.openpty()
    command = [
        "env",
        "--default-signal",
        "setsid",
        "--ctty",
        "bash",
        "--norc",
        "--noediting",
        "+o",
        "history",
    ]
    environment = {**os.environ, "PS1": "[status $?]"}
    with subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave, env=environment) as shell:
        os.close(slave)
        try:
            terminal = Terminal(master)
            terminal.await_status(0)
            yield terminal
        finally:
            os.close(master)
            shell.wait(DEADLINE)


def test_rank_0_has_the_terminal_and_the_others_cannot_open_it(terminal):
    script = """
if rank == 0:
    import getpass
    await_file("refused")
    print(os.isatty(0), input("name? ").upper(), getpass.getpass("word? ").upper())
else:
    try: open("/dev/tty")
    except OSError: Path("refused").touch()
"""
    terminal.launch("-n2", *python(script))
    terminal.await_text("name? ")
    terminal.type("ada\n")
    terminal.await_text("word? ")
    terminal.type("sesame\n")
    terminal.await_text("True ADA SESAME")
    terminal.await_status(0)


@pytest.mark.parametrize("sender", ["keyboard", "kill", "killpg"])
def test_an_interrupt_on_a_terminal_reaches_each_process_once(terminal, sender):
    terminal.launch("-n2", *python(COUNT_SIGNALS))
    launcher = parent_of(parent_of(ready_ranks(2)[0]))
    if sender == "keyboard":
        terminal.type("\x03")
    else:
        getattr(os, sender)(launcher, signal.SIGINT)
    wait_until(lambda: all(signals_of(2)))
    Path("finish").touch()
    terminal.await_status(130)
    assert signals_of(2) == [[signal.SIGINT]] * 2


@pytest.mark.parametrize("reaction", ["-", "exit 0"])
def test_ctrl_c_is_no_failure_and_no_success_of_a_process_that_gets_it_first(terminal, reaction):
    script = f"trap '{reaction}' INT; {READY}; while :; do sleep 0.01; done"
    terminal.launch("-n1", "--respawn", "1", *sh(script), then="2> errors")
    ready_ranks(1)
    terminal.type("\x03")
    terminal.await_status(130)
    assert lines_of("errors") == []


def test_ctrl_z_and_fg_stop_and_continue_all(terminal):
    terminal.launch("-n2", *sh(f"{START_GRANDCHILDREN}; {READY}; {FOREVER}"))
    family = family_of(2)
    terminal.type("\x1a")
    terminal.await_status(128 + signal.SIGTSTP)
    wait_until(lambda: all(map(is_stopped, family)))
    terminal.type("fg\n")
    wait_until(lambda: not any(map(is_stopped, family)))
    assert all(map(is_running, family))
    terminal.type("\x03")
    terminal.await_status(130)
    assert not any(map(is_running, family))


def test_a_job_in_the_background_waits_for_the_terminal(terminal):
    script = f'[ $FANFOLD_RANK = 1 ] && exit; {READY}; read line; echo "$line" > got'
    terminal.launch("-n2", *sh(script), then="&")
    terminal.await_status(0)
    (reader,) = ready_ranks(1)
    launcher = parent_of(parent_of(reader))
    wait_until(lambda: is_stopped(launcher))
    terminal.type("jobs\n")
    terminal.await_text("Stopped")
    terminal.await_status(0)
    terminal.type("fg\nhello\n")
    terminal.await_status(0)
    assert lines_of("got") == ["hello"]
