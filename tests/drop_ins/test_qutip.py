import os
import time

import numpy as np
import pytest
import qutip
from qutip.solver.parallel import MapExceptions

from fanfold.qutip import fanfold_map

LOWER = qutip.sigmam()
TIMES = np.linspace(0, 2, 5)
SOLVERS = {
    "mcsolve": lambda **rest: qutip.mcsolve(qutip.sigmax(), qutip.basis(2, 0), TIMES, [LOWER], **rest),
    "nm_mcsolve": lambda **rest: qutip.nm_mcsolve(
        qutip.sigmax(), qutip.basis(2, 0), TIMES, [(LOWER, lambda t: np.cos(3 * t))], **rest
    ),
    "ssesolve": lambda **rest: qutip.ssesolve(
        qutip.sigmax(), qutip.basis(2, 0), TIMES, sc_ops=[LOWER], **rest
    ),
    "smesolve": lambda **rest: qutip.smesolve(
        qutip.sigmax(), qutip.basis(2, 0), TIMES, sc_ops=[LOWER], **rest
    ),
}


@pytest.mark.parametrize(
    ("solver", "stop", "options"),
    [
        *((name, {"ntraj": 12}, {}) for name in SOLVERS),
        ("mcsolve", {"ntraj": 5000, "target_tol": 0.06}, {}),
        ("mcsolve", {"ntraj": 12}, {"improved_sampling": True}),
    ],
)
@pytest.mark.filterwarnings("error:.*captures")
def test_the_bits_are_those_of_the_serial_map(solver, stop, options):
    serial, ours = (
        SOLVERS[solver](
            e_ops=[qutip.sigmaz()], seeds=7, options={"map": name, "progress_bar": "", **options}, **stop
        )
        for name in ("serial", "fanfold")
    )
    assert 5 < ours.num_trajectories == serial.num_trajectories < 5000
    for field in ("expect", "std_expect"):
        assert np.array(getattr(ours, field)).tobytes() == np.array(getattr(serial, field)).tobytes()


def test_errors_settings_and_the_time_limit():
    assert fanfold_map(pow, [2, 3], task_args=[2], map_kw={"num_cpus": None}) == [4, 9]
    with pytest.raises(ZeroDivisionError):
        fanfold_map(lambda x: 1 / x, [1, 0, 2])
    with pytest.raises(MapExceptions) as raised:
        fanfold_map(lambda x: 1 / x, [1, 0, 2], map_kw={"fail_fast": False})
    assert ([*raised.value.errors], raised.value.results) == ([1], [1, None, 0.5])
    assert fanfold_map(time.sleep, [600, 600], map_kw={"timeout": 0.1}) == [None, None]
    with qutip.CoreOptions(atol=0.5):
        assert fanfold_map(lambda _: qutip.settings.core["atol"], [0]) == [0.5]


def test_a_sampled_pulse():
    energy = [qutip.sigmaz(), [qutip.sigmax(), np.cos(TIMES)]]
    serial, ours = (
        qutip.mcsolve(
            energy,
            qutip.basis(2, 0),
            TIMES,
            [LOWER],
            e_ops=[qutip.sigmaz()],
            seeds=7,
            ntraj=6,
            options={"map": name, "progress_bar": ""},
        )
        for name in ("serial", "fanfold")
    )
    assert ours.expect[0].tobytes() == serial.expect[0].tobytes()


def test_the_time_limit_holds_while_results_wait_and_spares_the_pool():
    def pool_of_tasks():
        return fanfold_map(lambda _: os.getppid(), [0])

    before = pool_of_tasks()
    reduced = []
    fanfold_map(
        abs, range(100), reduce_func=lambda n: reduced.append(n) or time.sleep(0.1), map_kw={"timeout": 0.5}
    )
    assert len(reduced) <= 5 and pool_of_tasks() == before
