"""The kernels that the GPU's shortcuts launch, in the language. Each takes any `Product`."""

import functools
from collections.abc import Callable
from typing import Any

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Tensor, block_size, float32
from ninetoothed.kernels import _layers
from ninetoothed.kernels._products.product import Product
from ninetoothed.kernels._steps import make_step

_ARGUMENTS = "a", "b", "bias", "residual", "alpha", "beta", "output"
_BLOCKS_AT_ONCE = 2


def arrange_tiles(a, b, *others, tile):
    from ninetoothed.kernels import matmul

    a, b, output = matmul.arrangement(a, b, others[-1], tile)
    rows = others[-1].shape[-2]
    addends = [x.unsqueeze(0).expand((rows, -1)) if x.ndim == 1 else x for x in others[:-1]]
    return a, b, *(x.tile(output.dtype.shape) if x.ndim else x for x in addends), output


def multiply_tiles(a, b, bias, residual, alpha, beta, output, activation):
    total = ntl.zeros(output.shape, ntl.float32)
    for k in range(a.shape[0]):
        total = add_product(total, a[k], b[k])
    output = finish(total, bias, residual, alpha, beta, activation, output.dtype)


def add_product(total, left, right):
    if left.dtype == right.dtype:
        return total + ntl.dot(left, right, input_precision="ieee")
    if left.dtype == ntl.float32 and right.dtype == ntl.bfloat16:
        # A float32 is exactly the sum of three bfloat16, which the tensor cores can take.
        high = first_bits(left)
        rest = ntl.where(left == high, 0.0, left - high)
        middle = first_bits(rest)
        total += ntl.dot((rest - middle).to(ntl.bfloat16), right)
        total += ntl.dot(middle.to(ntl.bfloat16), right)
        return total + ntl.dot(high.to(ntl.bfloat16), right)
    return total + ntl.dot(left.to(ntl.float32), right.to(ntl.float32), input_precision="ieee")


def first_bits(value):
    """Those that a bfloat16 has. Rounding could overflow."""
    return (value.to(ntl.int32, bitcast=True) & -65536).to(ntl.float32, bitcast=True)


def arrange_rows(a, weight, *others, tile):
    """Each program gets one row of `a`, and some whole rows of the (n, k) weight.

    Programs that share those of the weight come one after another, and so find them in the cache.
    """
    (height, depth), m = tile, others[-1].shape[0]

    def arrange_result(tensor):
        matrix = tensor.unsqueeze(0).expand((m, -1)) if tensor.ndim == 1 else tensor
        tiled = matrix.tile((1, height)).permute((1, 0))
        tiled.dtype = tiled.dtype.squeeze(0)
        return tiled

    weight = weight.tile((height, depth)).tile((1, -1)).expand((-1, m))
    a = a.tile((1, depth)).tile((1, -1)).permute((1, 0)).expand((weight.shape[0], -1))
    a.dtype, weight.dtype = a.dtype.squeeze(0), weight.dtype.squeeze(0)
    return a, weight, *(arrange_result(x) if x.ndim else x for x in others)


def multiply_rows(a, weight, bias, residual, alpha, beta, output, activation):
    # Read now, they arrive while the rows are multiplied.
    addends = [None if x is None else x.to(ntl.float32) for x in (bias, residual)]
    total = ntl.zeros(weight.dtype.shape, ntl.float32)
    for k in range(0, a.shape[0], _BLOCKS_AT_ONCE):
        weights = [weight[k + i] for i in range(_BLOCKS_AT_ONCE)]
        # Without this, `ptxas` saves registers by waiting for one load before it starts the next.
        ntl.debug_barrier()
        for i in ntl.static_range(_BLOCKS_AT_ONCE):
            total += weights[i].to(ntl.float32) * a[k + i].to(ntl.float32)
    output = finish(ntl.sum(total, 1), *addends, alpha, beta, activation, output.dtype)


def finish(total, bias, residual, alpha, beta, activation, result_dtype):
    scaled = total if alpha is None else alpha * total
    if beta is None:
        return _layers.finish(scaled, bias, residual, activation, result_dtype)
    result = _layers.finish(scaled, bias, None, activation, result_dtype)
    if beta != 0:
        result += beta * residual.to(ntl.float32)
    return result


def arrange_copy(source, target):
    return tuple(each.flatten(end_dim=-1).tile((8, 128)) for each in (source, target))


def copy(source, target):
    target = source


def copy_rows(source: Any, target: Any) -> None:
    """For rows at any alignment."""
    _copier(source.ndim)(source, target)


def by_rows(matrix: Any) -> Any:
    """A copy with contiguous rows, of a matrix or a batch that has contiguous columns."""
    copied = ninetoothed.empty(matrix.shape, matrix.dtype)
    _transposer(matrix.ndim)(matrix.transpose(-1, -2), copied)
    return copied


@functools.cache
def _transposer(rank: int) -> Callable[..., None]:
    def arrangement(source, target):
        tile = (*(1,) * (rank - 2), 64, 64)
        return source.permute((*range(rank - 2), rank - 1, rank - 2)).tile(tile), target.tile(tile)

    return make_step(
        arrangement, copy, [Tensor(rank), Tensor(rank)], 8, variants=["aligned", "contiguous"]
    )


@functools.cache
def _copier(rank: int) -> Callable[..., None]:
    return make_step(arrange_copy, copy, [Tensor(rank), Tensor(rank)], variants=["contiguous"])


def launch(product: Product, kind: str, tile: tuple[Any, ...], *options: Any) -> None:
    """`options` are those of `make_step`. A side of the tile may be a range to choose from."""
    given = {x: y for x in _ARGUMENTS if (y := getattr(product, x)) is not None}
    ranks = tuple((name, getattr(each, "ndim", 0)) for name, each in given.items())
    _kernel(kind, tile, ranks, product.activation, *options)(*given.values())


@functools.cache
def _kernel(
    kind: str, tile: Any, ranks: Any, activation: str | None, *options: Any
) -> Callable[..., None]:
    arrangement, application = _KINDS[kind]
    sides = [block_size(*side) if isinstance(side, tuple) else side for side in tile]
    left_out = dict.fromkeys(set(_ARGUMENTS) - {name for name, _ in ranks})
    return make_step(
        functools.partial(arrangement, tile=sides),
        functools.partial(application, **left_out, activation=activation),
        [Tensor(rank, dtype=None if rank else float32) for _, rank in ranks],
        *options,
    )


_KINDS = {"tiles": (arrange_tiles, multiply_tiles), "rows": (arrange_rows, multiply_rows)}
