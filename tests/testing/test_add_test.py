"""`ninetoothed_add_test` passes right kernels, and says what is wrong with the others."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import ninetoothed.kernels
from ninetoothed import _elements as elements
from ninetoothed._dtypes import find_data_type
from ninetoothed._errors import UserError
from ninetoothed._testing.declaration import Declaration
from ninetoothed._testing.placement import LAYOUTS, PlacedArray
from ninetoothed.testing import cases
from support.projects import Project, run, unwrapped
from support.shipping import BACKENDS, QUICK, write_project


def ctest(project, name, fails=False):
    command = ("ctest", "--test-dir", project.binary, "--verbose", "-R", f"^{re.escape(name)}$")
    output = run(*command, "--no-tests=error", fails=fails, env=project.environment)
    return re.sub(r"(?m)^\d+: ", "", output)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(Path(__file__).parent / "tested", tmp_path_factory.mktemp("tested") / "a b")
    project.configure(QUICK, f"-DBACKENDS={';'.join(BACKENDS.split()[1:])}")
    project.build()
    return project


@pytest.mark.parametrize(("name", "points"), [("right", 3), ("right.in_order", 3), ("sound", 1)])
def test_a_right_kernel_passes_at_every_point(project, name, points, device):
    assert ctest(project, f"{name}.{device}").count("right for") == points


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="needs a machine with no GPU")
def test_a_missing_gpu_is_a_skip(project):
    assert "right.cuda (Skipped)" in ctest(project, "right.cuda")


@pytest.mark.parametrize(
    ("name", "size", "complaint"),
    [
        ("wrong", 71, r"out\[70\] is .*, and the reference gives .* 1 of 71 elements are wrong"),
        ("unwritten", 1, r"out\[0\] is nan"),
        ("overrun", 1, r"The kernel writes outside out, at 1 offsets from 1 to 1"),
    ],
)
def test_a_faulty_kernel_fails_with_its_smallest_case(project, name, size, complaint, device):
    output = ctest(project, f"{name}.{device}", fails=True)
    assert f"FAULT={name}:\nThe smallest failing case is\n  x: float32, shape ({size},)" in output
    assert re.search(complaint, output)


def test_a_crash_shows_its_case(project):
    output = ctest(project, "wild.cpu", fails=True)
    assert "The test crashed" in output
    assert "x: float32, shape (2,), strides (1,), contiguous" in output


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("tight", "rtol=1e-06"),
        ("too_many", "takes (a, b, c, d), but the operator's inputs are (x, y, gain)"),
        ("raises", "return x.nothing"),
        ("misshapen", "the reference gives the shape () for out, which has rank 1"),
        ("absent", "has no function named absent"),
    ],
)
def test_a_mistake_in_the_reference(project, reference, message):
    output = ctest(project, f"right.{reference}.cpu", fails=True)
    assert message in output
    assert "Traceback" not in output


def test_mistakes_in_the_call(project, tmp_path):
    changed = Project(project.source, tmp_path)
    changed.edit("CMakeLists.txt", "test(right REF", "test(right NAME left REF")
    assert "NAME of one of its operators: right." in unwrapped(changed.configure(fails=True))


@pytest.mark.parametrize(
    "keywords", [{"inputs": {"x": (3,)}}, {"rtol": -1}, {"atol": {"float17": 1}}, {"rtol": "1"}]
)
def test_a_bad_declaration_is_refused(keywords):
    with pytest.raises((TypeError, ValueError), match=r"inputs|tolerance"):
        cases(**keywords)


def test_a_declaration_without_parentheses_is_refused():
    with pytest.raises(UserError, match="needs parentheses"):
        Declaration.of(cases(np.negative))


@pytest.mark.parametrize("name", ["bfloat16", "float8_e5m2", "float8_e4m3fn"])
def test_the_types_that_numpy_lacks_are_as_in_torch(name):
    dtype = find_data_type(name)
    bits = np.arange(256**dtype.size).astype(f"uint{8 * dtype.size}")
    stored = bits.view(elements.storage_type(dtype))
    values = torch.from_numpy(bits).view(getattr(torch, name)).float().numpy()
    np.testing.assert_array_equal(elements.decode(stored, dtype), values)
    values = np.where(np.isnan(values), np.nan, values)
    np.testing.assert_array_equal(elements.decode(elements.encode(values, dtype), dtype), values)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("is_output", [False, True])
def test_any_write_but_to_an_outputs_elements_is_seen(layout, is_output):
    values = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    array = PlacedArray(values, layout, is_output)
    assert np.array_equal(array.elements, values)
    assert (array.elements.ctypes.data % 16 == 2) == (
        layout == "misaligned"
    ) or layout == "reversed"
    array.elements[0, 0, 0] = 99
    array.memory[0] = 0
    assert array.stray_writes().tolist() == [-array.offset // 2, *[0] * (not is_output)]


# The decoder block's test covers five more.
LIBRARY = {
    "gelu": "ndim=2 dtype=float16 approximate=true",
    "swiglu": "ndim=1 dtype=float32 BROADCAST",
    "add_rms_norm": "ndim=2 dtype=float32 weight_dtype=bfloat16 CPU_LEVEL native",
    "max_pool2d": "dtype=float32 kernel_size=3 padding=1",
}


def test_the_library_of_kernels(tmp_path, device):
    """With NINETOOTHED_TEST_LIBRARY set, every kernel at each point of its default grid."""
    grids = {name: f"GRID {grid}" for name, grid in LIBRARY.items()}
    if os.environ.get("NINETOOTHED_TEST_LIBRARY"):
        grids = dict.fromkeys(ninetoothed.kernels.__all__, "")
    body = "".join(
        f"ninetoothed_add_operator({name} MODULE ninetoothed.kernels.{name} {grid} "
        f"BACKENDS {device})\nninetoothed_add_test({name} REFERENCE reference)\n"
        for name, grid in grids.items()
    )
    project = write_project(tmp_path, f"enable_testing()\n{body}")
    project.configure(QUICK)
    project.build()
    command = ("ctest", "--test-dir", project.binary, "--output-on-failure")
    assert run(*command, env=project.environment).count("Passed") == len(grids)
