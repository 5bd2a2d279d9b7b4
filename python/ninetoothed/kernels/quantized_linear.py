"""`linear`, for a weight whose rows are bytes in GGUF's blocks."""

from functools import partial
from typing import Any

import numpy as np

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor, uint8
from ninetoothed.kernels import _blocks, _layers, _quantized, linear, matmul
from ninetoothed.kernels._common import FLOATS, Array, Premade
from ninetoothed.testing import cases

constexpr_param_grid = {"dtype": FLOATS, "format": _blocks.FORMATS}


def arrangement(input, weight, *others, block_sizes):
    """As for `linear`, but every program gets all of the weight, and finds its own bytes."""
    input, _, *others = linear.arrangement(input, weight, *others, block_sizes=block_sizes)
    return input, weight.tile((1, 1)).tile((-1, -1)).expand(input.shape), *others


def application(input, weight, bias, residual, output, activation, format, packed):
    columns, depth = output.offsets(1)[:, None, None], input.dtype.shape[1]
    total = ntl.zeros(output.shape, ntl.float32)
    for k in range(input.shape[0]):
        blocks = k * (depth // 32) + ntl.arange(0, depth // 32)[None, :, None]
        values = _blocks.decode(weight, columns, blocks, format, packed).to(input[k].dtype)
        total += matmul.multiply(input[k], ntl.reshape(values, (total.shape[1], depth)).T)
    output = _layers.finish(total, bias, residual, activation, output.dtype)


def premake(
    dtype: str | None = None,
    format: str = "q8_0",
    output_dtype: str | None = None,
    bias: bool = False,
    residual: bool = False,
    activation: str | None = None,
    packed: bool = False,
) -> Premade:
    _layers.check_activation(activation)
    output_dtype = output_dtype or dtype
    m, n, k = Symbol("m"), Symbol("n"), Symbol("k")
    shape = n, _blocks.row_bytes(k, format)
    every = {
        "input": Tensor((m, k), dtype=dtype),
        "weight": Tensor(_blocks.packed_shape(*shape) if packed else shape, dtype=uint8),
        "bias": Tensor((n,), dtype=dtype) if bias else None,
        "residual": Tensor((m, n), dtype=output_dtype) if residual else None,
        "output": Tensor((m, n), dtype=output_dtype),
    }
    tensors = {name: tensor for name, tensor in every.items() if tensor is not None}
    left_out = {name: None for name in every if name not in tensors}
    premade = (
        partial(arrangement, block_sizes=(64, 64, 64)),
        partial(application, **left_out, activation=activation, format=format, packed=packed),
        tuple(tensors.values()),
    )

    def shortcut(*arrays):
        named = dict(zip(tensors, arrays, strict=True))
        settings = {"bits": _blocks.bits(format), "is_packed": packed, "activation": activation}
        return _quantized.multiply(_quantized.Layer(**named, **settings))

    return ninetoothed.with_shortcut(premade, shortcut)


def inputs_to_test(m, n, blocks, rng, format="q8_0", packed=False, bias=False, residual=False):
    """The inputs lose nothing when they are rounded to 8 bits, so the results can be held close."""
    n, blocks = n + -n % _blocks.PANEL * packed, blocks % 40
    weight = _blocks.random_table(rng, n, blocks, format)
    input = rng.integers(-127, 128, (m, blocks, _blocks.LENGTH))
    input[..., 0] = 127
    input = input * np.exp2(rng.integers(-8, -5, (m, blocks, 1)))
    weight = _blocks.pack(weight, format) if packed else weight
    inputs = {"input": input.reshape(m, blocks * _blocks.LENGTH), "weight": weight}
    return inputs | ({"bias": (n,)} if bias else {}) | ({"residual": (m, n)} if residual else {})


@cases(inputs_to_test)
def reference(
    input: Array,
    weight: Array,
    bias: Any = False,
    residual: Any = False,
    *,
    format: str = "q8_0",
    activation: str | None = None,
    packed: bool = False,
) -> Array:
    """If `packed`, it cannot know n, and gives a column for each row of the panels."""
    weight = _blocks.unpack(weight, format) if packed else weight
    values = _blocks.dequantize(weight, format)[:, : input.shape[1]]
    return linear.reference(input, values, bias, residual, activation=activation)
