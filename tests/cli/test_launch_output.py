"""How `fanfold launch` merges what its processes print."""

import os
import re
import select
import signal
import subprocess
from pathlib import Path

import pytest
from cli_support import DEADLINE, is_running, run, until_exists, wait_until
from launch_support import (
    FOREVER,
    READY,
    await_content,
    launch,
    launched,
    parent_of,
    printed_lines,
    python,
    ready_ranks,
    sh,
)

PRINT_IN_PIECES = """
for number in range(300):
    for stream in (1, 2):
        for piece in (f"{rank}:{stream}:{number}:", "x" * (number * 37), "\\n"):
            os.write(stream, piece.encode())
"""


def lines_in_pieces(rank, stream):
    return [f"{rank}\t{rank}:{stream}:{number}:{'x' * (number * 37)}" for number in range(300)]


def test_lines_come_whole_in_order_and_on_their_own_stream():
    done = launch("-n4", "--tag", *python(PRINT_IN_PIECES))
    for stream, printed in ((1, done.stdout), (2, done.stderr)):
        by_rank = sorted(printed.splitlines(), key=lambda line: line[0])
        assert by_rank == [line for rank in range(4) for line in lines_in_pieces(rank, stream)]


def test_streams_that_share_a_pipe_do_not_mix_either():
    with launched("-n2", "--tag", *python(PRINT_IN_PIECES), stderr=subprocess.STDOUT) as process:
        lines = process.communicate(timeout=DEADLINE)[0].decode().splitlines()
    expected = [line for rank in (0, 1) for stream in (1, 2) for line in lines_in_pieces(rank, stream)]
    assert sorted(lines) == sorted(expected)


def test_huge_lines_come_whole():
    lines = printed_lines("-n3", *python("print(str(rank) * 5_000_000)"))
    assert [(set(line), len(line)) for line in lines] == [({str(rank)}, 5_000_000) for rank in range(3)]


def test_the_bytes_of_a_lone_process_are_unchanged():
    content = bytes(range(256)) * 1000
    assert os.fsencode(launch("-n1", "cat", stdin=content).stdout) == content


def test_last_lines_without_a_newline_stay_apart():
    assert printed_lines("-n3", *sh("printf $FANFOLD_RANK")) == ["0", "1", "2"]


def test_tags_start_empty_lines_and_leave_crlf_whole():
    assert launch("-n1", "--tag", "cat", stdin="a\r\n\nb\rc").stdout == "0\ta\r\n0\t\n0\tb\r0\tc"


def test_a_prompt_and_a_progress_bar_show_while_their_line_is_open(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    script = python("print('name? ', end=''); await_file('go'); print('\\r50%', end=''); time.sleep(600)")
    with open("out", "w") as out, launched("-n1", "--tag", *script, stdout=out):
        await_content("out", b"0\tname? ")
        Path("go").touch()
        await_content("out", b"0\tname? \r0\t50%")


def test_an_open_line_is_cut_for_a_process_that_it_may_be_waiting_for():
    script = f"""if [ $FANFOLD_RANK = 0 ]; then printf start; {until_exists("end")}; echo end
                 else {until_exists("go")}; echo other; {until_exists("end")}; fi"""
    with open("out", "w") as out, launched("-n2", "--tag", *sh(script), stdout=out) as process:
        await_content("out", b"start")
        Path("go").touch()
        await_content("out", b"other")
        Path("end").touch()
        assert process.wait(DEADLINE) == 0
    assert Path("out").read_text() == "0\tstart\n1\tother\n0\tend\n"


def test_a_line_that_a_full_stdio_buffer_split_waits_for_its_rest():
    """Rank 1's open line shows that the time has come to show rank 0's, which is older."""
    script = """
if rank == 0:
    os.write(1, b"x" * 4090 + b"\\nstart"); await_file("end"); print("end")
else:
    await_file("go"); print("other", end=""); await_file("end")
"""
    with open("out", "w") as out, launched("-n2", *python(script), stdout=out) as process:
        await_content("out", b"x\n")
        Path("go").touch()
        await_content("out", b"other")
        Path("end").touch()
        assert process.wait(DEADLINE) == 0
    assert Path("out").read_text().splitlines()[1:] == ["other", "startend"]


def test_memory_stays_flat_under_endless_lines():
    with launched("-n2", *sh(f"{READY}; exec cat /dev/zero")) as process:
        supervisor = parent_of(ready_ranks(2)[0])
        for _ in range(200):
            assert len(process.stdout.read(1 << 20)) == 1 << 20
        peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{supervisor}/status").read_text())
    assert int(peak[1]) < 30_000


@pytest.fixture
def unread_pipe():
    reader, writer = os.pipe()
    yield writer
    os.close(reader)
    os.close(writer)


def await_full(pipe):
    wait_until(lambda: not select.select([], [pipe], [], 0)[1])


def test_a_stuck_reader_delays_neither_a_failure_nor_a_signal(unread_pipe):
    script = f"{READY}; [ $FANFOLD_RANK = 0 ] && exec yes; {until_exists('go')}; echo oops >&2; exit 3"
    with (
        open("errors", "w") as errors,
        launched("-n2", *sh(script), stdout=unread_pipe, stderr=errors) as process,
    ):
        ranks = ready_ranks(2)
        await_full(unread_pipe)
        Path("go").touch()
        await_content("errors", b"  | oops\n")
        assert not any(map(is_running, ranks))
        process.send_signal(signal.SIGTERM)
        assert process.wait(DEADLINE) == 143


def test_a_reader_that_leaves_ends_the_job_quietly():
    script = f"[ $FANFOLD_RANK = 1 ] && exec yes; {READY}; {FOREVER}"
    done = run(["bash", "-c", 'set -o pipefail; fanfold launch -n2 "$@" | head -1', "bash", *sh(script)])
    assert (done.returncode, done.stdout, done.stderr) == (141, "y\n", "")


def test_output_that_cannot_be_written_is_an_error():
    done = run(["sh", "-c", "fanfold launch -n2 echo hello > /dev/full"])
    assert done.returncode == 255
    assert done.stderr == "fanfold: cannot write standard output: No space left on device\n"


def test_a_reader_that_the_shell_left_as_a_child_is_not_killed():
    reader = f"{until_exists('pid-0')}; cat > out; {until_exists('go')}; touch finished"
    script = f'exec > >(exec 2> /dev/null; {reader}); exec fanfold launch -n1 "$@"'
    assert subprocess.run(["bash", "-c", script, "bash", *sh(READY)], timeout=DEADLINE).returncode == 0
    Path("go").touch()
    wait_until(Path("finished").exists)
