"""Operators that CMake built from Python kernels, called from C and from Python on each device."""

import contextlib
import ctypes
import math
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from ninetoothed import load
from support import c_interface as c

FLOAT32 = 10
LAYOUTS = {
    "contiguous": lambda memory: memory[: 64 * 32].view(64, 32),
    "odd": lambda memory: memory[: 61 * 37].view(61, 37),
    "transposed": lambda memory: memory[: 64 * 32].view(32, 64).T,
    "rows 35 apart": lambda memory: memory[: 64 * 35].view(64, 35)[:, :32],
    "rows 48 apart": lambda memory: memory[: 64 * 48].view(64, 48)[:, :32],
    "every other column": lambda memory: memory[: 64 * 64].view(64, 64)[:, ::2],
    "one element in": lambda memory: memory[1 : 1 + 64 * 32].view(64, 32),
    "one element": lambda memory: memory[3:4].view(1, 1),
    "empty": lambda memory: memory[:0].view(0, 32),
}


@pytest.fixture
def library(built):
    return ctypes.CDLL(str(built / "libscale.so"))


@pytest.fixture
def scale(built):
    return load(built / "libscale.so").scale


def scale_run(library, x, alpha, out):
    return library.scale_run(None, c.array(x), ctypes.c_double(alpha), c.array(out))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("laid_out", ["input", "output", "both"])
@pytest.mark.parametrize("entry", ["run", "launch"])
def test_any_layout_gives_right_values_and_touches_nothing_else(
    library, device, layout, laid_out, entry
):
    view = LAYOUTS[layout]
    x = view(torch.randn(5000, device=device))
    memory = torch.full((5000,), math.nan, device=device)
    if laid_out == "output":
        x = x.clone(memory_format=torch.contiguous_format)
    out = memory[: x.numel()].view(x.shape) if laid_out == "input" else view(memory)

    if entry == "run":
        result = scale_run(library, x, 0.3, out)
    else:
        launch = library.launch_scale if device == "cuda" else library.launch_scale_cpu
        result = launch(None, c.tensor(x), c.scalar(0.3), c.tensor(out), FLOAT32)

    assert result == c.SUCCESS, c.last_error()
    assert torch.equal(out, x * torch.tensor(0.3))
    assert memory.isnan().sum() == memory.numel() - x.numel()


@pytest.mark.parametrize(
    ("dtype", "name", "passed_as", "alpha", "expected"),
    [
        (torch.float32, "fp32", torch.float64, 0.125, 1),
        (torch.float16, "fp16", torch.float16, 0.125, 1),
        (torch.bfloat16, "bf16", torch.bfloat16, 0.125, 1),
        (torch.int64, "i64", torch.int64, 2**40, 2**43),
    ],
)
def test_a_scalar_arrives_whole(library, scale, device, dtype, name, passed_as, alpha, expected):
    x = torch.full((1, 1), 8, dtype=dtype, device=device)
    outputs = torch.zeros(3, 1, 1, dtype=dtype, device=device)
    launch = library[f"launch_scale_{name}{'_cpu' if device == 'cpu' else ''}"]

    scale_run(library, x, alpha, outputs[0])
    launch(None, c.tensor(x), c.scalar(alpha, passed_as), c.tensor(outputs[1]))
    scale(x, alpha, outputs[2])

    assert outputs.flatten().tolist() == [expected] * 3


def test_negative_and_zero_strides(library, device):
    row, out = torch.randn(700, device=device), torch.zeros(3, 700, device=device)
    backwards = c.array(out, data=row[-1].data_ptr(), strides=c.sizes([0, -1]))

    assert library.scale_run(None, backwards, ctypes.c_double(2), c.array(out)) == c.SUCCESS
    assert torch.equal(out, 2 * row.flip(0).expand(3, -1))


def test_an_element_wise_kernel_runs_in_place_once(scale, device):
    x = torch.randn(700, 333, device=device)
    expected = x * 2

    scale(x, 2, x)

    assert torch.equal(x, expected)


def test_offsets_beyond_32_bits(scale, device):
    # Only the pages that are touched take memory on the CPU.
    x = torch.empty(2**31 + 64, dtype=torch.float16, device=device).as_strided((3, 16), (2**30, 1))
    expected = x.normal_() * 2

    scale(x, 2, x)

    assert torch.equal(x, expected)


@pytest.mark.gpu
@pytest.mark.parametrize("columns", [slice(None), slice(1, None)], ids=["whole", "sliced"])
def test_more_than_2_to_the_31_elements(scale, columns):
    x = torch.randn(65537, 32768 + (columns.start or 0), dtype=torch.float16, device="cuda")
    x = x[:, columns]
    out = torch.full(x.shape, math.nan, dtype=x.dtype, device="cuda")

    scale(x, 2, out)

    assert torch.equal(out, x.mul_(2))


@pytest.mark.parametrize("device_type", [0, 1])
def test_no_elements_need_no_memory_and_no_gpu(library, device_type):
    empty = c.array(torch.empty(0, 5), data=None, device=device_type)

    assert library.scale_run(None, empty, ctypes.c_double(2), empty) == c.SUCCESS


def test_a_refused_call_leaves_the_output_untouched(library, device):
    out = torch.ones(4, 4, device=device)

    assert scale_run(library, out.double(), 2, out) == c.BAD_DTYPE
    assert all(name in c.last_error() for name in ("float16", "bfloat16", "float32", "int64"))
    assert scale_run(library, out.view(2, 8), 2, out) == c.BAD_SHAPE
    assert "x: (2, 8), out: (4, 4)" in c.last_error()
    assert out.eq(1).all()


def test_first_calls_from_new_threads(scale, device):
    x = torch.randn(300, 300, device=device)
    outputs = torch.zeros(16, 300, 300, device=device)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda index: scale(x, index + 1, outputs[index]), range(16)))

    assert torch.equal(outputs, x * torch.arange(1, 17, device=device)[:, None, None])


def test_without_a_driver_only_gpu_calls_fail(library):
    with contextlib.suppress(OSError):
        ctypes.CDLL("libcuda.so.1")
        pytest.skip("there is a CUDA driver")
    x = torch.ones(2, 2)
    on_gpu = c.array(x, device=1)

    assert library.scale_run(None, on_gpu, ctypes.c_double(2), on_gpu) == c.DEVICE_NOT_FOUND
    assert "no CUDA driver" in c.last_error()
    assert (
        library.launch_scale_fp32(None, c.tensor(x), c.scalar(2), c.tensor(x)) == c.DEVICE_NOT_FOUND
    )
    assert library.scale_preload(None) == c.DEVICE_NOT_FOUND
    assert scale_run(library, x, 2, x) == c.SUCCESS
    assert x.eq(2).all()
