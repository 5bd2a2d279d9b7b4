"""The tuning file that ships with the kernel library."""

import pytest
import torch
from torch.nn import functional

from ninetoothed import kernels
from ninetoothed._calling.ahead_of_time import build_and_load
from ninetoothed._package.grid import make_grid
from ninetoothed._package.grid_text import parse_grid
from ninetoothed._package.manifest import Manifest
from ninetoothed._package.sweep import sweep
from ninetoothed._targets.cuda import parse_architectures
from ninetoothed._tuning.shapes import resolve
from ninetoothed._tuning.space import Space
from ninetoothed._tuning.store.tuning_file import read_entries, shown
from ninetoothed._tuning.winners import sweep_tuned
from support.tuning import entry, write_entries, write_module

TUNED = [name for name in kernels.__all__ if hasattr(getattr(kernels, name), "tuning_candidates")]
TARGETS = parse_architectures(["80 90"])


def space_of(name, grid=None):
    module = getattr(kernels, name)
    grid = make_grid(parse_grid(grid) if grid else module.constexpr_param_grid)
    return Space.find(module, module.premake, grid, ())


@pytest.mark.parametrize("name", TUNED)
def test_each_size_suits_its_point_and_each_shipped_entry_is_current(name):
    space = space_of(name)
    sizes, winners = {}, {}
    for point in space.points():
        declared, key = space.declared_shapes(point), space.point_key(point)
        sizes[key] = [resolve(declared, each).shapes for each in space.requests(point, "cuda")]
        winners[key] = list(map(shown, space.candidates(point, "cuda")))
        assert len(sizes[key]) > 1 < len(winners[key])
    for each in read_entries(space.own_file):
        if each.kernel == name and each.backend == "cuda":
            assert each.shapes in sizes[space.point_key(each.point)]
            assert shown(each.winner) in winners[space.point_key(each.point)]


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
    space = space_of("matmul", "dtype=float16")
    operator, findings = sweep_tuned("op", space, ["cuda"], TARGETS, False, None)
    assert (findings.used, findings.problems) == (1, [])
    tuned = Manifest.of(operator, TARGETS, ())
    untuned = Manifest.of(sweep("op", space.premake, space.grid, ["cuda"]), TARGETS, ())
    assert tuned.record["grid"] == untuned.record["grid"]
    added = [kernel for kernel in tuned.kernels if kernel not in untuned.kernels]
    assert [(each.optional, *map(str, each.targets)) for each in added] == [(True, "sm_90")]


@pytest.mark.gpu
def test_the_winners_are_right_at_and_between_their_sizes(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("NINETOOTHED_LOG", "1")
    architecture = "".join(map(str, torch.cuda.get_device_capability()))
    monkeypatch.setenv("CUDAARCHS", f"{architecture}-real")
    targets = parse_architectures([f"{architecture}-real"])
    space = space_of("matmul", "dtype=float16")
    operator, findings = sweep_tuned("matmul", space, ["cuda"], targets, False, None)
    matmul = build_and_load(operator, "cuda", tmp_path)
    sizes = [(8, 4096, 4096), (5, 3008, 2000), (512,) * 3, (1000,) * 3, (1001,) * 3, (4096,) * 3]
    for m, n, k in sizes:
        a, b = torch.randn(m, k, device="cuda").half(), torch.randn(k, n, device="cuda").half()
        for operand in (b, b.T.contiguous().T):
            output = a.new_full((m, n), float("nan"))
            matmul(a, operand, output, "fp16")
            expected = a.double() @ b.double()
            torch.testing.assert_close(output.double(), expected, rtol=2e-3, atol=2e-2)
    assert capfd.readouterr().err.count(" chose ") == (12 if findings.used else 0)


def attend(causal):
    def reference(query, key, value, scale):
        visible = query.new_ones(query.shape[2], key.shape[2], dtype=torch.bool)
        visible = visible.tril(key.shape[2] - query.shape[2]) if causal else visible
        return functional.scaled_dot_product_attention(query, key, value, visible, scale=scale)

    return reference


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "point", "scalars", "reference"),
    [
        ("bmm", {}, (), torch.bmm),
        ("addmm", {}, (0.5, 2.0), lambda x, a, b, beta, alpha: beta * x + alpha * a @ b),
        ("conv2d", {"stride": 1, "padding": 1}, (), lambda *x: functional.conv2d(*x, padding=1)),
        ("attention", {"head_size": 128, "causal": False}, (0.1,), attend(causal=False)),
        ("attention", {"head_size": 64, "causal": True}, (0.1,), attend(causal=True)),
    ],
)
def test_the_other_winners_are_right(name, point, scalars, reference, tmp_path, monkeypatch):
    architecture = "{}{}-real".format(*torch.cuda.get_device_capability())
    monkeypatch.setenv("CUDAARCHS", architecture)
    point = {"dtype": "float16", **point}
    space = space_of(name, " ".join(f"{key}={value}".lower() for key, value in point.items()))
    targets = parse_architectures([architecture])
    operator, findings = sweep_tuned(name, space, ["cuda"], targets, False, None)
    assert findings.problems == []
    kernel = build_and_load(operator, "cuda", tmp_path)
    entries = [x for x in read_entries(space.own_file) if (x.kernel, x.point) == (name, point)]
    assert entries
    for each in entries:
        *inputs, output = (torch.randn(x, device="cuda").half() for x in each.shapes.values())
        kernel(*inputs, *scalars, output.fill_(torch.nan), *point.values())
        expected = reference(*(x.float() for x in inputs), *scalars)
        assert (output - expected).abs().max() < 2e-3 * expected.abs().max(), each.shapes
