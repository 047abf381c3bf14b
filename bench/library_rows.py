"""QuTiP and emcee on Fanfold, beside the pools that they use by default: D1 and D2."""

import multiprocessing
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tasks
from measure import WORKERS, Comparison, Finding, Scale, check, race, timed
from warm_pools import fanfold_pool, warm

# A process of its own for each side, so that the peer forks one that has no threads.
TRAJECTORIES = """
import sys, time, numpy as np, qutip, fanfold.qutip
levels, count, name, calls = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], int(sys.argv[4])
field, atom = qutip.destroy(levels) & qutip.qeye(2), qutip.qeye(levels) & qutip.sigmam()
energy = field.dag() * atom + atom.dag() * field + field + field.dag()
for _ in range(calls):
    start = time.perf_counter()
    result = qutip.mcsolve(energy, qutip.basis([levels, 2]), np.linspace(0, 5, 50), [field, 0.3 * atom],
        e_ops=[field.dag() * field], ntraj=count, seeds=1,
        options={"map": name, "num_cpus": %d, "progress_bar": ""})
print(time.perf_counter() - start, result.expect[0][-1])
"""


def qutip_trajectories(scale: Scale) -> list[Finding]:
    count = scale.size(1000, 10)
    answers = []

    def trial(name: str, calls: int) -> float:
        command = [
            sys.executable,
            "-Wignore",
            "-c",
            TRAJECTORIES % WORKERS,
            "10",
            str(count),
            name,
            str(calls),
        ]
        seconds, answer = map(float, subprocess.check_output(command).split())
        answers.append(answer)
        check(abs(answer - answers[0]) < 1e-9, "the averages differ")
        return seconds

    def compare(work: str, calls: int) -> Finding:
        peer = {'`map="parallel"`': partial(trial, "parallel", calls)}
        return Comparison(work, *race(partial(trial, "fanfold", calls), peer, scale.rounds(3)), must=1)

    first = compare(f"`mcsolve`, {count:,} trajectories, a process's first call", 1)
    return [first] if scale.quick else [first, compare("the same, a later call", 2)]


def emcee_steps(scale: Scale) -> list[Finding]:
    import emcee

    def trial(
        pool: object, density: Callable[..., float], data: Any, steps: int, chains: set[bytes]
    ) -> float:
        sampler = emcee.EnsembleSampler(32, 5, density, args=[data], pool=pool)
        sampler.random_state = np.random.RandomState(1).get_state()
        _, seconds = timed(lambda: sampler.run_mcmc(np.random.default_rng(2).normal(size=(32, 5)), steps))
        chains.add(sampler.get_chain().tobytes())
        check(len(chains) == 1, "the chains differ")
        return seconds

    findings: list[Finding] = []
    with multiprocessing.get_context("fork").Pool(WORKERS) as peer, fanfold_pool() as pool:
        warm(peer.map)
        for rows, steps in ((10, scale.size(300, 3)), (20_000, scale.size(30, 2))):
            data = np.random.default_rng(3).normal(size=(rows, 5))
            run = partial(trial, density=tasks.log_density, data=data, steps=steps, chains=set())
            timings = race(
                partial(run, pool), {"`multiprocessing.Pool`": partial(run, peer)}, scale.rounds(5)
            )
            findings.append(
                Comparison(f"emcee, {steps} steps of 32 walkers over {rows:,} rows", *timings, must=1)
            )
    return findings
