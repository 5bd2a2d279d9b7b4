"""`linear`, for a weight whose rows are bytes in GGUF's blocks."""

from functools import partial
from typing import Any

import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor, uint8
from ninetoothed.kernels import _blocks, _layers, linear
from ninetoothed.kernels._common import FLOATS, Array, Premade
from ninetoothed.testing import cases

constexpr_param_grid = {"dtype": FLOATS, "format": _blocks.FORMATS}


def arrangement(input, weight, *others, block_sizes):
    """As for `linear`, but every program gets all of the weight, and finds its own bytes."""
    input, _, *others = linear.arrangement(input, weight, *others, block_sizes=block_sizes)
    return input, weight.tile((1, 1)).tile((-1, -1)).expand(input.shape), *others


def application(input, weight, bias, residual, output, activation, format):
    columns, depth = output.offsets(1)[:, None, None], input.dtype.shape[1]
    total = ntl.zeros(output.shape, ntl.float32)
    for k in range(input.shape[0]):
        blocks = k * (depth // 32) + ntl.arange(0, depth // 32)[None, :, None]
        values = _blocks.decode(weight, columns, blocks, format).to(input[k].dtype)
        total += ntl.dot(input[k], ntl.reshape(values, (total.shape[1], depth)).T)
    output = _layers.finish(total, bias, residual, activation, output.dtype)


def premake(
    dtype: str | None = None,
    format: str = "q8_0",
    output_dtype: str | None = None,
    bias: bool = False,
    residual: bool = False,
    activation: str | None = None,
) -> Premade:
    _layers.check_activation(activation)
    output_dtype = output_dtype or dtype
    m, n, k = Symbol("m"), Symbol("n"), Symbol("k")
    every = {
        "input": Tensor((m, k), dtype=dtype),
        "weight": Tensor((n, _blocks.row_bytes(k, format)), dtype=uint8),
        "bias": Tensor((n,), dtype=dtype) if bias else None,
        "residual": Tensor((m, n), dtype=output_dtype) if residual else None,
        "output": Tensor((m, n), dtype=output_dtype),
    }
    tensors = {name: tensor for name, tensor in every.items() if tensor is not None}
    left_out = {name: None for name in every if name not in tensors}
    return (
        partial(arrangement, block_sizes=(64, 64, 64)),
        partial(application, **left_out, activation=activation, format=format),
        tuple(tensors.values()),
    )


def inputs_to_test(m, n, blocks, format, rng):
    weight = _blocks.random_table(rng, n, blocks % 40, format)
    return {"input": (m, blocks % 40 * _blocks.LENGTH), "weight": weight}


@cases(inputs_to_test)
def reference(
    input: Array,
    weight: Array,
    bias: Any = False,
    residual: Any = False,
    *,
    format: str = "q8_0",
    activation: str | None = None,
) -> Array:
    values = _blocks.dequantize(weight, format)[:, : input.shape[1]]
    return linear.reference(input, values, bias, residual, activation=activation)
