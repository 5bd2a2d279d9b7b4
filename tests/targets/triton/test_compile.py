import dataclasses
import os
import subprocess
import sys

import pytest

from ninetoothed._errors import KernelError, Origin, UserError
from ninetoothed._targets.triton import check, compile_for_cuda, triton_fingerprint
from support.triton_sources import triton_source

AXPY = triton_source(
    "x: *fp32, y: *fp32",
    """
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(y + i, tl.load(x + i) * 3 + tl.load(y + i))
    """,
)


def test_compiles_without_a_gpu_or_the_cache_of_triton(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    kernel = compile_for_cuda(AXPY, 90)
    assert kernel.cubin.startswith(b"\x7fELF")
    assert ".target sm_90a" in kernel.ptx
    assert ".file" not in kernel.ptx
    assert (kernel.metadata["name"], kernel.metadata["num_warps"]) == ("kernel", 4)
    assert not list(tmp_path.iterdir())


def test_stops_after_ptx():
    kernel = compile_for_cuda(AXPY, 80, {"ptx_version": 80}, assemble=False)
    assert kernel.cubin is None
    assert ".version 8.0" in kernel.ptx


def test_divisibility_widens_accesses():
    arguments = tuple(dataclasses.replace(each, divisibility=16) for each in AXPY.arguments)
    aligned = dataclasses.replace(AXPY, arguments=arguments)
    assert "ld.global.v4" in compile_for_cuda(aligned, 80, assemble=False).ptx
    assert "ld.global.v4" not in compile_for_cuda(AXPY, 80, assemble=False).ptx


def test_exact_arithmetic_does_not_fuse():
    exact = dataclasses.replace(AXPY, exact_arithmetic=True)
    assert "fma." in compile_for_cuda(AXPY, 80, assemble=False).ptx
    assert "fma." not in compile_for_cuda(exact, 80, assemble=False).ptx


def test_the_environment_changes_nothing(monkeypatch):
    expected = compile_for_cuda(AXPY, 80)
    settings = {"TRITON_OVERRIDE_ARCH": "sm75", "TRITON_INTERPRET": "1", "DISABLE_LLVM_OPT": "1"}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    assert compile_for_cuda(AXPY, 80) == expected
    assert settings.items() <= os.environ.items()


def test_bad_options_are_refused():
    with pytest.raises(UserError, match="no option named num_wraps"):
        compile_for_cuda(AXPY, 80, {"num_wraps": 4})
    with pytest.raises(UserError, match="num_warps is 64"):
        check(dataclasses.replace(AXPY, num_warps=64))


HELPERS = """
@triton.jit
def written(x):
    return x + missing  # line 3

@triton.jit
def generated(x):
    return tl.arange(0, 3)
"""


@pytest.mark.parametrize(
    ("statement", "message", "line"),
    [
        ("tl.arange(0, 4) + tl.arange(0, 8)", "^Cannot make_shape_compatible", 9),
        ("written(1)", "^missing is not defined", 3),
        ("generated(1)", "^arange's range must be a power of 2", 9),
        ("tl.sum(tl.arange(0, 4), 3)", "^invalid axis 3", 9),
        ("tl.static_assert(False, 'too wide')", "^too wide", 9),
        ("1 +", "^invalid syntax", 9),
    ],
)
def test_a_mistake_is_shown_at_the_line_of_the_user(statement, message, line, capfd):
    with pytest.raises(KernelError, match=message) as raised:
        check(triton_source("x: *fp32", f"{statement}  # line 9", HELPERS))
    assert raised.value.origin == Origin("user.py", line)
    assert capfd.readouterr() == ("", "")


def test_a_failed_pass_is_shown_at_the_line_of_the_user(capfd):
    body = """
    i = tl.arange(0, 4)
    y = tl.inline_asm_elementwise("", "=r,r", [i], tl.int32, True, 8)  # line 5
    tl.store(x + i, y)
    """
    with pytest.raises(KernelError, match="Triton cannot compile this") as raised:
        compile_for_cuda(triton_source("x: *i32", body), 80)
    assert raised.value.origin == Origin("user.py", 5)
    assert capfd.readouterr() == ("", "")


def test_the_fingerprint_needs_no_import_and_follows_the_tools():
    script = (
        "import sys; from ninetoothed._targets.triton import triton_fingerprint\n"
        "print(triton_fingerprint()); assert 'triton' not in sys.modules"
    )

    def fingerprint(**variables):
        command = [sys.executable, "-c", script]
        return subprocess.check_output(command, env=os.environ | variables, text=True).strip()

    assert fingerprint() == triton_fingerprint()
    assert fingerprint(TRITON_PTXAS_PATH=sys.executable) != triton_fingerprint()
