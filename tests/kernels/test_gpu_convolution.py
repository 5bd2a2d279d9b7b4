"""The Gluon kernel behind `conv2d`, against torch. Small integers make every sum exact."""

import itertools

import pytest
import torch
from torch.nn import functional

import ninetoothed
from ninetoothed._package.grid import make_grid
from ninetoothed._package.sweep import sweep
from ninetoothed._targets.cuda import Target
from ninetoothed._targets.cuda.compiler import compile_images
from ninetoothed.kernels import conv2d
from ninetoothed.kernels._products import convolution, hopper

MARGIN = 64
# The stride, the padding and the dilation.
SETTINGS = [(1, 1, 1), (2, 0, 1), ((3, 1), (2, 5), (2, 3))]
# The batch, channels, height and width; and the filters and their window.
CALLS = [
    ((3, 72, 13, 19), (136, 3, 3)),
    ((1, 64, 7, 9), (64, 3, 3)),
    ((9, 136, 41, 37), (520, 2, 3)),
    ((5, 520, 9, 30), (200, 1, 1)),
    ((2, 64, 23, 1), (72, 9, 1)),
    ((1, 1032, 8, 8), (72, 3, 3)),
]

on_hopper = pytest.mark.skipif(
    torch.cuda.is_available() and torch.cuda.get_device_capability() != (9, 0), reason="needs sm_90"
)


def framed(shape, layout="last"):
    """An array with NaN on both sides, and all of that memory."""
    order = (0, 1, 2, 3) if layout == "first" else (0, 2, 3, 1)
    sizes = [shape[each] for each in order]
    more = {"sliced": (0, 0, 0, 8), "cropped": (0, 2, 1, 8)}.get(layout, (0,) * 4)
    whole = torch.Size(map(sum, zip(sizes, more, strict=True)))
    memory = torch.full((whole.numel() + 2 * MARGIN,), torch.nan, device="cuda").half()
    start = MARGIN + (layout == "shifted")
    array = memory[start : start + whole.numel()].view(whole)[tuple(map(slice, sizes))]
    return array.permute([order.index(each) for each in range(4)]), memory


def check(kernel, call, settings, layouts=("last",) * 3):
    image, (filters, *window) = call
    shapes = image, (filters, image[1], *window)
    arrays = [framed(*each)[0].random_(-2, 3) for each in zip(shapes, layouts, strict=False)]
    arrays.append(torch.randint(-9, 9, (filters,), device="cuda").half())
    with torch.backends.cudnn.flags(enabled=False):
        expected = functional.conv2d(*(each.double() for each in arrays), *settings)
    output, memory = framed(expected.shape, layouts[2])
    kernel(*arrays, output)
    assert torch.equal(output, expected.half()), (call, layouts)
    assert memory.isnan().sum() == memory.numel() - output.numel()


def alone(settings):
    """The shortcut with no portable kernel behind it, so a call that it declines is an error."""

    def convolve(input, weight, bias, output):
        if convolution.on_hopper(input, weight, bias, output, settings) is NotImplemented:
            raise ValueError("declined")

    return convolve, conv2d.premake("fp16", *settings)[2]


@pytest.mark.gpu
@on_hopper
@pytest.mark.parametrize("tile", hopper.WINDOW_TILES, ids=lambda x: f"{x.groups}-{sum(x.widths)}")
def test_each_tile(tile, monkeypatch):
    monkeypatch.setattr(hopper, "WINDOW_TILES", (tile,))
    for settings in SETTINGS:
        kernel = ninetoothed.make(*alone(settings))
        for call in CALLS:
            check(kernel, call, settings)


@pytest.mark.gpu
@on_hopper
def test_views_of_more_channels_and_of_larger_images():
    kernel = ninetoothed.make(*alone(SETTINGS[0]))
    for call in CALLS:
        check(kernel, call, SETTINGS[0], ("cropped", "last", "sliced"))


@pytest.mark.gpu
@pytest.mark.parametrize("settings", SETTINGS)
def test_the_operator_takes_what_the_shortcut_does_not(settings):
    kernel = ninetoothed.make(*conv2d.premake("fp16", *settings))
    declined = [
        ((2, 68, 9, 9), (64, 3, 3)),
        ((2, 56, 9, 12), (64, 4, 3)),
        ((2, 64, 9, 9), (68, 3, 3)),
    ]
    for call in *CALLS, *declined, ((0, 64, 9, 9), (64, 3, 3)):
        check(kernel, call, settings)
    for position, layout in itertools.product(range(3), ("first", "sliced", "cropped", "shifted")):
        layouts = [layout if each == position else "last" for each in range(3)]
        for call in CALLS[0], CALLS[-1]:
            check(kernel, call, settings, layouts)


def test_all_settings_share_a_kernel_that_compiles_with_no_gpu(monkeypatch):
    monkeypatch.setattr(hopper, "WINDOW_TILES", hopper.WINDOW_TILES[-1:])
    grid = make_grid({"dtype": ["fp16"], "stride": [1, 2], "padding": [0, 1]})
    operator = sweep("conv2d", conv2d.premake, grid, ["cuda"], targets=[Target(90)])
    variants = (x for point in operator.points for x in point.specialization.all_variants())
    (source,) = {
        x.kernel.digest: x.kernel for x in variants if x.kernel.gluon_architecture
    }.values()
    (image,) = compile_images(source, Target(90))
    assert image.threads == 2 * 128
