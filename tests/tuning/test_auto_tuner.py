import json
import time

import numpy as np
import pytest
import torch

from ninetoothed.auto_tuner import AutoTuner
from support.language import assert_close, poisoned


@pytest.mark.filterwarnings("error")
def test_auto_tuner(device, choices, monkeypatch):
    calls = []
    monkeypatch.setattr(time, "perf_counter", lambda: sum(calls))

    def taking(seconds):
        def function(x, *, step):
            calls.append(seconds)
            x += step
            return seconds

        return function

    def failing(x, *, step):
        raise RuntimeError("too much shared memory")

    def tuner():
        return AutoTuner([failing, taking(5), taking(2)], ["failing", "slow", "fast"])

    x = torch.zeros(3, device=device)
    assert tuner()(x, step=1) == 2
    assert_close(x, 1)
    (stored,) = choices()
    assert json.loads(stored.read_text())["answer"] == [None, 5, 2]
    calls.clear()
    assert tuner()(poisoned(3, device=device), step=1) == 2
    assert calls == [2]
    stored.write_text("{")
    assert tuner()(x, step=1) == tuner()(x[:2], step=1) == 2
    assert len(choices()) == 2


def test_timings_of_the_first_release_are_used(choices, stated_times, tmp_path):
    (tmp_path / "auto_tuning").mkdir()
    digest = "e977ec9f2b38b9e458ebed7fcdc71cd721d62ac6351c4f5936dc2d1446b31ec2"
    (tmp_path / "auto_tuning" / f"{digest}.json").write_text('{"version": 1, "answer": [2.0, 1.0]}')
    assert AutoTuner([lambda x: "a", lambda x: "b"], "ab")(np.zeros(3)) == "b"


@pytest.mark.parametrize(
    ("functions", "where"),
    [
        ((lambda x: x.fill(1), lambda x: x.fill(2)), "argument 1"),
        ((np.sin, np.cos), "the result"),
    ],
)
def test_functions_that_disagree_warn_and_the_fastest_runs(functions, where, choices, stated_times):
    stated_times += [2.0, 1.0]
    x, expected = np.zeros(3), np.zeros(3)
    with pytest.warns(UserWarning, match=f"b does not agree with a: in {where}, 3 of 3"):
        np.testing.assert_equal(
            (AutoTuner(functions, "ab")(x), x), (functions[1](expected), expected)
        )


def test_if_all_fail_the_first_error_is_raised_and_nothing_is_kept(choices):
    with pytest.raises(ZeroDivisionError):
        AutoTuner([lambda: 1 / 0, lambda: [][0]], "ab")()
    assert not choices()


@pytest.mark.gpu
@pytest.mark.filterwarnings("error")
def test_cupy_arrays_are_copied_compared_and_timed(choices):
    cupy = pytest.importorskip("cupy")
    x = cupy.zeros((4, 6), "float32")
    functions = [lambda x: cupy.add(x, 1, out=x), lambda x: cupy.add(x, 1.0001, out=x)]
    AutoTuner(functions, "ab")(x[:, ::2])
    np.testing.assert_allclose(x.get(), [[1, 0] * 3] * 4, rtol=1e-3)
    assert None not in json.loads(choices()[0].read_text())["answer"]
