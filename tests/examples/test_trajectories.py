"""The example solves the physics that it claims to, and the demo repeats."""

import io
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

DEMO = Path(__file__).resolve().parents[2] / "examples/trajectories/demo.sh"


def output(*command):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def table(*command):
    printed = output(*command)
    assert printed.startswith("population coherence_re coherence_im\n")
    return np.loadtxt(io.StringIO(printed), skiprows=1)


def lindblad_solution(rabi=3.0, detuning=0.5, decay=1.0):
    """The exact solution at the default times, from the eigenvectors of the Liouvillian."""
    lower = np.array([[0, 1], [0, 0]])
    excited = lower.T @ lower
    effective = rabi * (lower + lower.T) / 2 - (detuning + 0.5j * decay) * excited
    liouvillian = -1j * (np.kron(effective, np.eye(2)) - np.kron(np.eye(2), effective.conj()))
    rates, modes = np.linalg.eig(liouvillian + decay * np.kron(lower, lower))
    weights = np.linalg.solve(modes, [1, 0, 0, 0])
    rho = (weights * np.exp(np.outer(0.5 * np.arange(1, 11), rates))) @ modes.T
    return np.column_stack([rho[:, 3].real, rho[:, 2].real, rho[:, 2].imag])


@pytest.mark.parametrize(("rabi", "detuning", "decay"), [(3, 0.5, 1), (0.4, -2, 3), (5, 0, 0.1)])
def test_master_equation_matches_the_exact_solution(rabi, detuning, decay):
    solution = table("master_equation", "--rabi", rabi, "--detuning", detuning, "--decay", decay)
    assert solution == pytest.approx(lindblad_solution(rabi, detuning, decay), abs=1e-7)


def test_trajectory_is_a_pure_state_that_its_seed_decides():
    first = table("trajectory", "--seed", 7)
    population, real, imaginary = first.T
    assert real**2 + imaginary**2 == pytest.approx(population * (1 - population), abs=1e-12)
    assert np.array_equal(first, table("trajectory", "--seed", 7))
    assert not np.allclose(first, table("trajectory", "--seed", 8), atol=0.01)


def test_trajectory_without_decay_is_a_rabi_oscillation():
    generalised = np.hypot(3, 0.5)
    expected = (3 / generalised * np.sin(generalised * 0.5 * np.arange(1, 11) / 2)) ** 2
    assert table("trajectory", "--decay", 0)[:, 0] == pytest.approx(expected, abs=1e-4)


def test_mean_is_right_even_at_twenty_times_the_step(tmp_path):
    run = ["--count", 4000, "--fold", "mean", "--seed", 42, "-o", tmp_path / "mean.json"]
    output("fanfold", "map", *run, "trajectory", "--step", 0.1, "--seed", "{seed}")
    value = json.loads((tmp_path / "mean.json").read_text())["value"]
    measured_bias = 0.004
    assert np.all(np.abs(value["mean"] - lindblad_solution()) < measured_bias + 4 * np.array(value["stderr"]))


def test_library_and_command_give_the_same_bits(tmp_path):
    run = ["--count", 5000, "--until-stderr", 0.02, "--seed", 9]
    task = ["trajectory", "--seed", "{seed}"]
    output("fanfold", "map", *run, "--fold", "mean", "-j", 3, "-o", tmp_path / "mean.json", *task)
    by_command = json.loads((tmp_path / "mean.json").read_text())
    assert by_command["stop_reason"] == "target_reached"
    assert table("ensemble", *run).tolist() == by_command["value"]["mean"]


@pytest.mark.timeout(600)  # it computes for long, beside other tests
def test_demo_reaches_its_target_and_matches_the_master_equation():
    printed = output(DEMO)
    rows = np.array(re.findall(r"^ *\S+ +(\S+) \+- (\S+) +(\S+)", printed, re.MULTILINE), dtype=float)
    population, error_bar, master_equation = rows.T
    assert master_equation == pytest.approx(lindblad_solution()[:, 0], abs=1e-4)
    assert np.all(np.abs(population - master_equation) <= error_bar)
    assert np.all(error_bar <= 3 * 0.003)
    assert 1000 < int(re.search(r"from (\d+) trajectories", printed)[1]) < 100_000

    # The first line shows the command, and so differs.
    assert output(DEMO, "-j", 3).splitlines()[1:] == printed.splitlines()[1:]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--sede", "1"], "unknown option --sede"),
        (["--seed"], "--seed takes a whole number"),
        (["--seed", "{seed}"], "--seed takes a whole number, not '{seed}'"),
        (["--rabi", "nan"], "--rabi takes a number"),
        (["--decay", "-1"], "--decay must not be negative"),
        (["--step", "0"], "--step must be positive"),
        (["--rabi", "1000"], "--step is too long"),
    ],
)
def test_bad_option_is_named(options, complaint):
    result = subprocess.run(["trajectory", *options], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert complaint in result.stderr
