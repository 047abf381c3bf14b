import pytest


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("BASH_ENV", "PARALLEL", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
