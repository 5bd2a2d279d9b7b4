import pytest

from ninetoothed._tuning import timing


@pytest.fixture
def choices(tmp_path, monkeypatch):
    """The cache's files of what was tuned since the test began."""
    monkeypatch.setattr("ninetoothed._tuning.store.cache.cache_directory", lambda: tmp_path)
    return lambda: list(tmp_path.glob("auto_tuning/*.json"))


@pytest.fixture
def stated_times(monkeypatch):
    """The seconds that the next candidates are to take, so that no test depends on the load."""
    times = []

    def sampler(*_):
        if not times:
            pytest.fail("A candidate was timed.")
        seconds = times.pop(0)
        return lambda: seconds

    monkeypatch.setattr(timing, "sampler", sampler)
    yield times
    assert not times, "A candidate was not timed."
