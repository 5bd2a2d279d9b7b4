"""Users' own kernels on images, with the channels first and last, against torch."""

import functools

import pytest
import torch
from torch.nn import functional

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed._targets import cpu
from ninetoothed._variants.specialize import settle_ahead_of_time, specialize
from ninetoothed.kernels import attention, relu, rms_norm
from support import window_kernels as kernels
from support.language import assert_close, poisoned, random
from support.variants import Variants, read_kernel


def channels_last(image):
    return image.movedim(1, -1).contiguous().movedim(-1, 1)


@functools.cache
def variants_of(premake, **settings):
    return Variants(*premake("fp32", **settings))


def take(variants, device, inputs, expected, layout):
    output = layout(poisoned(*expected.shape, device=device))
    taken = variants.run(device, *inputs, output, names=list(variants.by_name))
    assert_close(output, expected, 1e-4)
    return taken


@pytest.mark.parametrize(
    ("image", "weight", "layout", "expected"),
    [
        ((2, 8, 9, 7), (20, 8, 3, 2), channels_last, "aligned, channels last"),
        ((1, 12, 5, 6), (4, 12, 1, 1), channels_last, "aligned, channels last"),
    ],
)
def test_a_convolution_with_aligned_channels(device, image, weight, layout, expected):
    check_convolution(device, image, weight, layout, expected)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("image", "weight", "layout", "expected"),
    [
        ((3, 5, 6, 11), (17, 5, 2, 3), channels_last, "channels last"),
        ((3, 5, 6, 11), (17, 5, 2, 3), torch.clone, "contiguous"),
        ((1, 1, 4, 45), (3, 1, 3, 3), torch.clone, "contiguous"),
    ],
)
def test_a_convolution_in_other_layouts(image, weight, layout, expected):
    check_convolution("cuda", image, weight, layout, expected)


def check_convolution(device, image, weight, layout, expected):
    inputs = [layout(random(*shape, device=device)) for shape in (image, weight)]
    result = functional.conv2d(*(each.double() for each in inputs), stride=2, padding=1)
    variants = variants_of(kernels.convolution, stride=2)
    assert take(variants, device, inputs, result, layout) == expected


@pytest.mark.gpu
def test_a_convolution_along_one_dimension():
    device = "cuda"
    inputs = [channels_last(random(*shape, device=device)) for shape in ((2, 7, 30), (5, 7, 4))]
    result = functional.conv1d(*(each.double() for each in inputs), padding=1)
    variants = variants_of(kernels.convolution, rank=3)
    assert take(variants, device, inputs, result, channels_last) == "channels last"


@pytest.mark.parametrize(
    ("layout", "expected"), [(channels_last, "channels last"), (torch.clone, "contiguous")]
)
def test_a_pooling_in_each_layout(device, layout, expected):
    input = layout(random(2, 5, 7, 70, device=device))
    result = functional.avg_pool2d(input.double(), 3, 2, 1)
    assert take(variants_of(kernels.pooling), device, [input], result, layout) == expected


def test_a_pooling_whose_shapes_have_the_channels_last(device):
    input = random(2, 7, 30, 8, device=device)
    result = functional.avg_pool2d(input.movedim(3, 1).double(), 3, 2, 1).movedim(1, 3)
    variants = Variants(*kernels.permuted(kernels.pooling("fp32"), [(0, 2, 3, 1)] * 2))
    assert take(variants, device, [input], result, torch.clone) == "aligned, channels last"


def test_an_array_that_is_no_image_follows_the_others(device):
    input, weight = channels_last(random(2, 6, 5, 7, device=device)), random(6, 3, 3, device=device)
    result = functional.conv2d(input.double(), weight[:, None].double(), padding=1, groups=6)
    taken = take(variants_of(kernels.depthwise), device, [input, weight], result, channels_last)
    assert taken == "channels last"


def weighs_its_turns(input, weight, output):
    total = ntl.zeros(output.shape, ntl.float32)
    for k in range(input.shape[0]):
        total += ntl.dot(input[k], weight[k]) * k
    output = total


def forgets(input, weight, output):
    total = ntl.zeros(output.shape, ntl.float32)
    for k in range(input.shape[0]):
        total = total * 0.5 + ntl.dot(input[k], weight[k])
    output = total


def rectifies_each_part(input, weight, output):
    total = ntl.zeros(output.shape, ntl.float32)
    for k in range(input.shape[0]):
        total += ntl.maximum(ntl.dot(input[k], weight[k]), 0.0)
    output = total


def starts_late(input, weight, output):
    total = ntl.zeros(output.shape, ntl.float32)
    for k in range(1, input.shape[0]):
        total += ntl.dot(input[k], weight[k])
    output = total


def weighs_its_lanes(input, weight, output):
    total = ntl.zeros(output.shape, ntl.float32)
    for k in range(input.shape[0]):
        total += ntl.dot(input[k] * ntl.arange(0, 16)[None, :], weight[k])
    output = total


def keeps_one_block(input, weight, output):
    total = ntl.zeros(output.shape, ntl.float32)
    for k in range(input.shape[0]):
        total += ntl.dot(input[k], weight[0])
    output = total


def scans(input, output):
    output = ntl.cumsum(ntl.sum(input, 1), 0)


def centres_its_block(input, output):
    sums = ntl.sum(input, 1)
    output = sums - ntl.max(sums, 0)


def adds_its_lane(input, output):
    output = ntl.sum(input, 1) + ntl.arange(0, 32)


def adds_its_id(input, output):
    output = ntl.sum(input, 1) + ntl.program_id(0)


def mixes_windows(input, output):
    output = ntl.sum(ntl.dot(ntl.dot(input, ntl.trans(input)), input), 1)


def reordering_of(premade):
    program = settle_ahead_of_time(read_kernel(*premade))
    assert program.images
    return program.reordering


@pytest.mark.parametrize(
    "application",
    [
        weighs_its_turns,
        forgets,
        rectifies_each_part,
        starts_late,
        weighs_its_lanes,
        keeps_one_block,
    ],
)
def test_a_sum_that_shows_its_order_keeps_it(application):
    assert reordering_of(kernels.convolution("fp32", application=application)) is None


@pytest.mark.parametrize(
    "application", [scans, centres_its_block, adds_its_lane, adds_its_id, mixes_windows]
)
def test_lanes_that_show_their_order_keep_it(application):
    assert reordering_of(kernels.pooling("fp32", application=application)) is None


def test_a_part_of_a_flattened_axis_keeps_its_order():
    def arrangement(input, output):
        windows = kernels.window_rows(input, 2, 2, 0)[5:].tile((32, -1))
        return windows, output.flatten()[5:].tile((32,))

    assert reordering_of((arrangement, *kernels.pooling("fp32")[1:])) is None


def test_a_loop_that_stops_early_gives_the_same_in_both_layouts(device):
    def application(input, weight, output):
        total = ntl.zeros(output.shape, ntl.float32)
        for k in range(2):
            total += ntl.dot(input[k], weight[k], input_precision="ieee")
        output = total

    input, weight = random(1, 8, 6, 6, device=device), random(4, 8, 3, 3, device=device)
    used = weight * (torch.arange(72, device=device) < 32).view(8, 3, 3)
    result = functional.conv2d(input.double(), used.double(), padding=1)
    variants = variants_of(kernels.convolution, application=application)
    take(variants, device, [channels_last(input), channels_last(weight)], result, channels_last)


def test_an_output_of_another_shape_is_filled_in_row_major_order(device):
    input = channels_last(random(2, 4, 6, 10, device=device))
    result = functional.avg_pool2d(input.double(), 3, 2, 1).reshape(2, 3, 5, 4)
    take(variants_of(kernels.pooling), device, [input], result, channels_last)


@pytest.mark.parametrize(
    "premade", [relu.premake(4, "fp32"), rms_norm.premake(3, "fp32"), attention.premake("fp16")]
)
def test_other_kernels_get_no_more_variants(premade):
    assert not settle_ahead_of_time(read_kernel(*premade)).images


@pytest.mark.parametrize("premake", [kernels.convolution, kernels.pooling])
def test_the_cpu_copies_windows_as_vectors(premake):
    program = settle_ahead_of_time(read_kernel(*premake("fp32", stride=2)))
    variants = {each.name: each for each in specialize(program, ["cpu"]).all_variants()}
    for name in "contiguous", "channels last":
        assert not cpu.translate(variants[name].kernel).notes, name


@functools.cache
def just_in_time():
    return ninetoothed.make(*kernels.convolution("fp32"))


@pytest.mark.parametrize(
    "layouts",
    [
        (channels_last, torch.clone, channels_last),
        (torch.clone, channels_last, channels_last),
        (torch.clone, torch.clone, torch.clone),
    ],
)
def test_images_of_different_layouts(device, layouts):
    input, weight = random(2, 8, 9, 7, device=device), random(12, 8, 3, 2, device=device)
    result = functional.conv2d(input.double(), weight.double(), padding=1)
    arrays = input, weight, poisoned(*result.shape, device=device)
    arrays = [layout(array) for layout, array in zip(layouts, arrays, strict=True)]
    just_in_time()(*arrays)
    assert_close(arrays[-1], result, 1e-4)
