"""`ninetoothed tune`."""

import json
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch

import ninetoothed
from ninetoothed._errors import UserError
from ninetoothed._package.grid import make_grid
from ninetoothed._tuning import trials
from ninetoothed._tuning.file import read_entries
from ninetoothed._tuning.shapes import parse_request
from ninetoothed._tuning.space import Space
from ninetoothed._tuning.trial_arrays import disagreement
from ninetoothed._tuning.tuning_run import TuningRun
from support.projects import activated
from support.tuning import ACCUMULATE, command, write_module

OPTIONS = ("accumulate.py", "--grid", "dtype=float32 block_size=1,1024", "--tune", "block_size")


def tune(folder, device, *shapes, text=ACCUMULATE, blocks=(1, 1024), dtype="fp32", force=False):
    grid = make_grid({"dtype": dtype, "block_size": blocks})
    module = write_module(folder, text)
    space = Space.find(module, module.premake, grid, ["block_size"])
    path = folder / "winners.json"
    TuningRun(space, path, device, False, True).run(list(map(parse_request, shapes)), force)
    return read_entries(path)


@pytest.fixture
def stated_times(monkeypatch):
    """Replaces the timer, so that no test depends on the machine's load."""
    times = []
    monkeypatch.setattr(trials, "race", lambda calls, *_: times.pop(0)[: len(calls)])
    return times


@pytest.mark.parametrize("dtype", ["fp32", "bf16"])
def test_in_place_candidates_agree_and_are_timed(tmp_path, device, dtype):
    (entry,) = tune(tmp_path, device, "5000", dtype=dtype)
    assert entry.backend == device
    assert entry.shapes == {"x": (5000,), "total": (5000,)}
    assert 0 < entry.microseconds <= entry.untuned_microseconds


def test_the_fastest_wins_and_a_tie_goes_to_the_first(tmp_path, stated_times):
    stated_times += [[2e-6, 1e-6], [1.005e-6, 1e-6]]
    entries = tune(tmp_path, "cpu", "10", "20")
    assert [(x.winner["block_size"], x.microseconds, x.untuned_microseconds) for x in entries] == [
        (1024, 1, 2),
        (1, 1.005, 1.005),
    ]


def test_only_what_is_missing_or_outdated_is_timed_again(tmp_path, stated_times):
    def microseconds(*shapes, **options):
        return [entry.microseconds for entry in tune(tmp_path, "cpu", *shapes, **options)]

    stated_times += [[number * 1e-6] * 2 for number in range(1, 7)]
    assert microseconds("10") == [1]
    assert microseconds("10", "20") == [1, 2]
    assert microseconds(force=True) == [3, 4]
    assert microseconds(blocks=(1024, 1)) == [3, 4]
    assert microseconds(text=ACCUMULATE.replace("alpha * x", "x * alpha ")) == [5, 6]


def test_candidates_that_disagree_save_nothing_for_that_size(tmp_path, device):
    text = ACCUMULATE.replace("alpha * x", "x * (x.offsets() % x.shape[0] < 64)")
    message = (
        r"x=100 total=100:\n.*block_size=1024 does not agree with block_size=1: in total, 3\d "
    )
    with pytest.raises(UserError, match=message):
        tune(tmp_path, device, "100", "64", text=text)
    assert [each.shapes["x"] for each in read_entries(tmp_path / "winners.json")] == [(64,)]


def test_a_candidate_that_cannot_be_made_only_loses(tmp_path, device, capsys):
    text = ACCUMULATE.replace(
        "    tensors =", "    assert block_size > 1, 'too small'\n    tensors ="
    )
    (entry,) = tune(tmp_path, device, "64", text=text, blocks=(1024, 1))
    assert entry.winner == {"block_size": 1024}
    assert "block_size=1: left out" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("shape", "message"),
    [("8x8", "8x8 suits no point of the grid"), ("x=8,total=9", "The shapes are refused")],
)
def test_shapes_that_the_operator_would_refuse_are_refused(tmp_path, shape, message):
    with pytest.raises(UserError, match=message):
        tune(tmp_path, "cpu", shape)
    assert not (tmp_path / "winners.json").exists()


@pytest.mark.parametrize("library", [np, torch])
def test_agreement_allows_rounding_and_nothing_else(library):
    expected = library.asarray([[100.0, 1e-4], [float("nan"), float("inf")]])
    assert disagreement(expected * 1.001, expected, 2e-3) is None
    for index in np.ndindex(2, 2):
        actual = expected * 1
        actual[index] = 1
        assert f"1 of 4 elements differ, such as {list(index)}" in disagreement(
            actual, expected, 2e-3
        )
    assert disagreement(library.asarray([2**40 + 1]), library.asarray([2**40]), 2e-3)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_keeps_its_results_and_goes_on(tmp_path, stop):
    write_module(tmp_path)
    words = ["tune", *OPTIONS, "--device=cpu", *(f"--shape={size}" for size in range(500, 520))]
    with subprocess.Popen(
        [sys.executable, "-m", "ninetoothed", *words],
        cwd=tmp_path,
        env=activated(),
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stdout if line.startswith("[2/20]"))
        process.send_signal(stop)
        assert ("Stopped" in process.stdout.read()) == (stop == signal.SIGINT)
    file = tmp_path / "accumulate.tuning.json"
    earlier = json.loads(file.read_text())["entries"]
    assert 2 <= len(earlier) < 20

    output = command(*words, cwd=tmp_path)
    assert f"{len(earlier)} of 20 already tuned" in output
    assert "add TUNING_FILE accumulate.tuning.json" in output
    entries = json.loads(file.read_text())["entries"]
    assert (entries[: len(earlier)], len(entries)) == (earlier, 20)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (OPTIONS[:3], "There is nothing to tune"),
        (("missing.py",), "There is no file missing.py"),
        ((*OPTIONS, "--shape", "big"), "'big' is not a shape"),
        ((*OPTIONS, "--tuning-file", "accumulate.py"), "accumulate.py is damaged at line 1"),
    ],
)
def test_mistakes_end_without_a_traceback(tmp_path, words, message):
    write_module(tmp_path)
    output = command("tune", *words, cwd=tmp_path, fails=True)
    assert output.startswith("error: ")
    assert message in output
    assert (tmp_path / "accumulate.py").read_text() == ACCUMULATE


def test_a_lone_candidate_is_not_timed(tmp_path):
    write_module(tmp_path)
    words = ("accumulate.py", "--grid", "dtype=float32 block_size=8", "--tune", "block_size")
    assert command("tune", *words, cwd=tmp_path).strip().endswith("nothing to tune.")
    assert not list(tmp_path.glob("*.json"))


def test_other_tuners_apply_an_in_place_kernel_once_too(tmp_path, device):
    premake = write_module(tmp_path).premake
    configs = [(("fp32", block_size), {}, {}) for block_size in (64, 128)]
    built = ninetoothed.build(premake, configs, meta_parameters=["block_size"], caller=device)
    made = ninetoothed.make(*premake("fp32", ninetoothed.block_size(64, 128)))
    x, total = torch.ones(1000, device=device), torch.zeros(1000, device=device)
    built(x, 2.0, total, "fp32")
    made(x, 3.0, total)
    assert total.tolist() == [5] * 1000
