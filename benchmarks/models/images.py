"""Convolution and pooling, with the channels first (NCHW) and last (NHWC)."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import torch
from torch.nn import functional

from models.cases import Case, Operator, Problem, Random

LAYOUTS = {"NCHW": torch.contiguous_format, "NHWC": torch.channels_last}
DTYPES = {"cuda": "bfloat16", "cpu": "float32"}

# The batch, channels, side of the image, filters, side of the window, and stride.
CONVOLUTIONS = {
    "cuda": (
        ("VGG", 8, 3, 224, 64, 3, 1),
        ("VGG", 8, 64, 224, 64, 3, 1),
        ("VGG", 16, 256, 56, 256, 3, 1),
        ("VGG", 32, 512, 14, 512, 3, 1),
        ("VGG", 1, 512, 28, 512, 3, 1),
        ("U-Net", 2, 320, 64, 320, 3, 1),
        ("U-Net", 2, 1280, 16, 1280, 3, 1),
        ("U-Net", 2, 640, 32, 640, 3, 2),
        ("U-Net", 2, 960, 64, 320, 1, 1),
        ("bottleneck", 32, 256, 56, 64, 1, 1),
        ("stem", 32, 3, 224, 64, 7, 2),
    ),
    "cpu": (
        ("VGG", 1, 3, 224, 64, 3, 1),
        ("VGG", 1, 64, 112, 128, 3, 1),
        ("VGG", 1, 512, 14, 512, 3, 1),
        ("U-Net", 1, 320, 32, 320, 3, 2),
        ("U-Net", 1, 960, 32, 320, 1, 1),
        ("bottleneck", 2, 256, 56, 64, 1, 1),
        ("stem", 2, 3, 224, 64, 7, 2),
    ),
}
# The batch, channels, side of the image, and side of the window. The stride is 2.
POOLINGS = {
    "cuda": (("VGG", 8, 64, 224, 2), ("VGG", 32, 512, 28, 2), ("stem", 32, 64, 112, 3)),
    "cpu": (("VGG", 1, 128, 112, 2), ("stem", 2, 64, 112, 3)),
}


def convolution(layout: str, dtype: str, model: str, *sizes: int) -> Case:
    batch, channels, side, filters, window, stride = sizes
    settings = {"stride": stride, "padding": window // 2}

    def prepare(random: Random) -> Problem:
        arrays = random(batch, channels, side, side), random(filters, channels, window, window)
        input, weight = (each.contiguous(memory_format=LAYOUTS[layout]) for each in arrays)
        operations = 2 * batch * ((side - 1) // stride + 1) ** 2 * weight.numel()
        peers = {"torch": partial(functional.conv2d, **settings)}
        return Problem((input, weight, random(filters)), peers, operations)

    name = f"{model} conv {window}x{window}/{stride}, {batch}x{channels}x{side}x{side} to {filters}"
    return Case(f"{name}, {layout}", dtype, Operator.of("conv2d", dtype=dtype, **settings), prepare)


def pooling(layout: str, dtype: str, model: str, *sizes: int) -> Case:
    batch, channels, side, window = sizes
    settings = {"kernel_size": window, "stride": 2, "padding": (window - 1) // 2}

    def prepare(random: Random) -> Problem:
        input = random(batch, channels, side, side).contiguous(memory_format=LAYOUTS[layout])
        return Problem((input,), {"torch": partial(functional.max_pool2d, **settings)})

    name = f"{model} pool {window}x{window}/2, {batch}x{channels}x{side}x{side}, {layout}"
    return Case(name, dtype, Operator.of("max_pool2d", dtype=dtype, **settings), prepare)


def cases(device: str) -> Iterator[Case]:
    for layout in LAYOUTS:
        yield from (convolution(layout, DTYPES[device], *each) for each in CONVOLUTIONS[device])
        yield from (pooling(layout, DTYPES[device], *each) for each in POOLINGS[device])
