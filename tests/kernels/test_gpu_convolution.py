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
# For each kind of view, how much larger the array behind it is.
MORE = {"sliced": (0, 0, 0, 8), "cropped": (0, 2, 1, 8), "unaligned": (0, 0, 0, 4)}
# The stride, the padding and the dilation.
SETTINGS = [(1, 1, 1), (2, 0, 1), ((3, 1), (2, 5), (2, 3))]
# The batch, channels, height and width; and the filters and their window.
CALLS = [
    ((3, 72, 13, 19), (136, 3, 3)),
    ((1, 64, 7, 9), (64, 3, 3)),
    ((9, 136, 41, 37), (520, 2, 3)),
    ((5, 520, 9, 30), (200, 1, 1)),
    ((2, 64, 23, 1), (72, 9, 1)),
    ((1, 1032, 30, 1), (64, 3, 1)),
    ((1, 1032, 8, 8), (72, 3, 3)),
]

on_hopper = pytest.mark.skipif(
    torch.cuda.is_available() and torch.cuda.get_device_capability() != (9, 0), reason="needs sm_90"
)


def framed(shape, layout="last"):
    """An array with NaN on both sides, and all of that memory."""
    order = (0, 1, 2, 3) if layout == "first" else (0, 2, 3, 1)
    sizes = [shape[each] for each in order]
    more = MORE.get(layout, (0,) * 4)
    whole = torch.Size(map(sum, zip(sizes, more, strict=True)))
    memory = torch.full((whole.numel() + 2 * MARGIN,), torch.nan, device="cuda").half()
    start = MARGIN + (layout == "shifted")
    array = memory[start : start + whole.numel()].view(whole)[tuple(map(slice, sizes))]
    return array.permute([order.index(each) for each in range(4)]), memory


def check(kernel, call, settings, layouts=("last",) * 3, bias_step=1):
    image, (filters, *window) = call
    shapes = image, (filters, image[1], *window)
    arrays = [framed(*each)[0].random_(-2, 3) for each in zip(shapes, layouts, strict=False)]
    arrays.append(torch.randint(-9, 9, (filters * bias_step,), device="cuda").half()[::bias_step])
    with torch.backends.cudnn.flags(enabled=False):
        expected = functional.conv2d(*(each.double() for each in arrays), *settings)
    output, memory = framed(expected.shape, layouts[2])
    # A dimension of size 1 may have any stride.
    pairs = zip(output.shape, output.stride(), strict=True)
    output = output.as_strided(output.shape, [8 if size == 1 else step for size, step in pairs])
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
    for position, layout in itertools.product(range(3), ("first", "shifted", *MORE)):
        layouts = [layout if each == position else "last" for each in range(3)]
        for call in CALLS[0], *CALLS[-2:]:
            check(kernel, call, settings, layouts)
    check(kernel, CALLS[0], settings, bias_step=2)


@pytest.mark.gpu
def test_offsets_into_the_padding_do_not_wrap():
    settings = 1, (2**22, 1), (2**22, 1)
    kernel = ninetoothed.make(*conv2d.premake("fp16", *settings))
    input, weight = (framed(x)[0].random_(-2, 3) for x in ((1, 64, 2, 9), (64, 64, 3, 3)))
    bias, output = torch.zeros(64, device="cuda").half(), framed((1, 64, 2, 9))[0]
    kernel(input, weight, bias, output)
    # Only the middle row of a window lies in the image.
    expected = functional.conv2d(input.double(), weight[:, :, 1:2].double(), padding=(0, 1))
    assert torch.equal(output, expected.half())


@pytest.mark.parametrize("name", ["stride", "padding", "dilation"])
def test_a_setting_may_be_a_symbol(name):
    two = ninetoothed.Symbol("two", constexpr=True)
    arrays = torch.randn(1, 3, 8, 8), torch.randn(4, 3, 3, 3), torch.randn(4)
    expected = functional.conv2d(*arrays, **{name: 2})
    output = torch.full_like(expected, torch.nan)
    ninetoothed.make(*conv2d.premake("fp32", **{name: (two, two)}))(*arrays, output, two=2)
    torch.testing.assert_close(output, expected, rtol=1e-4, atol=1e-4)


def test_all_settings_share_a_kernel_that_compiles_with_no_gpu(monkeypatch):
    monkeypatch.setattr(hopper, "WINDOW_TILES", hopper.WINDOW_TILES[:1])
    grid = make_grid({"dtype": ["fp16"], "stride": [1, 2], "padding": [0, 1]})
    operator = sweep("conv2d", conv2d.premake, grid, ["cuda"], targets=[Target(90)])
    variants = (x for point in operator.points for x in point.specialization.all_variants())
    (source,) = {
        x.kernel.digest: x.kernel for x in variants if x.kernel.gluon_architecture
    }.values()
    (image,) = compile_images(source, Target(90))
    assert image.threads == 4 * 128
