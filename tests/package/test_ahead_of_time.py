"""`make` with a caller, `aot`, `build` and `build_grid`."""

import enum
import functools
import shlex
import shutil
import sys

import numpy as np
import pytest
import torch

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Tensor
from ninetoothed._errors import UserError
from support.projects import run


@pytest.fixture(autouse=True)
def one_architecture(monkeypatch):
    if not torch.cuda.is_available():
        monkeypatch.setenv("CUDAARCHS", "90-real")


def arrangement(x, alpha, out, width=48):
    return x.flatten().tile((width,)), alpha, out.flatten().tile((width,))


def scale(x, alpha, out):
    out = x * alpha


def shift(x, alpha, out):
    out = x + alpha


def premake(rank, dtype, width=64, application=scale):
    tensors = Tensor(rank, dtype=dtype), Tensor(0, dtype="fp32"), Tensor(rank, dtype=dtype)
    return functools.partial(arrangement, width=width), application, tensors


def premake_scale(rank, dtype, width=64):
    return premake(rank, dtype, width)


def result_of(kernel, x, *rest):
    out = torch.full_like(x, torch.nan)
    kernel(x, rest[0], out, *rest[1:])
    return out


def flags():
    outputs = (run(sys.executable, "-m", "ninetoothed", each) for each in ("cflags", "libs"))
    return [word for output in outputs for word in shlex.split(output)]


def test_make_writes_its_files_and_a_kernel_outlives_them(device, tmp_path):
    x = torch.randn(1000, device=device)[1:]
    options = {"caller": device, "kernel_name": "op", "output_dir": tmp_path / "out"}
    first = ninetoothed.make(*premake(1, "fp32", 48), **options)
    files = {path.name: path.stat().st_mtime_ns for path in (tmp_path / "out").iterdir()}
    runtime = {"ninetoothed.h", "ninetoothed", "libninetoothed_launcher.a"}
    assert files.keys() == {"op.h", "op.cpp", "op.so"} | (runtime if device == "cuda" else set())
    ninetoothed.make(*premake(1, "fp32", 48), **options)
    assert files == {path.name: path.stat().st_mtime_ns for path in (tmp_path / "out").iterdir()}

    second = ninetoothed.make(*premake(1, "fp32", 48, shift), **options)
    shutil.rmtree(tmp_path / "out")
    assert torch.equal(result_of(first, x, 0.5), x * 0.5)
    assert torch.equal(result_of(second, x, 2), x + 2)
    assert torch.equal(result_of(second, x, torch.tensor(3, dtype=torch.float16)), x + 3)
    with pytest.raises(RuntimeError, match="float64"):
        result_of(first, x.double(), 1)


def test_aot_takes_annotations_and_is_a_module_too(device):
    from ninetoothed.aot import aot

    def double(x: Tensor(1, dtype=ninetoothed.int32).tile((16,))):
        x = x * 2

    x = torch.arange(50, dtype=torch.int32, device=device)
    assert ninetoothed.aot.aot is aot
    ninetoothed.aot(double, caller=device, num_warps=1)(x)
    assert x.tolist() == list(range(0, 100, 2))


def test_cuda_code_builds_with_no_gpu_and_compiles_as_cxx(tmp_path):
    ninetoothed.make(*premake(1, "fp32"), caller="cuda", kernel_name="op", output_dir=tmp_path)
    assert "NINETOOTHED_IMAGE_CUBIN" in (tmp_path / "op.cpp").read_text()
    (tmp_path / "main.cpp").write_text('#include "op.h"\nint main() { return !&launch_op; }\n')
    run("c++", "main.cpp", "op.cpp", *flags(), cwd=tmp_path)
    run(tmp_path / "a.out")


class Mode(enum.Enum):
    SCALE = 3
    SHIFT = 5


def test_build_has_a_key_for_each_parameter_and_option(device, tmp_path):
    def premake_any(rank, mode, dtype=ninetoothed.float32, flag=None):
        return premake(rank, dtype, application=scale if mode is Mode.SCALE else shift)

    configs = [
        ((Mode.SCALE,), {}, {"num_warps": 2}),
        ((Mode.SCALE,), {}, {"num_warps": 2}),
        ((), {"mode": Mode.SHIFT, "dtype": ninetoothed.float16, "flag": False}, {"num_stages": 1}),
    ]
    bound = functools.partial(premake_any, 1)
    kernel = ninetoothed.build(bound, configs, caller=device, kernel_name="op", output_dir=tmp_path)
    header = " ".join((tmp_path / "op.h").read_text().split())
    assert "out, int mode_, int dtype_, int flag_, int num_warps_, int num_stages_);" in header
    x = torch.randn(100, device=device)
    assert torch.equal(result_of(kernel, x, 2, Mode.SCALE, "fp32", None, 2, None), x * 2)
    assert torch.equal(result_of(kernel, x.half(), 2, 5, 8, False, 0, 1), x.half() + 2)
    with pytest.raises(RuntimeError):
        result_of(kernel, x, 2, Mode.SHIFT, "fp32", None, 2, None)


def test_an_integer_for_a_float_is_a_value_and_not_a_position():
    def premake_offset(offset):
        def application(x, alpha, out):
            out = x * alpha + offset

        return premake(1, "fp32", application=application)

    configs = [((offset,), {}, {}) for offset in (2.0, 0.5, 1.0, 7)]
    kernel = ninetoothed.build(premake_offset, configs, caller="cpu")
    for offset in (1, 2, np.int8(2), 0.5, 7, 7.0):
        assert result_of(kernel, torch.ones(1), 10, offset).item() == 10 + offset
    with pytest.raises(RuntimeError, match="not built for offset=0, only for 2p0, 0p5, 1p0, 7"):
        result_of(kernel, torch.ones(1), 10, 0)


@pytest.mark.parametrize("caller", ["torch", "cpu", "cuda"])
@pytest.mark.parametrize(("name", "value"), [("num_warps", 3), ("num_stages", 2.0)])
def test_every_caller_refuses_the_same_options(caller, name, value):
    with pytest.raises(ValueError, match=f"{name} is {value}; it must be"):
        ninetoothed.make(*premake(1, "fp32"), caller=caller, **{name: value})


def test_tuning_may_leave_no_keys_and_passes_over_a_config_that_does_not_compile(device):
    def premake_depth(depth):
        def application(x, alpha, out):
            ntl.static_assert(depth > 1)
            out = x * alpha

        return premake(1, "bf16", application=application)

    configs = [((depth,), {}, {}) for depth in (1, 2)]
    kernel = ninetoothed.build(premake_depth, configs, meta_parameters=["depth"], caller=device)
    x = torch.randn(100, device=device).bfloat16()
    assert torch.equal(result_of(kernel, x, 4), x * 4)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_only_tuning_needs_a_gpu(tmp_path):
    configs = [((1, "fp32"), {"width": width}, {}) for width in (64, 128)]
    options = {"meta_parameters": ("width",), "kernel_name": "op", "output_dir": tmp_path}
    ninetoothed.build(premake_scale, configs[:1], **options)
    assert "int rank_, int dtype_);" in (tmp_path / "op.h").read_text()
    with pytest.raises(UserError, match="none was found"):
        ninetoothed.build(premake_scale, configs, **options)


def test_lazy_builds_at_the_first_call(tmp_path):
    configs = iter([((1, "fp32"), {}, {})])
    kernel = ninetoothed.build(premake_scale, configs, caller="cpu", output_dir=tmp_path, lazy=True)
    assert list(tmp_path.iterdir()) == []
    x, out = np.arange(3, dtype="float32"), np.empty(3, "float32")
    kernel(x, 2, out, 1, ninetoothed.float32, 64)
    assert out.tolist() == [0, 2, 4]
    assert (tmp_path / "scale.so").exists()


@pytest.mark.parametrize(
    ("configs", "options", "message"),
    [
        ([], {}, "at least one config"),
        ([((1, "fp32"), {})], {}, r"\(args, kwargs, options\)"),
        ([((1,), {}, {})], {}, "missing a required argument: 'dtype'"),
        ([((1, "fp32"), {}, {"warps": 4})], {}, "warps is not one of the options num_warps"),
        ([((1, "fp32"), {}, {})], {"meta_parameters": ["size"]}, "Choose from rank, dtype, width"),
        ([((1, "fp32"), {}, {})], {"kernel_name": "a-b"}, "'a-b' cannot name an operator"),
        ([((1, None), {}, {})], {}, "rank=1 dtype=none width=64"),
    ],
)
def test_a_bad_build_writes_nothing(configs, options, message, tmp_path):
    with pytest.raises(UserError, match=message):
        ninetoothed.build(premake_scale, configs, caller="cpu", output_dir=tmp_path, **options)
    assert list(tmp_path.iterdir()) == []


MAIN = """
#include <stdio.h>
#include "op.h"
int main(void) {
    float x[] = {1, 2, 3}, out[3];
    double alpha = 0.5;
    uint64_t size = 3;
    int64_t stride = 1;
    NineToothedTensor a = {x, &size, &stride}, b = {&alpha, 0, 0}, c = {out, &size, &stride};
    int result = launch_op_cpu(0, a, b, c, 1, 13);
    printf("%d %g %g %g", result, out[0], out[1], out[2]);
}
"""


@pytest.mark.parametrize("compiler", ["cc", "clang"])
def test_what_build_grid_writes_needs_only_a_c_compiler(compiler, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    grid = {"rank": range(1, 2), "dtype": (ninetoothed.float16, ninetoothed.float32)}
    ninetoothed.build_grid(premake_scale, grid, "cpu", "op", tmp_path, dtype_keys="infini")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["op.c", "op.h"]
    (tmp_path / "main.c").write_text(MAIN)
    run(compiler, "-Wall", "-Werror", "main.c", "op.c", *flags(), cwd=tmp_path)
    assert run(tmp_path / "a.out") == "0 0.5 1 1.5"
