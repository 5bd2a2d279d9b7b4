"""Each path of a convolution, on random calls, against torch.

`NINETOOTHED_TEST_SEEDS=0:50` tries more kernels, and also runs the GPU's paths on the CPU.
"""

import dataclasses
import functools
import math
import os
import random

import pytest
import torch
from torch.nn import functional

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Tensor, block_size
from ninetoothed._calling import operators
from ninetoothed._variants.specialize import settle_ahead_of_time, specialize_ahead_of_time
from ninetoothed.kernels import conv2d
from support import window_kernels as kernels
from support.variants import MARGIN, moved_to, read_kernel

ASKED = os.environ.get("NINETOOTHED_TEST_SEEDS")
SEEDS = range(*map(int, (ASKED or "0:0").split(":")))
DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
RULES = "no other tile would be faster", "there are enough tiles"


class PassedOverError(Exception):
    pass


def each_path(premade, written_for, device):
    """An operator for each shortcut alone, whether or not another would be faster."""
    whole = specialize_ahead_of_time(read_kernel(*premade), devices=[written_for])
    general = dataclasses.replace(whole.variants[-1], device=device)
    stand_in = dataclasses.replace(general, kernel=dataclasses.replace(general.kernel, name="no"))

    def compile(variant, architecture):
        if variant.kernel.name == "no":
            raise PassedOverError
        return operators.compile_variant(dataclasses.replace(variant, optional=False), architecture)

    for path in whole.shortcuts:
        guards = tuple(x for x in path.guards if x.description not in RULES)
        alone = moved_to(dataclasses.replace(path, guards=guards), device)
        only = dataclasses.replace(whole, variants=(stand_in,), shortcuts=(alone,))
        yield operators.just_in_time("kernel", only, compile)


def array(shape, layout, draw, dtype, device):
    """A view of random memory, and that memory."""
    order = list(range(len(shape)))
    if layout.endswith("last"):
        order.append(order.pop(1))
    elif layout == "shuffled":
        draw.shuffle(order)
    has_gaps = layout.startswith("cropped") or layout == "shuffled"
    strides, stride = [0] * len(shape), 1
    for dimension in reversed(order):
        strides[dimension] = stride
        stride *= shape[dimension] + has_gaps * draw.choice((0, 0, 1, 8))
    memory = torch.randint(-3, 4, (stride + 2 * MARGIN,), device=device).to(dtype)
    return memory.as_strided(shape, strides, MARGIN + has_gaps * draw.choice((0, 1))), memory


def draw_call(draw, rank, dilation, widest):
    """The shapes of an image and of filters, and three layouts. Many calls are aligned."""
    unit = draw.choice((1, 8, 8))
    window = [min(draw.choice((1, 2, 3, 3, 5)), widest) for _ in range(rank - 2)]
    window = [1] * len(window) if draw.random() < 0.25 else window
    channels = draw.choice((1, 3, unit * draw.randint(1, 9)))
    filters = draw.choice((1, 8, 8)) * draw.randint(1, 20)
    longest = max(round(600 ** (1 / len(window))) // unit, 1)
    sides = [dilation * (x - 1) + unit * draw.randint(1, longest) for x in window]
    layouts = [draw.choice(("first", "last"))] * 3
    if draw.random() < 0.5:
        kinds = "first", "last", "cropped", "cropped, last", "shuffled"
        layouts[draw.randrange(3)] = draw.choice(kinds)
    return (draw.randint(1, 3), channels, *sides), (filters, channels, *window), layouts


def check_paths(
    premade, dtype, written_for, device, seed, calls, widest=5, orders=None, **settings
):
    """How many calls each path took. Small integers make every order of a sum exact."""
    draw, rank, has_bias = random.Random(seed), premade[2][0].ndim, len(premade[2]) == 4
    convolve = getattr(functional, f"conv{rank - 2}d")
    premade = kernels.permuted(premade, orders) if orders else premade
    paths = list(each_path(premade, written_for, device))
    taken = [0] * len(paths)
    make = functools.partial(array, draw=draw, dtype=DTYPES[dtype], device=device)
    for _ in range(calls):
        image, filters, layouts = call = draw_call(draw, rank, settings.get("dilation", 1), widest)
        inputs = [make(*each)[0] for each in zip((image, filters), layouts, strict=False)]
        inputs += [make(filters[:1], "first")[0]] * has_bias
        expected = convolve(*(each.cpu().double() for each in inputs), **settings)
        output, memory = make(expected.shape, layouts[2])
        output.copy_(expected)
        wanted, arrays = memory.clone(), [*inputs, output]
        arrays = list(map(torch.permute, arrays, orders)) if orders else arrays
        for number, path in enumerate(paths):
            output.fill_(math.nan)
            try:
                path(*arrays)
            except PassedOverError:
                continue
            assert torch.equal(memory, wanted), (number, call)
            taken[number] += 1
    return taken


def test_the_librarys_paths(device):
    dtype = "bf16" if device == "cuda" else "fp32"
    settings = {"stride": 2, "padding": 1}
    premade = conv2d.premake(dtype, **settings)
    assert all(
        check_paths(premade, dtype, device, device, 0, 400 if device == "cuda" else 80, **settings)
    )


@pytest.mark.gpu
def test_windows_of_one_pixel_need_no_copy():
    premade = conv2d.premake("fp16")
    paths = specialize_ahead_of_time(read_kernel(*premade), devices=["cuda"]).shortcuts
    taken = check_paths(premade, "fp16", "cuda", "cuda", 0, 200, widest=1)
    counts = [
        x for x, path in zip(taken, paths, strict=True) if "one pixel" in path.guards[0].description
    ]
    assert len(counts) == 2
    assert all(counts)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_kernels(device, seed):
    draw = random.Random(seed)
    dtype, written_for = draw.choice(list(DTYPES)), draw.choice((device, device, "cuda"))
    settings = {"stride": draw.choice((1, 1, 2, 3)), "padding": draw.choice((0, 1, 3))}
    sizes = [draw.choice((16, 32, 64)) for _ in range(3)]
    is_open = written_for == device and draw.random() < 0.5
    if draw.random() < 0.5:
        sizes = [block_size() for _ in sizes] if is_open else sizes
        rank = draw.randint(3, 5)
        premade = kernels.convolution(dtype, rank, **settings, sizes=sizes)
        first, last = tuple(range(rank)), (0, *range(2, rank), 1)
        images = draw.choice((first, last))
        settings["orders"] = images, draw.choice((first, last, (*last[1:], 0))), images
    else:
        settings["dilation"] = draw.randint(1, 3)
        premade = conv2d.premake(dtype, *settings.values(), *([] if is_open else sizes))
    assert any(check_paths(premade, dtype, written_for, device, seed, 60, **settings))


def test_the_result_does_not_depend_on_the_threads():
    kernel, before = ninetoothed.make(*conv2d.premake("fp32", 2, 1)), torch.get_num_threads()
    try:
        for layout in torch.contiguous_format, torch.channels_last:
            shapes = (1, 40, 33, 31), (70, 40, 3, 3), (1, 70, 17, 16)
            *inputs, output = (torch.randn(x).contiguous(memory_format=layout) for x in shapes)
            bias, results = torch.randn(70), []
            for threads in 1, 2, 5, 16:
                torch.set_num_threads(threads)
                kernel(*inputs, bias, output.fill_(math.nan))
                results.append(output.clone())
            assert all(torch.equal(each, results[0]) for each in results)
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("sizes", [(0, 8, 8), (2, 0, 8), (2, 8, 0)])
def test_empty_arrays(device, sizes):
    batch, channels, filters = sizes
    kernel = ninetoothed.make(*conv2d.premake("bf16" if device == "cuda" else "fp32", 2, 1))
    like = {"device": device, "dtype": torch.bfloat16 if device == "cuda" else torch.float32}
    bias, output = (
        torch.randn(filters, **like),
        torch.full((batch, filters, 3, 3), math.nan, **like),
    )
    shapes = (batch, channels, 5, 5), (filters, channels, 3, 3)
    kernel(*(torch.randn(each, **like) for each in shapes), bias, output)
    assert torch.equal(output, bias[:, None, None].expand_as(output))


def counts_its_turns(input, weight, output):
    total = ntl.zeros(output.shape, ntl.float32)
    for k in range(input.shape[0]):
        total += ntl.dot(input[k], weight[k])
    output = total / input.shape[0]


def shifts_its_windows(input, weight, output):
    total = ntl.zeros(output.shape, ntl.float32)
    for k in range(input.shape[0]):
        total += ntl.dot(input[k] + 1, weight[k] + 1)
    output = total


def centres_its_tile(input, weight, output):
    total = ntl.zeros(output.shape, ntl.float32)
    for k in range(input.shape[0]):
        total += ntl.dot(input[k], weight[k])
    output = total - ntl.max(total, 1)[:, None]


def recognised(application=kernels.convolve, **options):
    sizes = [block_size() for _ in range(3)]
    arrangement, _, tensors = kernels.convolution("fp32", sizes=sizes)
    tensors[0] = Tensor(**{"ndim": None if "shape" in options else 4, **options}, dtype="fp32")
    return settle_ahead_of_time(read_kernel(arrangement, application, tensors)).convolution


@pytest.mark.parametrize("filters", [(0, 1, 2, 3), (0, 2, 3, 1), (2, 3, 1, 0)])
def test_shapes_may_have_the_channels_last(filters):
    premade = kernels.permuted(kernels.convolution("fp32"), [(0, 2, 3, 1), filters, (0, 2, 3, 1)])
    program = settle_ahead_of_time(read_kernel(*premade))
    assert program.convolution.may_pad
    assert program.channels_last[0] == program.channels_last[2] == (0, 1, 2, 3)
    assert [filters[each] for each in program.channels_last[1]] == [0, 2, 3, 1]


def test_tiles_that_are_counted_backwards_keep_their_size():
    plain, application, tensors = kernels.convolution(
        "fp32", sizes=[block_size() for _ in range(3)]
    )
    premade = lambda *given: [each[::-1] for each in plain(*given)], application, tensors
    assert not settle_ahead_of_time(read_kernel(*premade)).convolution.grid_axes


def test_what_could_tell_is_neither_padded_nor_given_other_tiles():
    assert recognised().may_pad
    assert recognised().grid_axes == (0, 1)
    assert recognised(shifts_its_windows) is None
    assert not recognised(counts_its_turns).may_pad
    assert not recognised(other=1.0).may_pad
    assert not recognised(shape=(2, 3, 8, 8)).may_pad
    assert not recognised(centres_its_tile).grid_axes
