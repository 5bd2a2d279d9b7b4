"""A project that builds as InfiniCore does: its own script, dispatcher and compiler commands."""

import ctypes
import shutil
import sys
from pathlib import Path

import pytest
import torch

import ninetoothed
from ninetoothed._errors import KernelError
from support.projects import ROOT, activated, run

PROJECT = Path(__file__).with_name("scripted")
STAND_IN = ROOT / "tests" / "csrc" / "launcher"
ARCHIVE = "libninetoothed_launcher.a"
STRICT = ("-Wall", "-Werror", "-fPIC")


def generate(folder, architectures):
    """Runs the script, and returns what it printed."""
    environment = activated(CUDAARCHS=architectures, PYTHONDONTWRITEBYTECODE=1)
    return run(sys.executable, PROJECT / "build_operators.py", folder, env=environment)


def link(folder, language, output):
    """With no include path, and no library but the archive, which must leave nothing undefined."""
    output.mkdir()
    sources = [*folder.glob("*.c"), *folder.glob("*.cpp")]
    run("cc", "-x", language, *STRICT, "-c", *sources, cwd=output)
    library = output / "libtheirs.so"
    objects = [*output.glob("*.o"), folder / ARCHIVE]
    run("c++", "-shared", "-pthread", "-Wl,--no-undefined", *objects, "-ldl", "-o", library)
    return library


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("their build") / "ninetoothed"
    return folder, generate(folder, "90-real")


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    path = tmp_path_factory.mktemp("driver") / "libcuda.so.1"
    options = ("-shared", "-fPIC", "-pthread", f"-Wl,-soname,{path.name}")
    run("cc", *options, STAND_IN / "cuda_stand_in.c", "-o", path)
    return path


def test_the_script_gets_past_a_point_that_is_too_large_with_one_warning(generated):
    folder, output = generated
    (notes,) = folder.glob("*.notes.txt")
    assert notes.name == "lookup_32768.notes.txt"
    assert "for sm_90: general is left out" in notes.read_text()
    assert output.count("Warning") == 1
    assert "their_kernels.py:" in output
    assert "lookup_32768 is too large for the GPU" in output
    assert "needs 262144 bytes of shared memory, and sm_90 has 232448" in output


@pytest.mark.parametrize("language", ["c", "c++"])
def test_the_folder_and_one_archive_are_all_that_a_program_needs(
    generated, driver, language, tmp_path
):
    folder, _ = generated
    library = link(folder, language, tmp_path / "objects")
    paths = [f"-I{folder}", f"-I{STAND_IN}", f"-Wl,--disable-new-dtags,-rpath,{driver.parent}"]
    run("cc", *STRICT, PROJECT / "main.c", *paths, library, driver, cwd=tmp_path)
    *calls, error = run(tmp_path / "a.out", env=activated(STAND_IN_GPUS="90")).splitlines()
    assert calls == [
        "with a bias: NINETOOTHED_SUCCESS, 4 programs of ELF",
        "garbage that is used: NINETOOTHED_BAD_TENSOR_SHAPE",
        "garbage: NINETOOTHED_SUCCESS, 4 programs of ELF",
        "null: NINETOOTHED_SUCCESS, 4 programs of ELF",
        "unreadable: NINETOOTHED_SUCCESS, 4 programs of ELF",
        "another dtype: NINETOOTHED_NOT_IMPLEMENTED",
        "small table: NINETOOTHED_SUCCESS, 1 programs of ELF",
        "large table: NINETOOTHED_DEVICE_ARCHITECTURE_NOT_SUPPORTED",
    ]
    assert "lookup_32768" in error
    assert "needs 262144 bytes of shared memory" in error


def test_the_folder_can_be_moved(generated, tmp_path):
    moved = shutil.copytree(generated[0], tmp_path / "elsewhere")
    (tmp_path / "user.c").write_text('#include "elsewhere/scale_13_1.h"\n')
    headers = run("cc", "-MM", tmp_path / "user.c", moved / "scale_13_1.cpp").split()
    assert all(Path(each).is_relative_to(tmp_path) for each in headers if each.endswith(".h"))


def test_the_guide_names_the_archive():
    assert ARCHIVE in (ROOT / "docs" / "migrating.md").read_text(encoding="utf-8")


def test_build_grid_still_refuses_what_is_too_large(generated, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDAARCHS", "90-real")
    monkeypatch.syspath_prepend(PROJECT)
    from their_kernels import premake_lookup

    with pytest.raises(KernelError, match="needs 262144 bytes of shared memory"):
        ninetoothed.build_grid(premake_lookup, {"size": [32768]}, "cuda", "lookup_32768", tmp_path)
    assert list(tmp_path.iterdir()) == []


class CTensor(ctypes.Structure):
    _fields_ = [(name, ctypes.c_void_p) for name in ("data", "shape", "strides")]


def described(vector):
    shape, strides = ctypes.c_uint64(vector.shape[0]), ctypes.c_int64(vector.stride(0))
    tensor = CTensor(vector.data_ptr(), ctypes.addressof(shape), ctypes.addressof(strides))
    tensor.kept = vector, shape, strides
    return tensor


@pytest.mark.gpu
def test_on_a_gpu(tmp_path):
    assert "lookup_32768 is too large" in generate(tmp_path / "ninetoothed", None)
    library = ctypes.CDLL(str(link(tmp_path / "ninetoothed", "c++", tmp_path / "objects")))
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    weight, unreadable = ctypes.c_double(0.5), CTensor(1, 1, 1)
    scalar = CTensor(ctypes.addressof(weight))

    for dtype, key in (torch.float16, 12), (torch.float32, 13):
        x = torch.randn(1001, device="cuda", dtype=dtype)[1:]
        bias = torch.randn(2000, device="cuda", dtype=dtype)[::2]
        for with_bias, given in enumerate([unreadable, described(bias)]):
            out = torch.full((1000,), torch.nan, device="cuda", dtype=dtype)
            tensors = described(x), given, scalar, unreadable, described(out)
            assert library.launch_scale(stream, *tensors, key, with_bias) == 0
            expected = 2 * x.double() + with_bias * 0.5 * bias.double()
            torch.testing.assert_close(out, expected.to(dtype))

    table = torch.randn(64, device="cuda", dtype=torch.float64)
    index = torch.randint(64, (200,), device="cuda", dtype=torch.int32)
    out = torch.full((200,), torch.nan, device="cuda", dtype=torch.float64)
    tensors = [described(each) for each in (table, index, out)]
    assert library.launch_lookup(stream, *tensors, 32768) == 8
    assert out.isnan().all()
    assert library.launch_lookup(stream, *tensors, 64) == 0
    assert torch.equal(out, table[index.long()])
