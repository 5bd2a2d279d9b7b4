"""`output = beta * input + alpha * (a @ b)`. If `beta` is 0, `input` is not read."""

from functools import partial

import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor, float32
from ninetoothed.kernels import _products, _tuning, matmul
from ninetoothed.kernels._common import FLOATS, Array, Premade, wide

constexpr_param_grid = {"dtype": FLOATS}

tuning_candidates = _tuning.product_candidates
tuning_shapes = _tuning.product_shapes
tuning_file = None


def arrangement(input, a, b, beta, alpha, output, block_sizes):
    a, b, output = matmul.arrangement(a, b, output, block_sizes)
    return input.tile(output.dtype.shape), a, b, beta, alpha, output


def application(input, a, b, beta, alpha, output):
    total = alpha * matmul.product(a, b, output.shape)
    if beta != 0:
        total += beta * input.to(ntl.float32)
    output = total


def describe(input, a, b, beta, alpha, output):
    return _products.Product(a, b, output, residual=input, alpha=alpha, beta=beta)


def premake(
    dtype: str | None = None,
    block_size_m: int | None = None,
    block_size_n: int | None = None,
    block_size_k: int | None = None,
) -> Premade:
    m, n, k = Symbol("m"), Symbol("n"), Symbol("k")
    input, a, b, output = (Tensor(x, dtype=dtype) for x in ((m, n), (m, k), (k, n), (m, n)))
    tensors = input, a, b, Tensor(0, dtype=float32), Tensor(0, dtype=float32), output
    chosen = block_size_m, block_size_n, block_size_k
    sizes = matmul.block_sizes(dtype, *chosen)
    premade = partial(arrangement, block_sizes=sizes), application, tensors
    return premade if any(chosen) else _products.with_shortcuts(premade, describe)


def reference(input: Array, a: Array, b: Array, beta: float, alpha: float) -> Array:
    total = alpha * matmul.reference(a, b)
    return total + beta * wide(input) if beta else total
