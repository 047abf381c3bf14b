import json
import os
import shutil

from cli_support import fanfold, run, write_program
from redis_support import Redis, free_port


def engines(**variables):
    done = fanfold("doctor", "--json", env={**os.environ, **variables})
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["engines"]


def test_it_says_what_is_missing_and_where_to_get_it(tmp_path):
    write_program("sbatch", "#!/bin/sh\n")
    done = run([shutil.which("fanfold"), "doctor"], env={"PATH": str(tmp_path)})
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert done.returncode == 0
    assert lines[1].startswith("shm yes")
    assert f"sbatch yes {tmp_path}/sbatch" in lines
    assert any(line.startswith("qsub no not on PATH; it comes with PBS") for line in lines)
    assert any(line.startswith("redis no no server is named: install redis-server") for line in lines)


def test_it_names_the_library_of_each_mpi():
    found = engines()
    for family in ("mpi (Open MPI)", "mpi (MPICH)"):
        assert found[family]["works"] and os.path.exists(found[family]["detail"]), found[family]


def test_it_holds_a_job_on_the_named_server_and_leaves_nothing():
    with Redis() as redis:
        found = engines(**redis.environment)["redis"]
        assert found == {"works": True, "detail": f"Redis at 127.0.0.1:{redis.port}"}
        assert redis.keys() == []
        redis.call("ACL", "SETUSER", "default", "-@scripting")
        found = engines(**redis.environment)["redis"]
    assert not found["works"] and "NOPERM" in found["detail"]


def test_it_shows_no_password():
    found = engines(FANFOLD_ENGINE=f"redis://:hunter2@127.0.0.1:{free_port()}", FANFOLD_KEY="k")["redis"]
    assert not found["works"] and "cannot reach" in found["detail"] and "hunter2" not in found["detail"]
