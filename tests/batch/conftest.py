import pytest
from batch_support import install_stand_in, write_cluster_file


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FANFOLD_LIVENESS", "1")


@pytest.fixture
def pbs(monkeypatch):
    """The stand-in's folder, which has one `N.job` for each submission."""
    write_cluster_file(backend="pbspro")
    return install_stand_in(monkeypatch, "pbspro")
