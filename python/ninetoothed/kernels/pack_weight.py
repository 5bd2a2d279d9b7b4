"""Rearranges a weight in GGUF's blocks for `quantized_linear` with `packed`, which a CPU prefers.

Each row of the output is a *panel*: 32 rows of the weight, filled up with rows of zeros. For each
block in turn it has the 32 scales, then the first four bytes of codes of each row, then the next
four, and so on. The codes of q8_0 get 128 more, so that they have no sign.
"""

from functools import partial

import numpy as np

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor, uint8
from ninetoothed.kernels import _blocks, _quantized
from ninetoothed.kernels._blocks import PANEL
from ninetoothed.kernels._common import Array, Premade
from ninetoothed.testing import cases

constexpr_param_grid = {"format": _blocks.FORMATS}


def arrangement(weight, output):
    output = output.tile((1, 512))
    return weight.tile((1, 1)).tile((-1, -1)).expand(output.shape), output


def application(weight, output, size):
    panels, places = output.offsets(0)[:, None], output.offsets(1)[None, :]
    start, place = places // (PANEL * size) * size, places % (PANEL * size)
    is_scale, code = place < 2 * PANEL, place - 2 * PANEL
    row = ntl.where(is_scale, place // 2, code // 4 % PANEL)
    byte = ntl.where(is_scale, place % 2, 2 + code // (4 * PANEL) * 4 + code % 4)
    value = weight.source[panels * PANEL + row, start + byte]
    output = ntl.where(is_scale, value, value ^ (128 if size == 34 else 0))


def premake(format: str = "q8_0") -> Premade:
    size, n, width = _blocks.block_bytes(format), Symbol("n"), Symbol("width")
    shape = _blocks.packed_shape(n, width // size * size)
    tensors = Tensor((n, width), dtype=uint8), Tensor(shape, dtype=uint8)
    shortcut = partial(_quantized.pack, bits=_blocks.bits(format))
    premade = arrangement, partial(application, size=size), tensors
    return ninetoothed.with_shortcut(premade, shortcut)


@cases(lambda n, blocks, format, rng: {"weight": _blocks.random_table(rng, n, blocks % 40, format)})
def reference(weight: Array, *, format: str = "q8_0") -> Array:
    return _blocks.pack(np.asarray(weight), format)
