import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests run in several processes. A file's stay together, for their fixtures' sake, and all that need
    gigabytes take turns in one."""
    for item in items:
        is_huge = item.get_closest_marker("huge") is not None
        item.add_marker(pytest.mark.xdist_group("huge" if is_huge else item.path.stem))
