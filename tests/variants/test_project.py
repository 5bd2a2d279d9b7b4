"""BROADCAST in a CMake project."""

import pytest
import torch

import ninetoothed
from support.projects import Project, unwrapped


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project("broadcast", tmp_path_factory.mktemp("broadcast"))
    project.configure()
    project.build()
    return project


def test_from_c(project):
    assert project.run().splitlines() == [
        "run: 20 42 64 26 48 70",
        "launch: 10 21 32 13 24 35",
        "overlap: 0 2 4 3 5 7",
        "11: `bias` has shape (2,), which does not broadcast to the shape of `out`, (2, 3)",
    ]


@pytest.mark.parametrize(
    "shapes", [((), ()), ((5000,), (1,)), ((3, 64, 7, 7), (64, 1, 1)), ((90, 1), (2, 1, 80))]
)
def test_any_rank_from_python(project, shapes, device):
    activate = ninetoothed.load(project.binary / "libactivate.so").activate
    torch.manual_seed(0)
    x, bias = (torch.randn(shape, device=device) for shape in shapes)
    wanted = (x + bias).relu() * 0.5
    activate(x, bias, 0.5, out := torch.full_like(wanted, torch.nan))
    assert torch.equal(out, wanted)


def test_a_reduction_fails_to_configure(tmp_path):
    project = Project("broadcast", tmp_path)
    project.edit("activate.py", "x + bias", "x + ntl.sum(bias)")
    output = unwrapped(project.configure(fails=True))
    assert "BROADCAST needs an element-wise kernel, but `sum` does not" in output
    assert 'activate.py", line 11 out = ntl.maximum(x + ntl.sum(bias), 0) * scale' in output
    assert "Traceback" not in output
