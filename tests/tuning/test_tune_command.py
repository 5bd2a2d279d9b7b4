"""The work of `ninetoothed tune`, in this process."""

import sys

import pytest

from ninetoothed._errors import UserError
from ninetoothed._package.grid import make_grid
from ninetoothed._tuning.shapes import parse_request
from ninetoothed._tuning.space import Space
from ninetoothed._tuning.store.tuning_file import read_entries
from ninetoothed._tuning.tune_command import TuningRun
from support.tuning import ACCUMULATE, write_module


def tune(folder, device, *shapes, text=ACCUMULATE, blocks=(1, 1024), dtype="fp32", force=False):
    grid = make_grid({"dtype": dtype, "block_size": blocks})
    module = write_module(folder, text)
    space = Space.find(module, module.premake, grid, ["block_size"])
    path = folder / "winners.json"
    TuningRun(space, path, device, False, True).run(list(map(parse_request, shapes)), force)
    return read_entries(path)


@pytest.mark.parametrize("dtype", ["fp32", "bf16"])
def test_in_place_candidates_agree_and_are_timed(tmp_path, device, dtype):
    (entry,) = tune(tmp_path, device, "5000", dtype=dtype)
    assert entry.backend == device
    assert entry.shapes == {"x": (5000,), "total": (5000,)}
    assert 0 < entry.microseconds <= entry.untuned_microseconds


def test_the_fastest_wins_and_a_tie_goes_to_the_first(tmp_path, stated_times):
    stated_times += [2e-6, 1e-6, 1.005e-6, 1e-6]
    entries = tune(tmp_path, "cpu", "10", "20")
    assert [(x.winner["block_size"], x.microseconds, x.untuned_microseconds) for x in entries] == [
        (1024, 1, 2),
        (1, 1.005, 1.005),
    ]


def test_only_what_is_missing_or_outdated_is_timed_again(tmp_path, stated_times):
    def microseconds(*shapes, **options):
        return [entry.microseconds for entry in tune(tmp_path, "cpu", *shapes, **options)]

    stated_times += [number * 1e-6 for number in range(1, 7) for _ in range(2)]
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


@pytest.mark.parametrize("dtype", ["bf16", "float8_e5m2"])
def test_the_cpu_needs_no_torch(tmp_path, monkeypatch, dtype):
    monkeypatch.delitem(sys.modules, "torch")
    (entry,) = tune(tmp_path, "cpu", "64", dtype=dtype)
    assert entry.microseconds > 0
    assert "torch" not in sys.modules


def test_a_candidate_may_not_change_the_signature(tmp_path):
    text = ACCUMULATE.replace(
        "    tensors =", "    dtype = dtype if block_size > 1 else 'fp16'\n    tensors ="
    )
    with pytest.raises(UserError, match="block_size=1024 changes the parameter x"):
        tune(tmp_path, "cpu", "64", text=text)
