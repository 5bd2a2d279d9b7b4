"""An operator function may launch a Gluon kernel on the architecture that it is written for."""

import pytest
import torch
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language import where
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor
from triton.tools.tensor_descriptor import TensorDescriptor as PlainDescriptor

import ninetoothed
from ninetoothed import Symbol, Tensor
from ninetoothed._errors import UserError
from ninetoothed._package.sweep import sweep
from ninetoothed._targets.cuda.architectures import Target
from ninetoothed._targets.cuda.compiler import compile_images
from ninetoothed.kernels import relu

fetch = getattr(tma, "async_load", None) or tma.async_copy_global_to_shared
send = getattr(tma, "async_store", None) or tma.async_copy_shared_to_global
ROWS = gl.constexpr(gl.BlockedLayout([1, 8], [8, 4], [4, 1], [1, 0]))


@gluon.jit
def load_tile(x, tile, ready):
    mbarrier.expect(ready, x.block_type.nbytes)
    fetch(x, [gl.program_id(0) * 32, gl.program_id(1) * 64], ready, tile)


@gluon.jit
def rectify_tile(out, bias, width, tile, ready, COLUMNS: gl.constexpr):
    columns = gl.program_id(1) * 64 + gl.arange(0, 64, COLUMNS)
    mbarrier.wait(ready, 0)
    values = tile.load(ROWS) + gl.load(bias + columns, columns < width)[None, :]
    tile.store(where(values > 0, values, 0).to(out.dtype))
    hopper.fence_async_shared()
    send(out, [gl.program_id(0) * 32, gl.program_id(1) * 64], tile)
    tma.store_wait(0)


@gluon.jit
def rectify_on_hopper(x, bias, out, width, COLUMNS: gl.constexpr):
    tile = gl.allocate_shared_memory(x.dtype, x.block_type.shape, x.layout)
    ready = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(ready, count=1)
    hopper.fence_async_shared()
    gl.warp_specialize(
        [(load_tile, (x, tile, ready)), (rectify_tile, (out, bias, width, tile, ready, COLUMNS))],
        [4],
        [128],
    )


@triton.jit
def rectify_anywhere(x, bias, out, width, x_stride, out_stride):
    row, columns = tl.program_id(0), tl.program_id(1) * 64 + tl.arange(0, 64)
    inside = columns < width
    values = tl.load(x + row * x_stride + columns, inside) + tl.load(bias + columns, inside)
    tl.store(out + row * out_stride + columns, tl.maximum(values, 0), inside)


def describe(array, swizzle=64, **keywords):
    layout = gl.NVMMASharedLayout(swizzle, 16, rank=2)
    return TensorDescriptor.from_tensor(array, [32, 64], layout, **keywords)


def launch_gluon(x, bias, out, describe=describe):
    grid = triton.cdiv(x.shape[0], 32), triton.cdiv(x.shape[1], 64)
    columns = gl.SliceLayout(0, ROWS.value)
    rectify_on_hopper[grid](describe(x), bias, describe(out), x.shape[1], columns)


def rectify(x, bias, out):
    if ninetoothed.device_properties().architecture == 90:
        launch_gluon(x, bias, out)
    else:
        grid = x.shape[0], triton.cdiv(x.shape[1], 64)
        rectify_anywhere[grid](x, bias, out, x.shape[1], x.stride(0), out.stride(0))


def tensors():
    m, n = Symbol("m"), Symbol("n")
    return [Tensor(shape, dtype="float16") for shape in ((m, n), (n,), (m, n))]


def specialize(function, device="cuda"):
    return sweep("traced", lambda: (function, tensors()), [], [device]).points[0].specialization


@pytest.mark.parametrize(("rows", "width"), [(1, 8), (70, 200), (1500, 328)])
def test_each_device_takes_its_own_kernel(device, rows, width):
    x = torch.randn(rows, width + 8, dtype=torch.float16, device=device)[:, :width]
    bias = torch.randn(width, dtype=torch.float16, device=device)
    out = torch.full((rows + 1, width + 16), torch.nan, dtype=torch.float16, device=device)
    ninetoothed.make(rectify, tensors())(x, bias, out[:rows, :width])
    assert torch.equal(out[:rows, :width], (x + bias).relu())
    assert out[rows:].isnan().all()
    assert out[:, width:].isnan().all()


def test_it_is_compiled_for_its_architecture_alone():
    specialization = specialize(rectify)
    assert [(each.read, each.written) for each in specialization.parameters] == [
        (True, False),
        (True, False),
        (False, True),
    ]
    variants = [x for x in specialization.all_variants() if x.kernel.name == "rectify_on_hopper"]
    assert {each.architectures for each in variants} == {frozenset({90})}
    assert "the rows of x to be 16-byte aligned" in [x.description for x in variants[-1].guards]
    source = variants[-1].kernel
    assert [(each.box, each.swizzle) for each in source.tensor_maps] == [((32, 32), 2)] * 2
    (image,) = compile_images(source, Target(90))
    assert image.threads == 256
    assert not compile_images(source, Target(80))


def test_a_shortcut_that_does_not_compile_is_left_out_with_a_warning():
    @gluon.jit
    def from_another_release(out):
        gl.static_assert(False, "this release lacks something")

    def on_hopper(x, out):
        if ninetoothed.device_properties().architecture != 90:
            return NotImplemented
        from_another_release[(1,)](out)

    def premake():
        return ninetoothed.with_shortcut(relu.premake(1, "float16"), on_hopper)

    with pytest.warns(ninetoothed.KernelWarning, match="(?s)lacks something.*is left out"):
        specialization = sweep("traced", premake, [], ["cuda"]).points[0].specialization
    assert specialization.variants
    assert not specialization.shortcuts


def test_the_cpu_says_where_to_launch_it():
    with pytest.raises(UserError, match=r"Gluon kernel, which the CPU cannot run. Launch it only"):
        specialize(launch_gluon, "cpu")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x: PlainDescriptor.from_tensor(x, [32, 64]), "of the wrong kind"),
        (lambda x: describe(x, padding="nan"), "pad with zeros"),
        (lambda x: describe(x[None]), "must have one rank"),
        (lambda x: describe(x.float()), "elements of another size"),
    ],
)
def test_a_descriptor_that_cannot_be_made_is_refused(make, message):
    with pytest.raises(UserError, match=message):
        specialize(lambda x, bias, out: launch_gluon(x, bias, out, make))
