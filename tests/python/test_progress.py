"""Progress reports."""

import threading

import pytest

import fanfold as ff


def test_callback_runs_in_the_callers_thread_and_ends_on_the_final_state(pool):
    states, threads = [], set()

    def record(state):
        states.append(state)
        threads.add(threading.current_thread())

    run = pool.run(lambda x: 1 / x, range(500), fold=ff.Mean(), on_error="skip", progress=record)
    assert threads == {threading.current_thread()}
    assert [state.done for state in states] == sorted(state.done for state in states)
    last = states[-1]
    assert isinstance(last, ff.Progress)
    assert (last.done, last.failed, last.total) == (499, 1, 500)
    assert (last.estimate, last.stderr) == (run.value.mean, run.value.stderr)


def test_error_in_the_callback_ends_the_run_and_spares_the_pool(pool):
    with pytest.raises(ZeroDivisionError):
        pool.run(abs, range(10**9), fold=ff.Sum(), progress=lambda _: 1 / 0)
    assert pool.run(abs, [-1]).value == [1]


@pytest.mark.parametrize("progress", [None, False])
def test_no_bar_off_a_terminal(pool, capfd, progress):
    pool.run(abs, range(123), progress=progress)
    assert capfd.readouterr() == ("", "")


def test_bar_on_standard_error_when_asked_for(pool, capfd):
    pool.run(abs, range(123), progress=True)
    printed, bar = capfd.readouterr()
    assert printed == ""
    assert "123/123" in bar
