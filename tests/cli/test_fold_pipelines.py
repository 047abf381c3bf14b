"""Under --fold, a pipeline hides no failure."""

import json
import os
import signal
from pathlib import Path

import pytest
from cli_support import fanfold_map, lines_of, output_of, write_program

# `sim` stands for a program that ends badly after it has printed a number.
HIDING = [
    "sim | tail -1",
    "echo 5 | sim | cat",
    "yes | sim | tail -1",
    "sim |& tail -1; true",
    "sim | cat > out && cat out",
    "(sim | cat; echo 2) | tail -1",
    "echo $(sim | tail -1)",
    "if sim | grep -q 9; then echo 1; else echo 0; fi",
    "f() { sim | cat; }; f",
    "exported",
    "trap 'touch cleaned' EXIT; sim | cat",
    "set -o pipefail; { sim | cat; } 2>/dev/null; true",
]


def fold_once(command, ending):
    write_program("sim", f"#!/bin/sh\necho run >>runs; echo 1; {ending}\n")
    variables = {"PATH": f"{Path.cwd()}:{os.environ['PATH']}", "BASH_FUNC_exported%%": "() { sim | cat\n}"}
    flags = ["--fold", "sum", "-o", "r.json", "--count", "1"]
    done = fanfold_map(*flags, command + " # {}", env=os.environ | variables)
    assert (done.returncode, done.stdout) == (1, "")
    assert Path("cleaned").exists() == ("trap" in command)
    return json.loads(Path("r.json").read_text())["failures"][0]


@pytest.mark.parametrize("command", [*HIDING, "sim | { cat; false; }", "false | sim", "echo 5 | sim; true"])
def test_a_crash_of_any_stage_is_the_tasks_crash(command):
    assert fold_once(command, "kill -SEGV $$")["kind"] == "crash"
    assert len(lines_of("runs")) == 3


@pytest.mark.parametrize(
    "command",
    [
        "sim > out; tail -1 out",
        "sim > out\ncat out | tail -1",
        "for n in 1; do sim; done; true",
        "echo $(sim)",
        "echo `sim`",
        "f() { sim; true; }; f",
        "(sim; true) | tail -1",
    ],
)
def test_a_crash_that_the_command_ignores_is_the_tasks_crash(command):
    failure = fold_once(command, "kill -SEGV $$")
    assert failure["kind"] == "crash" and "|| true" in failure["message"]
    assert len(lines_of("runs")) == 3


@pytest.mark.parametrize("command", HIDING)
def test_a_failure_of_any_stage_fails_the_task_and_names_the_cure(command):
    failure = fold_once(command, "exit 3")
    assert failure["kind"] == "error" and len(lines_of("runs")) == 1
    assert "status 3" in failure["message"] and "set +o pipefail;" in failure["message"]


def test_half_of_the_tasks_crash_once_and_the_mean_is_right():
    write_program("sim", "#!/bin/sh\necho 2; [ $(($1 % 2)) = 0 ] && mkdir $1 && kill -SEGV $$; echo 100\n")
    assert output_of("--fold", "mean", "--count", "6", "./sim {} | tail -1").split()[2:] == ["100.0", "0.0"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "yes 7 | head -1",
        "yes 7 | cat | head -1 > first && cat first",
        "set -eu; x=$(yes 7 | head -1); echo $x",
        "while :; do echo 7; done | head -1",
        "set +o pipefail; false | echo 7",
        "(set +o pipefail; false | cat); echo 7 | cat",
        "{ false || true; } | echo 7",
        "if echo a | grep -q b; then echo 0; else echo 7; fi",
        "true | (exit 7); echo $?",
        "true 7; echo $_ | cat",
        "false 7; echo $_",
        "(exit 7); echo $?",
        "(exit 7); echo $? | cat",
        "true | (exit 7); echo ${PIPESTATUS[1]}",
        "(exit 139) || echo 7",
        "if (exit 139); then echo 0; else echo 7; fi",
        "set +o pipefail; (exit 139); echo 7",
        "sh -c 'kill $$' & wait $!; echo 7",
        "exec 3>&1 4>&1 9>&1; echo 7 | cat >&3",
        "echo 'false | cat; true' > setup; . ./setup; echo 7 | cat",
    ],
)
def test_a_sound_pipeline_runs_as_in_the_shell(command):
    assert output_of("--fold", "sum", "--count", "1", command + " # {}") == "7\n"


def test_sigpipe_is_no_failure_if_the_caller_ignores_it():
    ignoring = {"preexec_fn": lambda: signal.signal(signal.SIGPIPE, signal.SIG_IGN)}
    assert output_of("--fold", "sum", "yes {} | head -1", ":::", "7", **ignoring) == "7\n"


def test_commands_from_the_input_are_checked_and_the_log_has_the_stages_status():
    done = fanfold_map("-j1", "--fold", "sum", "--joblog", "log", stdin="echo 1 | cat\n(exit 4) | echo 2\n")
    assert (done.returncode, done.stdout) == (1, "1\n")
    assert lines_of("log")[2].split("\t")[6:] == ["4", "0", "(exit 4) | echo 2"]


@pytest.mark.parametrize("flags", [[], ["--run-dir", "run"]])
def test_other_maps_keep_the_shells_rule(flags):
    assert output_of(*flags, "false | echo {}", ":::", "7") == "7\n"
