import pytest


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    """Tasks start in the caller's folder, so a test and its tasks meet at relative paths."""
    monkeypatch.chdir(tmp_path)
    for name in ("BASH_ENV", "PARALLEL", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests run in several processes. A file's stay together, for their fixtures' sake, and all that need
    gigabytes take turns in one."""
    for item in items:
        is_huge = item.get_closest_marker("huge") is not None
        item.add_marker(pytest.mark.xdist_group("huge" if is_huge else item.path.stem))
