import json
import sys

import pytest
from mpi_support import MPIS, mpirun

MEMBER = """
import json, os, pathlib, sys
import fanfold as ff

folder = pathlib.Path(sys.argv[1])
launchers_rank = os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["PMI_RANK"]
with ff.join() as group:
    seen = [group.rank, group.allgather(folder.name)]
    if len(sys.argv) > 2:
        from cli_support import wait_until
        (folder / "joined").touch()
        wait_until(pathlib.Path(sys.argv[2], "joined").exists)
(folder / f"{launchers_rank}.json").write_text(json.dumps(seen))
"""


def assert_one_group(folder, size):
    seen = {int(file.stem): json.loads(file.read_text()) for file in folder.glob("*.json")}
    assert seen == {rank: [rank, [folder.name] * size] for rank in range(size)}


@pytest.mark.parametrize("mpi", MPIS)
def test_ranks_find_each_other_even_behind_a_wrapper_script(mpi, tmp_path):
    mpirun(mpi, 3, ["sh", "-c", '"$@"; exit $?', "sh", sys.executable, "-c", MEMBER, tmp_path])
    assert_one_group(tmp_path, 3)


@pytest.mark.parametrize("mpi", MPIS)
def test_two_launches_at_once_are_two_jobs(mpi, tmp_path, pytestconfig):
    folders = [tmp_path / "first", tmp_path / "second"]
    for folder in folders:
        folder.mkdir()
    member = [sys.executable, "-c", MEMBER]
    helpers = str(pytestconfig.rootpath / "tests/cli")
    mpirun(mpi, 2, member + folders, member + folders[::-1], PYTHONPATH=helpers)
    for folder in folders:
        assert_one_group(folder, 2)
