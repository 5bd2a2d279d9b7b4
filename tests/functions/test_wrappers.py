"""What real wrappers ask of torch and Triton, with no GPU at hand."""

import functools
import sys

import pytest
import torch
import triton
import triton.language as tl
from torch import empty
from triton.runtime import driver

import ninetoothed
from ninetoothed import Tensor
from support.projects import run
from support.traced import Call, agrees, array, trace

BY_TORCH = {torch.float16: 1, torch.bfloat16: 2}
BY_TRITON = {tl.float16: 1, tl.bfloat16: 2}
BY_OURS = {ninetoothed.float16: 1, ninetoothed.bfloat16: 2}


def test_a_dtype_is_that_of_every_library():
    def is_bfloat16(x):
        return x.dtype is torch.bfloat16

    def function(x):
        assert isinstance(x, torch.Tensor)
        assert torch.is_tensor(x)
        for same in (torch.bfloat16, tl.bfloat16, ninetoothed.bfloat16):
            assert x.dtype == same
            assert same == x.dtype
        assert x.dtype not in (torch.float16, tl.float16, ninetoothed.float16)
        assert (lambda: BY_TORCH[x.dtype])() == (lambda: BY_TRITON[x.dtype])() == 2
        assert (lambda: BY_OURS.get(x.dtype))() == 2
        assert is_bfloat16(x)
        assert torch.finfo(x.dtype).eps == 2**-7
        assert x.dtype.is_floating_point
        assert isinstance(x.dtype, torch.dtype)
        assert str(x.dtype) == "torch.bfloat16"
        assert isinstance(x.shape, torch.Size)
        return empty(x.shape[1:], dtype=torch.promote_types(x.dtype, torch.float16))

    assert trace(function, array("m", 3, dtype="bf16")).parameters[1].dtype.name == "float32"


@functools.cache
def is_hopper():
    return torch.cuda.is_available() and torch.cuda.get_device_capability()[0] >= 9


def test_only_the_caches_that_a_function_uses_are_emptied():
    @functools.cache
    def unrelated():
        return object()

    def function(x):
        x.fill_(2 if is_hopper() else 1)

    kept = unrelated()
    is_hopper()
    traced = trace(
        function,
        array("n"),
        devices=("cuda",),
        architectures=(80, 90),
    )
    assert [Call()(x.steps[0].arguments[1]) for x in traced.paths] == [1, 2]
    assert unrelated() is kept


def test_the_architecture_is_known_and_the_processors_are_a_size():
    def function(x):
        with torch.cuda.device(x.device):
            count = torch.cuda.get_device_properties(x.device).multi_processor_count
        assert count == driver.active.utils.get_device_properties(0)["multiprocessor_count"]
        assert x.is_cuda == (x.device.type == "cuda")
        if x.is_cuda:
            assert is_hopper() == (driver.active.get_current_target().arch == 90)
        x.fill_(count * (2 if is_hopper() else 1))

    traced = trace(function, array("n"), devices=("cpu", "cuda"), architectures=(80, 86, 90))
    found = [(x.device, x.architectures, Call()(x.steps[0].arguments[1])) for x in traced.paths]
    assert found == [("cpu", None, 6), ("cuda", {80, 86}, 6), ("cuda", {90}, 12)]


@triton.jit
def double_kernel(x, out, count, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offsets, 2 * tl.load(x + offsets, offsets < count), offsets < count)


class Entry:
    """As libraries wrap a kernel, to keep a cache of their own."""

    def __init__(self, fn):
        self.fn = fn

    def __getitem__(self, grid):
        raise AssertionError("it would need a GPU")


wrapped = Entry(double_kernel)


class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        assert x.is_cuda
        out = torch.empty_like(x)
        wrapped[lambda meta: (triton.cdiv(int(x.numel()), meta["BLOCK"]),)](x, out, x.numel(), 64)
        ctx.save_for_backward(x)
        return out


@torch.library.custom_op("tests::double", mutates_args=())
def double(x: torch.Tensor) -> torch.Tensor:
    return Double.apply(x)


def test_a_kernel_gets_the_layout_of_empty_like_whatever_the_callers_is(device):
    check = agrees(lambda x: double(x), array("m", "n"))
    x = torch.randn(9, 13, device=device)
    for each in (x, x.T):
        for layout in range(3):
            check(each, layout=layout, reference=lambda x: 2 * x)
    with pytest.raises(ValueError, match="`x` to be contiguous"):
        check(x[:, ::2], reference=lambda x: 2 * x)


def test_a_function_can_tell_that_it_has_one_array_twice():
    def function(x, y, out):
        assert x.data_ptr() != x.clone().data_ptr()
        out.fill_(x.data_ptr() == y.data_ptr())

    compiled, (x, y, out) = ninetoothed.make(function, [Tensor(1)] * 3), torch.zeros(3, 1)
    for other in (x, y, x):
        compiled(x, other, out)
        assert out.item() == (other is x)


def test_a_constexpr_is_no_argument():
    def function(x, value):
        x.fill_(value)

    x = torch.zeros(3)
    ninetoothed.make(function, [Tensor(1), Tensor(0, constexpr=True, value=7)])(x)
    assert x.tolist() == [7] * 3


PROGRAM = """
import sys, numpy, ninetoothed
from ninetoothed import Tensor

def function(x):
    assert x.device.type == "cpu"
    return ninetoothed.zeros_like(x).copy_(x[0]).sum(0)

def late(x):
    import torch
    return torch.ones(x.shape[1], dtype=x.dtype, device=x.device)

x, out = numpy.arange(6, dtype="f").reshape(2, 3), numpy.empty(3, "f")
for each in (function, late):
    ninetoothed.make(each, [Tensor(2)])(x, out)
    print(out, "torch" in sys.modules)
"""


def test_torch_is_imported_only_by_the_function():
    assert run(sys.executable, "-c", PROGRAM).splitlines() == [
        "[0. 2. 4.] False",
        "[1. 1. 1.] True",
    ]
