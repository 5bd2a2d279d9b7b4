"""Tuning the kernel library: its candidates, and users' files."""

import pytest
import torch

from ninetoothed import kernels
from ninetoothed._calling.ahead_of_time import build_and_load
from ninetoothed._package.grid import make_grid
from ninetoothed._package.grid_text import parse_grid
from ninetoothed._package.manifest import Manifest
from ninetoothed._package.sweep import sweep
from ninetoothed._targets.cuda import parse_architectures
from ninetoothed._tuning.shapes import resolve
from ninetoothed._tuning.space import Space
from ninetoothed._tuning.winners import sweep_tuned
from ninetoothed.kernels._products import gpu
from support.tuning import entry, write_entries, write_module

TUNED = [name for name in kernels.__all__ if hasattr(getattr(kernels, name), "tuning_candidates")]
TARGETS = parse_architectures(["80 90"])


def space_of(name, grid=None):
    module = getattr(kernels, name)
    grid = make_grid(parse_grid(grid) if grid else module.constexpr_param_grid)
    return Space.find(module, module.premake, grid, ())


@pytest.mark.parametrize("name", TUNED)
def test_each_size_suits_its_point(name):
    space = space_of(name)
    for point in space.points():
        declared = space.declared_shapes(point)
        sizes = [resolve(declared, each).shapes for each in space.requests(point, "cuda")]
        assert len(sizes) > 1 < len(space.candidates(point, "cuda"))


WRAPPER = """from ninetoothed.kernels import attention


def premake(dtype, block_size_m=64):
    return attention.premake(dtype, 64, True, block_size_m)
"""


def problems_of(module, kernel_hash, folder):
    made_up = entry(
        kernel=module.__name__.rpartition(".")[2],
        point={"dtype": "float16"},
        shapes=dict.fromkeys(["query", "key", "value", "output"], (1, 4, 512, 64)),
        winner={"block_size_m": 128},
        kernel_hash=kernel_hash,
    )
    grid = make_grid(parse_grid("dtype=float16 block_size_m=64,128"))
    space = Space.find(module, module.premake, grid, ["block_size_m"])
    file = write_entries(folder / "t.json", made_up)
    _, findings = sweep_tuned("op", space, ["cpu"], [], False, file)
    assert findings.used == 1
    return findings.problems


# In each pair are the hashes that users' files hold: from the first release, and from later ones.
@pytest.mark.parametrize("recorded", ["45e35e8b7a88", "library-d19a441e6eb8"])
def test_our_edits_to_a_kernel_do_not_date_an_entry(recorded, tmp_path):
    assert problems_of(kernels.attention, recorded, tmp_path) == []


@pytest.mark.parametrize("recorded", ["1809debc53a9", "library-135e23d6f084"])
def test_nor_that_of_a_kernel_that_is_built_on_it(recorded, tmp_path):
    assert problems_of(write_module(tmp_path, WRAPPER), recorded, tmp_path) == []


def test_the_users_own_edit_to_such_a_kernel_does(tmp_path):
    edited = write_module(tmp_path, WRAPPER.replace("True", "False"))
    [problem] = problems_of(edited, "library-135e23d6f084", tmp_path)
    assert "the kernel has been edited" in problem


def test_a_winner_too_large_for_sm_80_adds_one_kernel_for_sm_90(tmp_path, monkeypatch):
    # Four stages of this tile take 192 KiB of shared memory.
    tile = {"block_size_m": 128, "block_size_n": 256, "block_size_k": 64}
    made_up = entry(
        kernel="matmul",
        device="sm_90",
        point={"dtype": "float16"},
        shapes=dict.fromkeys(["a", "b", "output"], (2048, 2048)),
        winner={**tile, "num_warps": 8, "num_stages": 4},
    )
    monkeypatch.setattr(kernels.matmul, "tuning_file", write_entries(tmp_path / "t.json", made_up))
    monkeypatch.setattr(gpu, "SHORTCUTS", gpu.SHORTCUTS[:1])  # The others take long to trace.
    space = space_of("matmul", "dtype=float16")
    operator, findings = sweep_tuned("op", space, ["cuda"], TARGETS, False, None)
    assert (findings.used, findings.problems) == (1, [])
    tuned = Manifest.of(operator, TARGETS, ())
    untuned = Manifest.of(sweep("op", space.premake, space.grid, ["cuda"]), TARGETS, ())
    assert tuned.record["grid"] == untuned.record["grid"]
    added = [kernel for kernel in tuned.kernels if kernel not in untuned.kernels]
    assert [(each.optional, *map(str, each.targets)) for each in added] == [(True, "sm_90")]


@pytest.mark.gpu
def test_a_users_winner_is_right_and_is_taken_near_its_size(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("NINETOOTHED_LOG", "1")
    architecture = "".join(map(str, torch.cuda.get_device_capability()))
    monkeypatch.setenv("CUDAARCHS", f"{architecture}-real")
    targets = parse_architectures([f"{architecture}-real"])
    tile = {"block_size_m": 64, "block_size_n": 64, "block_size_k": 128}
    made_up = entry(
        kernel="matmul",
        device=f"sm_{architecture}",
        point={"dtype": "float16"},
        shapes=dict.fromkeys(["a", "b", "output"], (512, 512)),
        winner={**tile, "num_warps": 4, "num_stages": 4},
    )
    file = write_entries(tmp_path / "t.json", made_up)
    space = space_of("matmul", "dtype=float16")
    operator, _ = sweep_tuned("matmul", space, ["cuda"], targets, False, file)
    matmul = build_and_load(operator, "cuda", tmp_path)
    for m, n, k in (512, 512, 512), (500, 600, 512), (8, 4096, 4096):
        a, b = torch.randn(m, k, device="cuda").half(), torch.randn(k, n, device="cuda").half()
        output = a.new_full((m, n), float("nan"))
        matmul(a, b, output, "fp16")
        torch.testing.assert_close(output.double(), a.double() @ b.double(), rtol=2e-3, atol=2e-2)
        assert (" chose " in capfd.readouterr().err) == (m > 8)
