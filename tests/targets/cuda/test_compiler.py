import dataclasses
import subprocess
from pathlib import Path

import pytest

from ninetoothed._errors import KernelError, UserError
from ninetoothed._targets.cuda import Target, compile_images, compiler, target_for_gpu
from ninetoothed._targets.cuda.architectures import SHARED_MEMORY, runs_on
from support.triton_sources import triton_source

SCALE = triton_source(
    "x: *fp32, flag: i1, half: fp16, brain: bf16, byte: u8, wide: i64, unused: fp64",
    "tl.store(x + wide, tl.where(flag, half.to(tl.float32) * brain + byte, 0.0))",
    num_warps=2,
)


@pytest.mark.parametrize("architecture", sorted(SHARED_MEMORY.keys() - {110}))
def test_each_architecture_compiles(architecture):
    (image,) = compile_images(SCALE, Target(architecture))
    assert image.data.startswith(b"\x7fELF")
    assert (image.kind, image.architecture, image.threads) == ("cubin", architecture, 64)


@pytest.mark.parametrize("gpu", [72, 88, 101, 110, 130])
def test_a_gpu_that_triton_may_not_know_gets_code_that_runs_on_it(gpu):
    (image,) = compile_images(SCALE, target_for_gpu(gpu))
    assert runs_on(image, gpu)


def test_ptx_is_checked_even_where_no_cubin_is_made():
    source = triton_source("x: *fp32", "tl.extra.cuda.gdc_wait()\ntl.store(x, 1.0)")
    assert compile_images(source, Target(90))
    for architecture in 70, 75, 80:
        assert compile_images(SCALE, Target(architecture, cubin=False, ptx=True))
        with pytest.raises(KernelError, match=r"griddepcontrol.* requires .target sm_90"):
            compile_images(source, Target(architecture, cubin=False, ptx=True))


def test_fallback_ptx_suits_old_drivers_and_newer_gpus(tmp_path):
    import triton

    cubin, ptx = compile_images(SCALE, Target(80, ptx=True))
    assert compile_images(SCALE, Target(80)) == (cubin,)
    assert compile_images(SCALE, Target(80, cubin=False, ptx=True)) == (ptx,)
    assert b".version 8.0\n.target sm_80\n" in ptx.data
    (tmp_path / "kernel.ptx").write_bytes(ptx.data)
    ptxas = Path(triton.__file__).parent / "backends/nvidia/bin/ptxas"
    subprocess.run([ptxas, "--gpu-name=sm_90", "kernel.ptx"], cwd=tmp_path, check=True)


def test_a_parameter_layout_that_the_launcher_does_not_expect_is_refused(monkeypatch):
    compile_for_cuda = compiler.compile_for_cuda

    def narrow_a_parameter(*arguments, **options):
        kernel = compile_for_cuda(*arguments, **options)
        return dataclasses.replace(kernel, ptx=kernel.ptx.replace(".param .u64", ".param .u32", 1))

    monkeypatch.setattr(compiler, "compile_for_cuda", narrow_a_parameter)
    with pytest.raises(KernelError, match=r"parameters of \[4, 1, 2, 2, 1, 8, 8, 8, 8\] bytes"):
        compile_images(SCALE, Target(80))


@pytest.mark.parametrize("architecture", [80, 90, 100])
def test_code_that_ptxas_refuses_is_the_kernels_fault(architecture):
    body = 'tl.inline_asm_elementwise("nonsense;", "=r", [], tl.int32, False, 1)'
    with pytest.raises(KernelError, match="nonsense"):
        compile_images(triton_source("x: *fp32", body), Target(architecture))


@pytest.mark.parametrize("fault", ["killed", "cut short"])
def test_a_ptxas_that_does_not_finish_is_not_the_kernels_fault(fault, monkeypatch):
    real_run = subprocess.run

    def run(command, **options):
        if "-o" in command and fault == "killed":
            raise subprocess.CalledProcessError(-9, command)
        result = real_run(command, **options)
        if "-o" in command:
            cubin = Path(command[command.index("-o") + 1])
            cubin.write_bytes(cubin.read_bytes()[:-1])
        return result

    monkeypatch.setattr(subprocess, "run", run)
    with pytest.raises(UserError, match="did not finish") as caught:
        compile_images(SCALE, Target(80))
    assert not isinstance(caught.value, KernelError)
