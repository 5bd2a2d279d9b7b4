"""`KERNEL`: plain Triton kernels as operators."""

import ctypes
import mmap

import numpy as np
import pytest
import torch
import triton.language as tl

from ninetoothed._calling.ahead_of_time import build_and_load
from ninetoothed._calling.operators import just_in_time
from ninetoothed._errors import UserError
from ninetoothed._functions.lone_kernel import traced_premake
from ninetoothed._package import user_code
from ninetoothed._package.grid import make_grid
from ninetoothed._package.sweep import sweep
from support import c_interface, plain_kernels
from support.projects import run
from support.shipping import QUICK, example, tools


def specialize(kernel, module=plain_kernels, premake=None, **grid):
    traced = traced_premake(module, kernel, premake or f"premake_{kernel}")
    (point,) = sweep(kernel, traced, make_grid(grid), ("cpu", "cuda")).points
    return point.specialization


@pytest.fixture(scope="module")
def bmm():
    return just_in_time("bmm", specialize("bmm"))


def test_all_that_a_kernel_uses_is_copied_with_it(device):
    specialization = specialize("mixed", ndim=2, BLOCK=64, KIND="float16")
    assert {x.kernel.num_warps for x in specialization.all_variants() if x.device == "cuda"} == {2}
    kernel = just_in_time("mixed", specialization)
    x = torch.randn(7, 31, device=device)
    out, count = torch.full_like(x, torch.nan), torch.zeros(1, dtype=torch.int32, device=device)
    kernel(x, 1.5, out, count)
    torch.testing.assert_close(out, 1.5 * 2 * ((x.half().float().tanh() + 0.5).abs() - 3))
    assert count.item() == 4

    with pytest.raises(ValueError, match=r"needs x\.shape == out\.shape"):
        kernel(x, 1.5, out[:3], count)
    with pytest.raises(ValueError, match=r"`x` to be contiguous.*strides \(1, 31\)"):
        kernel(x.T, 1.5, out.view(31, 7), count)


@pytest.mark.parametrize("sizes", [(3, 33, 17, 20), (2, 32, 48, 64), (1, 1, 1, 1), (0, 4, 4, 4)])
@pytest.mark.parametrize("transposed", [False, True])
def test_three_axes_with_autotune_and_heuristics(bmm, sizes, transposed, device):
    batch, m, n, k = sizes
    a, b = torch.randn(batch, m, k, device=device), torch.randn(batch, k, n, device=device)
    if transposed:
        b = b.mT.contiguous().mT
    c = torch.full((batch, m, n), torch.nan, device=device)
    bmm(a, b, c)
    torch.testing.assert_close(c.double(), a.double() @ b.double(), rtol=1e-4, atol=1e-4)


def test_an_input_that_overlaps_the_output_is_read_first(bmm, device):
    whole, b = torch.randn(4, 32, 32, device=device), torch.randn(3, 32, 32, device=device)
    expected = whole[:-1].double() @ b.double()
    bmm(whole[:-1], b, whole[1:])
    torch.testing.assert_close(whole[1:].double(), expected, rtol=1e-4, atol=1e-4)


def test_each_hint_has_its_guard():
    paths = [x for x in specialize("bmm", TILE=32).paths if x.device == "cuda"]
    assert [x.guards[0].description for x in paths] == ["k % 32 == 0", "k % 32 != 0"]
    variants = {x.name: x for x in paths[0].steps[0].specialization.variants}
    fastest = variants["aligned"]
    hinted = {each.name for each in fastest.kernel.arguments if each.divisibility == 16}
    assert hinted == {"a", "b", "c", "n", "a_0", "a_1", "b_0", "b_1"}
    guards = {guard.description for guard in fastest.guards}
    assert guards >= {f"{name} to be a multiple of 16" for name in hinted} | {"a_2 to be 1"}
    assert "TILE=32" in fastest.kernel.text
    assert list(variants)[-1] == "64-bit"


@pytest.mark.parametrize("loop", ["for", "while"])
def test_reads_and_writes_are_told_apart(loop):
    parameters = specialize("walk", LOOP=loop).parameters
    assert [(x.read, x.written) for x in parameters] == [(True, False), (False, True), (False,) * 2]


@pytest.mark.skipif(not hasattr(tl, "atomic_store"), reason="needs Triton 3.9")
def test_atomic_loads_and_stores_are_told_apart():
    parameters = specialize("signal").parameters
    assert [(x.read, x.written) for x in parameters] == [(True, False), (False, True), (False,) * 2]


def test_scalars_keep_their_types(device):
    kernel = just_in_time("choose", specialize("choose"))
    flags = torch.tensor([True, False, True] * 3, device=device)
    out = torch.zeros(9, dtype=torch.float64, device=device)
    kernel(flags[:2], True, 0.5, 0.1, out[:2])
    assert out[:3].tolist() == [2**33 + 0.5, 2**33 + 0.1, 0]
    with pytest.raises(ValueError, match=r"needs 0 < out\.numel\(\) <= 8"):
        kernel(flags, True, 0.5, 0.1, out)


def test_a_local_does_not_hide_a_name_from_another_module():
    out = np.zeros(9, np.int32)
    just_in_time("climb", specialize("climb"))(out)
    assert out.tolist() == list(range(30, 39))


def test_offsets_past_32_bits():
    # Only the pages that are touched take memory.
    x = np.frombuffer(mmap.mmap(-1, 2**32), np.int8)[:: 2**30 + 1]
    x[:] = 1, 2, 3, 4
    out = np.zeros(4, np.int8)
    just_in_time("gather", specialize("gather"))(x, out)
    assert out.tolist() == [1, 2, 3, 4]


MODULE = """
import triton
import triton.language as tl
from ninetoothed import Tensor

def plain(x):
    return x

@triton.jit
def fill(x, value, n, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    tl.store(x + offsets, value, offsets < n)

def launch(kernel, x, value):
    n = x.shape[0]
    kernel[(1,)](x, value, n, BLOCK=64)

def premake():
    return launch, (Tensor(1, dtype="fp32"), Tensor(0, dtype="fp32"))
"""


@pytest.mark.parametrize(
    ("old", "new", "message", "line"),
    [
        ("BLOCK=64", "BLOCK=n", "constexpr BLOCK needs the value of x.shape[0]", "kernel[(1,)]"),
        (
            "BLOCK=64",
            "BLOCK=triton.next_power_of_2(n)",
            "give `x.shape[0]` a fixed size",
            "kernel[(1,)]",
        ),
        (", BLOCK=64", "", "the kernel needs BLOCK", "kernel[(1,)]"),
        ("BLOCK=64", "BLOCK=64, SIZE=1", "unexpected keyword argument 'SIZE'", "kernel[(1,)]"),
        ("BLOCK=64", "BLOCK=64, num_warps=3", "num_warps is 3", "kernel[(1,)]"),
        ("BLOCK=64", "BLOCK=48", "power of 2", "offsets = tl.arange"),
        ("(1,)]", "n]", "a launch grid is a tuple", "kernel[n]"),
        ("x.shape[0]", "x.exp()", "`exp` cannot be compiled", "n = x"),
        ("offsets, value", "offsets, plain(value)", "only if it is `@triton.jit`", "tl.store"),
        ("offsets, value", "offsets, missing", "missing", "tl.store"),
        ("kernel[(1,)]", "dict(x=x) or kernel[(1,)]", "once, not 0 times", "def premake"),
        ("launch(kernel, ", "launch(", "must take the kernel, and then one", "def premake"),
        ("return launch, ", "return launch, launch, ", "return (launch, tensors)", "def premake"),
        ('1, dtype="fp32"', "1", "`x` needs `Tensor(dtype=...)`", "def premake"),
        ('1, dtype="fp32"', '2, dtype="fp32", jagged_dim=0', "not jagged", "def premake"),
        ("def fill", "def other", "no `@triton.jit` function named fill. It has: other", None),
        ("def premake", "def other", "to say how fill is launched", None),
    ],
)
def test_a_mistake_is_shown_at_its_line(old, new, message, line, tmp_path, monkeypatch):
    assert old in MODULE
    (tmp_path / "fill.py").write_text(MODULE.replace(old, new))
    monkeypatch.setattr(user_code, "_prepare_imports", lambda folders: None)
    with pytest.raises(UserError) as caught:
        specialize("fill", user_code.import_source(tmp_path / "fill.py"), "premake")
    assert message in caught.value.message
    assert line is None or line in caught.value.origin.show()


def test_the_rules_of_the_first_release_hold(tmp_path, monkeypatch):
    """`launch_<op>` compares no shapes, bounds refuse no call, and dividing by zero gives 0."""
    text = MODULE.replace("import Tensor", "import Symbol, Tensor")
    text = text.replace("x, value):", "x, y):").replace(
        "](x, value, n,", "](x, 7 + 5 // y.shape[0], n,"
    )
    text = text.replace('(Tensor(1, dtype="fp32"), Tensor(0, dtype="fp32"))', "[SHARED] * 2")
    shared = 'SHARED = Tensor((Symbol("n", upper_bound=2),), dtype="fp32")'
    (tmp_path / "fill.py").write_text(text + shared)
    monkeypatch.setattr(user_code, "_prepare_imports", lambda folders: None)
    premake = traced_premake(user_code.import_source(tmp_path / "fill.py"), "fill", "premake")
    build_and_load(sweep("fill", premake, (), ["cpu"]), "cpu", tmp_path)
    library, x = ctypes.CDLL(str(tmp_path / "fill.so")), torch.zeros(3)

    assert library.launch_fill_cpu(None, c_interface.tensor(x), c_interface.tensor(x[:0])) == 0
    assert x.tolist() == [7] * 3
    for y, result in ((x[:0], c_interface.BAD_SHAPE), (x, 0)):
        arrays = [c_interface.array(each) for each in (x, y)]
        assert library.fill_run(None, *arrays) == result, c_interface.last_error()
    assert x.tolist() == [8] * 3


@pytest.fixture(scope="module")
def project(tools, tmp_path_factory):
    project = example("triton_kernel", tmp_path_factory.mktemp("triton"), tools)
    project.configure(QUICK)
    project.build()
    return project


@tools("Unix Makefiles", "newest")
class TestTheExample:
    def test_c_gets_a_result_and_a_refusal(self, project):
        result, refusal = project.run().splitlines()
        assert result == "0.5 1 1.5 -4 -5 -6"
        assert refusal.startswith(
            "NINETOOTHED_BAD_TENSOR_STRIDES: scale_rows: the kernel needs `x`"
        )

    def test_its_own_test_passes(self, project, device):
        command = ("ctest", "--test-dir", project.binary, "--verbose", "--label-regex", device)
        assert run(*command, env=project.environment).count("right for") == 2
