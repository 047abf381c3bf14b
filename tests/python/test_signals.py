"""Signals to the coordinator."""

import os
import signal
from pathlib import Path

import pytest
from cli_support import DEADLINE, is_running, lines_of, suspend_and_continue, wait_until
from python_support import note, noted_pid, numbers_in, printed_by, started_script

FAMILY = """
    import os, subprocess, sys
    from python_support import note, wait_for

    def task(_):
        note("family", os.getppid())
        note("family", os.getpid())
        note("family", subprocess.Popen(["sleep", "600"]).pid)
        note("family", subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
        subprocess.run(["sh", "-c", "setsid sleep 600 & echo $! >> family"], check=True)
        note("ready")
        wait_for("never")

    with ff.Pool(2) as pool:
        pool.run(task, range(2)) if sys.argv[1] == "run" else list(pool.map(task, range(2)))
"""


def named_shared_memory(pid):
    """Memory with no name ends with its last process. Only these could be left behind."""
    rows = [line.split(maxsplit=5) for line in lines_of(f"/proc/{pid}/maps")]
    return {row[5] for row in rows if row[1].endswith("s") and row[5].startswith(("/dev/shm", "/SYSV"))}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "ending"),
    [("run", signal.SIGINT), ("map", signal.SIGINT), ("run", signal.SIGTERM), ("run", signal.SIGKILL)],
)
def test_t11_no_descendant_or_shared_memory_outlives_the_coordinator(call, ending):
    with started_script(FAMILY, call) as coordinator:
        wait_until(lambda: len(lines_of("ready")) == 2)
        family = set(numbers_in("family"))
        assert len(family) == 9
        assert all(map(is_running, family))
        assert not any(map(named_shared_memory, [coordinator.pid, *family]))
        coordinator.send_signal(ending)
        assert coordinator.wait(DEADLINE / 2) == -ending
        wait_until(lambda: not any(map(is_running, family)))
    assert sorted(os.listdir()) == ["family", "ready", "script.py"]


def test_ctrl_c_saves_and_raises_with_the_run():
    source = """
        from python_support import gated, note

        def task(x):
            note("runs", x)
            return gated(x) if x == 100 else x

        with ff.Pool(1) as pool:
            try:
                run = pool.run(
                    task, range(200), fold=ff.Sum(), run_dir="run",
                    progress=lambda state: state.done >= 100 and note("arrived"),
                )
            except KeyboardInterrupt as interrupt:
                run = interrupt.run
            print(run.stop_reason, run.done, run.value, pool.submit(abs, -1).result())
    """
    with started_script(source) as coordinator:
        noted_pid("started")
        wait_until(Path("arrived").exists)
        coordinator.send_signal(signal.SIGINT)
        assert coordinator.communicate(timeout=DEADLINE) == ("interrupted 100 4950 1\n", "")
    assert numbers_in("runs") == list(range(101))

    os.remove("runs")
    note("gate")
    assert printed_by(source) == ["complete 200 19900 1"]
    spot_checked, *resumed = numbers_in("runs")
    assert spot_checked < 100 and resumed == list(range(100, 200))


@pytest.mark.slow
def test_ctrl_z_suspends_the_tasks_and_their_time_limit():
    source = """
        import os
        from python_support import gated

        os.setpgrp()  # as a shell does for a job
        print(ff.run(gated, [7], workers=1, timeout=3).value)
    """
    with started_script(source) as coordinator:
        suspend_and_continue(coordinator, [noted_pid("started")], limit=3)
        note("gate")
        assert coordinator.communicate(timeout=DEADLINE) == ("[7]\n", "")
    assert len(lines_of("started")) == 1
