"""Each way of installing gives a Fanfold that runs the main job with its sources gone."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from mpi_support import PREFIXES, mpirun

# With nothing in ccache, each test compiles the whole product.
pytestmark = pytest.mark.timeout(1200)

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
JOBS = os.environ.get("JOBS", str(len(os.sched_getaffinity(0))))

PYTHON_JOB = """
import importlib.metadata
import fanfold as ff

run = ff.run(lambda x: 2.0 * x, range(101), workers=2, fold=ff.Mean())
print(run.done, run.value.mean, importlib.metadata.version("fanfold"), ff.__file__)
"""


def run(*command, cwd=None, env=None):
    env = env or {**os.environ, "CMAKE_BUILD_PARALLEL_LEVEL": JOBS}
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert result.returncode == 0, f"{command}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def run_as_user(*command, cwd):
    """Runs with nothing in the environment that leads to the checkout."""
    return run(*command, cwd=cwd, env={"PATH": os.defpath, "HOME": str(cwd)})


@contextmanager
def sources_in(folder):
    """A copy of the checkout's files, edits included, that is deleted afterwards."""
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT)
    sources = folder / "sources"
    for name in listed.split("\0"):
        if (CHECKOUT / name).is_file():
            (sources / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(CHECKOUT / name, sources / name)
    yield sources
    shutil.rmtree(sources)


def pip(venv, *arguments, cwd=None):
    run(sys.executable, "-m", "pip", "--python", venv / "bin/python", *arguments, cwd=cwd)


@pytest.fixture
def venv(tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    return tmp_path / "venv"


def check_command(prefix, folder):
    command = prefix / "bin/fanfold"
    assert command.read_bytes().startswith(b"\x7fELF")
    job = ["map", "--count", "101", "--fold", "mean", "--run-dir", "run", "-o", "mean.json", "echo", "{}"]
    run_as_user(command, *job, cwd=folder)
    result = json.loads((folder / "mean.json").read_text())
    assert (result["done"], result["value"]["mean"]) == (101, pytest.approx(50))


def check_package(venv, folder):
    check_command(venv, folder)
    done, mean, version, file = run_as_user(venv / "bin/python", "-c", PYTHON_JOB, cwd=folder).split(
        maxsplit=3
    )
    assert (int(done), float(mean)) == (101, pytest.approx(100))
    assert version in run_as_user(venv / "bin/fanfold", "--version", cwd=folder).split()
    package = Path(file).parent
    assert package.is_relative_to(venv)
    assert (package / "py.typed").is_file() and (package / "_core.pyi").is_file()


def needed_libraries(binary):
    return set(re.findall(r"\(NEEDED\).*\[(.+?)\.so", run("readelf", "--dynamic", binary)))


def test_pip_installs_from_a_folder(tmp_path, venv):
    with sources_in(tmp_path) as sources:
        pip(venv, "install", "--no-compile", ".", cwd=sources)
    check_package(venv, tmp_path)


def test_pip_installs_from_git(tmp_path, venv):
    with sources_in(tmp_path) as sources:
        git = ["git", "-C", sources, "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        run(*git, "init")
        run(*git, "add", ".")
        run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message", "Sources")
        pip(venv, "install", "--no-compile", f"git+file://{sources}")
    check_package(venv, tmp_path)


def test_wheel_needs_only_the_libraries_of_a_plain_system(tmp_path, venv):
    with sources_in(tmp_path) as sources:
        pip(venv, "wheel", "--no-deps", "--wheel-dir", tmp_path, sources)
    (wheel,) = tmp_path.glob("fanfold-*.whl")
    pip(venv, "install", "--no-compile", wheel)
    check_package(venv, tmp_path)

    plugins = {file.name for file in (venv / "lib/fanfold").iterdir()}
    assert plugins >= {"mpi_plugin.cpp", "mpi_plugin.hpp"}
    # Whether the build found MPICH's headers depends on the machine.
    (venv / "lib/fanfold/mpi-mpich.so").unlink(missing_ok=True)
    compiler = [PREFIXES / "mpich/bin/mpicxx", f"-cxx={os.environ.get('CXX') or 'c++'}"]
    run(
        *compiler, "-shared", "-fPIC", "-O2", "mpi_plugin.cpp", "-o", "mpi-mpich.so", cwd=venv / "lib/fanfold"
    )
    mpirun(
        "mpich", 2, [venv / "bin/python", "-c", "import fanfold; assert fanfold.join(engine='mpi').size == 2"]
    )

    (module,) = venv.glob("lib/python*/site-packages/fanfold/_core.*.so")
    needed = needed_libraries(module) | needed_libraries(venv / "bin/fanfold")
    plain = {"libc", "libm", "libdl", "librt", "libpthread", "libgcc_s", "libstdc++"}
    plain |= {"libsqlite3", "libssl", "libcrypto"}  # Python itself needs these
    assert "libc" in needed
    assert {name for name in needed if not name.startswith("ld-")} <= plain


def cmake_build(sources, build, *options):
    run("cmake", "-S", sources, "-B", build, "-G", "Ninja", *options)
    run("cmake", "--build", build)


def test_cmake_installs_a_package_that_can_be_moved(tmp_path):
    with sources_in(tmp_path) as sources:
        cmake_build(sources, sources / "build/release")
        run("cmake", "--install", sources / "build/release", "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    check_command(prefix, tmp_path)

    cmake_build(HERE / "consumer", tmp_path / "consumer", f"-DCMAKE_PREFIX_PATH={prefix}")
    assert run_as_user(tmp_path / "consumer/consumer", cwd=tmp_path) == "49.5\n81\nrefused\n"

    # Each is the standard library's or Fanfold's own, so a consumer needs no other package's headers.
    headers = "".join(header.read_text() for header in prefix.glob("include/fanfold/*"))
    included = re.findall(r"#include [<\"](.+)[>\"]", headers)
    assert included
    assert [name for name in included if not re.fullmatch(r"\w+|fanfold/\w+\.hpp", name)] == []


def test_cmake_names_the_command_that_installs_a_missing_package(tmp_path):
    configure = [
        "cmake",
        "-S",
        CHECKOUT,
        "-B",
        tmp_path,
        "-G",
        "Ninja",
        "-DCMAKE_DISABLE_FIND_PACKAGE_CLI11=ON",
    ]
    result = subprocess.run(configure, capture_output=True, text=True)
    assert result.returncode != 0
    assert "sudo apt-get install libcli11-dev" in result.stderr
    assert "conda install -c conda-forge cli11" in result.stderr
