"""What a command names is compared when it resumes, and watched while it runs."""

import os
import shutil
from pathlib import Path

import pytest
from cli_support import (
    DEADLINE,
    fanfold_map,
    lines_of,
    output_of,
    run,
    started,
    until_exists,
    wait_until,
    write_program,
)

KEPT = ["--run-dir", "run"]


def refusal(*arguments, **options):
    done = fanfold_map(*arguments, **options)
    assert (done.returncode, done.stdout) == (255, ""), done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("./sim", "program ./sim"),
        ("A=1 nice -n 1 ./sim {} | cat", "file ./sim"),
        ("sh -e sim", "file sim"),
    ],
)
def test_changed_code_needs_force(command, named):
    write_program("sim", "#!/bin/sh\necho old\n")
    output_of(*KEPT, command, ":::", "1")
    write_program("sim", "#!/bin/sh\necho new\n")
    assert f"the {named} changed" in refusal(*KEPT, command, ":::", "1", "2")
    assert output_of(*KEPT, "-k", "--force", command, ":::", "1", "2") == "old\nnew\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("cd sub && ./sim", "program ./sim in sub"),
        ("cd sub; cd ../sub; sh sim", "file sim in sub"),
        ("(cd /; true); pushd sub >/dev/null; ./sim", "program ./sim in sub"),
        ("env -C sub ./sim", "file ./sim in sub"),
        ("$PWD/sub/sim", "program $PWD/sub/sim"),
        ('cd sub && "${PWD}"/sim', 'program "${PWD}"/sim in sub'),
        ('"$(pwd)/sub/sim"', 'program "$(pwd)/sub/sim"'),
        ("~/sub/sim", "program ~/sub/sim"),
        ('sh "$HOME/sub/sim"', 'file "$HOME/sub/sim"'),
        ("$RUNNER sub/sim", "file sub/sim"),
        ('sh -c "$RUNNER sub/sim {}"', "file sub/sim"),
        ("sh -ec 'cd sub; ./sim'", "program ./sim in sub"),
        ("on_path", "program on_path"),
        ("flock . on_path", "program on_path"),
        ("echo | awk -v x=1 -f prog.awk #", "file prog.awk"),
        ("echo | awk -fprog.awk #", "file prog.awk"),
        ("echo | sed --file=prog.sed #", "file prog.sed"),
        ("dd status=none if=$PWD/data #", "file $PWD/data"),
        ("awk 1 data #", "file data"),
        ("cat <data #", "file data"),
        ("cat 'my data' #", "file my data"),
        ("name=data; cat $name #", "file data"),
        ('echo "`cat data`" #', "file data"),
        ("sh <<END\ncat data # {}\nEND", "file data"),
        ("""perl -e 'open(F, "data"); print <F>'""", "file data"),
    ],
)
def test_a_file_is_found_wherever_the_command_names_it(command, named, monkeypatch):
    def write_files(word):
        for program in ("sub/sim", "bin/on_path"):
            write_program(program, f"#!/bin/sh\necho {word}\n")
        for data in ("data", "my data"):
            Path(data).write_text(f"{word}\n")
        Path("prog.awk").write_text(f'{{ print "{word}" }}\n')
        Path("prog.sed").write_text(f"s/^/{word}/\n")

    monkeypatch.setenv("HOME", os.getcwd())
    monkeypatch.setenv("RUNNER", "nice sh")
    monkeypatch.setenv("PATH", f"{os.getcwd()}/bin:{os.environ['PATH']}")
    os.mkdir("sub")
    os.mkdir("bin")
    write_files("old")
    assert output_of(*KEPT, command, ":::", "1") == output_of(*KEPT, command, ":::", "1") == "old\n"
    write_files("new")
    assert f"the {named} changed" in refusal(*KEPT, command, ":::", "1")


def test_a_function_and_the_files_that_it_names_are_compared():
    script = "f() { g; }; g() { cat data; echo %s; }; export -f f g; fanfold map --run-dir run f ::: 1"
    Path("data").touch()
    assert run(["bash", "-c", script % "old"]).stdout == "old\n"
    assert "the function g changed" in run(["bash", "-c", script % "new"]).stderr
    Path("data").unlink()
    assert "the file data is gone" in run(["bash", "-c", script % "old"]).stderr


@pytest.mark.parametrize("use", ["$RATE", '"${RATE:-0}"', "$((2 * (RATE + 1)))", "$(sh -c 'echo $RATE')"])
def test_a_named_variable_is_compared(use, monkeypatch):
    call = [*KEPT, f"echo {use}", ":::", "a"]
    monkeypatch.setenv("RATE", "1")
    output_of(*call)
    monkeypatch.setenv("RATE", "2")
    assert "the variable RATE changed" in refusal(*call)
    monkeypatch.delenv("RATE")
    assert "the variable RATE is gone" in refusal(*call)


def test_a_variables_value_is_not_stored(monkeypatch):
    monkeypatch.setenv("FLAGS", "--token opensesame")
    assert output_of(*KEPT, "--fold", "sum", "true $FLAGS; echo", ":::", "1") == "1\n"
    assert not any(b"opensesame" in file.read_bytes() for file in Path("run").iterdir() if file.is_file())


def test_what_differs_in_every_batch_job_is_not_compared(monkeypatch):
    call = [*KEPT, "true $TMPDIR $HOSTNAME $SLURM_JOB_ID $OMP_NUM_THREADS $PBS_NODEFILE /proc/uptime; echo"]
    for job in "12":
        os.mkdir(job)
        Path(job, "hosts").write_text(job)
        for name in ("HOSTNAME", "SLURM_JOB_ID", "OMP_NUM_THREADS", "NOT_NAMED"):
            monkeypatch.setenv(name, job)
        monkeypatch.setenv("TMPDIR", os.path.abspath(job))
        monkeypatch.setenv("PBS_NODEFILE", os.path.abspath(f"{job}/hosts"))
        assert output_of(*call, ":::", "a") == "a\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("writes", "exists"),
    [
        ("[ {} = 0 ] || echo {} >>log; cat ./log >/dev/null", True),
        ("sh -c '[ {} = 0 ] || echo {} >>log'", True),
        ("[ {} = 0 ] || echo {} | tee -a log >/dev/null", False),
        ("echo {} | tee -a log >/dev/null", True),
        ("mkdir -p work; cd work; echo {} | tee -a log >/dev/null", False),
    ],
)
def test_an_output_neither_stops_a_run_nor_refuses_a_resume(writes, exists):
    if exists:
        Path("log").touch()
        os.utime("log", (0, 0))
    for count, total in [("3", "3\n"), ("3", "3\n"), ("5", "10\n"), ("6", "15\n")]:
        assert output_of(*KEPT, "-j1", "--fold", "sum", "--count", count, f"{writes}; echo {{}}") == total


def test_an_output_is_recognised_after_a_kill_in_the_first_task():
    call = [*KEPT, f"echo {{}} | tee -a log; {until_exists('go')}", ":::", "a"]
    Path("log").touch()
    with started(*call):
        wait_until(lambda: lines_of("log"))
    Path("go").touch()
    assert output_of(*call) == output_of(*call) == "a\n"


def test_an_output_of_a_forced_command_is_recognised_when_its_first_task_runs():
    Path("log").touch()
    output_of(*KEPT, "echo {}", ":::", "a")
    output_of(*KEPT, "--force", "echo {} | tee -a log", ":::", "a")
    assert output_of(*KEPT, "-k", "echo {} | tee -a log", ":::", "a", "b") == "a\nb\n"


def run_with_edit(options, command, content):
    """Rewrites the file `value` once the run has heard of tasks 0 to 2, and before the others read it."""
    Path("value").write_text("echo 1\n")
    gate = f"[ {{}} -lt 3 ] || {until_exists('go')}"
    call = [*options, "-j1", "--joblog", "log", "--count", "6", f"{gate}; {command}"]
    with started(*call, text=True) as process:
        wait_until(lambda: len(lines_of("log")) == 4)
        if "--run-dir" in options:
            wait_until(lambda: '  "done": 3,' in lines_of("run/fanfold-status.json"))
        Path("value").write_text(content)
        Path("go").touch()
        output, errors = process.communicate(timeout=DEADLINE)
    return call, process.returncode, output, errors


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "command", "named", "expected"),
    [
        (["--fold", "sum"], "sh value", "file", "6\n"),
        (["--fold", "sum", *KEPT], "sh value", "file", "6\n"),
        (KEPT, "sh value", "file", "1\n" * 6),
        (["--fold", "sum", "--file", "value", *KEPT], "sh valu?", "input file", "6\n"),
    ],
)
def test_an_edit_during_a_run_stops_it_and_only_the_first_version_is_kept(options, command, named, expected):
    call, status, output, errors = run_with_edit(options, command, "echo 100\n")
    assert status == 255 and f"the {named} value changed during the run" in errors
    assert output == "" or "--fold" not in options
    Path("value").write_text("echo 1\n")
    assert output_of(*call) == expected


@pytest.mark.parametrize(
    ("command", "header"),
    [("bin/sim", ""), ("sim", ""), ("nice bin/sim", "#!/bin/sh\n"), ("sh bin/sim", "#!/bin/sh\n")],
)
def test_a_program_that_is_edited_during_the_first_task_is_no_output(command, header, monkeypatch):
    os.mkdir("bin")
    monkeypatch.setenv("PATH", f"{os.getcwd()}/bin:{os.environ['PATH']}")
    write_program("bin/sim", f"{header}echo 1\n")
    call = [
        *KEPT,
        "-j1",
        "--fold",
        "sum",
        "--count",
        "2",
        f"{command}; echo {{}} >>ran; {until_exists('go')}",
    ]
    with started(*call, text=True) as process:
        wait_until(lambda: lines_of("ran"))
        write_program("bin/sim", f"{header}echo 100\n")
        Path("go").touch()
        output, errors = process.communicate(timeout=DEADLINE)
    assert (process.returncode, output) == (255, "") and "sim changed during the run" in errors
    assert output_of(*call) == "200\n"


def test_a_program_that_the_command_builds_is_an_output():
    write_program("sim", "")
    call = [*KEPT, "-j1", "--fold", "sum", "echo echo {} | tee sim >/dev/null; ./sim", ":::", "1", "2"]
    assert (output_of(*call), output_of(*call, "3")) == ("3\n", "6\n")


def test_a_word_that_names_the_maps_own_output_is_no_input():
    call = "fanfold map -k -j1 --run-dir run echo result errors ::: %s >result 2>errors"
    for tasks in ("1", "1 2"):
        assert run(["sh", "-c", call % tasks]).returncode == 0
    assert lines_of("result") == ["result errors 1", "result errors 2"]


def test_the_spot_check_takes_a_histograms_samples_in_any_order():
    call = [*KEPT, "--fold", "hist:2:0:4", "--count", "1", "cat sample? # {}"]
    Path("samples").write_text("1 3 3\n")
    counts = output_of(*call)
    Path("samples").write_text("3 1 3\n")
    assert output_of(*call) == counts
    Path("samples").write_text("1 1 3\n")
    assert "the spot check ran task 0 again" in refusal(*call)


def test_saving_a_script_unchanged_does_not_stop_a_run():
    assert run_with_edit(["--fold", "sum"], "sh value", "echo 1\n")[1:3] == (0, "6\n")


def test_a_runs_own_log_in_a_sent_folder_does_not_stop_it():
    call = "fanfold map -j1 --file . --fold sum --count 3 '[ {} = 0 ] || echo text >&2; echo {}' 2>errors"
    assert run(["sh", "-c", call]).stdout == "3\n"


def test_another_working_directory_needs_force():
    for name in "ab":
        os.mkdir(name)
        Path(name, "input").write_text(f"{name}\n")
    call = ["--run-dir", "../run", "-k", "cat", ":::", "input"]
    output_of(*call, cwd="a")
    assert "the working directory changed" in refusal(*call, "input", cwd="b")
    assert output_of("--force", *call, "input", cwd="b") == "a\nb\n"


def test_a_project_or_its_run_folder_may_move():
    os.mkdir("project")
    write_program("project/sim", "#!/bin/sh\necho $$\n")
    first = output_of(*KEPT, "$PWD/sim", ":::", "a", cwd="project")
    shutil.move("project", "moved")
    moved = fanfold_map(*KEPT, "$PWD/sim", ":::", "a", cwd="moved")
    assert moved.stdout == first and "warning" not in moved.stderr
    shutil.move("moved/run", "run")
    assert output_of("--run-dir", "../run", "$PWD/sim", ":::", "a", cwd="moved") == first
