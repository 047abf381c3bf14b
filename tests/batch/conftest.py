import pytest
from batch_support import install_stand_in, write_cluster_file


@pytest.fixture(autouse=True)
def short_liveness(monkeypatch):
    monkeypatch.setenv("FANFOLD_LIVENESS", "1")


@pytest.fixture
def pbs(monkeypatch):
    """The stand-in's folder, which has one `N.job` for each submission."""
    write_cluster_file(backend="pbspro")
    return install_stand_in(monkeypatch, "pbspro")
