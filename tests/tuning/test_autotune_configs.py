"""The configs of `@triton.autotune` are candidates, for `KERNEL` and for operator functions."""

import json
import sys

import pytest
import torch

from ninetoothed._calling.operators import just_in_time
from ninetoothed._cli.kernel_module import find_premake
from ninetoothed._errors import UserError
from ninetoothed._package import user_code
from ninetoothed._targets import cuda
from ninetoothed._tuning.kernel_trials import variant_taken
from ninetoothed._tuning.space import Space
from ninetoothed._tuning.tune_command import TuningRun
from ninetoothed._tuning.winners import sweep_tuned

MODULE = """
import torch
import triton
import triton.language as tl
from ninetoothed import Symbol, Tensor

@triton.autotune([triton.Config({"BLOCK": block}) for block in (3, 32, 128)], ["n"])
@triton.jit
def negate(x, out, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offsets, -tl.load(x + offsets, offsets < n), offsets < n)

def launch(kernel, x, out):
    kernel[lambda meta: (triton.cdiv(len(out), meta["BLOCK"]),)](x, out, len(out))

def lone():
    return launch, [Tensor((Symbol("n"),), dtype="float32") for _ in range(2)]

def first_half(x):
    out = x.new_empty(len(x) // 2)
    launch(negate, x, out)
    return out

def function():
    return first_half, [Tensor((Symbol("n"),), dtype="float32")]
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    (tmp_path / "negating.py").write_text(MODULE)
    monkeypatch.setattr(user_code, "_prepare_imports", lambda folders: None)
    yield user_code.import_source(tmp_path / "negating.py")
    sys.modules.pop("negating", None)


def space_of(module, name, kernel, tune=()):
    return Space.find(module, find_premake(module, name, kernel), (), tune, name, kernel, True)


@pytest.mark.parametrize(
    ("name", "kernel", "tune"), [("lone", "negate", ["BLOCK"]), ("function", None, [])]
)
def test_a_call_takes_the_config_that_won_nearest(module, name, kernel, tune, device, tmp_path):
    space, file = space_of(module, name, kernel, tune), tmp_path / "tuning.json"
    assert TuningRun(space, file, device, False, False).run([{"n": 100}, {"n": 10**5}], False)
    document = json.loads(file.read_text())
    # Timing chose between those that compile. From here on, its choice is replaced by ours.
    assert all("BLOCK=3 " not in str(entry["winner"]) for entry in document["entries"])
    small, large = document["entries"]
    small["winner"], large["winner"] = {}, {"negate.config": "BLOCK=128 num_warps=4 num_stages=3"}
    file.write_text(json.dumps(document))

    targets = cuda.parse_architectures(["native"]) if device == "cuda" else ()
    operator, findings = sweep_tuned("negating", space, [device], targets, False, file)
    assert (findings.used, findings.problems) == (2, [])
    for size, block in ((90, 32), (70_000, 128)):
        call = just_in_time("negating", operator.points[0].specialization)
        x = torch.randn(size, device=device)
        out = torch.full((size if kernel else size // 2,), torch.nan, device=device)
        call(x, out)
        assert torch.equal(out, -x[: len(out)])
        taken, _ = variant_taken("negating", operator.points[0].specialization, [x, out])
        assert f"BLOCK={block})" in taken.kernel.text


def test_tune_names_only_what_a_grid_or_a_config_has(module):
    with pytest.raises(UserError, match="TUNE names SIZE, which the grid lacks"):
        space_of(module, "function", None, ["SIZE"])
