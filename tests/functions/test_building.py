"""An operator function through CMake and `build_grid`, and the tools that take what they build."""

import numpy as np
import pytest
import torch

import ninetoothed
from support.projects import run
from support.shipping import BACKENDS, QUICK, write_project

MODULE = """
import numpy as np

import ninetoothed
from ninetoothed import Symbol, Tensor


def shifted(x, value):
    if x.shape[0] > 200:
        raise ValueError(f"{x.shape[0]} rows are too many")
    out = ninetoothed.full((x.shape[0], x.shape[1] + 1), value / 2, x.dtype)
    out[:, 1:] = x
    return out, None, x[:, 0]


def premake(dtype):
    shape = Symbol("m"), Symbol("n", lower_bound=20, upper_bound=90)
    return shifted, [Tensor(shape, dtype=dtype), Tensor(0, dtype="float32")]


def reference(x, value):
    return np.pad(x, ((0, 0), (1, 0)), constant_values=value / 2), x[:, 0]


def wrong(x, value):
    return reference(x, value + 1)
"""
BODY = f"""
enable_testing()
ninetoothed_add_operator(shifted SOURCE shifted.py GRID dtype=float32 {BACKENDS})
ninetoothed_add_test(shifted REFERENCE reference)
ninetoothed_add_test(shifted REFERENCE wrong)
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = write_project(tmp_path_factory.mktemp("function"), BODY, {"shifted.py": MODULE})
    project.configure(QUICK)
    project.build()
    return project


def test_its_own_test_keeps_within_its_bounds(project, device):
    command = ("ctest", "--test-dir", project.binary, "--verbose", "--label-regex", device)
    output = run(*command, env=project.environment, fails=True)
    assert output.count("right for") == 1, output
    assert "x: float32, shape (1, 20)" in output or "x: float32, shape (1, 21)" in output, output


def test_it_loads_and_becomes_a_torch_op(project, device):
    library = ninetoothed.load(project.binary / "libshifted.so")
    operator = library.shifted.register_torch(f"tests::shifted_{device}")
    x = torch.randn(3, 20, device=device)
    out, first = torch.full((3, 21), torch.nan, device=device), x.new_full((3,), torch.nan)
    operator(x, 5.0, out, first)
    torch.testing.assert_close(
        (out, first), (torch.nn.functional.pad(x, (1, 0), value=2.5), x[:, 0])
    )
    with pytest.raises(ValueError, match="201 rows are too many"):
        library.shifted(x[:1].expand(201, -1), 5.0, out, first)


def test_build_grid_and_make_build_it_ahead_of_time(tmp_path):
    def lengths(x):
        return ninetoothed.full(x.shape[0], x.shape[1], x.dtype)

    def premake(dtype):
        return lengths, [ninetoothed.Tensor(2, dtype=dtype)]

    ninetoothed.build_grid(premake, {"dtype": ["float32"]}, "cpu", "lengths", tmp_path)
    assert "const NineToothedArray *out" in (tmp_path / "lengths.h").read_text()
    out = np.full(2, np.nan, np.float32)
    ninetoothed.make(*premake("float32"), caller="cpu")(np.empty((2, 30), np.float32), out)
    assert out.tolist() == [30, 30]
