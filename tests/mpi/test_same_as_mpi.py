import sys

import integer_cases
import pytest
from cli_support import fanfold
from mpi_support import MPIS, mpirun, python_with_mpi4py


def lines_by_rank(folder):
    return {int(file.name): file.read_text().splitlines() for file in folder.iterdir()}


@pytest.mark.parametrize("size", [2, 5])
def test_results_on_integers_equal_both_mpis(size, tmp_path):
    def arguments(library, name):
        (tmp_path / name).mkdir()
        seed = 1000 + size
        return integer_cases.__file__, library, str(seed), tmp_path / name

    routes = {"shortcuts": [], "messages": ["--env", "FANFOLD_TEST_MESSAGES_ONLY=1"]}
    for route, flags in routes.items():
        done = fanfold("launch", "-n", str(size), *flags, "--", sys.executable, *arguments("fanfold", route))
        assert done.returncode == 0, done.stderr
    for mpi in MPIS:
        mpirun(mpi, size, [python_with_mpi4py(mpi), *arguments("mpi", mpi)])

    ours = lines_by_rank(tmp_path / "shortcuts")
    counts = {rank: len(lines) for rank, lines in ours.items()}
    assert counts == dict.fromkeys(range(size), len(integer_cases.CASES))
    for other in ["messages", *MPIS]:
        theirs = lines_by_rank(tmp_path / other)
        for rank in range(size):
            assert ours[rank] == theirs[rank], f"rank {rank} differs from {other}"
