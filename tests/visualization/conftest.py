import pytest


@pytest.fixture
def shown(monkeypatch):
    """The figures that were shown, in place of their windows."""
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    figures = []
    monkeypatch.setattr(pyplot, "show", lambda **_: figures.append(pyplot.gcf()))
    yield figures
    pyplot.close("all")
