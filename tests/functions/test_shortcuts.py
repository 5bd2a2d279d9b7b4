"""A kernel's shortcuts: when the launcher takes one, and what it falls back on."""

import ctypes
import dataclasses
import functools
import math

import pytest
import torch
import triton
import triton.language as tl

import ninetoothed
from ninetoothed import Symbol, Tensor, with_shortcut
from ninetoothed._calling.operators import compile_variant, just_in_time
from ninetoothed._cli import inspect
from ninetoothed._errors import KernelError
from ninetoothed._package import standalone
from ninetoothed._package.report import report_on
from ninetoothed._package.sweep import kernel_of, specialize, sweep
from ninetoothed.kernels._steps import make_step
from support import c_interface as c
from support.graphs import capture
from support.traced import array

# A real shortcut gives its kernel's results. These add a mark, so that a test sees what ran.
KERNEL, SHORTCUT, INNER = 0, 1000, 2000


def arrangement(x, factor, out):
    return x.tile((64,)), factor, out.tile((64,))


def application(x, factor, out):
    out = x * factor


def plain():
    size = Symbol("size")
    tensors = Tensor((size,), dtype="fp32"), Tensor(0, dtype="fp32"), Tensor((size,), dtype="fp32")
    return arrangement, application, tensors


@triton.jit
def affine(x, out, size, factor, offset):
    places = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(out + places, tl.load(x + places, places < size) * factor + offset, places < size)


def launch(x, out, factor, offset):
    affine[(triton.cdiv(x.shape[0], 64),)](x, out, x.shape[0], factor, offset + 0.0)


def in_two_steps(x, factor, out, mark=SHORTCUT, least=100):
    if x.shape[0] < least:
        return NotImplemented
    assert x.shape[0] != 113
    halves = ninetoothed.empty(x.shape, x.dtype)
    launch(x, halves, factor / 2, 0)
    launch(halves, out, 2.0, mark)


def premake():
    return with_shortcut(plain(), in_two_steps)


@functools.cache
def kernel():
    return ninetoothed.make(*premake())


def integers(size, device):
    return torch.randint(-8, 9, (size,), device=device).float()


def mark_of(call, x, factor=3.0, out=None):
    out = torch.full(x.shape, math.nan, device=x.device) if out is None else out
    expected = x * factor
    call(x, factor, out)
    (mark,) = (out - expected).unique().tolist()
    return mark


def test_each_call_chooses_with_its_own_sizes_and_scalars(device):
    for size in (50, 200, 200, 50, 50, 99, 100, 200):
        for factor in (3.0, 3.0, -0.5):
            mark = mark_of(kernel(), integers(size, device), factor)
            assert mark == (SHORTCUT if size >= 100 else KERNEL)


def test_the_kernel_takes_what_the_shortcut_or_one_of_its_steps_refuses(device):
    assert mark_of(kernel(), integers(113, device)) == KERNEL
    assert mark_of(kernel(), integers(400, device)[::2]) == KERNEL
    # The first step has been planned by the time that the second refuses this.
    assert mark_of(kernel(), integers(200, device), out=integers(400, device)[::2]) == KERNEL


def test_unchecked_shapes_that_disagree_never_reach_a_shortcut():
    x, out = integers(200, "cpu"), torch.full((199,), math.nan)
    made = specialize(kernel_of("k", premake()), ["cpu"], {})
    just_in_time("k", dataclasses.replace(made, checks=()))(x, 3.0, out)
    assert torch.equal(out, 3 * x[:199])


def test_an_input_may_overlap_the_output(device):
    for start in (0, 0, 5, 0, 5):
        memory = integers(205, device)
        assert mark_of(kernel(), memory[:200], out=memory[start : start + 200]) == SHORTCUT


def test_a_shortcut_that_would_write_over_what_it_still_needs_is_passed_over():
    def twice(x, factor, out):
        launch(x, out, 0.0, 0)
        launch(x, out, factor, SHORTCUT)

    call = ninetoothed.make(*with_shortcut(plain(), twice))
    for is_in_place in (False, True, False):
        x = integers(200, "cpu")
        mark = mark_of(call, x, out=x if is_in_place else None)
        assert mark == (KERNEL if is_in_place else SHORTCUT)


def test_the_outermost_is_tried_first():
    inner = with_shortcut(plain(), functools.partial(in_two_steps, mark=INNER, least=10))
    call = ninetoothed.make(*with_shortcut(inner, in_two_steps))
    assert [mark_of(call, integers(x, "cpu")) for x in (5, 50, 500)] == [KERNEL, INNER, SHORTCUT]


def test_it_does_not_stand_for_another_application_or_other_tensors():
    def doubled(x, factor, out):
        out = x * factor * 2

    arranged, own, tensors = premake()
    assert not kernel_of("k", (arranged, doubled, tensors)).shortcuts
    assert not kernel_of("k", (arranged, own, plain()[2])).shortcuts
    assert kernel_of("k", (arranged, own, list(tensors))).shortcuts
    tensors[0].other = 1.0
    assert not kernel_of("k", (arranged, own, tensors)).shortcuts


def test_a_step_keeps_its_shortcuts_and_their_scratch_is_its_own(device):
    scale = kernel()

    def function(x, factor, out):
        first, second = ninetoothed.empty_like(x), ninetoothed.empty_like(x)
        scale(x, factor + 1, first)
        scale(first[:50], factor, second[:50])
        scale(first[50:], factor, second[50:])
        launch(second, out, factor, 0)

    size = Symbol("size", lower_bound=60)
    call = ninetoothed.make(function, (array(size), Tensor(0, dtype="fp32"), array(size)))
    for count, factor in (80, 2.0), (120, 2.0), (300, 2.0), (300, 4.0), (80, 4.0):
        x, out = integers(count, device), torch.full((count,), math.nan, device=device)
        call(x, factor, out)
        expected = (x * (factor + 1) + SHORTCUT * (count >= 100)) * factor
        expected[50:] += SHORTCUT * (count >= 150)
        assert torch.equal(out, expected * factor)


def test_a_step_with_no_code_falls_back():
    def compiler(variant, architecture):
        return () if variant.optional else compile_variant(variant, architecture)

    call = just_in_time("k", specialize(kernel_of("k", premake()), ["cpu"], {}), compiler)
    assert mark_of(call, integers(200, "cpu")) == KERNEL


def test_a_step_that_is_built_for_the_usual_call_leaves_the_others_to_the_kernel(device):
    def marked(x, factor, out):
        out = x * factor + SHORTCUT

    step = make_step(arrangement, marked, plain()[2])
    call = ninetoothed.make(*with_shortcut(plain(), lambda x, factor, out: step(x, factor, out)))
    assert mark_of(call, integers(200, device)) == SHORTCUT
    assert mark_of(call, integers(400, device)[::2]) == KERNEL


def test_it_follows_the_number_of_threads():
    def if_alone(x, factor, out):
        if ninetoothed.device_properties().processors > 1:
            return NotImplemented
        launch(x, out, factor, SHORTCUT)

    call, before = ninetoothed.make(*with_shortcut(plain(), if_alone)), torch.get_num_threads()
    try:
        for threads in (2, 2, 1, 1, 2, 1):
            torch.set_num_threads(threads)
            assert mark_of(call, integers(200, "cpu")) == (SHORTCUT if threads == 1 else KERNEL)
    finally:
        torch.set_num_threads(before)


def test_a_gpu_that_it_declines_does_not_take_the_paths_of_an_earlier_one():
    def for_sm_80(x, factor, out):
        if ninetoothed.device_properties().architecture != 80:
            return NotImplemented
        launch(x, out, factor, SHORTCUT)

    made = specialize(kernel_of("k", with_shortcut(plain(), for_sm_80)), ["cpu", "cuda"], {})
    found = {(min(x.architectures), len(x.steps)) for x in made.shortcuts}
    assert found == {(80, 1), (90, 0)}


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, factor, out: launch(out, x, factor, 0), "writes `x`, which its kernel does not"),
        (lambda x, factor, out: None, "launches nothing: return NotImplemented"),
        (lambda x, factor, out: x.clone(), "returns an array"),
        (lambda x, out: None, r"takes \(x, out\)"),
    ],
)
def test_mistakes(function, message):
    with pytest.raises(KernelError, match=message):
        specialize(kernel_of("k", with_shortcut(plain(), function)), ["cpu"], {})


def test_a_built_library_has_them_in_a_workspace_too(device, tmp_path):
    operator = sweep("scale", premake, [], [device], targets=standalone.targets_for(device))
    file = tmp_path / "libscale.so"
    file.write_bytes(
        standalone.link_library(standalone.write_source(operator, device, tmp_path, ".c"))
    )
    assert mark_of(ninetoothed.load(file).scale, integers(200, device)) == SHORTCUT
    assert f"{device}: shortcut 1" in "\n".join(inspect._operator(report_on(file)["operators"][0]))

    library, size = ctypes.CDLL(str(file)), ctypes.c_size_t()
    x, out = integers(1000, device), torch.full((1000,), math.nan, device=device)
    arguments = c.array(x), ctypes.c_double(2), c.array(out)
    assert library.scale_preload(None) == 0
    assert library.scale_workspace_size(ctypes.byref(size), *arguments) == 0
    workspace = torch.zeros(size.value + 64, dtype=torch.uint8, device=device)
    address = ctypes.c_void_p(workspace.data_ptr())
    assert library.scale_run_in(None, address, ctypes.c_size_t(3999), *arguments) != 0
    assert out.isnan().all()
    assert library.scale_run_in(None, address, size, *arguments) == 0
    assert torch.equal(out, 2 * x + SHORTCUT)
    assert workspace[: size.value].any()
    assert not workspace[size.value :].any()


@pytest.mark.gpu
def test_it_can_be_captured_in_a_graph():
    x, out = integers(5000, "cuda"), torch.empty(5000, device="cuda")
    kernel()(x, 2.0, out)
    with capture() as graph:
        kernel()(x, 2.0, out)
    x.add_(1)
    graph.replay()
    assert torch.equal(out, 2 * x + SHORTCUT)


@pytest.mark.parametrize(("least", "is_built"), [(1, False), (2, True)])
def test_a_variant_that_a_shortcut_leaves_no_call_is_not_built(least, is_built):
    step = ninetoothed.make(*plain())

    def shortcut(x, factor, out):
        return step(x, factor + 1, out) if x.shape[0] >= least else NotImplemented

    premade = with_shortcut(plain(), shortcut)
    variants = specialize(kernel_of("scale", premade), ["cpu", "cuda"], {}).variants
    names = {(each.device, each.name) for each in variants}
    assert (("cpu", "contiguous") in names) == is_built
    assert {("cpu", "general"), ("cuda", "contiguous")} <= names
    x, out = integers(70, "cpu"), torch.full((70,), torch.nan)
    ninetoothed.make(*premade)(x, 2.0, out)
    assert torch.equal(out, 3 * x)
