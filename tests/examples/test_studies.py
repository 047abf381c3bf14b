"""The sweep, the simulator and the notebook, as their READMEs run them."""

import json
import shutil
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from batch_support import install_stand_in, write_cluster_file
from cli_support import DEADLINE, lines_of, run
from examples_support import CHECKOUT, example
from nbclient import NotebookClient
from worker_support import site_on_redis


def copy_example(name):
    """Returns the first command of its README."""
    shutil.copytree(CHECKOUT / "examples" / name, ".", dirs_exist_ok=True)
    return Path("README.md").read_text().split("```")[1].removeprefix("sh\n")


def on_cluster(monkeypatch, command, flags):
    monkeypatch.setenv("FANFOLD_LIVENESS", "1")
    write_cluster_file("ppn = 2", backend="pbspro", setup="export CUDA_VISIBLE_DEVICES=0,1")
    return command.replace("map", f"map --cluster cluster.ini {flags}", 1), install_stand_in(
        monkeypatch, "pbspro"
    )


def check_sweep(target):
    table = pd.read_csv("sweep.csv")
    assert [*table.columns] == ["point", "width", "bias", "count", "mean", "stderr"] and len(table) == 200
    assert table.stderr.max() <= target and table["count"].max() >= 4 * table["count"].min()
    drift = 2 * table.bias.where(table.bias != 0, 1e-7)
    exact = table.width / drift * np.tanh(table.width * np.arctanh(drift))  # the gambler's ruin
    assert 0.5 < np.median(abs(table["mean"] - exact) / table.stderr) < 0.9


def test_the_sweep_from_the_command_is_the_same_in_one_batch_job(monkeypatch):
    command = copy_example("sweep")
    assert run(["sh", "-c", command]).returncode == 0
    check_sweep(5)
    local = Path("sweep.csv").rename("local.csv").read_bytes()
    shutil.rmtree("run")
    command, stand_in = on_cluster(monkeypatch, command, "--file walk.awk")
    assert run(["sh", "-c", command]).returncode == 0
    assert (Path("sweep.csv").read_bytes(), len(list(stand_in.glob("*.job")))) == (local, 1)


def test_the_sweep_from_python():
    assert run(example("sweep")).stdout.endswith("target_reached\n")
    check_sweep(2)


@pytest.mark.parametrize("where", ["gpus", "threads", "cluster"])
def test_the_simulator(monkeypatch, where):
    command = copy_example("simulator")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    if where == "threads":
        command = command.replace("--gpus 1", "--threads 4 -j1")
    if where == "cluster":
        command, _ = on_cluster(monkeypatch, command, "--file heat.py")
    done = run(["sh", "-c", command])
    assert done.returncode == 0, done.stderr
    folders = [Path("plates", str(index)) for index in range(8)]
    assert float(done.stdout.split()[-2]) == pytest.approx(
        np.mean([np.load(each / "field.npy") for each in folders])
    )
    assert {len(lines_of(each / "history.txt")) for each in folders} == {50}
    given = {tuple(json.loads((each / "resources.json").read_text()).values()) for each in folders}
    assert given <= ({("4", "0,1")} if where == "threads" else {("1", "0"), ("1", "1")})


def test_the_notebook_on_hosts_that_share_no_files(monkeypatch, tmp_path_factory):
    copy_example("notebook")
    monkeypatch.setenv("FANFOLD_CACHE", str(tmp_path_factory.mktemp("cache")))
    notebook = nbformat.read("study.ipynb", 4)
    notebook.cells[1].source = notebook.cells[1].source.replace("ff.Pool()", "ff.Pool(0)")
    last = notebook.cells[-1].source
    edit = "import pathlib; fit = pathlib.Path('decay/fit.py')\n"
    edit += "fit.write_text(fit.read_text().replace('= 1.0', '= 2.0'))"
    notebook.cells += map(nbformat.v4.new_code_cell, [edit, last, last.replace('"run"', '"other"')])
    with site_on_redis(monkeypatch) as site:
        site.stranger("a")
        NotebookClient(notebook, timeout=DEADLINE, allow_errors=True).execute()
    before, _, refusal, after = (cell.outputs[-1] for cell in notebook.cells[-4:])
    assert float(before.text.split()[0]) == pytest.approx(8, abs=0.3)
    assert refusal.ename == "RunMismatch" and "the module decay/fit.py changed" in refusal.evalue
    assert float(after.text.split()[0]) == pytest.approx(2 * float(before.text.split()[0]), abs=0.002)
