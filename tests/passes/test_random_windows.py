"""Random convolutions and poolings: each variant and shortcut against the general variant.

Many of the bodies can tell in which order a flattened axis is walked, or that an array was copied.
`NINETOOTHED_TEST_SEEDS=0:100` tries more.
"""

import os
import random
import runpy

import pytest
import torch

from ninetoothed import Tensor
from support import window_kernels as kernels
from support.variants import forced_variants, read_kernel

SEEDS = range(*map(int, os.environ.get("NINETOOTHED_TEST_SEEDS", "0:1").split(":")))

# The first of each is the plain one, and is drawn most often.
OPERANDS = ("{}", "({} + 1)", "ntl.maximum({}, 0)", "({} * (k % 3))", "ntl.flip({}, 1)")
TURNS = ("input.shape[0]", "input.shape[0] - 1", "1, input.shape[0]", "0, input.shape[0], 2", "2")
UPDATES = ("total += {}", "total = {} - total", "total += ntl.abs({})", "total = {}")
WINDOWS = ("ntl.sum(input, 1)", "ntl.max(input, 1)", "ntl.sum(input * ntl.arange(0, 4), 1)")
ENDINGS = (
    "output = total",
    "output = ntl.maximum(total, 0) + extra",
    "output += total",
    "output = total - extra * input.shape[0]",
    "output = total + input.source.shape[1]",
    "output = total - ntl.max(total, 0)",
    "output = ntl.cumsum(total, 0)",
    "output = total + ntl.program_id(0)",
    "output = total + output.offsets()",
    "if ntl.max(extra) > 2: output = total",
)


def pick(draw, choices):
    return draw.choice(choices) if draw.random() < 0.3 else choices[0]


def random_kernel(draw, folder):
    """Its parts, and a function that gives the shapes of a random call."""
    stride, padding, pools = draw.randint(1, 2), draw.randint(0, 1), draw.random() < 0.3
    left, right = (pick(draw, OPERANDS).format(f"{x}[k]") for x in ("input", "weight"))
    product = f"ntl.dot({left}, {right}, input_precision='ieee')"
    lines = [
        "total = ntl.zeros(output.shape, ntl.float32)",
        f"for k in range({pick(draw, TURNS)}): {pick(draw, UPDATES).format(product)}",
    ]
    lines = [f"total = {draw.choice(WINDOWS)}"] if pools else lines
    header = f"def application(input, {'weight, ' * (not pools)}extra, output):"
    text = "\n    ".join((header, *lines, draw.choice(ENDINGS)))
    (file := folder / "body.py").write_text(f"import ninetoothed.language as ntl\n{text}\n")

    def convolve(input, weight, extra, output):
        arranged = kernels.arrange_convolution(input, weight, output, stride, padding, (16,) * 3)
        pixels = extra.permute((0, 2, 3, 1)).flatten(end_dim=3)
        return *arranged[:2], pixels.tile((16, 16)), arranged[2]

    def pool(input, extra, output):
        windows, output = kernels.arrange_pooling(input, output, 2, stride, padding, 32)
        return windows, extra.flatten().tile((32,)), output

    def shapes():
        window = (2, 2) if pools else (draw.randint(1, 3), draw.randint(1, 3))
        batch, channels = draw.randint(1, 2), draw.choice((1, 3, 4, 8, 20))
        filters = channels if pools else draw.choice((3, 4, 20))
        image = [size + draw.choice((0, 3, 4, 7)) for size in window]
        sides = [(x + 2 * padding - y) // stride + 1 for x, y in zip(image, window, strict=True)]
        weights = [] if pools else [(filters, channels, *window)]
        return (batch, channels, *image), *weights, *[(batch, filters, *sides)] * 2

    tensors = [Tensor(4, dtype="fp32", other=pick(draw, (None, 1.0))) for _ in range(4 - pools)]
    application = runpy.run_path(str(file))["application"]
    return read_kernel(pool if pools else convolve, application, tensors), shapes


@pytest.mark.parametrize("seed", SEEDS)
def test_each_way_agrees_with_the_general_variant(device, seed, tmp_path):
    draw = random.Random(seed)
    kernel, draw_shapes = random_kernel(draw, tmp_path)
    ways = forced_variants(kernel, ["fp32"] * len(kernel.parameters), {}, device, on_demand=False)
    ways = [each for each in ways if each.target == device or seed % 2]
    general = next(each for each in ways if each.name == "general")
    layouts, taken = (torch.contiguous_format, torch.channels_last), 0
    for _ in range(30):
        usual = draw.choice(layouts)
        *inputs, before = (
            torch.randint(-3, 4, shape, device=device).to(
                torch.float32, memory_format=pick(draw, (usual, *layouts))
            )
            for shape in draw_shapes()
        )
        assert general.call(*inputs, expected := before.clone())
        for way in (each for each in ways if each.name not in ("general", "huge")):
            if way.call(*inputs, output := before.clone()):
                assert torch.equal(output, expected), (way.name, (tmp_path / "body.py").read_text())
                taken += 1
    assert taken
