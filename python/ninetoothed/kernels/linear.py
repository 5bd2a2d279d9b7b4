"""`output = activation(input @ weight.T + bias) + residual`. All but the product is optional."""

from functools import partial
from typing import Any

from ninetoothed import Symbol, Tensor, float32
from ninetoothed.kernels import _layers, _products, _tuning, matmul
from ninetoothed.kernels._common import FLOATS, Array, Premade, wide

constexpr_param_grid = {"dtype": FLOATS}

tuning_candidates = _tuning.product_candidates
tuning_shapes = _tuning.product_shapes
tuning_file = None


def arrangement(input, weight, *others, block_sizes):
    """As for `matmul`. The bias and the residual, if there are any, are cut as the output is."""
    *addends, output = others
    rows = output.shape[0]
    addends = [x.unsqueeze(0).expand((rows, -1)) if x.ndim == 1 else x for x in addends]
    input, weight, output = matmul.arrangement(input, weight.permute((1, 0)), output, block_sizes)
    return input, weight, *(each.tile(output.dtype.shape) for each in addends), output


def application(input, weight, bias, residual, output, activation):
    total = matmul.product(input, weight, output.shape)
    output = _layers.finish(total, bias, residual, activation, output.dtype)


def premake(
    dtype: str | None = None,
    weight_dtype: str | None = None,
    output_dtype: str | None = None,
    bias: bool = False,
    residual: bool = False,
    activation: str | None = None,
    block_size_m: int | None = None,
    block_size_n: int | None = None,
    block_size_k: int | None = None,
) -> Premade:
    _layers.check_activation(activation)
    weight_dtype, output_dtype = weight_dtype or dtype, output_dtype or dtype
    m, n, k = Symbol("m"), Symbol("n"), Symbol("k")
    every = {
        "input": Tensor((m, k), dtype=dtype),
        "weight": Tensor((n, k), dtype=weight_dtype),
        "bias": Tensor((n,), dtype=weight_dtype) if bias else None,
        "residual": Tensor((m, n), dtype=output_dtype) if residual else None,
        "output": Tensor((m, n), dtype=output_dtype),
    }
    tensors = {name: tensor for name, tensor in every.items() if tensor is not None}
    left_out = {name: None for name in every if name not in tensors}
    chosen = block_size_m, block_size_n, block_size_k
    sizes = matmul.block_sizes(dtype if weight_dtype == dtype else float32, *chosen)
    premade = (
        partial(arrangement, block_sizes=sizes),
        partial(application, **left_out, activation=activation),
        tuple(tensors.values()),
    )

    def describe(input, weight, *others):
        named = dict(zip(list(tensors)[2:], others, strict=True))
        return _products.Product(input, weight.T, **named, activation=activation)

    return premade if any(chosen) else _products.with_shortcuts(premade, describe)


def reference(
    input: Array,
    weight: Array,
    bias: Any = False,
    residual: Any = False,
    *,
    activation: str | None = None,
) -> Array:
    return _layers.reference_finish(wide(input) @ wide(weight).T, bias, residual, activation)
