"""A damaged, full or busy run folder gives the right answer or a refusal."""

import concurrent.futures
import os
import shutil
from pathlib import Path

import pytest
from cli_support import DEADLINE, lines_of
from python_support import closed_gate, gated, note, noted_pid, printed_by, with_tmpfs

import fanfold as ff

PAGE = 4096


def cut_short(content):
    return [content[:size] for size in (0, 50, PAGE, len(content) // 2, len(content) - 1)]


def zeroed_pages(content):
    return [content[:at] + bytes(PAGE) + content[at + PAGE :] for at in range(0, len(content), PAGE)]


def flipped_bytes(content):
    used = [at for at, byte in enumerate(content) if byte]
    return [content[:at] + bytes([content[at] ^ 16]) + content[at + 1 :] for at in used[:: len(used) // 25]]


@pytest.mark.filterwarnings("ignore:.*damaged:RuntimeWarning")
@pytest.mark.parametrize("fold", [None, ff.Mean()], ids=["collected", "mean"])
@pytest.mark.parametrize("damage", [cut_short, zeroed_pages, flipped_bytes])
def test_t7_damaged_journal(pool, damage, fold):
    def run(folder):
        return pool.run(lambda x: x * ff.task().rng.random(), range(255), fold=fold, seed=7, run_dir=folder)

    clean = run("clean")
    for number, content in enumerate(damage(Path("clean/fanfold-journal.sqlite").read_bytes())):
        folder = Path(shutil.copytree("clean", f"damaged-{number}"))
        (folder / "fanfold-journal.sqlite").write_bytes(content)
        try:
            assert run(folder) == clean
        except ff.JournalError as refusal:
            assert folder.name in str(refusal)


def test_t7_full_disk():
    source = """
        import os
        from python_support import first_time

        def task(x):
            if x == 50 and first_time("filled"):
                os.system("cat /dev/zero > disk/filler 2> /dev/null")
            return bytes([x]) * 10_000

        with ff.Pool(1) as pool:
            try:
                pool.run(task, range(100), run_dir="disk/run")
            except ff.JournalError as refusal:
                print(refusal)
            os.remove("disk/filler")
            print(pool.run(task, range(100), run_dir="disk/run").value == [task(x) for x in range(100)])
    """
    Path("disk").mkdir()
    refusal, resumed = printed_by(source, under=with_tmpfs("disk", "4m"))
    assert "disk/run" in refusal
    assert "full" in refusal or "space" in refusal
    assert resumed == "True"


def test_t7_two_runs_on_one_folder(pool):
    rival = """
        from python_support import gated

        try:
            ff.run(gated, [1], workers=1, run_dir="run")
        except ff.JournalError as refusal:
            print(refusal)
    """
    with concurrent.futures.ThreadPoolExecutor(1) as thread, closed_gate():
        holder = thread.submit(pool.run, gated, [1], run_dir="run")
        noted_pid("started")
        (refusal,) = printed_by(rival)
        assert f"process {os.getpid()}" in refusal
        with pytest.raises(ff.JournalError, match="in use"):
            pool.run(gated, [1], run_dir="run")
    assert holder.result(DEADLINE).value == [1]
    assert len(lines_of("started")) == 1


def test_folder_that_cannot_be_made_is_refused_before_any_task(pool):
    note("plain-file")
    with pytest.raises(ff.Error, match="plain-file"):
        pool.run(note, ["runs"], run_dir="plain-file/run")
    assert lines_of("runs") == []
