"""examples/triton_wrapper, through CMake."""

import pytest
import torch

import ninetoothed
from support.shipping import BACKENDS, QUICK, example, tools


@pytest.fixture(scope="module")
def project(tools, tmp_path_factory):
    project = example("triton_wrapper", tmp_path_factory.mktemp("wrapper"), tools)
    project.edit("CMakeLists.txt", "GRID", f"{BACKENDS} GRID")
    project.configure(QUICK)
    project.build()
    return project


@tools("Ninja", "newest")
class TestTheExample:
    def test_c_gets_each_result(self, project):
        row = torch.cat((torch.tensor([2.0, 4, 6]), torch.zeros(4997)))
        lines = project.run().splitlines()
        for line, scaled in zip(lines, (row[:3] / 2, row / 0.5, row), strict=True):
            assert " ".join(f"{share:.3f}" for share in scaled.softmax(0)[:3]) in line

    def test_each_path_matches_torch(self, project, device):
        softmax = ninetoothed.load(project.binary / "libsoftmax.so").softmax
        for columns in (1, 513, 1024, 1025, 140_000):
            for x in (torch.randn(3, columns), torch.randn(columns, 3).T):
                out = torch.full((3, columns), torch.nan, device=device)
                softmax(x.to(device), 0.5, out)
                torch.testing.assert_close(out.cpu(), (x / 0.5).softmax(1), rtol=1e-4, atol=0)
