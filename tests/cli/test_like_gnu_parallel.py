"""The same arguments give GNU parallel's output and exit status."""

import shlex
from pathlib import Path

import pytest
from cli_support import fanfold_map, lines_of, run

PATHS = "a.b/c a.b/c.d.e .x /a a/ '' / //a a//b a/b// 'a b.' \"it's\" a=b,c ./x é"

# Arguments, and standard input.
CASES = [
    (f"-k --dry-run echo {{}} {{.}} {{/}} {{//}} {{/.}} ::: {PATHS}", ""),
    ("-k --dry-run echo {1} {2.} {-1} {1/.} {} {.} {#} ::: a/b.c x ::: 'd e.f' y", ""),
    ("-k echo", "a\n\n b \nlast"),
    ("-k echo", ""),
    ("-k0 echo", "a\nb\0c\0"),
    ("-k", "echo a | tr a b\nexit 3\nx=1; echo $x\n"),
    ("-k ::: echo 'echo a' ::: b c", ""),
    ("-k {} ::: 'echo a'", ""),
    ("-k -a letters -a letters echo ::: 1 2", ""),
    ("-k echo :::: letters - ::: x", "1\n2\n"),
    ("--keep-order --jobs=1 --arg-file letters echo {%} {#} {}", ""),
    ("-k --colsep , echo {2}-{1}-{3} {}", " a , b \na,,\n"),
    (r"-k --colsep '\t' echo {2}", "a b\tc d\n"),
    (r"-k --colsep '[\s;]+' echo {3} {1}", "a  b; c\n"),
    (r"""-k --tag 'printf "a\n\nb"; : {}' ::: 'x y' w ::: z""", ""),
    ("-k --tag --dry-run echo ::: 'x y'", ""),
    ("-kj4 'sleep 0.0{}; echo {}' ::: 9 5 1 0", ""),
    ("-k -j 200% echo -n -k ::: a b", ""),
    ("-k -j0 'echo {a,b}{} ${HOME} | awk \"{print}\"' ::: 1 2", ""),
    ("-k -j+1 exit ::: 0 1 2 0", ""),
    ("-k 'kill -9 $$; echo' ::: 1 2", ""),
    ("-j1 --retries 3 'echo x >>tries; wc -l <tries; exit' ::: 1", ""),
    ("-j1 --retries 0 'echo x >>tries; test $(wc -l <tries) = {} && echo done' ::: 5", ""),
    ("-k --timeout 1 --delay 0.01 'echo {}; sleep {}' ::: 0 600", ""),
    ("-j1 --halt now,fail=1 'echo {}; exit {}' ::: 0 3 4", ""),
    ("-j1 --halt soon,fail=2 'echo {}; exit {}' ::: 0 7 8 9", ""),
    ("-j1 --halt now,fail=3 exit ::: 0 7 8", ""),
    ("-j1 --halt 1 exit ::: 0 7 8", ""),
    ("-j2 --halt 2 ::: 'sleep 600' 'exit 7'", ""),
    ("-j1 --halt never exit ::: 7 8", ""),
    ("--halt now,fail=1 'kill -9 $$; echo' ::: 1", ""),
    ("-a missing echo", ""),
]


def parallel(*arguments, **options):
    return run(["parallel", "--will-cite", "--plain", *arguments], **options)


@pytest.fixture(autouse=True)
def files(in_empty_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("PARALLEL_HOME", str(tmp_path))
    monkeypatch.setenv("PARALLEL_SHELL", "/bin/bash")
    Path("letters").write_text("a\nb c\n")


@pytest.mark.slow
@pytest.mark.parametrize(("arguments", "stdin"), CASES)
def test_output_and_status(arguments, stdin):
    theirs = parallel(*shlex.split(arguments), stdin=stdin)
    Path("tries").unlink(missing_ok=True)
    ours = fanfold_map(*shlex.split(arguments), stdin=stdin)
    assert (ours.stdout, ours.returncode) == (theirs.stdout, theirs.returncode), ours.stderr


def test_standard_error_is_tagged_and_ordered():
    arguments = ["-k", "--tag", "echo {} >&2; exit {}", ":::", "1", "0"]
    assert fanfold_map(*arguments).stderr == parallel(*arguments).stderr == "1\t1\n0\t0\n"


def test_job_log():
    def without_times(path):
        rows = [line.split("\t") for line in lines_of(path)]
        return [rows[0]] + [row[:2] + row[4:] for row in rows[1:]]

    commands = [":::", "echo abc", "exit 3", "kill -9 $$", "no-such-command"]
    parallel("-j1", "--joblog", "theirs", *commands)
    fanfold_map("-j1", "--joblog", "ours", *commands)
    assert without_times("ours") == without_times("theirs")
    fanfold_map("--joblog", "+ours", ":::", "true")
    assert len(lines_of("ours")) == 6
