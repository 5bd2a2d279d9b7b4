import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import ninetoothed
from ninetoothed._errors import KernelError, Origin
from ninetoothed._targets import cpu
from ninetoothed._targets.cpu.toolchain import SUPPORT_DIRECTORY
from support.cpu_kernels import CpuKernel
from support.triton_sources import triton_source

SCALE = triton_source(
    "x: *fp32, factor: fp32", "i = tl.arange(0, 64)\ntl.store(x + i, tl.load(x + i) * factor)"
)
BROAD = triton_source(
    "x: *fp16, y: *bf16, k: *i32, n: i32",
    """
    i = tl.arange(0, 32)
    tile = tl.load(x + i[:, None] * n + i[None, :], i[None, :] < n)
    v = tl.max(tl.dot(tile, tl.trans(tile)), 1) + tl.load(y + i * n) + tl.load(y + tl.load(k + i))
    v = tl.sort(tl.sin(v) + tl.erf(v) + tl.log(v) + tl.sigmoid(v) + libdevice.erfinv(v))
    tl.store(y + i, v + tl.atomic_max(k + i, i) + tl.rand(1, i), v > 0)
    """,
)


def available(command):
    if not shutil.which(command):
        pytest.skip(f"needs {command}")
    return command


def test_an_object_has_one_hidden_symbol_and_no_path(tmp_path):
    toolchain, translation = cpu.Toolchain(("cc",)), cpu.translate(BROAD)
    code = cpu.compile_object(translation, cpu.host_level(), "entry", toolchain)
    assert str(SUPPORT_DIRECTORY).encode() not in code
    assert code == cpu.compile_object(cpu.translate(BROAD), cpu.host_level(), "entry", toolchain)
    (tmp_path / "kernel.o").write_bytes(code)
    table = subprocess.check_output(["readelf", "-sW", tmp_path / "kernel.o"], text=True)
    rows = [row.split()[4:] for row in table.splitlines() if " GLOBAL " in row or " WEAK " in row]
    assert [(*row[:2], row[3]) for row in rows if row[2] != "UND"] == [("WEAK", "HIDDEN", "entry")]
    link = ["cc", "-shared", "kernel.o", "-Wl,--no-undefined", "-lm"]
    subprocess.run(link, cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    "command", ["g++", "clang++", "aarch64-linux-gnu-g++", "clang++ --target=aarch64-linux-gnu"]
)
def test_the_code_has_no_warnings(command):
    compiler, *target = command.split()
    warnings = ("-Wall", "-Wextra", "-Werror", "-Wno-psabi")
    toolchain = cpu.Toolchain((available(compiler), *target, *warnings))
    flags = ("-std=gnu++17", "-fsyntax-only", "-iquote", str(SUPPORT_DIRECTORY), "-x", "c++", "-")
    assert toolchain.run(*flags, text=cpu.translate(BROAD).text) == ""


@pytest.mark.parametrize("level", ["baseline", "avx2", "avx512_bf16"])
def test_clang_compiles_every_header_at_every_width(level):
    toolchain = cpu.Toolchain((available("clang++"),))
    if level not in cpu.levels(toolchain.machine):
        pytest.skip("needs x86-64")
    assert cpu.compile_object(cpu.translate(BROAD), level, "entry", toolchain).startswith(
        b"\x7fELF"
    )


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_kernels_share_the_code_of_a_product(compiler, tmp_path):
    def store(key, make):
        return kept[key] if key in kept else kept.setdefault(key, make())

    kept, toolchain = {}, cpu.Toolchain((available(compiler),))
    body = "x += tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)\ny = tl.load(x)\n"
    for name, factor in ("once", 1), ("twice", 2):
        source = triton_source("x: *fp32", f"{body}tl.store(x, tl.dot(y, y) * {factor})")
        arguments = cpu.translate(source), "baseline", name, toolchain, store
        (tmp_path / f"{name}.o").write_bytes(code := cpu.compile_object(*arguments))
    assert code == cpu.compile_object(*arguments)
    (key,) = kept
    assert key[:32].encode() in code
    link = [compiler, "-shared", "once.o", "twice.o", "-Wl,--no-undefined"]
    subprocess.run(link, cwd=tmp_path, check=True)


def test_the_record_is_that_of_the_public_header():
    def fields(path):
        text = cpu.Toolchain.default().run("-E", "-P", "-x", "c++", str(path))
        record = text[text.index("(*run)") :].partition("}")[0]
        return [declaration.split()[-1] for declaration in record.split(";")[1:-1]]

    public = Path(__file__).parents[3] / "csrc/include/ninetoothed/cpu_kernel.h"
    assert fields(SUPPORT_DIRECTORY / "kernel.hpp") == fields(public) != []


def test_the_flags_of_the_user_cannot_flush_subnormals():
    kernel = CpuKernel(
        SCALE,
        toolchain=cpu.Toolchain(("c++", "-Ofast", "-ffast-math", "-funsafe-math-optimizations")),
    )
    x = np.full(64, 2.0**-130, np.float32)
    kernel(x, 0.5)
    assert (x.view(np.int32) == 1 << 18).all()


def test_exact_arithmetic_never_fuses():
    body = "i = tl.arange(0, 64)\nv = tl.load(x + i)\ntl.store(x + i, v * v - 1)"
    x = np.random.default_rng(0).uniform(0.9, 1.1, 64).astype(np.float32)
    expected = x * x - 1
    CpuKernel(triton_source("x: *fp32", body, exact_arithmetic=True))(x)
    np.testing.assert_array_equal(x, expected)


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler --flag")
    with pytest.raises(cpu.ToolchainError, match=r"`no-such-compiler` cannot be run.*CXX"):
        cpu.compile_library(cpu.translate(SCALE), "baseline", "entry", cpu.Toolchain.default())


def test_only_useful_levels_are_built():
    gather = triton_source(
        "x: *fp32", "i = tl.arange(0, 64)\ntl.store(x + i * i, tl.load(x + i * 3))"
    )
    assert cpu.translate(SCALE).levels("x86_64") == ("baseline", "avx2", "avx512")
    assert cpu.translate(SCALE).levels("aarch64") == ("baseline",)
    assert cpu.translate(gather).levels("x86_64") == ("baseline",)


def test_a_report_names_the_line_of_the_user():
    source = triton_source("x: *fp32", "i = tl.arange(0, 64)\ntl.store(x + i * 2, 0)  # line 4")
    assert cpu.translate(source).report() == (
        'A store goes one element at a time, because its stride is 2.\n  File "user.py", line 4'
    )
    assert cpu.translate(SCALE).report() == "Nothing takes a slow path."


def test_fingerprints_need_no_triton():
    script = (
        "import sys; from ninetoothed._targets import cpu\n"
        "print(cpu.backend_fingerprint(), cpu.Toolchain.default().fingerprint, cpu.host_level())\n"
        "assert not {'triton', 'numpy'} & set(sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True, env=os.environ)
    toolchain = cpu.Toolchain.default()
    assert printed.split() == [cpu.backend_fingerprint(), toolchain.fingerprint, cpu.host_level()]
    assert cpu.Toolchain((*toolchain.command, "-g")).fingerprint != toolchain.fingerprint


def test_the_level_can_be_capped(monkeypatch):
    monkeypatch.setenv("NINETOOTHED_CPU_LEVEL", "Baseline")
    assert cpu.host_level.__wrapped__() == "baseline"


def test_a_kernel_is_explained_on_request(tmp_path, monkeypatch):
    def arrangement(x, out):
        return x.tile((64,)), out.tile((64,))

    def application(x, out):
        out = x + 1

    monkeypatch.setenv("NINETOOTHED_EXPLAIN_DIR", str(tmp_path))
    kernel = ninetoothed.make(
        arrangement, application, (ninetoothed.Tensor(1), ninetoothed.Tensor(1))
    )
    x, out = np.arange(200, dtype=np.float32)[::2], np.zeros(100, np.float32)
    kernel(x, out)
    np.testing.assert_array_equal(out, x + 1)
    code, source, report = (path.read_text() for path in sorted(tmp_path.iterdir()))
    assert "load_strided" in code
    assert "@triton.jit" in source
    assert "A load goes one element at a time unless its stride is 1" in report
    assert "out = x + 1" in report


def large_tiles(count):
    loads = [f"v{j} = tl.load(x + i + {j})  # line 3" for j in range(count)]
    stores = [f"tl.store(x + i + {j + 1}, v{j})" for j in range(count)]
    return triton_source("x: *fp64", "\n".join(["i = tl.arange(0, 1 << 20)", *loads, *stores]))


def test_a_large_tile_runs_on_a_small_stack():
    kernel, x = CpuKernel(large_tiles(2)), np.arange((1 << 20) + 2, dtype=np.float64)
    assert kernel.record.scratch_size > 8 << 20
    usual = threading.stack_size(256 << 10)
    thread = threading.Thread(target=kernel, args=(x,))
    thread.start()
    threading.stack_size(usual)
    thread.join()
    np.testing.assert_array_equal(x[1:], np.arange((1 << 20) + 1))


def test_too_much_scratch_is_refused():
    with pytest.raises(KernelError, match=r"72\.0 MiB of scratch.*limit is 64 MiB") as raised:
        cpu.translate(large_tiles(9))
    assert raised.value.origin == Origin("user.py", 3)
