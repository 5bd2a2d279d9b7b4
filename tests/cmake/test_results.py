"""A library that CMake built gives torch's results, for any layout."""

import shutil

import pytest
import torch

import ninetoothed
from support.projects import ROOT, Project

BUILDS = [
    pytest.param(("cpu", "BACKENDS;cpu"), id="cpu"),
    pytest.param(("cuda", "CUDA_ARCHITECTURES;native"), id="cubin", marks=pytest.mark.gpu),
    pytest.param(("cuda", "CUDA_ARCHITECTURES;80-virtual"), id="ptx", marks=pytest.mark.gpu),
]

LAYOUTS = {
    "contiguous": lambda make: make(64, 2048),
    "ragged": lambda make: make(37, 1001),
    "transposed": lambda make: make(300, 70).T,
    "sliced": lambda make: make(64, 35)[:, :32],
    "stepped": lambda make: make(40, 600)[::2, ::3],
    "misaligned": lambda make: make(1 + 32 * 1024)[1:].view(32, 1024),
    "empty": lambda make: make(0, 5),
}


@pytest.fixture(scope="module", params=BUILDS)
def built(request, tmp_path_factory):
    device, options = request.param
    project = Project("scale", tmp_path_factory.mktemp("results"))
    shutil.copy(ROOT / "examples/quickstart/kernels/swiglu.py", project.source / "scale.py")
    project.configure(f"-DOPTIONS=GRID;ndim=2;dtype=float16;{options}")
    project.build("--target", "scale")
    return device, ninetoothed.load(project.binary / "libscale.so").scale


def assert_is_swiglu(gate, up, out):
    expected = torch.nn.functional.silu(gate.float()) * up.float()
    torch.testing.assert_close(out, expected.half())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout(built, layout):
    device, swiglu = built
    torch.manual_seed(0)
    gate, up, out = (
        LAYOUTS[layout](lambda *shape: torch.randn(shape, device=device).half()) for _ in range(3)
    )
    swiglu(gate, up, out.fill_(torch.nan))
    assert_is_swiglu(gate, up, out)


@pytest.mark.parametrize("built", BUILDS[1:], indirect=True)
def test_more_elements_than_32_bits_count(built):
    device, swiglu = built
    gate = torch.randn(65537, 32768, device=device, dtype=torch.float16)
    out = torch.full_like(gate, torch.nan)
    swiglu(gate, gate, out)
    for rows in (slice(0, 2), slice(-3, None)):
        assert_is_swiglu(gate[rows], gate[rows], out[rows])
