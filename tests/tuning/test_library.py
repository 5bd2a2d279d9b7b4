"""The tuning file that ships with the kernel library."""

import pytest
import torch

from ninetoothed import kernels
from ninetoothed._backends.cuda import parse_architectures
from ninetoothed._emit.grid import make_grid, parse_grid
from ninetoothed._emit.tuning.space import Space
from ninetoothed._emit.tuning.winners import sweep_tuned
from ninetoothed._runtime.ahead_of_time import build_and_load

TUNED = [name for name in kernels.__all__ if hasattr(getattr(kernels, name), "tuning_candidates")]
TARGETS = parse_architectures(["80 90"])


def space_of(name, grid=None):
    module = getattr(kernels, name)
    grid = make_grid(parse_grid(grid) if grid else module.constexpr_param_grid)
    return Space.find(module, module.premake, grid, ())


@pytest.mark.gpu
def test_the_winners_are_right_at_and_between_their_sizes(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("NINETOOTHED_LOG", "1")
    architecture = "".join(map(str, torch.cuda.get_device_capability()))
    monkeypatch.setenv("CUDAARCHS", f"{architecture}-real")
    targets = parse_architectures([architecture])
    space = space_of("matmul", "dtype=float16")
    operator, _ = sweep_tuned("matmul", space, ["cuda"], targets, False, None)
    matmul = build_and_load(operator, "cuda", tmp_path)
    sizes = [(8, 4096, 4096), (5, 3008, 2000), (512,) * 3, (1000,) * 3, (1001,) * 3, (4096,) * 3]
    for m, n, k in sizes:
        a, b = torch.randn(m, k, device="cuda").half(), torch.randn(k, n, device="cuda").half()
        for operand in (b, b.T.contiguous().T):
            output = a.new_full((m, n), float("nan"))
            matmul(a, operand, output, "fp16")
            expected = a.double() @ b.double()
            torch.testing.assert_close(output.double(), expected, rtol=2e-3, atol=2e-2)
    assert capfd.readouterr().err.count(" chose ") == (12 if architecture == "90" else 0)
