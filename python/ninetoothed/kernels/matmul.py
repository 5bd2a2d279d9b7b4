"""`output = a @ b`, for matrices."""

from functools import partial

import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor, float32
from ninetoothed.kernels import _products, _tuning
from ninetoothed.kernels._common import FLOATS, Array, Premade, wide

constexpr_param_grid = {"dtype": FLOATS}

tuning_candidates = _tuning.product_candidates
tuning_shapes = _tuning.product_shapes
tuning_file = None


def arrangement(a, b, output, block_sizes):
    """Each program gets a tile of the output, a row of tiles of `a` and a column of tiles of `b`.

    Dimensions before the last two are batches.
    """
    rows, columns, depth = block_sizes
    batches = tuple(range(output.ndim - 2))
    one, keep = (1,) * len(batches), (-1,) * len(batches)

    output = output.tile((*one, rows, columns))
    output.dtype = output.dtype.squeeze(batches)

    a = a.tile((*one, rows, depth)).tile((*one, 1, -1)).expand((*keep, -1, output.shape[-1]))
    a.dtype = a.dtype.squeeze((*batches, -2))
    a.dtype.dtype = a.dtype.dtype.squeeze(batches)

    b = b.tile((*one, depth, columns)).tile((*one, -1, 1)).expand((*keep, output.shape[-2], -1))
    b.dtype = b.dtype.squeeze((*batches, -1))
    b.dtype.dtype = b.dtype.dtype.squeeze(batches)

    return a, b, output


def multiply(left, right):
    """Tiles of two dtypes are widened, which loses nothing."""
    if left.dtype != right.dtype:
        return ntl.dot(left.to(ntl.float32), right.to(ntl.float32), input_precision="ieee")
    return ntl.dot(left, right, input_precision="ieee")


def product(a, b, shape):
    total = ntl.zeros(shape, ntl.float32)
    for k in range(a.shape[0]):
        total += multiply(a[k], b[k])
    return total


def application(a, b, output):
    output = product(a, b, output.shape)


def block_sizes(dtype: str | None, *chosen: int | None) -> tuple[int, ...]:
    """Fill in the sizes that were left open. Exact float32 cannot use the GPU's tensor cores."""
    defaults = (64, 64, 32) if dtype == float32 else (128, 128, 64)
    return tuple(size or default for size, default in zip(chosen, defaults, strict=True))


def premake(
    dtype: str | None = None,
    block_size_m: int | None = None,
    block_size_n: int | None = None,
    block_size_k: int | None = None,
) -> Premade:
    m, n, k = Symbol("m"), Symbol("n"), Symbol("k")
    tensors = tuple(Tensor(shape, dtype=dtype) for shape in ((m, k), (k, n), (m, n)))
    chosen = block_size_m, block_size_n, block_size_k
    sizes = block_sizes(dtype, *chosen)
    premade = partial(arrangement, block_sizes=sizes), application, tensors
    return premade if any(chosen) else _products.with_shortcuts(premade, _products.Product)


def reference(a: Array, b: Array) -> Array:
    return wide(a) @ wide(b)
